"""Loads the plugin, and serves the gateway's calls until the channel closes."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import importlib.util
import logging
import os
import re
import signal
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from . import imports, terminal, workspace
from .channel import Channel, Json
from .clock import follow_test_clock
from .context import PluginContext
from .events import MessageEvent
from .helpers import PAYLOAD
from .registered import Handler, Registered
from .remote import CALL, Call
from .runner import Runner, allow_asyncio_run_on_threads, describe, pass_calls_to_threads
from .runtime import Gateway

PROTOCOL = 1
# Hermes calls these on its event loop. It calls the others on threads, where `asyncio.run` works.
ON_THE_LOOP = {"pre_gateway_dispatch", "post_gateway_admission"}
# Only the events that begin like this have a result. What other callbacks return is dropped, and need not be JSON.
DECIDING_PREFIXES = (
    "pre_gateway_",
    "post_gateway_",
    "on_session_finalize",
    "on_button",
    "command:",
    "tool_request",
    "pre_tool_call",
    "on_system_prompt",
    "pre_llm_call",
    "transform_",
)


class Host:
    """Holds the one plugin of this process, and passes the gateway's calls to it."""

    def __init__(self) -> None:
        self.channel = Channel()
        self.runner = Runner(self.channel)
        self.registered = Registered(self.channel)

    def listen(self) -> NoReturn:
        """Serves calls until the channel closes, and then ends the process.

        It runs on its own thread, so that answers and cancellations arrive while the plugin keeps the loop busy.
        """
        try:
            for message in self.channel.calls():
                self._dispatch(message["method"], message.get("id", 0), message["params"])
            for callback in self.registered.on_unload:
                try:
                    callback()
                except Exception as error:
                    print(describe(error), file=sys.stderr)
            atexit._run_exitfuncs()
        finally:
            os._exit(0)

    def _dispatch(self, method: str, call_id: int, params: Json) -> None:
        CALL.set(Call(params.get("context")))
        PAYLOAD.set(params.get("payload"))
        try:
            if method == "initialize":
                self.runner.loop.call_soon_threadsafe(self._initialize, call_id, params)
            elif method == "hook":
                handler = self.registered.hooks[params["handler"]]
                self._hook(call_id, handler, params["event"], params["payload"])
            elif method == "command":
                handler = self.registered.commands[params["name"]].handler
                self._call_with_args(call_id, handler, params["payload"], sees_loop=True)
            elif method == "tool":
                handler = self.registered.tools[params["name"]].handler
                self._call_with_args(call_id, handler, params["payload"], sees_loop=False)
            elif method == "cli":
                self._cli(call_id, params["name"], params["args"])
            elif method == "diagnose":
                self.runner.start(call_id, self._diagnose, is_async=False, sees_loop=False)
            elif method == "cancel":
                self.runner.cancel(params["id"])
            elif method == "ping":
                self.runner.loop.call_soon_threadsafe(self.channel.answer, call_id, None)
            elif call_id:
                self.channel.refuse(call_id, f"no such method: {method}")
        except Exception as error:
            self.channel.refuse(call_id, describe(error))

    def _initialize(self, call_id: int, setup: Json) -> None:
        try:
            self._load(setup)
            self.channel.is_loading = False
            self.channel.answer(call_id, {"protocol": PROTOCOL, **self.registered.describe()})
            self.registered.watch_unavailable_tools()
        except BaseException as error:
            self.channel.refuse(call_id, describe(error))

    def _load(self, setup: Json) -> None:
        context = PluginContext(self.channel, self.registered, setup)
        imports.install(context, self.registered, setup)
        imports.share_sqlite_connections()
        if setup["workspace"]:
            workspace.enter(Path(setup["workspace"]), Path(setup["path"]))
        self.gateway = Gateway(context, context.aio, setup["gateway"])
        self.is_gateway_hook = "events" in setup
        self.folder = Path(setup["path"])
        module_name = "hermes_plugins." + re.sub(r"\W", "_", setup["name"])
        if self.is_gateway_hook:
            handle = _function(_import(module_name, self.folder / "handler.py"), "handle")
            self.registered.hooks += [Handler(event, handle) for event in setup["events"]]
        elif setup["is_package"]:
            register, self.folder = _entry_point(setup["name"], self.folder)
            context.manifest.path = str(self.folder)
            register(context)
        else:
            register = _function(_import(module_name, self.folder / "__init__.py"), "register")
            register(context)

    def _diagnose(self) -> list[str]:
        # A gateway never asks for this, so it need not load the module.
        from .diagnosis import unsupported

        return unsupported(self.folder.resolve(), self.gateway, set(self.registered.tools))

    def _hook(self, call_id: int, handler: Handler, event: str, payload: Json) -> None:
        def call() -> Any:
            if self.is_gateway_hook:
                result = handler.callback(event, payload)
            else:
                result = handler.callback(**handler.wanted(self._arguments(event, payload)))
            return result if event.startswith(DECIDING_PREFIXES) else _without_result(result)

        sees_loop = self.is_gateway_hook or event in ON_THE_LOOP
        self.runner.start(call_id, call, is_async=handler.is_async, sees_loop=sees_loop)

    def _arguments(self, event: str, payload: Json) -> Json:
        arguments = {**payload, "telemetry_schema_version": "hermes.observer.v1"}
        if "event" in payload:
            arguments["event"] = MessageEvent.from_payload(payload["event"])
        if event == "pre_gateway_dispatch":
            arguments.update(gateway=self.gateway, session_store=self.gateway.session_store)
        return arguments

    def _call_with_args(self, call_id: int, handler: Handler, payload: Json, sees_loop: bool) -> None:
        """Passes `args` by position, as Hermes does, and the rest by name if the handler accepts it."""
        args = payload.pop("args")
        payload.pop(handler.first_parameter, None)
        self.runner.start(
            call_id,
            lambda: handler.callback(args, **handler.wanted(payload)),
            is_async=handler.is_async,
            sees_loop=sees_loop,
        )

    def _cli(self, call_id: int, name: str, words: list[str]) -> None:
        command = self.registered.cli_commands[name]
        self.runner.start(
            call_id, lambda: terminal.run(self.channel, name, command, words), is_async=False, sees_loop=False
        )


