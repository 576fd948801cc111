"""The `ctx` that a plugin's `register` function gets."""

from __future__ import annotations

import asyncio
import functools
import inspect
import json
import logging
import os
import re
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from typing import Any

from .channel import Channel, Json
from .llm import Llm
from .registered import Callback, CliCommand, Command, Handler, Registered, Registration, Tool
from .remote import Remote
from .settings import Settings
from .skills import description_of
from .unsupported import explain

MAX_SECTION_CHARS = 4000
# A section is rendered once for a session, as long as that is among this many recent ones.
REMEMBERED_SESSIONS = 10_000


class PluginContext(Remote):
    """Hermes's plugin context, together with Lanegate's own methods."""

    def __init__(self, channel: Channel, registered: Registered, setup: Json) -> None:
        super().__init__(channel)
        self.aio = Remote(channel, awaitable=True)
        self.plugin_id: str = setup["name"]
        self.manifest = SimpleNamespace(name=self.plugin_id, key=self.plugin_id, path=setup["path"])
        self.profile_name: str = setup["profile"]
        self._settings = Settings(setup, self.state)
        self.llm = Llm(self, self._settings)
        self._enabled: list[str] = setup["gateway"]["plugins"] or []
        self._registered = registered
        self._subscribers: list[tuple[str, Callback]] = []
        self._tasks: set[asyncio.Task[Any]] = set()

    def register_hook(self, hook_name: str, callback: Callback, **_: object) -> Registration:
        self._check_is_loading("register_hook")
        handler = Handler(str(hook_name), callback)
        self._registered.hooks.append(handler)
        return self._removable(handler, lambda: self._registered.hooks.remove(handler))

    def register_middleware(self, kind: str, callback: Callback) -> Registration:
        if kind == "tool_request":
            return self.register_hook(kind, callback)
        return self._register_inactive(f"register_middleware({kind})")

    def register_command(
        self,
        name: str,
        handler: Callback,
        description: str = "",
        args_hint: str = "",
        admin_only: bool = False,
        **_: object,
    ) -> Registration:
        self._check_is_loading("register_command")
        name = name.strip().lstrip("/").lower().replace(" ", "-")
        command = Command(Handler(name, handler), str(description or args_hint), bool(admin_only))
        self._registered.commands[name] = command
        return self._removable(command.handler, lambda: self._registered.commands.pop(name, None))

    def register_tool(
        self,
        name: str,
        toolset: str = "",
        schema: Json | None = None,
        handler: Callback | None = None,
        check_fn: Callback | None = None,
        requires_env: list[str] | None = None,
        is_async: bool = False,
        description: str = "",
        *,
        needs_approval: bool = False,
        read_only: bool = False,
        **others: object,
    ) -> Registration:
        for keyword in others:
            if "approv" in keyword:
                raise TypeError(f"register_tool has no argument {keyword}. Did you mean needs_approval?")
        if handler is None:
            raise TypeError(f"the tool {name} has no handler")
        # The schema is OpenAI's whole tool, or only its "function", or only that function's parameters.
        schema = schema or {}
        function = schema.get("function", schema)
        parameters = function
        if "properties" not in function:
            parameters = function.get("parameters") or {"properties": {}}
        offer = {
            "name": str(name),
            "description": str(function.get("description") or description),
            "parameters": {"type": "object", **parameters},
            "needs_approval": bool(needs_approval),
            "read_only": bool(read_only),
        }
        tool = Tool(Handler(name, handler), offer, check_fn)
        tool.recheck()
        self._registered.tools[str(name)] = tool
        self._registered.announce_tools()
        return Registration(lambda: self._registered.remove_tool(str(name)))

    def register_cli_command(
        self, name: str, help: str, setup_fn: Callback, handler_fn: Callback | None = None, description: str = ""
    ) -> Registration:
        self._registered.cli_commands[name] = CliCommand(str(help or description), setup_fn, handler_fn)
        return Registration(lambda: self._registered.cli_commands.pop(name, None))

    def register_skill(
        self, name: str, path: str | os.PathLike[str], description: str = "", frontmatter: object = None
    ) -> Registration:
        self._check_is_loading("register_skill")
        file = Path(self.manifest.path, path)
        if file.is_dir():
            file /= "SKILL.md"
        if not file.is_file():
            return self._register_inactive(f"register_skill({name}) without its file")
        description = description or description_of(file)
        self._registered.skills[name] = {"name": name, "path": file, "description": description}
        return Registration(lambda: self._registered.skills.pop(name, None))

    def register_system_prompt_section(
        self, id: str, content: str | Callback, *, position: str = "after_memory", max_chars: int = MAX_SECTION_CHARS
    ) -> Registration:
        @functools.lru_cache(REMEMBERED_SESSIONS)
        def render(session_id: str, model: str, platform: str) -> str | None:
            facts = {"session_id": session_id, "model": model, "platform": platform, "provider": ""}
            facts.update(profile_name=self.profile_name, cwd=os.getcwd())
            text = content(MappingProxyType(facts)) if callable(content) else content
            if isinstance(text, str) and len(text) <= max_chars:
                return text
            logging.warning("the section %s is left out: it is not a text of up to %d characters", id, max_chars)
            return None

        return self.register_hook("on_system_prompt", render)

    def register_redaction_patterns(self, patterns: Iterable[str | re.Pattern[str]]) -> int:
        self._check_is_loading("register_redaction_patterns")
        patterns = [patterns] if isinstance(patterns, str) else patterns
        sources = [_source_of(re.compile(pattern)) for pattern in patterns]
        self._registered.redaction_patterns += sources
        return len(sources)

    def _removable(self, handler: Handler, remove: Callable[[], object]) -> Registration:
        """Once the gateway knows of a handler, it goes on calling that, which then does nothing."""

        def dispose() -> None:
            if self._channel.is_loading and not handler.is_disposed:
                remove()
            handler.dispose()

        return Registration(dispose)

    def _register_inactive(self, call: str) -> Registration:
        self._registered.inactive.append(call)
        return Registration(lambda: None)

    def _check_is_loading(self, call: str) -> None:
        if not self._channel.is_loading:
            raise RuntimeError(explain(f"{call} after register() has returned"))

    def on_unload(self, callback: Callback) -> Registration:
        handler = Handler("on_unload", callback)
        self._registered.on_unload.append(lambda: handler.callback())
        return Registration(handler.dispose)

    def get_config(self, key: str | None = None, default: object = None) -> Any:
        """A value of `[plugins.settings.NAME.config]` by its dotted key, or the whole table."""
        return self._settings.own() if key is None else self._settings.get(key, default)

    def set_config(self, key: str, value: object) -> None:
        self._settings.set(key, value)

    def whole_transcript(self, session_id: str) -> Iterator[Json]:
        """Yields every entry, oldest first, and reads them page by page."""
        page = self.transcript_page(session_id)
        yield from page["entries"]
        while page["next"] is not None:
            page = self.transcript_page(session_id, page["next"])
            yield from page["entries"]

    def has_plugin(self, name: str) -> bool:
        return name in self._enabled

    def has_capability(self, capability: str) -> bool:
        """Hermes's capabilities are grants to replace parts of it, and there are none here."""
        return False

    def spawn_task(self, coro: Coroutine[Any, Any, Any], *, name: str | None = None) -> asyncio.Task[Any]:
        task = asyncio.get_running_loop().create_task(coro, name=name)
        # The loop keeps only a weak reference.
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def subscribe(self, event: str, callback: Callback) -> None:
        if event.startswith(f"{self.plugin_id}:"):
            self._subscribers.append((event, callback))
        else:
            self._register_inactive(f"subscribe({event})")

    def emit(self, event: str, payload: Json | None = None) -> int:
        """Reaches only this plugin's own subscribers, because every other plugin has its own process."""
        callbacks = [callback for name, callback in self._subscribers if name == f"{self.plugin_id}:{event}"]
        for callback in callbacks:
            _finish(callback(**(payload or {})))
        return len(callbacks)

    def dispatch_tool(self, tool_name: str, args: Json, **kwargs: object) -> Any:
        """Runs one of this plugin's own tools. Any other would run without its guards and approvals."""
        tool = self._registered.tools.get(tool_name)
        if tool is None:
            return json.dumps({"error": explain(f"ctx.dispatch_tool({tool_name})")})
        return _finish(tool.handler.callback(args, **tool.handler.wanted(kwargs)))

    def inject_message(self, content: str, role: str = "user", session_key: str | None = None) -> bool:
        """As in Hermes, returns False unless the key names an open session whose user still has access."""
        session = self.session(session_key) if session_key else None
        if session is None or self.access(session["source"]) == "denied":
            return False
        self.inject(session["source"], content if role == "user" else f"[{role}] {content}")
        return True

    def __getattr__(self, name: str) -> Callable[..., Registration]:
        """Accepts any other `register_` call and records it as inactive, so that the plugin still loads."""
        if not name.startswith("register_"):
            raise AttributeError(explain(f"ctx.{name}"))

        def accept(*args: object, **kwargs: object) -> Registration:
            subject = kwargs.get("name", args[0] if args else "")
            return self._register_inactive(f"{name}({subject if isinstance(subject, str) else ''})")

        return accept


def _source_of(pattern: re.Pattern[str]) -> str:
    letters = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}
    flags = "".join(letter for flag, letter in letters.items() if pattern.flags & flag)
    return f"(?{flags}){pattern.pattern}" if flags else pattern.pattern


def _finish(result: Any) -> Any:
    """Runs a coroutine to its end. That needs another thread, since this one may be running a loop."""
    if not inspect.iscoroutine(result):
        return result
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, result).result()
