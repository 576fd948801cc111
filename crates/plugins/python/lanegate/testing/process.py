"""Finds and runs the `lanegate` binary, and reads its log."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ..payloads import Json


def find_binary() -> str:
    __tracebackhide__ = True
    if named := os.environ.get("LANEGATE_BINARY"):
        found = shutil.which(named)
        problem = f"LANEGATE_BINARY is {named}, which is not a program"
    else:
        found = shutil.which("lanegate", path=Path(sys.executable).parent) or shutil.which("lanegate")
        problem = f"there is no `lanegate` beside {sys.executable} or on PATH; install it, or set LANEGATE_BINARY"
    if found is None:
        pytest.fail(problem)
    return os.path.abspath(found)


class Process:
    """The gateway of one home, through all its restarts."""

    def __init__(self, home: Path, clock_file: Path) -> None:
        __tracebackhide__ = True
        self._binary = find_binary()
        self._home = home
        self._log_file = home / "gateway.log"
        self._log_file.touch()
        self._child: subprocess.Popen[bytes] | None = None
        # Nothing else is inherited, so that no real key, token or proxy reaches the gateway.
        self.env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(home),
            "TZ": "UTC",
            "PYTHONUTF8": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "LANEGATE_HOME": str(home),
            "LANEGATE_TEST_CLOCK": str(clock_file),
        }

    @property
    def is_started(self) -> bool:
        return self._child is not None

    @property
    def exit_code(self) -> int | None:
        """It is set if the gateway has ended by itself."""
        return self._child.poll() if self._child else None

    def start(self) -> None:
        with self._log_file.open("ab") as log:
            command = [self._binary, "run", "--log-format", "json"]
            self._child = subprocess.Popen(
                command, cwd=self._home, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def stop(self, timeout: float, crash: bool) -> None:
        __tracebackhide__ = True
        child, self._child = self._child, None
        if child is None:
            return
        try:
            if not crash:
                child.terminate()
                child.wait(timeout)
        except subprocess.TimeoutExpired:
            pytest.fail(f"the gateway has not stopped within {timeout} s")
        finally:
            child.kill()
            child.wait()

    def run(self, arguments: tuple[str, ...], timeout: float) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self._binary, *arguments],
            cwd=self._home,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )

    def records(self) -> list[Json]:
        """The log's complete lines. One that is not JSON, such as an error in the config, becomes a `message`."""
        lines = self._log_file.read_text("utf-8", "replace").split("\n")[:-1]
        return [json.loads(line) if line.startswith('{"') else {"message": line} for line in lines]


def describe(record: Json) -> str:
    fields = {key: value for key, value in record.items() if value is not None and key != "time"}
    level, message = fields.pop("level", ""), fields.pop("message", "")
    details = " ".join(f"{key}={value}" for key, value in fields.items())
    return " ".join(part for part in (level, details and f"[{details}]", message) if part)


def is_plugin_failure(record: Json) -> bool:
    """Whether a line tells of a callback that has failed, or of a plugin that has died or cannot load."""
    return "plugin" in record and ("fault" in record or record.get("level") == "ERROR")
