"""Logs who did what and when, without what was said."""

from __future__ import annotations

import json
from datetime import datetime, timezone
from typing import Any

from hermes_constants import get_hermes_home

# These keys hold what people wrote.
PRIVATE_KEYS = {"message", "response", "args", "raw_args"}


def handle(event_type: str, context: dict[str, Any]) -> None:
    facts = {key: value for key, value in context.items() if key not in PRIVATE_KEYS}
    now = datetime.now(timezone.utc).isoformat()
    line = json.dumps({"time": now, "event": event_type, **facts})
    path = get_hermes_home() / "activity.jsonl"
    with path.open("a", encoding="utf-8") as log:
        log.write(line + "\n")