def _without_result(result: Any) -> Any:
    """Drops a result. An awaitable one is still awaited."""

    async def finish() -> None:
        await result

    return finish() if hasattr(result, "__await__") else None


def _import(name: str, file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=[str(file.parent)])
    if spec is None or spec.loader is None or not file.is_file():
        raise ImportError(f"{file} is missing")
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


def _entry_point(name: str, metadata: Path) -> tuple[Any, Path]:
    """An installed plugin's `register`, and the package or the module that holds its code."""
    from importlib.metadata import Distribution

    entry_points = Distribution.at(metadata).entry_points
    entry_point = next(each for each in entry_points if (each.group, each.name) == ("hermes_agent.plugins", name))
    target = entry_point.load()
    package = sys.modules[entry_point.module.partition(".")[0]]
    place = next(iter(getattr(package, "__path__", [package.__file__])))
    return target if callable(target) else _function(target, "register"), Path(place)


def _function(module: ModuleType, name: str) -> Any:
    function = getattr(module, name, None)
    if not callable(function):
        raise ImportError(f"{module.__file__} defines no {name}()")
    return function


def _ignore_stop_signals() -> None:
    """Leaves it to the gateway to end this process.

    A service manager may signal every process at once, before the finalize hooks have run.
    """
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: None)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def main() -> None:
    _ignore_stop_signals()
    follow_test_clock()
    host = Host()
    allow_asyncio_run_on_threads()
    pass_calls_to_threads()
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
    asyncio.set_event_loop(host.runner.loop)
    threading.Thread(target=host.listen, name="channel", daemon=True).start()
    while True:
        # If one of the plugin's tasks calls sys.exit(), only that task ends.
        with contextlib.suppress(SystemExit):
            host.runner.loop.run_forever()
