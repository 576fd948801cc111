"""Sums up each conversation when it ends, in its own chat or thread and in a CRM.

[plugins.settings.crm_summary.webhooks.crm]
url = "https://crm.example.org/notes"
headers = { Authorization = "Bearer ${CRM_TOKEN}" }
"""

from __future__ import annotations

from lanegate import Context, Source

RULES = "Sum up this support chat in two sentences. It may begin with a summary of its earlier part."
CHARS_IN_REQUEST = 40_000


def register(ctx: Context) -> None:
    def summarize(chat: str) -> str:
        summary = ""
        for start in range(0, len(chat), CHARS_IN_REQUEST):
            summary = ctx.ask_model(f"{summary}\n\n{chat[start : start + CHARS_IN_REQUEST]}", system=RULES)
        return summary

    def finalize(session_id: str, source: Source, turns: int, final: bool) -> str | None:
        # This hook also runs when the gateway restarts, but then the conversation is not over.
        if not final or turns == 0:
            return None
        chat = "\n".join(f"{entry['role']}: {entry['content']}" for entry in ctx.whole_transcript(session_id))
        try:
            summary = summarize(chat)
        except RuntimeError:
            summary = None  # The model is down. The CRM still hears of the conversation.
        note = {"session_id": session_id, "user_id": source["user_id"], "summary": summary}
        # The gateway retries for a day. If a crash makes this hook run again, the key prevents a second post.
        ctx.post_webhook("crm", note, idempotency_key=session_id)
        return f"**Summary:** {summary}" if summary else None

    ctx.register_hook("on_session_finalize", finalize)
