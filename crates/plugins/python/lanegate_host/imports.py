"""Stand-ins for the few Hermes modules that plugins import. Importing any other raises an error that names it."""

from __future__ import annotations

import copy
import functools
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from . import events
from .channel import Json
from .unsupported import BasePlatformAdapter, explain, merge_pending_message_event

HERMES_PACKAGES = {"agent", "cron", "gateway", "hermes_cli", "hermes_state", "hermes_time", "run_agent", "tools"}


class _UnsupportedFinder:
    """Refuses Hermes's other modules. It is the last finder, so a real package with the same name is still found."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        package = name.partition(".")[0]
        if package in HERMES_PACKAGES and not getattr(sys.modules.get(package), "__file__", None):
            raise ModuleNotFoundError(explain(f"the Hermes module {name}"), name=name)


def _missing(module: str, name: str) -> NoReturn:
    # Python itself looks for names such as `__file__`, and expects an AttributeError.
    if name.startswith("__"):
        raise AttributeError(name)
    # `from x import y` would discard the text of an AttributeError.
    raise ImportError(explain(f"{module}.{name}"))


def install(plugin: str, config: Json) -> None:
    """Makes the stand-in modules importable."""

    def get_hermes_home() -> Path:
        return Path(os.environ["HERMES_HOME"])

    def load_config() -> Json:
        """Returns only this plugin's own settings, in both places where versions of Hermes keep them."""
        own = copy.deepcopy(config)
        return {"plugins": {"enabled": [plugin], "entries": {plugin: {"settings": own}}, plugin: own}}

    message_types: Json = {"MessageEvent": events.MessageEvent, "MessageType": events.MessageType}
    modules: dict[str, Json] = {
        "hermes_constants": {"get_hermes_home": get_hermes_home},
        "hermes_plugins": {},
        "hermes_cli": {},
        "hermes_cli.config": {"load_config": load_config, "get_hermes_home": get_hermes_home},
        "gateway": {},
        "gateway.config": {"Platform": events.Platform, "PlatformConfig": events.PlatformConfig},
        "gateway.session": {"SessionSource": events.SessionSource, "build_session_key": events.build_session_key},
        "gateway.platforms": {},
        "gateway.platforms.base": {
            **message_types,
            "SendResult": events.SendResult,
            "BasePlatformAdapter": BasePlatformAdapter,
            "merge_pending_message_event": merge_pending_message_event,
        },
        "gateway.platforms.event": message_types,
    }
    for name, members in modules.items():
        module = ModuleType(name)
        sys.modules[name] = module
        module.__dict__.update(members, __path__=[])
        if name != "hermes_plugins":
            module.__dict__["__getattr__"] = functools.partial(_missing, name)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)
    sys.meta_path.append(_UnsupportedFinder())


def share_sqlite_connections() -> None:
    """Lets any thread use a SQLite connection.

    In Hermes a gateway callback always runs on one thread, so plugins keep a connection between calls.
    """
    try:
        import sqlite3
    except ImportError:
        return
    sqlite3.connect = functools.partial(sqlite3.connect, check_same_thread=False)  # type: ignore[assignment]
