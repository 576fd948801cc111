"""Lets a plugin's test move the clock of this process, together with the gateway's."""

from __future__ import annotations

import datetime
import os
import time
from pathlib import Path


def follow_test_clock() -> None:
    """Shifts `time.time` and `datetime.now` by the milliseconds in the file that LANEGATE_TEST_CLOCK names."""
    name = os.environ.get("LANEGATE_TEST_CLOCK")
    if not name:
        return
    real_time = time.time
    real_datetime = datetime.datetime

    def shifted_time() -> float:
        return real_time() + int(Path(name).read_text()) / 1000

    class AnyDatetime(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real_datetime)

    class ShiftedDatetime(datetime.datetime, metaclass=AnyDatetime):
        @classmethod
        def now(cls, tz: datetime.tzinfo | None = None) -> ShiftedDatetime:
            return cls.fromtimestamp(shifted_time(), tz)

        @classmethod
        def utcnow(cls) -> ShiftedDatetime:
            return cls.now(datetime.timezone.utc).replace(tzinfo=None)

    time.time = shifted_time
    time.time_ns = lambda: int(shifted_time() * 1e9)
    datetime.datetime = ShiftedDatetime  # type: ignore[misc]
