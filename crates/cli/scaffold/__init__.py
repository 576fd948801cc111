"""PLUGIN_NAME. Lanegate's docs/payloads.md lists what each hook is given and may return."""

from __future__ import annotations

from typing import Any


def register(ctx: Any) -> None:
    def admit(text: str, session_key: str, **_: Any) -> dict[str, str] | None:
        if text.strip().lower() != "ping":
            return None
        count = ctx.state.increment(f"pings/{session_key}")
        return {"action": "handled", "reply": f"pong {count}"}

    def finalize(final: bool, **_: Any) -> str | None:
        return str(ctx.get_config("farewell", "Goodbye.")) if final else None

    ctx.register_hook("post_gateway_admission", admit)
    ctx.register_hook("on_session_finalize", finalize)
