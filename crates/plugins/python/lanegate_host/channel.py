"""JSON-RPC with the gateway, one message on each line."""

from __future__ import annotations

import itertools
import json
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

Json = dict[str, Any]

MAX_FRAME_BYTES = 8 << 20


class GatewayError(RuntimeError):
    """The gateway could not do what a plugin asked."""


class Channel:
    """Takes stdin and stdout for itself. After that, neither `print` nor a child process can reach them."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self.is_loading = True
        self._is_closed = False
        self._writing = threading.Lock()
        self._ids = itertools.count(1)
        self._waiting: dict[int, Future[Any]] = {}

    def calls(self) -> Iterator[Json]:
        """The gateway's requests and notifications, until it closes the channel. Answers go to their futures."""
        for line in self._input:
            message = json.loads(line)
            if "method" in message:
                yield message
            elif future := self._waiting.pop(message["id"], None):
                if "error" in message:
                    future.set_exception(GatewayError(message["error"]["message"]))
                else:
                    future.set_result(message["result"])
        self._is_closed = True

    def request(self, method: str, params: Json) -> Future[Any]:
        if self._is_closed:
            raise GatewayError("the gateway has stopped")
        number = next(self._ids)
        frame = _frame({"id": number, "method": method, "params": params}, strict=True)
        future: Future[Any] = Future()
        # Once it is sent it cannot be taken back, so it must not be cancellable either.
        future.set_running_or_notify_cancel()
        self._waiting[number] = future
        self._write(frame)
        return future

    def answer(self, number: int, result: object) -> None:
        try:
            frame = _frame({"id": number, "result": result}, strict=False)
        except (TypeError, ValueError, RecursionError) as error:
            self.refuse(number, f"it returned what cannot be sent as JSON: {error}")
        else:
            self._write(frame)

    def refuse(self, number: int, message: str) -> None:
        self._write(_frame({"id": number, "error": {"code": -32000, "message": message[:16000]}}, strict=True))

    def _write(self, frame: bytes) -> None:
        with self._writing:
            self._output.write(frame)
            self._output.flush()


def _frame(message: Json, strict: bool) -> bytes:
    """What a hook returns is not `strict`: an odd object in it travels as its repr, for the gateway to name."""

    def default(value: object) -> object:
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if strict:
            raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
        return {"python_object": repr(value)}

    text = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, allow_nan=False, default=default)
    frame = text.encode(errors="replace") + b"\n"
    if len(frame) > MAX_FRAME_BYTES:
        raise ValueError(f"{len(frame)} bytes is over the limit of {MAX_FRAME_BYTES}")
    return frame
