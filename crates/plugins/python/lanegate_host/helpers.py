"""The small functions that plugins import from Hermes."""

from __future__ import annotations

import json
import os
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from .channel import Json
from .context import PluginContext
from .registered import Registered
from .settings import lookup
from .unsupported import Partial

# The payload of the current call.
PAYLOAD: ContextVar[Json | None] = ContextVar("lanegate_payload", default=None)


def get_hermes_home() -> Path:
    return Path(os.environ["HERMES_HOME"])


def cfg_get(config: Json | None, *keys: str, default: object = None) -> Any:
    return lookup(config, list(keys), default)


def tool_result(data: object = None, **fields: object) -> str:
    return json.dumps(fields if data is None else data, ensure_ascii=False)


def tool_error(message: object, **fields: object) -> str:
    return tool_result({"error": str(message), **fields})


def get_session_env(name: str, default: str = "") -> str:
    """Hermes's variables about the current message, such as HERMES_SESSION_CHAT_ID."""
    payload = PAYLOAD.get() or {}
    facts = {**payload.get("source", {}), "key": payload.get("session_key"), "id": payload.get("session_id")}
    return str(facts.get(name.removeprefix("HERMES_SESSION_").lower()) or os.environ.get(name, default))


def get_current_session_key(default: str = "default") -> str:
    return get_session_env("HERMES_SESSION_KEY", default)


class ToolRegistry(Partial):
    """Hermes's registry of all tools. Here it holds only the plugin's own."""

    hermes_name = "tools.registry.registry"

    def __init__(self, context: PluginContext, registered: Registered) -> None:
        self.register = context.register_tool
        self.deregister = registered.remove_tool
        self.dispatch = context.dispatch_tool
