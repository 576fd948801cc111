"""Answers by itself outside business hours, and gives the questions to the agent at opening time.

[plugins.settings.business_hours]
config = { timezone = "UTC", opens = 9, closes = 17 }    # from Monday to Friday
"""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from lanegate import AdmissionVerdict, Context, Source


def register(ctx: Context) -> None:
    zone = ZoneInfo(ctx.get_config("timezone", "UTC"))
    opens, closes = ctx.get_config("opens", 9), ctx.get_config("closes", 17)

    def admit(text: str, source: Source, session_key: str, is_reminder: bool) -> AdmissionVerdict | None:
        now = datetime.now(zone)
        if is_reminder or (now.weekday() < 5 and opens <= now.hour < closes):
            return None
        opening = now.replace(hour=opens, minute=0, second=0, microsecond=0)
        while opening < now or opening.weekday() >= 5:
            opening += timedelta(days=1)
        # One timer collects all that this person asks here.
        key = f"{session_key}/{source['user_id']}/"
        texts = [earlier for timer in ctx.timers(key) for earlier in timer["value"]["texts"]]
        ctx.set_timer(key, at=opening, value={"source": source, "texts": [*texts, text]})
        return {"action": "handled", "reply": f"We are closed, and will answer on {opening:%A at %H:%M}."}

    def follow_up(value: dict[str, Any], timer_id: str) -> None:
        prompt = "\n".join(["(Asked while you were closed)", *value["texts"]])
        # A timer can fire again after a crash, and the key makes that harmless.
        ctx.inject(value["source"], prompt, idempotency_key=timer_id)

    ctx.register_hook("post_gateway_admission", admit)
    ctx.register_hook("on_timer", follow_up)
