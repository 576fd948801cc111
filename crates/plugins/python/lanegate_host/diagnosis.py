"""Reads a plugin's source for what it uses of Hermes and Lanegate lacks, including code that has not run."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from .imports import STAND_INS, is_hermes

MAX_FILES = 2000
# Hermes's `ctx` has these, and ours does not. A variable of that name may be anything, so others are not judged.
MISSING_FROM_CTX = {"call_mcp", "subagent_lifecycle", "_manager"}
# These stand-ins can be imported, and do nothing.
ONLY_IMPORTABLE = {"BasePlatformAdapter", "merge_pending_message_event"}


def unsupported(root: Path, gateway: object, own_tools: set[str]) -> list[str]:
    """One line for each thing, with the first place that uses it."""
    found: dict[str, str] = {}
    for file, tree in _sources(root):
        optional = _optional_nodes(tree)
        for node in sorted(ast.walk(tree), key=_line):
            missing = [] if node in optional else _missing_packages(node, root)
            for usage in [*_usages(node, gateway, own_tools), *missing]:
                found.setdefault(usage, f"{file.relative_to(root.parent)}:{_line(node)}")
    return [f"{usage}, at {place}" for usage, place in found.items()]


def _sources(root: Path) -> Iterator[tuple[Path, ast.AST]]:
    """The plugin's files that are loaded, and those that these import anywhere."""
    loaded = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    files = [Path(name).resolve() for name in loaded if isinstance(name, str)]
    files = sorted({file for file in files if file.suffix == ".py" and _is_own(file, root)})
    # The list grows while it is read.
    for file in files:
        try:
            tree = ast.parse(file.read_bytes())
        except (OSError, SyntaxError, ValueError):
            continue
        yield file, tree
        for imported in _imported_files(file, tree):
            if _is_own(imported, root) and imported not in files and len(files) < MAX_FILES:
                files.append(imported)


def _is_own(file: Path, root: Path) -> bool:
    return file.is_relative_to(root) and "site-packages" not in file.relative_to(root).parts


def _imported_files(file: Path, tree: ast.AST) -> Iterator[Path]:
    for node in ast.walk(tree):
        level = node.level if isinstance(node, ast.ImportFrom) else 0
        folders = list(file.parents)[level - 1 : level] if level else [Path(entry) for entry in sys.path]
        for name in _imported_names(node):
            parts = name.strip(".").split(".")
            for folder in folders:
                # The last part may be a module, or only a name in one.
                for path in (folder.joinpath(*parts), folder.joinpath(*parts[:-1])):
                    candidates = (Path(f"{path}.py"), path / "__init__.py")
                    yield from (candidate.resolve() for candidate in candidates if candidate.is_file())


def _imported_names(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [f"{'.' * node.level}{node.module or ''}.{alias.name}" for alias in node.names]
    if isinstance(node, ast.Call) and _last_name(node.func) in ("import_module", "__import__"):
        return [name for name in map(_literal, node.args[:1]) if name]
    return []


def _optional_nodes(tree: ast.AST) -> set[ast.AST]:
    """Those inside a `try` or an `if`, where a plugin imports what it can do without."""
    branches = (node for node in ast.walk(tree) if isinstance(node, (ast.Try, ast.If)))
    return {inner for branch in branches for inner in ast.walk(branch)}


def _missing_packages(node: ast.AST, root: Path) -> list[str]:
    packages = {name.partition(".")[0] for name in _imported_names(node)}
    return [
        f"import of {package}, which is not installed for plugins.python"
        for package in sorted(packages)
        if package and not is_hermes(package) and not _is_found(package, root)
    ]


def _is_found(package: str, root: Path) -> bool:
    if package in sys.modules or package in getattr(sys, "stdlib_module_names", ()) or find_spec(package):
        return True
    # A plugin may put one of its own folders on the path later.
    return any(root.rglob(package)) or any(root.rglob(f"{package}.py"))


def _usages(node: ast.AST, gateway: object, own_tools: set[str]) -> Iterator[str]:
    for name in _imported_names(node):
        if is_hermes(name.partition(".")[0]) and not _is_supported(name):
            yield f"import of {name}"

    owner, attribute = _attribute(node)
    if owner == "ctx" and attribute in MISSING_FROM_CTX:
        yield f"ctx.{attribute}"
    if owner == "gateway" and attribute.startswith("_") and not hasattr(gateway, attribute):
        yield f"gateway.{attribute}"
    if isinstance(node, ast.Call) and _last_name(node.func) == "dispatch_tool" and node.args:
        tool = _literal(node.args[0])
        if tool not in own_tools:
            yield f"ctx.dispatch_tool({tool or '...'}), which runs only the plugin's own tools"
    if _literal(node) == "state.db":
        yield "Hermes's database state.db"


def _is_supported(name: str) -> bool:
    module, _, member = name.rpartition(".")
    return name in STAND_INS or (member not in ONLY_IMPORTABLE and member in {"*", *STAND_INS.get(module, ())})


def _attribute(node: ast.AST) -> tuple[str, str]:
    """The names in `owner.attribute`, or in `getattr(owner, "attribute")`."""
    if isinstance(node, ast.Attribute):
        return _last_name(node.value), node.attr
    if isinstance(node, ast.Call) and _last_name(node.func) in ("getattr", "hasattr") and len(node.args) > 1:
        return _last_name(node.args[0]), _literal(node.args[1])
    return "", ""


def _line(node: ast.AST) -> int:
    return getattr(node, "lineno", 1)


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _literal(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
