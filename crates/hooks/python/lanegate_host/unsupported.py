"""What Hermes has and Lanegate does not. The errors are of the kinds that plugins probe for."""

from __future__ import annotations

from typing import NoReturn


def explain(name: str) -> str:
    return f"{name} is unsupported in Lanegate; its docs/hermes.md lists what a Hermes plugin can use"


class Partial:
    """Stands in for the Hermes object that `hermes_name` names, and has only some of its attributes."""

    hermes_name = ""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(explain(f"{self.hermes_name}.{name}"))
