"""Lanegate's own context, as Rust plugins have it. Every method is one request to the gateway."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from .channel import Channel, Json
from .events import SessionSource


@dataclass
class Call:
    """One call from the gateway. Its token goes back with each request that the call makes."""

    token: object = None
    is_over: bool = False


# The current call. Tasks and threads inherit it, so that a later send still belongs to its message.
CALL: ContextVar[Call | None] = ContextVar("lanegate_call", default=None)

REQUEST_TIMEOUT_S = 900
# If a hook runs again after a crash, the gateway knows these requests as repeats.
ONCE_FOR_EACH_CALL = ("state_increment", "set_timer")


class Remote:
    """Makes requests to the gateway.

    With `awaitable`, every method returns something to await, and so does not block the event loop.
    """

    def __init__(self, channel: Channel, awaitable: bool = False) -> None:
        self._channel = channel
        self._awaitable = awaitable
        self.state = State(self)

    def request(self, method: str, **params: object) -> Any:
        if not self._awaitable and threading.current_thread() is threading.main_thread():
            if method in ("send", "edit") and self._channel.is_loading:
                raise RuntimeError("a send would wait for this plugin to load; send from an on_startup hook")
            if (method == "ask_model" or params.get("wait")) and not self._channel.is_loading:
                raise RuntimeError(f"this would block every async callback; use `await ctx.aio.{method}(...)`")
        future = self.begin(method, params)
        return asyncio.wrap_future(future) if self._awaitable else future.result(REQUEST_TIMEOUT_S)

    def begin(self, method: str, params: Json) -> Future[Any]:
        call = CALL.get() or Call()
        # A worker that a hook has started can outlive the call. What it does later does not belong to that message.
        token = None if call.is_over and method in ONCE_FOR_EACH_CALL else call.token
        return self._channel.request(method, {**params, "context": token})

    def send(
        self,
        route: Json,
        text: str,
        idempotency_key: str | None = None,
        markdown: bool = True,
        *,
        buttons: Sequence[str | Json] = (),
        files: Sequence[str | os.PathLike[str]] = (),
        reaction: str | None = None,
        mentions: Sequence[str | int] = (),
    ) -> Any:
        return self.request(
            "send",
            route=route,
            text=text,
            idempotency_key=idempotency_key,
            markdown=markdown,
            buttons=buttons,
            files=files,
            reaction=reaction,
            mentions=mentions,
        )

    def send_status(self, idempotency_key: str, wait: float = 0) -> Any:
        return self.request("send_status", idempotency_key=idempotency_key, wait=wait)

    def edit(
        self, idempotency_key: str, text: str, markdown: bool = True, *, buttons: Sequence[str | Json] = ()
    ) -> Any:
        return self.request("edit", idempotency_key=idempotency_key, text=text, markdown=markdown, buttons=buttons)

    def post_webhook(self, name: str, body: object, idempotency_key: str | None = None) -> Any:
        return self.request("post_webhook", name=name, body=body, idempotency_key=idempotency_key)

    def inject(self, source: Any, text: str, idempotency_key: str | None = None) -> Any:
        return self.request("inject_message", source=_source_dict(source), text=text, idempotency_key=idempotency_key)

    def access(self, source: Any) -> Any:
        return self.request("access", source=_source_dict(source))

    def may_use_command(self, source: Any, name: str) -> Any:
        return self.request("may_use_command", source=_source_dict(source), name=name)

    def session_key(self, source: Any) -> Any:
        return self.request("session_key", source=_source_dict(source))

    def session(self, session_key: str) -> Any:
        return self.request("session", session_key=session_key)

    def session_by_id(self, session_id: str) -> Any:
        return self.request("session_by_id", session_id=session_id)

    def open_session(self, source: Any) -> Any:
        return self.request("open_session", source=_source_dict(source))

    def transcript(self, session_id: str, limit: int = 100) -> Any:
        return self.request("transcript", session_id=session_id, limit=limit)

    def transcript_page(self, session_id: str, after: int | None = None) -> Any:
        return self.request("transcript_page", session_id=session_id, after=after)

    def append_transcript(self, session_id: str, role: str, content: str) -> Any:
        return self.request("append_transcript", session_id=session_id, role=role, content=content)

    def ask_model(
        self, prompt: str, *, system: str | None = None, model: str | None = None, schema: Json | None = None
    ) -> Any:
        return self.request("ask_model", prompt=prompt, system=system, model=model, schema=schema)

    def pause(self, session_key: str, until: datetime | float | None = None) -> Any:
        return self.request("pause", session_key=session_key, until=_unix_time(until))

    def resume(self, session_key: str) -> Any:
        return self.request("resume", session_key=session_key)

    def ban(self, source: Any, until: datetime | float | None = None, reason: str = "") -> Any:
        return self.request("ban", source=_source_dict(source), until=_unix_time(until), reason=reason)

    def unban(self, source: Any) -> Any:
        return self.request("unban", source=_source_dict(source))

    def roles(self, source: Any) -> Any:
        return self.request("roles", source=_source_dict(source))

    def hand_off(self, source: Any, reason: str = "") -> Any:
        return self.request("hand_off", source=_source_dict(source), reason=reason)

    def hand_back(self, source: Any) -> Any:
        return self.request("hand_back", source=_source_dict(source))

    def audit(self, action: str, source: Any = None, detail: str = "") -> Any:
        about = None if source is None else _source_dict(source)
        return self.request("audit", action=action, source=about, detail=detail)

    def set_timer(
        self,
        key: str,
        after: timedelta | float | None = None,
        value: object = None,
        *,
        at: datetime | float | None = None,
    ) -> Any:
        seconds = after.total_seconds() if isinstance(after, timedelta) else after
        return self.request("set_timer", key=key, after=seconds, at=_unix_time(at), value=value)

    def cancel_timer(self, key: str) -> Any:
        return self.request("cancel_timer", key=key)

    def timers(self, prefix: str = "") -> Any:
        return self.request("timers", prefix=prefix)


class State:
    """The plugin's values in the gateway's store."""

    def __init__(self, remote: Remote) -> None:
        self._request = remote.request

    def get(self, key: str, default: object = None) -> Any:
        return self._request("state_get", key=key, default=default)

    def set(self, key: str, value: object, expires_in: float | None = None) -> Any:
        return self._request("state_set", key=key, value=value, expires_in=expires_in)

    def remove(self, key: str) -> Any:
        return self._request("state_remove", key=key)

    def keys(self, prefix: str = "") -> Any:
        return self._request("state_keys", prefix=prefix)

    def increment(self, key: str, by: int = 1, expires_in: float | None = None) -> Any:
        return self._request("state_increment", key=key, by=by, expires_in=expires_in)


def _unix_time(time: datetime | float | None) -> float | None:
    return time.timestamp() if isinstance(time, datetime) else time


def _source_dict(source: Any) -> Any:
    """Accepts a dict, a `SessionSource`, or any object of the plugin's own that has the same attributes."""
    return source if isinstance(source, dict) else SessionSource.from_dict(vars(source)).to_dict()
