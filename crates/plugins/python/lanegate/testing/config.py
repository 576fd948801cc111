"""The gateway's config.toml, and the plugins that it enables."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path
from typing import Any

from ..payloads import Json

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # pytest depends on it.

MANIFEST = "plugin.yaml"
# Users 1 to 9 have access.
USER = 1
ADMIN = 10
STRANGER = 99


class Config:
    def __init__(self, telegram_url: str, model_url: str) -> None:
        self._tables: Json = {
            "agent": {
                "provider": "openai",
                "api": "chat_completions",
                "base_url": f"{model_url}/v1",
                "api_key": "key-of-the-scripted-model",
                "model": "scripted",
            },
            "telegram": {
                "api_url": telegram_url,
                "token": "1000:token-of-the-stand-in",
                "allow_users": list(range(USER, ADMIN)),
                "admins": [ADMIN],
                "require_mention": False,
                "streaming": False,
                "rich_messages": False,
                "pace": False,
            },
            # With the test's own interpreter, a plugin finds the packages that it depends on.
            "plugins": {"enabled": [], "python": sys.executable},
        }
        self._plugin_under_test: str | None = None

    def enable(self, plugin: str) -> None:
        self._tables["plugins"]["enabled"].append(plugin)
        self._plugin_under_test = self._plugin_under_test or plugin

    def add_toml(self, toml: str) -> None:
        _merge(self._tables, tomllib.loads(toml))

    def add_plugin_settings(self, settings: Json) -> None:
        if self._plugin_under_test is None:
            raise RuntimeError(f"there is no {MANIFEST} in the test's folder or above it; call gateway.load(folder)")
        _merge(self._tables, {"plugins": {"settings": {self._plugin_under_test: settings}}})

    def to_toml(self) -> str:
        return "".join(f"{_toml(key)} = {_toml(value)}\n" for key, value in self._tables.items())


def plugin_name(folder: Path) -> str:
    name = re.search(r"""^name:\s*["']?([\w.-]+)""", (folder / MANIFEST).read_text("utf-8-sig"), re.MULTILINE)
    return name[1] if name else folder.name


def _merge(table: Json, more: Json) -> None:
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _merge(table[key], value)
        else:
            table[key] = value


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(str(key))} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, (str, int, float)):
        return json.dumps(value, ensure_ascii=False)
    if hasattr(value, "isoformat"):
        return str(value.isoformat())
    raise TypeError(f"TOML has no value like {value!r}")
