"""Holds back a message that begins with "later:", and has the agent answer it after a delay.

The chat gets "queued" at once. The delay is `delay_seconds` in the plugin's config, or a minute.

The task is stored before "queued" is sent, and it is handed to the agent with an idempotency key.
So it is answered once and in the right thread, even if the gateway is killed in between.
"""

from __future__ import annotations

import asyncio
import time
from typing import Any


def register(ctx: Any) -> None:
    timers: set[asyncio.Task[None]] = set()

    async def run_when_due(key: str) -> None:
        task = await ctx.aio.state.get(key)
        if task is None:
            return
        await asyncio.sleep(task["due"] - time.time())
        await ctx.aio.inject(task["source"], task["text"], idempotency_key=key)
        await ctx.aio.state.remove(key)

    def schedule(key: str) -> None:
        # The event loop keeps only a weak reference to a task, so `timers` keeps it alive.
        timer = asyncio.create_task(run_when_due(key))
        timers.add(timer)
        timer.add_done_callback(timers.discard)

    async def admit(text: str, source: dict[str, Any], inbox_id: int) -> dict[str, str] | None:
        if not text.startswith("later:"):
            return None
        # A message that is run again after a crash keeps its inbox id, so it adds no second task.
        key = f"task/{inbox_id}"
        task = {
            "text": text.removeprefix("later:").strip(),
            "source": source,
            "due": time.time() + ctx.get_config("delay_seconds", 60),
        }
        await ctx.aio.state.set(key, task)
        schedule(key)
        return {"action": "handled", "reply": "queued"}

    async def resume() -> None:
        """Takes up the tasks that an earlier process left unfinished."""
        for key in await ctx.aio.state.keys("task/"):
            schedule(key)

    ctx.register_hook("post_gateway_admission", admit)
    ctx.register_hook("on_startup", resume)
