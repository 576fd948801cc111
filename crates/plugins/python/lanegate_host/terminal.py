"""Runs a plugin's command-line subcommand, with the gateway's terminal as its own."""

from __future__ import annotations

import asyncio
import inspect
import io
import sys

from .channel import Channel
from .registered import CliCommand

CHUNK_CHARS = 1 << 18


class _Stream(io.TextIOBase):
    """One of the gateway's standard streams, reached through the channel."""

    encoding = "utf-8"

    def __init__(self, channel: Channel, name: str) -> None:
        self._channel = channel
        self._name = name

    def write(self, text: str) -> int:
        for start in range(0, len(text), CHUNK_CHARS):
            chunk = text[start : start + CHUNK_CHARS]
            self._channel.request("print", {"stream": self._name, "text": chunk}).result()
        return len(text)

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        return str(self._channel.request("read_line", {}).result())

    def read(self, size: int | None = -1) -> str:
        return "".join(iter(self.readline, ""))


def run(channel: Channel, name: str, command: CliCommand, words: list[str]) -> int:
    """Runs the subcommand with the arguments in `words`, and returns its exit code."""
    # Most processes run no subcommand, so they need not load this.
    import argparse

    sys.stdin = _Stream(channel, "stdin")
    sys.stdout = _Stream(channel, "stdout")
    sys.stderr = _Stream(channel, "stderr")
    parser = argparse.ArgumentParser(prog=f"lanegate {name}", description=command.help)
    command.setup(parser)
    try:
        arguments = parser.parse_args(words)
        handler = getattr(arguments, "func", command.handler)
        if not handler:
            parser.print_help()
            return 0
        result = handler(arguments)
        if inspect.iscoroutine(result):
            result = asyncio.run(result)
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
            return 1
        result = stop.code
    # A bool is also an int, but it is not an exit code.
    return result if type(result) is int else 0
