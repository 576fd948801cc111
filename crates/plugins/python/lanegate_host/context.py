"""The `ctx` that a plugin's `register` function gets, and the record of what it registers."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from .channel import Channel, Json
from .remote import Remote
from .unsupported import explain

Callback = Callable[..., Any]


class Handler:
    """A callback, which is given only the keyword arguments that it declares."""

    def __init__(self, name: str, callback: Callback) -> None:
        if not callable(callback):
            raise TypeError(f"the callback for {name} is not callable")
        self.name = name
        self.callback = callback
        self.is_async = inspect.iscoroutinefunction(callback)
        try:
            parameters = list(inspect.signature(callback).parameters.values())
        except (TypeError, ValueError):
            parameters = [inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)]
        self._takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        self.first_parameter = parameters[0].name if parameters else ""
        self._names = {parameter.name for parameter in parameters}

    def wanted(self, available: Json) -> Json:
        """Returns the arguments among `available` that the callback accepts."""
        if self._takes_all:
            return available
        return {name: available[name] for name in self._names & available.keys()}


@dataclass
class Command:
    handler: Handler
    description: str
    admin_only: bool


@dataclass
class Tool:
    handler: Handler
    offer: Json


@dataclass
class CliCommand:
    help: str
    setup: Callback
    handler: Callback | None


class Registered:
    """Everything that the plugin has registered."""

    def __init__(self) -> None:
        self.hooks: list[Handler] = []
        self.commands: dict[str, Command] = {}
        self.tools: dict[str, Tool] = {}
        self.cli_commands: dict[str, CliCommand] = {}
        self.inactive: list[str] = []
        self.on_unload: list[Callback] = []

    def describe(self) -> Json:
        """Returns it in the form of the answer to `initialize`."""
        return {
            "hooks": [hook.name for hook in self.hooks],
            "commands": [
                {"name": name, "description": command.description, "admin_only": command.admin_only}
                for name, command in self.commands.items()
            ],
            "cli_commands": [
                {"name": name, "description": command.help} for name, command in self.cli_commands.items()
            ],
            "tools": [tool.offer for tool in self.tools.values()],
            "inactive": self.inactive,
        }


class PluginContext(Remote):
    """Hermes's plugin context, together with Lanegate's own methods."""

    def __init__(self, channel: Channel, registered: Registered, setup: Json) -> None:
        super().__init__(channel)
        self.aio = Remote(channel, awaitable=True)
        self.manifest = SimpleNamespace(name=setup["name"], key=setup["name"], path=setup["path"])
        self.profile_name: str = setup["profile"]
        self._config: Json = setup["config"]
        self._registered = registered

    def register_hook(self, hook_name: str, callback: Callback) -> None:
        self._check_is_loading("register_hook")
        self._registered.hooks.append(Handler(str(hook_name), callback))

    def register_command(
        self,
        name: str,
        handler: Callback,
        description: str = "",
        args_hint: str = "",
        admin_only: bool = False,
        **_: object,
    ) -> None:
        self._check_is_loading("register_command")
        name = name.strip().lstrip("/").lower().replace(" ", "-")
        command = Command(Handler(name, handler), str(description or args_hint), bool(admin_only))
        self._registered.commands[name] = command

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
    ) -> None:
        self._check_is_loading("register_tool")
        for keyword in others:
            if "approv" in keyword:
                raise TypeError(f"register_tool has no argument {keyword}. Did you mean needs_approval?")
        if handler is None:
            raise TypeError(f"the tool {name} has no handler")
        has_env = all(os.environ.get(variable) for variable in requires_env or [])
        if not has_env or (check_fn and not check_fn()):
            self._registered.inactive.append(f"register_tool({name}), whose check_fn or requires_env is not met")
            return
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
        self._registered.tools[str(name)] = Tool(Handler(name, handler), offer)

    def register_cli_command(
        self, name: str, help: str, setup_fn: Callback, handler_fn: Callback | None = None, description: str = ""
    ) -> None:
        self._registered.cli_commands[name] = CliCommand(str(help or description), setup_fn, handler_fn)

    def _check_is_loading(self, call: str) -> None:
        if not self._channel.is_loading:
            raise RuntimeError(explain(f"{call} after register() has returned"))

    def on_unload(self, callback: Callback) -> None:
        self._registered.on_unload.append(callback)

    def get_config(self, key: str | None = None, default: object = None) -> Any:
        """A value of `[plugins.settings.NAME.config]` by its dotted key, or the whole table."""
        if key is None:
            return self._config
        path = [key] if key in self._config else key.split(".")
        value: Any = self._config
        for part in path:
            if not isinstance(value, dict) or part not in value:
                return default
            value = value[part]
        return value

    def inject_message(self, content: str, role: str = "user", session_key: str | None = None) -> bool:
        """As in Hermes, returns False unless the key names an open session whose user still has access."""
        session = self.session(session_key) if session_key else None
        if session is None or self.access(session["source"]) == "denied":
            return False
        self.inject(session["source"], content if role == "user" else f"[{role}] {content}")
        return True

    def __getattr__(self, name: str) -> Callback:
        """Accepts any other `register_` call and records it as inactive, so that the plugin still loads."""
        if not name.startswith("register_"):
            raise AttributeError(explain(f"ctx.{name}"))

        def accept(*args: object, **kwargs: object) -> None:
            subject = kwargs.get("name", args[0] if args else "")
            self._registered.inactive.append(f"{name}({subject if isinstance(subject, str) else ''})")

        return accept
