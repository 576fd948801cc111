"""PLUGIN_NAME. Lanegate's docs/hooks.md lists what each hook is given and may return."""

from __future__ import annotations

from lanegate import AdmissionVerdict, Context


def register(ctx: Context) -> None:
    def admit(text: str, session_key: str) -> AdmissionVerdict | None:
        if text.strip().lower() != "ping":
            return None
        count = ctx.state.increment(f"pings/{session_key}")
        return {"action": "handled", "reply": f"pong {count}"}

    def finalize(final: bool) -> str | None:
        return str(ctx.get_config("farewell", "Goodbye.")) if final else None

    ctx.register_hook("post_gateway_admission", admit)
    ctx.register_hook("on_session_finalize", finalize)
