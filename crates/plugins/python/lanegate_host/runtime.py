"""The `gateway` and `session_store` that `pre_gateway_dispatch` gets, as far as they have a safe meaning here."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NoReturn

from .channel import GatewayError, Json
from .events import Platform, SendResult, SessionSource
from .helpers import PAYLOAD
from .remote import Remote
from .unsupported import Partial, explain


class Adapter(Partial):
    hermes_name = "adapter"

    def __init__(self, remote: Remote, platform: Platform, account: str) -> None:
        self.platform = platform
        self._remote = remote
        self._account = account

    async def send(
        self, chat_id: object, content: str, reply_to: object = None, metadata: Json | None = None
    ) -> SendResult:
        """Success means that the message is in the outbox, so the result has no message id."""
        # Hermes has one bot for each platform, so a plugin never names the account.
        current = (PAYLOAD.get() or {}).get("route") or {}
        account = self._account
        if current.get("platform") == self.platform.value:
            account = current.get("account", "default")
        metadata = metadata or {}
        thread = metadata.get("thread_id") or metadata.get("message_thread_id")
        route = {"platform": self.platform.value, "account": account, "chat_id": chat_id, "thread_id": thread}
        try:
            await self._remote.send(route, content)
        except GatewayError as error:
            return SendResult(success=False, error=str(error))
        return SendResult(success=True)


@dataclass
class SessionEntry(Partial):
    hermes_name = "SessionEntry"

    session_key: str
    session_id: str
    origin: SessionSource
    platform: Platform
    chat_type: str
    created_at: datetime
    updated_at: datetime
    input_tokens: int
    output_tokens: int
    total_tokens: int


def _entry(session: Json | None) -> SessionEntry | None:
    if session is None:
        return None
    origin = SessionSource.from_dict(session["source"])
    return SessionEntry(
        session_key=session["session_key"],
        session_id=session["session_id"],
        origin=origin,
        platform=origin.platform,
        chat_type=origin.chat_type,
        created_at=datetime.fromtimestamp(session["created_at"]),
        updated_at=datetime.fromtimestamp(session["last_active"]),
        input_tokens=session["input_tokens"],
        output_tokens=session["output_tokens"],
        total_tokens=session["input_tokens"] + session["output_tokens"],
    )


class Entries(Partial):
    """Sessions by key. They are looked up one by one, because there may be millions."""

    hermes_name = "session_store._entries"

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def get(self, session_key: str, default: SessionEntry | None = None) -> SessionEntry | None:
        return _entry(self._remote.session(session_key)) or default

    def __contains__(self, session_key: str) -> bool:
        return self.get(session_key) is not None

    def __getitem__(self, session_key: str) -> SessionEntry:
        if entry := self.get(session_key):
            return entry
        raise KeyError(session_key)

    def __iter__(self) -> NoReturn:
        raise TypeError(explain("listing session_store._entries"))


class SessionStore(Partial):
    hermes_name = "session_store"

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._entries = Entries(remote)

    def _ensure_loaded(self) -> None:
        """There is nothing to load: each lookup asks the store."""

    def get_or_create_session(self, source: SessionSource, force_new: bool = False) -> SessionEntry | None:
        if force_new:
            raise NotImplementedError(explain("get_or_create_session(force_new=True)"))
        return _entry(self._remote.open_session(source))

    def lookup_by_session_key(self, session_key: str) -> SessionEntry | None:
        return self._entries.get(session_key)

    def lookup_by_session_id(self, session_id: str) -> SessionEntry | None:
        return _entry(self._remote.session_by_id(session_id))

    def append_to_transcript(self, session_id: str, message: Json, skip_db: bool = False) -> None:
        self._remote.append_transcript(session_id, message["role"], message["content"])

    def load_transcript(self, session_id: str) -> Any:
        return self._remote.transcript(session_id, 1000)

    def update_session(self, session_key: str, **changes: object) -> None:
        """Does nothing, because an append already counts as activity, and only the gateway sets token counts."""
        if changes:
            raise NotImplementedError(explain(f"update_session({', '.join(changes)})"))


@dataclass
class GatewayConfig(Partial):
    hermes_name = "gateway.config"

    group_sessions_per_user: bool
    thread_sessions_per_user: bool


class Gateway(Partial):
    hermes_name = "gateway"

    def __init__(self, remote: Remote, awaitable: Remote, facts: Json) -> None:
        self._remote = remote
        self.session_store = SessionStore(remote)
        self.config = GatewayConfig(facts["group_sessions_per_user"], facts["thread_sessions_per_user"])
        self.adapters: dict[Platform, Adapter] = {}
        for account in facts["accounts"]:
            platform = Platform(account["platform"])
            self.adapters.setdefault(platform, Adapter(awaitable, platform, account.get("account", "default")))

    def _is_user_authorized(self, source: SessionSource) -> bool:
        return bool(self._remote.access(source) != "denied")

    _is_user_authorized_for_source = _is_user_authorized

    def _session_key_for_source(self, source: SessionSource) -> Any:
        return self._remote.session_key(source)

    def _check_slash_access(self, source: SessionSource, command: str) -> str | None:
        """Returns the text of the refusal, or None if the sender may use the command."""
        return None if self._remote.may_use_command(source, command) else f"You may not use /{command}."
