"""The clock that the gateway and its plugins read."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")
MILLISECOND = timedelta(milliseconds=1)


class Clock(Generic[T]):
    """The real clock, shifted. It keeps running after it is set.

    `around` makes each move, and its result is returned.
    """

    def __init__(self, file: Path, around: Callable[[Callable[[], None]], T]) -> None:
        self.file = file
        self._around = around
        self._shift(timedelta())

    def now(self) -> datetime:
        return datetime.now(timezone.utc) + self._offset

    def set(self, time: datetime) -> T:
        """Moves to a time. One without a zone is in UTC, which is the gateway's."""
        __tracebackhide__ = True
        return self.advance((time if time.tzinfo else time.replace(tzinfo=timezone.utc)) - self.now())

    def advance(self, span: timedelta) -> T:
        __tracebackhide__ = True
        return self._around(lambda: self._shift(self._offset + span))

    def _shift(self, offset: timedelta) -> None:
        # Rounding up makes a timer for exactly the new time due.
        milliseconds = -(-offset // MILLISECOND)
        self._offset = milliseconds * MILLISECOND
        # The file is read at any moment, so it must never be half written.
        draft = self.file.with_suffix(".new")
        draft.write_text(str(milliseconds))
        draft.replace(self.file)
