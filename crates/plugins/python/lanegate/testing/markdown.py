"""Turns Telegram's HTML back into the Markdown that it was made from."""

from __future__ import annotations

import re
from html.parser import HTMLParser

MARKS = {"b": "**", "i": "*", "s": "~~", "code": "`"}


def from_html(html: str) -> str:
    reader = _Reader()
    reader.feed(html)
    reader.close()
    return reader.contents[0]


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._open: list[tuple[str, dict[str, str | None]]] = []
        # The text so far of the whole message, and of each open tag.
        self.contents = [""]
        self._language = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._open.append((tag, dict(attrs)))
        self.contents.append("")

    def handle_data(self, data: str) -> None:
        self.contents[-1] += data if self._is_in("pre") else re.sub(r"(?m)^( *)• ", r"\1- ", data)

    def handle_endtag(self, tag: str) -> None:
        _, attributes = self._open.pop()
        text = self.contents.pop()
        if tag == "code" and self._is_in("pre"):
            self._language = (attributes.get("class") or "").removeprefix("language-")
        elif tag == "pre":
            text = f"```{self._language}\n{text}\n```"
            self._language = ""
        elif tag == "blockquote":
            text = "\n".join(f"> {line}" for line in text.split("\n"))
        elif tag == "a" and text != attributes["href"]:
            text = f"[{text}]({attributes['href']})"
        elif tag in MARKS:
            text = f"{MARKS[tag]}{text}{MARKS[tag]}"
        self.contents[-1] += text

    def _is_in(self, tag: str) -> bool:
        return any(name == tag for name, _ in self._open)
