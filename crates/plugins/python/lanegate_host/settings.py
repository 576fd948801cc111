"""A plugin's settings, as Hermes's `get_config`, `set_config` and `load_config` give them."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
from typing import Any

from .channel import Json
from .remote import State

# What the plugin has changed is kept among its stored values, under this key.
STATE_KEY = ".settings"


def lookup(table: Any, path: list[str], default: object = None) -> Any:
    for part in path:
        if not isinstance(table, dict) or part not in table:
            return default
        table = table[part]
    return table


def _inner(table: Json, path: list[str]) -> Json:
    """The table at a path, which is made where it is missing."""
    for part in path:
        if not isinstance(table.get(part), dict):
            table[part] = {}
        table = table[part]
    return table


class Settings:
    def __init__(self, setup: Json, state: State) -> None:
        self._setup = setup
        self._state = state
        self._changes: Json | None = None

    @functools.cached_property
    def _file(self) -> Json:
        """config.yaml. PyYAML reads it as Hermes does, with numbers as keys and with dates, where it is installed."""
        file = self._setup["hermes_config"]
        if file["text"]:
            with contextlib.suppress(ImportError):
                return importlib.import_module("yaml").safe_load(file["text"]) or {}
        if "error" in file:
            raise ValueError(file["error"])
        return dict(file["value"])

    def entry(self, key: str) -> Json:
        """A table of config.yaml under `plugins.entries.NAME`."""
        file = self._setup["hermes_config"]
        # A plugin that has nothing in the file must not fail because of it. Without the text, nobody can tell.
        is_unreadable = file["text"] is None and "error" in file
        if not is_unreadable and self._setup["name"] not in (file["text"] or ""):
            return {}
        table = lookup(self._file, ["plugins", "entries", self._setup["name"], key])
        return table if isinstance(table, dict) else {}

    def _stored_changes(self) -> Json:
        if self._changes is None:
            self._changes = self._state.get(STATE_KEY, {})
        return self._changes

    def own(self) -> Json:
        """The plugin's table in config.toml, over the one in config.yaml, under what it has set itself."""
        table: Json = copy.deepcopy({**self.entry("settings"), **self._setup["config"]})
        for key, value in self._stored_changes().items():
            *path, last = key.split(".")
            _inner(table, path)[last] = value
        return table

    def get(self, key: str, default: object) -> Any:
        table = self.own()
        return table[key] if key in table else lookup(table, key.split("."), default)

    def set(self, key: str, value: object) -> None:
        changes = {**self._state.get(STATE_KEY, {}), key: value}
        self._state.set(STATE_KEY, changes)
        self._changes = changes

    def whole(self) -> Json:
        """config.yaml, with the plugin's own table in both places where versions of Hermes keep that."""
        name = self._setup["name"]
        config: Json = copy.deepcopy(self._file)
        _inner(config, ["plugins"])["enabled"] = self._setup["gateway"]["plugins"] or [name]
        _inner(config, ["plugins", name]).update(self.own())
        _inner(config, ["plugins", "entries", name])["settings"] = self.own()
        _inner(config, ["model"])["default"] = self._setup["model"]
        if self._setup["workspace"]:
            _inner(config, ["terminal"])["cwd"] = self._setup["workspace"]
        return config
