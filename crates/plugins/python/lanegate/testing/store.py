"""Reads the gateway's database, which alone can say at one instant that no work is left.

The schema is no public API. This package may rely on it because it is released together with the binary.
"""

from __future__ import annotations

import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

# It is one statement, so work that moves from one table to another cannot slip through.
UNFINISHED = """
WITH waiting_lanes AS (
    SELECT lane FROM turns
    WHERE (request_id IS NOT NULL AND decision IS NULL)
       OR (request_id IS NULL AND inbox_id IN (SELECT inbox_id FROM timers WHERE due_at > :now))
), waiting_webhooks AS (
    SELECT chat_id FROM outbox WHERE state = 'pending' AND not_before > :now AND kind = 'webhook'
)
SELECT 'message #' || id FROM inbox
WHERE outcome IS NULL AND NOT coalesce(lane IN waiting_lanes AND (
    id IN (SELECT inbox_id FROM turns) OR ended_by IS NOT NULL
    OR steps LIKE '%"stage":"lane"%' -- It has got as far as the queue behind that turn.
), FALSE)
UNION ALL
SELECT 'a send to ' || chat_id FROM outbox WHERE state = 'pending' AND chat_id NOT IN waiting_webhooks
UNION ALL
SELECT 'the timer ' || key FROM timers WHERE due_at <= :now
"""


class Store:
    def __init__(self, home: Path) -> None:
        self._uri = f"{(home / 'lanegate.db').resolve().as_uri()}?mode=ro"

    def unfinished(self, now: datetime) -> list[str]:
        """Names the work that is due. That leaves out what waits for a person, for a retry or for a later time."""
        return self._column(UNFINISHED, now=int(now.timestamp() * 1000))

    def latest_message(self) -> int:
        """The number of the latest message that has come from the platform, or 0."""
        return int(self._column("SELECT coalesce(max(id), 0) FROM inbox WHERE NOT internal")[0])

    def outcome(self, message: int) -> str:
        return str(self._column("SELECT coalesce(outcome, 'pending') FROM inbox WHERE id = :id", id=message)[0])

    def _column(self, query: str, **parameters: int) -> list[Any]:
        with closing(sqlite3.connect(self._uri, uri=True)) as connection:
            return [row[0] for row in connection.execute(query, parameters)]
