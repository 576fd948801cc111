"""Reads a skill's description from the head of its file."""

from __future__ import annotations

import re
from pathlib import Path

# Many skills' heads are not valid YAML, as with a colon in plain words, so no YAML parser is used.
_DESCRIPTION = re.compile(
    r"^description[ \t]*:[ \t]*(?:[>|][+-]?[ \t]*$)?(.*(?:\n[ \t]+.*)*)", re.MULTILINE | re.IGNORECASE
)


def description_of(file: Path) -> str:
    found = _DESCRIPTION.search(file.read_text("utf-8-sig", "replace"))
    words = " ".join(found[1].split()) if found else ""
    is_quoted = words.startswith(("'", '"')) and words.endswith(words[0])
    return words[1:-1] if is_quoted else words
