"""Takes "later: TEXT" off the agent's hands, says "queued", and has the agent answer it after `delay_seconds`.

The task is stored before the chat hears "queued", and its injection has an idempotency key. So it is answered once
and in the right thread, even if the gateway is killed in between.
"""

from __future__ import annotations

import asyncio
import time
from typing import Any


def register(ctx: Any) -> None:
    timers: set[asyncio.Task[None]] = set()

    async def run_when_due(key: str) -> None:
        if task := await ctx.aio.state.get(key):
            await asyncio.sleep(task["due"] - time.time())
            await ctx.aio.inject(task["source"], task["text"], idempotency_key=key)
            await ctx.aio.state.remove(key)

    def schedule(key: str) -> None:
        # The event loop keeps only a weak reference to a task.
        timer = asyncio.create_task(run_when_due(key))
        timers.add(timer)
        timer.add_done_callback(timers.discard)

    async def admit(text: str, source: dict[str, Any], inbox_id: int) -> dict[str, str] | None:
        if not text.startswith("later:"):
            return None
        # A replay has the same inbox id, so it writes the same task again and adds none.
        key, due = f"task/{inbox_id}", time.time() + ctx.get_config("delay_seconds", 60)
        await ctx.aio.state.set(key, {"text": text.removeprefix("later:").strip(), "source": source, "due": due})
        schedule(key)
        return {"action": "handled", "reply": "queued"}

    async def resume() -> None:
        for key in await ctx.aio.state.keys("task/"):
            schedule(key)

    ctx.register_hook("post_gateway_admission", admit)
    ctx.register_hook("on_startup", resume)
