"""Logs who did what and when, without what was said."""

from __future__ import annotations

import json
import os
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from hermes_constants import get_hermes_home

# These keys hold what people wrote.
PRIVATE_KEYS = {"message", "response", "args", "raw_args"}


def handle(event_type: str, context: dict[str, Any]) -> None:
    path = get_hermes_home() / "activity.jsonl"
    if event_type == "on_user_erase":
        erase(path, context)
        return
    facts = {key: value for key, value in context.items() if key not in PRIVATE_KEYS}
    now = datetime.now(timezone.utc).isoformat()
    line = json.dumps({"time": now, "event": event_type, **facts})
    with path.open("a", encoding="utf-8") as log:
        log.write(line + "\n")


def erase(path: Path, person: dict[str, Any]) -> None:
    """Blanks the person's lines in place, because a running gateway may be appending to the file."""
    if not path.exists():
        return
    with path.open("r+b") as log:
        while line := log.readline():
            if line.strip() and is_about(json.loads(line), person):
                log.seek(-len(line), os.SEEK_CUR)
                log.write(b" " * (len(line) - 1) + b"\n")


def is_about(facts: dict[str, Any], person: dict[str, Any]) -> bool:
    is_sender = (facts.get("platform"), facts.get("user_id")) == (person["platform"], person["user_id"])
    return is_sender or facts.get("session_key") in person["session_keys"]
