"""A receiver for what a plugin posts with `ctx.post_webhook`."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from .server import Request, Response, Server


@dataclass
class Post:
    body: Any
    # The names are in lower case.
    headers: dict[str, str]


class Webhook:
    """It keeps every post, so a test also sees repeats."""

    def __init__(self) -> None:
        self.posts: list[Post] = []
        self.refused: list[Post] = []
        self._failure: int | None = None
        self._server = Server(self._answer)
        self.url = self._server.url

    def close(self) -> None:
        self._server.close()

    def fail(self, status: int = 503) -> None:
        """Answers every post with this HTTP status, until `recover`."""
        self._failure = status

    def recover(self) -> None:
        self._failure = None

    def _answer(self, request: Request) -> Response:
        failure = self._failure
        (self.refused if failure else self.posts).append(Post(json.loads(request.body), request.headers))
        return Response.json({}, failure or 200)
