"""Stand-ins for the Hermes modules that plugins import. Importing any other raises an error that names it."""

from __future__ import annotations

import functools
import importlib
import os
import sys
import time
from datetime import datetime
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import NoReturn

from . import events, helpers, llm
from .channel import Json
from .context import PluginContext
from .registered import Registered
from .unsupported import BasePlatformAdapter, explain, merge_pending_message_event

HERMES_PACKAGES = {
    "agent",
    "cron",
    "gateway",
    "hermes_cli",
    "hermes_constants",
    "hermes_logging",
    "hermes_state",
    "hermes_time",
    "model_tools",
    "run_agent",
    "tools",
    "toolsets",
}
# The members of each stand-in module.
STAND_INS: dict[str, Json] = {}


class _UnsupportedFinder:
    """Refuses Hermes's other modules. It is the last finder, so a real package with the same name is still found."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        package = name.partition(".")[0]
        if is_hermes(package):
            # With the module's own name in it, `from x import y` would replace this error with a vaguer one.
            raise ModuleNotFoundError(explain(f"Hermes's {name}"), name=package)


def is_hermes(package: str) -> bool:
    return package in HERMES_PACKAGES and not getattr(sys.modules.get(package), "__file__", None)


def _missing(module: str, name: str) -> NoReturn:
    raise AttributeError(explain(f"{module}.{name}"))


def _stand_ins(context: PluginContext, registered: Registered, setup: Json) -> dict[str, Json]:
    home: Json = {"get_hermes_home": helpers.get_hermes_home}
    message_types: Json = {"MessageEvent": events.MessageEvent, "MessageType": events.MessageType}
    return {
        "agent": {},
        "agent.plugin_llm": {
            "PluginLlmTextInput": llm.PluginLlmTextInput,
            "PluginLlmTrustError": llm.PluginLlmTrustError,
            "PluginLlmUsage": llm.PluginLlmUsage,
        },
        "gateway": {},
        "gateway.config": {"Platform": events.Platform, "PlatformConfig": events.PlatformConfig},
        "gateway.platforms": {},
        "gateway.platforms.base": {
            **message_types,
            "SendResult": events.SendResult,
            "BasePlatformAdapter": BasePlatformAdapter,
            "merge_pending_message_event": merge_pending_message_event,
        },
        "gateway.platforms.event": message_types,
        "gateway.session": {"SessionSource": events.SessionSource, "build_session_key": events.build_session_key},
        "gateway.session_context": {"get_session_env": helpers.get_session_env},
        "hermes_cli": {},
        "hermes_cli.config": {
            **home,
            "load_config": context._settings.whole,
            "load_config_readonly": context._settings.whole,
            "cfg_get": helpers.cfg_get,
            "get_env_value": os.environ.get,
        },
        "hermes_cli.plugins": {"VALID_HOOKS": set(setup["hook_names"]), "PluginContext": PluginContext},
        "hermes_constants": {**home, "display_hermes_home": lambda: str(helpers.get_hermes_home())},
        "hermes_plugins": {},
        "hermes_time": {"now": lambda: datetime.fromtimestamp(time.time()).astimezone()},
        "tools": {},
        "tools.approval": {"get_current_session_key": helpers.get_current_session_key},
        "tools.registry": {
            "registry": helpers.ToolRegistry(context, registered),
            "tool_error": helpers.tool_error,
            "tool_result": helpers.tool_result,
        },
    }


class _StandInFinder:
    """Makes the stand-ins. A plugin that brings its own `tools` or `agent` on `sys.path` gets that instead."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if name not in STAND_INS or getattr(sys.modules.get(package), "__file__", None):
            return None
        if name in ("agent", "tools") and PathFinder.find_spec(name):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        module.__dict__.update(STAND_INS[module.__name__], __getattr__=functools.partial(_missing, module.__name__))


def install(context: PluginContext, registered: Registered, setup: Json) -> None:
    """Makes the stand-in modules importable."""
    STAND_INS.update(_stand_ins(context, registered, setup))
    sys.meta_path.insert(0, _StandInFinder())
    sys.meta_path.append(_UnsupportedFinder())
    importlib.import_module("hermes_plugins")


def share_sqlite_connections() -> None:
    """Lets any thread use a SQLite connection.

    In Hermes a gateway callback always runs on one thread, so plugins keep a connection between calls.
    """
    try:
        import sqlite3
    except ImportError:
        return
    sqlite3.connect = functools.partial(sqlite3.connect, check_same_thread=False)  # type: ignore[assignment]
