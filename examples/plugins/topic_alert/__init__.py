"""Alerts a forum topic when a turn fails. It needs `chat_id` and `topic_id` in its config."""

from __future__ import annotations

from typing import Any


def register(ctx: Any) -> None:
    topic = {
        "platform": "telegram",
        "chat_id": ctx.get_config("chat_id"),
        "thread_id": ctx.get_config("topic_id"),
    }
    if not topic["chat_id"]:
        raise ValueError("set chat_id and topic_id under [plugins.settings.topic_alert.config]")

    def alert(failed: bool, inbox_id: int, session_key: str) -> None:
        if failed:
            text = f"A turn failed in {session_key}. See: lanegate why {inbox_id}"
            ctx.send(topic, text, idempotency_key=str(inbox_id), markdown=False)

    # Despite its name, this hook runs at the end of every turn.
    ctx.register_hook("on_session_end", alert)
