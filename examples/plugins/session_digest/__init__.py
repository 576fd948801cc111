"""Sends a digest at the end of each session. It is a notice, so the model never sees it."""

from __future__ import annotations

from typing import Any


def register(ctx: Any) -> None:
    def digest(session_id: str, turns: int, final: bool) -> str | None:
        # This hook also runs when the gateway restarts, but then the conversation is not over.
        if not final or turns == 0:
            return None
        transcript = ctx.transcript(session_id)
        lines = "\n".join(f"{entry['role']}: {entry['content']}" for entry in transcript)
        try:
            summary = ctx.ask_model(f"Sum up this chat in one sentence.\n\n{lines}")
        except RuntimeError:
            # There is no model, or it has failed. The digest goes out without a summary.
            summary = ""
        return f"Session over. Turns: {turns}.\n{summary}"

    ctx.register_hook("on_session_finalize", digest)
