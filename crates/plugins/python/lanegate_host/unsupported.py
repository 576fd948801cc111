"""Errors for what Hermes has and Lanegate does not. They have the types that plugins catch to test for a feature."""

from __future__ import annotations

from typing import NoReturn


def explain(name: str) -> str:
    return f"{name} is unsupported in Lanegate; its docs/hermes.md lists what a Hermes plugin can use"


class Partial:
    """Stands in for the Hermes object that `hermes_name` names, and has only some of its attributes."""

    hermes_name = ""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(explain(f"{self.hermes_name}.{name}"))


class BasePlatformAdapter:
    """Can be subclassed but not instantiated, so that the hooks of a platform plugin still load."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError(explain("a platform adapter in Python"))


def merge_pending_message_event(*args: object, **kwargs: object) -> NoReturn:
    raise NotImplementedError(explain("merge_pending_message_event"))
