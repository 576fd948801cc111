"""Runs a plugin's command-line subcommand, with the gateway's terminal as its own."""

from __future__ import annotations

import io
import sys

from .channel import Channel
from .context import CliCommand

PIECE_CHARS = 1 << 18


class _Stream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, channel: Channel, name: str) -> None:
        self._channel = channel
        self._name = name

    def write(self, text: str) -> int:
        for start in range(0, len(text), PIECE_CHARS):
            self._channel.request("print", {"stream": self._name, "text": text[start : start + PIECE_CHARS]}).result()
        return len(text)

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        return str(self._channel.request("read_line", {}).result())

    def read(self, size: int | None = -1) -> str:
        return "".join(iter(self.readline, ""))


def run(channel: Channel, name: str, command: CliCommand, words: list[str]) -> int:
    """The exit code."""
    import argparse
    import asyncio
    import inspect

    sys.stdin, sys.stdout, sys.stderr = (_Stream(channel, stream) for stream in ("stdin", "stdout", "stderr"))
    parser = argparse.ArgumentParser(prog=f"lanegate {name}", description=command.help)
    command.setup(parser)
    try:
        arguments = parser.parse_args(words)
        handler = getattr(arguments, "func", command.handler) or (lambda _: parser.print_help())
        result = handler(arguments)
        result = asyncio.run(result) if inspect.iscoroutine(result) else result
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        result = 1 if isinstance(stop.code, str) else stop.code
    return result if type(result) is int else 0
