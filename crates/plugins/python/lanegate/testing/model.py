"""A model that answers from a script, behind OpenAI's chat completions API."""

from __future__ import annotations

import itertools
import json
from collections import deque
from dataclasses import dataclass

from ..payloads import Json
from .server import Request, Response, Server

UNSCRIPTED = "OK."
USAGE = {"prompt_tokens": 10, "completion_tokens": 5}


@dataclass
class ModelRequest:
    """A request from the agent or from a plugin."""

    body: Json

    @property
    def system(self) -> str:
        messages = self.body["messages"]
        return "\n\n".join(_text(message) for message in messages if message["role"] in ("system", "developer"))

    @property
    def prompt(self) -> str:
        """The last message, which is a tool's result after a tool call."""
        return _text(self.body["messages"][-1])

    @property
    def tools(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]


class Model:
    """The agent and the plugins take their answers from one queue. When it is empty, the answer is "OK."."""

    def __init__(self) -> None:
        self.requests: list[ModelRequest] = []
        self._script: deque[Json] = deque()
        self._failure: int | None = None
        self._call_ids = itertools.count(1)
        self._server = Server(self._answer)
        self.url = self._server.url

    def close(self) -> None:
        self._server.close()

    def reply(self, answer: object) -> None:
        """Queues an answer. Anything but a string is written as JSON."""
        self._script.append({"content": answer if isinstance(answer, str) else json.dumps(answer)})

    def call_tool(self, name: str, /, **arguments: object) -> None:
        """Queues a tool call. The model is asked again with its result."""
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"call_{next(self._call_ids)}", "type": "function", "function": function}
        self._script.append({"content": None, "tool_calls": [call]})

    def fail(self, status: int = 503) -> None:
        """Answers every request with this HTTP status, until `recover`."""
        self._failure = status

    def recover(self) -> None:
        self._failure = None

    def _answer(self, request: Request) -> Response:
        if not request.path.endswith("/chat/completions"):
            return Response.json({"error": {"message": "the scripted model has only chat completions"}}, 404)
        body = json.loads(request.body)
        self.requests.append(ModelRequest(body))
        if self._failure:
            return Response.json({"error": {"message": "the test has made the model fail"}}, self._failure)
        try:
            message = {"role": "assistant", **self._script.popleft()}
        except IndexError:
            message = {"role": "assistant", "content": UNSCRIPTED}
        choice = {
            "index": 0,
            "delta" if body.get("stream") else "message": message,
            "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
        }
        completion = {"model": body["model"], "choices": [choice], "usage": USAGE}
        if body.get("stream"):
            return Response(f"data: {json.dumps(completion)}\n\ndata: [DONE]\n\n", content_type="text/event-stream")
        return Response.json(completion)


def _text(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n\n".join(block.get("text", "") for block in content)
