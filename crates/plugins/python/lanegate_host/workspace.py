"""Makes the agent's workspace the working folder. The agent writes there, so no module may come from it."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from typing import Any


class _NothingFinder:
    def find_spec(self, name: str, target: object = None) -> None:
        return None


def enter(workspace: Path, plugin: Path) -> None:
    sys.path[:] = [os.path.abspath(entry) for entry in sys.path]
    # The owner may have put a virtual environment there, or a link to the plugin.
    chosen = [folder for folder in (Path(entry).resolve() for entry in [*sys.path, str(plugin)]) if folder != workspace]
    chosen = [folder for folder in chosen if folder.is_relative_to(workspace)]

    def find_nothing_in_workspace(entry: str) -> Any:
        folder = Path(entry).resolve()
        if folder.is_relative_to(workspace) and not any(folder.is_relative_to(other) for other in chosen):
            return _NothingFinder()
        raise ImportError

    sys.path_hooks.insert(0, find_nothing_in_workspace)
    sys.path_importer_cache.pop(str(workspace), None)
    _protect_child_pythons()
    os.chdir(workspace)


def _protect_child_pythons() -> None:
    """`python -c` and `python -m` import from the working folder, unless PYTHONSAFEPATH is set.

    It cannot be set for every child, because it also keeps a script from importing the files beside it.
    """
    start = subprocess.Popen.__init__

    def start_safely(process: Any, args: Any, *more: Any, **options: Any) -> None:
        words = list(map(str, args)) if isinstance(args, (list, tuple)) else str(args).split()
        is_python = bool(words) and "python" in Path(words[0]).name and bool({"-c", "-m"} & set(words[1:3]))
        if is_python and options.get("cwd") is None:
            options["env"] = {**(options.get("env") or os.environ), "PYTHONSAFEPATH": "1"}
        start(process, args, *more, **options)

    subprocess.Popen.__init__ = start_safely  # type: ignore[method-assign,assignment]
