"""Hermes's source and message types."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from typing import Any

from .channel import Json
from .unsupported import Partial

# A source's dict always has these keys. It has the others only if they are set.
_REQUIRED_SOURCE_KEYS = {
    "platform",
    "chat_id",
    "chat_name",
    "chat_type",
    "user_id",
    "user_name",
    "thread_id",
    "chat_topic",
}


class Platform(Enum):
    LOCAL = "local"
    CONSOLE = "console"
    TELEGRAM = "telegram"
    DISCORD = "discord"
    SLACK = "slack"
    WHATSAPP = "whatsapp"
    SIGNAL = "signal"
    MATRIX = "matrix"
    EMAIL = "email"
    WEBHOOK = "webhook"

    @classmethod
    def _missing_(cls, value: object) -> Platform | None:
        """Makes a member for an unknown platform, because a program can add an adapter under any name."""
        if not isinstance(value, str):
            return None
        member = object.__new__(cls)
        member._name_ = value.upper()
        member._value_ = value.lower()
        return cls._value2member_map_.setdefault(value.lower(), member)  # type: ignore[return-value]


class MessageType(Enum):
    TEXT = "text"
    LOCATION = "location"
    PHOTO = "photo"
    VIDEO = "video"
    AUDIO = "audio"
    VOICE = "voice"
    DOCUMENT = "document"
    STICKER = "sticker"
    COMMAND = "command"

    @classmethod
    def _missing_(cls, value: object) -> MessageType:
        return cls.DOCUMENT


@dataclass
class SessionSource(Partial):
    hermes_name = "SessionSource"

    platform: Platform
    chat_id: str
    chat_name: str | None = None
    chat_type: str = "dm"
    user_id: str | None = None
    user_name: str | None = None
    thread_id: str | None = None
    chat_topic: str | None = None
    user_id_alt: str | None = None
    chat_id_alt: str | None = None
    scope_id: str | None = None
    guild_id: str | None = None
    parent_chat_id: str | None = None
    message_id: str | None = None
    profile: str | None = None
    account: str | None = None
    roles: list[str] | None = None
    is_bot: bool = False

    def to_dict(self) -> Json:
        values: Json = {}
        for item in dataclasses.fields(self):
            if item.name == "is_bot":
                continue
            value = getattr(self, item.name)
            if item.name in _REQUIRED_SOURCE_KEYS or value:
                # Plugins that build a source often give ids as numbers.
                values[item.name] = str(value) if isinstance(value, int) else value
        values["platform"] = _platform_name(self.platform)
        return values

    @classmethod
    def from_dict(cls, data: Json) -> SessionSource:
        known = {item.name: data[item.name] for item in dataclasses.fields(cls) if item.name in data}
        known["platform"] = Platform(_platform_name(data["platform"]))
        return cls(**known)


def _platform_name(platform: object) -> object:
    """Plugins give a platform as an enum member or as its name."""
    return getattr(platform, "value", platform)


@dataclass
class MessageEvent(Partial):
    hermes_name = "event"

    text: str
    message_type: MessageType = MessageType.TEXT
    source: SessionSource | None = None
    raw_message: Any = None
    message_id: str | None = None
    platform_update_id: int | None = None
    media_urls: list[str] = field(default_factory=list)
    media_types: list[str] = field(default_factory=list)
    reply_to_message_id: str | None = None
    reply_to_text: str | None = None
    reply_to_author_id: str | None = None
    reply_to_author_name: str | None = None
    reply_to_is_own_message: bool = False
    auto_skill: str | None = None
    channel_prompt: str | None = None
    channel_context: str | None = None
    internal: bool = False
    metadata: Json = field(default_factory=dict)
    timestamp: datetime = field(default_factory=datetime.now)
    user_id: str | None = None
    user_name: str | None = None
    allow_gateway_control: bool = True

    @classmethod
    def from_payload(cls, data: Json) -> MessageEvent:
        source = dataclasses.replace(SessionSource.from_dict(data["source"]), is_bot=data["is_bot"])
        known = {item.name: data[item.name] for item in dataclasses.fields(cls) if item.name in data}
        known.update(
            source=source,
            user_id=source.user_id,
            user_name=source.user_name,
            message_type=MessageType(data["message_type"]),
            timestamp=datetime.fromtimestamp(data["timestamp"]),
        )
        return cls(**known)

    def is_command(self) -> bool:
        return self.text.startswith("/") and not self.metadata.get("forwarded")

    def get_command(self) -> str | None:
        if not self.is_command():
            return None
        first_word = self.text.split()[0]
        name = first_word[1:].partition("@")[0].lower()
        return name if name and "/" not in name else None

    def get_command_args(self) -> str:
        if not self.is_command():
            return self.text
        parts = self.text.split(maxsplit=1)
        return parts[1] if len(parts) > 1 else ""


@dataclass
class SendResult:
    success: bool
    message_id: str | None = None
    error: str | None = None


@dataclass
class PlatformConfig(Partial):
    hermes_name = "PlatformConfig"

    enabled: bool = False
    extra: Json = field(default_factory=dict)


def build_session_key(
    source: SessionSource,
    group_sessions_per_user: bool = True,
    thread_sessions_per_user: bool = False,
    profile: str | None = None,
) -> str:
    """Builds a key by the rules in the arguments.

    `gateway._session_key_for_source` uses the configured rules instead, and knows of chats that have moved.
    """
    profile = profile or source.profile or "default"
    namespace = {"default": "main", "main": "main~"}.get(profile, profile)
    platform = source.platform.value + (f"@{source.account}" if source.account else "")
    user = source.user_id_alt or source.user_id
    is_dm = source.chat_type == "dm"
    per_user = not is_dm and group_sessions_per_user and (thread_sessions_per_user or not source.thread_id)
    workspace = source.scope_id if source.platform is Platform.SLACK else None
    chat = source.chat_id or (user if is_dm else None)
    parts = ["agent", namespace, platform, source.chat_type, workspace, chat, source.thread_id]
    if per_user:
        parts.append(user)
    return ":".join(str(part) for part in parts if part)
