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
MAX_ERROR_CHARS = 16000
# This is the code of JSON-RPC for an error of the server.
SERVER_ERROR = -32000


class GatewayError(RuntimeError):
    """The gateway could not do what a plugin asked."""


class Channel:
    """The connection to the gateway.

    It takes stdin and stdout for itself, so that neither `print` nor a child process can disturb the protocol.
    """

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        with open(os.devnull) as devnull:
            os.dup2(devnull.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self.is_loading = True
        self._is_closed = False
        self._write_lock = threading.Lock()
        self._ids = itertools.count(1)
        self._waiting: dict[int, Future[Any]] = {}

    def calls(self) -> Iterator[Json]:
        """Yields the gateway's requests and notifications until the channel closes. Answers go to their futures."""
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
        call_id = next(self._ids)
        frame = _frame({"id": call_id, "method": method, "params": params}, strict=True)
        future: Future[Any] = Future()
        # A request cannot be taken back once it is sent, so its future must not be cancellable.
        future.set_running_or_notify_cancel()
        self._waiting[call_id] = future
        self._write(frame)
        return future

    def answer(self, call_id: int, result: object) -> None:
        try:
            frame = _frame({"id": call_id, "result": result}, strict=False)
        except (TypeError, ValueError, RecursionError) as error:
            self.refuse(call_id, f"it returned something that cannot be sent as JSON: {error}")
        else:
            self._write(frame)

    def refuse(self, call_id: int, message: str) -> None:
        error = {"code": SERVER_ERROR, "message": message[:MAX_ERROR_CHARS]}
        self._write(_frame({"id": call_id, "error": error}, strict=True))

    def _write(self, frame: bytes) -> None:
        with self._write_lock:
            self._output.write(frame)
            self._output.flush()


def _frame(message: Json, strict: bool) -> bytes:
    """Encodes one message as a line.

    Without `strict`, an object that is not JSON is sent as its repr, so that the gateway can show it in an error.
    """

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
