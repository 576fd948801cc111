"""Run with `python -c`. The host's modules come first on stdin, so nothing is written to disk."""

import importlib
import json
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit("plugins need Python 3.9 or later; name one with plugins.python")

# Exactly this many bytes, and unbuffered, because the gateway's first call follows at once.
size, received = int(sys.argv.pop()), b""
while len(received) < size:
    received += os.read(0, size - len(received)) or sys.exit(1)
SOURCES: "dict[str, str]" = json.loads(received)


class Embedded:
    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        return ModuleSpec(name, self, is_package="." not in name) if name in SOURCES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(SOURCES[module.__name__], f"<{module.__name__}>", "exec"), module.__dict__)


# `-c` puts the working directory first, where a folder named `plugins` or `hooks` would shadow real modules.
sys.path[:] = [entry for entry in sys.path if entry]
sys.meta_path.insert(0, Embedded())
importlib.import_module("lanegate_host.host").main()
