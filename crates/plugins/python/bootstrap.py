"""Starts the host from `python -c`. The host's modules arrive on stdin, so nothing is written to disk."""

import importlib
import json
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit("plugins need Python 3.9 or later; name one with plugins.python")

# The gateway's first call follows the modules at once, so read exactly their size and use no buffer.
size = int(sys.argv.pop())
received = b""
while len(received) < size:
    chunk = os.read(0, size - len(received))
    if not chunk:
        sys.exit(1)
    received += chunk
SOURCES: "dict[str, str]" = json.loads(received)


class EmbeddedImporter:
    """Finds and loads the modules in `SOURCES`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in SOURCES:
            return None
        return ModuleSpec(name, self, is_package="." not in name)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        code = compile(SOURCES[module.__name__], f"<{module.__name__}>", "exec")
        exec(code, module.__dict__)


# `-c` puts the working directory first, where a folder named `plugins` or `hooks` would shadow real modules.
sys.path[:] = [entry for entry in sys.path if entry]
sys.meta_path.insert(0, EmbeddedImporter())
importlib.import_module("lanegate_host.host").main()
