"""The record of what a plugin has registered."""

from __future__ import annotations

import inspect
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .channel import Channel, Json

Callback = Callable[..., Any]

# Hermes keeps the result of a `check_fn` for this long.
RECHECK_S = 30


class Handler:
    """A callback, which is given only the keyword arguments that it declares."""

    def __init__(self, name: str, callback: Callback) -> None:
        if not callable(callback):
            raise TypeError(f"the callback for {name} is not callable")
        self.name = name
        self.callback = callback
        self.is_disposed = False
        self.is_async = inspect.iscoroutinefunction(callback)
        try:
            parameters = list(inspect.signature(callback).parameters.values())
        except (TypeError, ValueError):
            parameters = [inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)]
        self._takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        self.first_parameter = parameters[0].name if parameters else ""
        self._names = {parameter.name for parameter in parameters}

    def dispose(self) -> None:
        self.is_disposed = True
        self.callback = lambda *args, **kwargs: None

    def wanted(self, available: Json) -> Json:
        """Returns the arguments among `available` that the callback accepts."""
        if self._takes_all:
            return available
        return {name: available[name] for name in self._names & available.keys()}


class Registration:
    """What a `register_` method returns, so that the plugin can take the registration back."""

    def __init__(self, undo: Callable[[], object]) -> None:
        self._undo = undo

    def dispose(self) -> None:
        self._undo()


@dataclass
class Command:
    handler: Handler
    description: str
    admin_only: bool


@dataclass
class Tool:
    handler: Handler
    offer: Json
    check: Callback | None
    is_available: bool = False

    def recheck(self) -> bool:
        try:
            self.is_available = self.check is None or bool(self.check())
        except Exception as error:
            logging.debug("the check_fn of %s has failed: %s", self.handler.name, error)
        return self.is_available

    def describe(self) -> Json:
        return {**self.offer, "unavailable": None if self.is_available else "its check_fn is not met"}


@dataclass
class CliCommand:
    help: str
    setup: Callback
    handler: Callback | None


class Registered:
    """Everything that the plugin has registered."""

    def __init__(self, channel: Channel) -> None:
        self.hooks: list[Handler] = []
        self.commands: dict[str, Command] = {}
        self.tools: dict[str, Tool] = {}
        self.cli_commands: dict[str, CliCommand] = {}
        self.skills: dict[str, Json] = {}
        self.redaction_patterns: list[str] = []
        self.inactive: list[str] = []
        self.on_unload: list[Callback] = []
        self._channel = channel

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
            "tools": [tool.describe() for tool in self.tools.values()],
            "skills": list(self.skills.values()),
            "redaction_patterns": self.redaction_patterns,
            "inactive": self.inactive,
        }

    def remove_tool(self, name: str) -> None:
        self.tools.pop(name, None)
        self.announce_tools()

    def announce_tools(self) -> None:
        """Tells the gateway that the tools have changed since the plugin was loaded."""
        if not self._channel.is_loading:
            self._channel.request("set_tools", {"tools": [tool.describe() for tool in list(self.tools.values())]})

    def watch_unavailable_tools(self) -> None:
        """Checks them again now and then, because what they need may only be starting."""

        def unavailable() -> list[Tool]:
            return [tool for tool in list(self.tools.values()) if not tool.is_available]

        def watch() -> None:
            while tools := unavailable():
                time.sleep(RECHECK_S)
                results = [tool.recheck() for tool in tools]
                if any(results):
                    self.announce_tools()

        if unavailable():
            threading.Thread(target=watch, name="check_fn", daemon=True).start()
