"""Holds back a message that begins with "later:", and has the agent answer it after a delay.

The chat gets "queued" at once. The delay is `delay_seconds` in the plugin's config, or a minute.

The timer is stored before "queued" is sent, and its id is the idempotency key of the message to the agent.
So that is answered once and in the right thread, even if the gateway is killed in between.
"""

from __future__ import annotations

from typing import Any


def register(ctx: Any) -> None:
    def admit(text: str, source: dict[str, Any], inbox_id: int, is_reminder: bool) -> dict[str, str] | None:
        # As an injected message, a reminder would lose its limits on approvals.
        if is_reminder or not text.startswith("later:"):
            return None
        task = {"source": source, "text": text.removeprefix("later:").strip()}
        ctx.set_timer(f"task/{inbox_id}", after=ctx.get_config("delay_seconds", 60), value=task)
        return {"action": "handled", "reply": "queued"}

    def hand_over(value: dict[str, Any], timer_id: str) -> None:
        ctx.inject(value["source"], value["text"], idempotency_key=timer_id)

    def erase(platform: str, user_id: str) -> None:
        for timer in ctx.timers("task/"):
            source = timer["value"]["source"]
            if (source["platform"], source["user_id"]) == (platform, user_id):
                ctx.cancel_timer(timer["key"])

    ctx.register_hook("post_gateway_admission", admit)
    ctx.register_hook("on_timer", hand_over)
    ctx.register_hook("on_user_erase", erase)
