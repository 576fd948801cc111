"""A digest at the end of each session. It is a notice, so it never enters the model's history."""

from __future__ import annotations

from typing import Any


def register(ctx: Any) -> None:
    def digest(session_id: str, turns: int, final: bool) -> str | None:
        # A restart finalizes too, but the conversation goes on after it.
        if not final or turns == 0:
            return None
        lines = "\n".join(f"{entry['role']}: {entry['content']}" for entry in ctx.transcript(session_id))
        try:
            summary = ctx.ask_model(f"Sum up this chat in one sentence.\n\n{lines}")
        except RuntimeError:
            summary = ""
        return f"Session over. Turns: {turns}.\n{summary}"

    ctx.register_hook("on_session_finalize", digest)
