"""Checks the requests that the agent's tests recorded against the providers' own Python SDKs. See docs/testing.md."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import anthropic.types
import ollama._types
import openai.types.chat.completion_create_params as chat
import openai.types.responses.response_create_params as responses
from google.genai import types as gemini
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

Json = Any

# What OpenAI does not have, and goes only to a server that wrote it or is known to take it.
CHAT_EXTENSIONS = {"reasoning", "reasoning_content", "reasoning_details", "extra_content", "cache_control"}
# Ollama's server has these (api/types.go), and its Python client does not.
OLLAMA_EXTENSIONS = {"truncate", "tool_call_id", "id"}


class GeminiRequest(BaseModel):
    """The SDK has a type for each part of the body, and none for the whole."""

    systemInstruction: gemini.Content | None = None
    contents: list[gemini.Content]
    tools: list[gemini.Tool] | None = None
    generationConfig: gemini.GenerationConfig | None = None


def type_of(path: str, body: Json) -> tuple[str, Any, set[str]]:
    """The API's name, the type of its body, and the fields that the type is known to lack."""
    kind = "Streaming" if body.get("stream") else "NonStreaming"
    if path.endswith("/responses"):
        return "OpenAI Responses", getattr(responses, f"ResponseCreateParams{kind}"), set()
    if path.endswith("/chat/completions"):
        return "OpenAI chat completions", getattr(chat, f"CompletionCreateParams{kind}"), CHAT_EXTENSIONS
    if path.endswith("/api/chat"):
        return "Ollama", ollama._types.ChatRequest, OLLAMA_EXTENSIONS
    if path.endswith("enerateContent"):
        return "Gemini", GeminiRequest, set()
    return "Anthropic", getattr(anthropic.types.message_create_params, f"MessageCreateParams{kind}"), set()


@cache
def adapter(body_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(list[body_type], config=ConfigDict(arbitrary_types_allowed=True))


def unknown_fields(sent: Json, checked: Any, place: str = "") -> Iterator[str]:
    """Validation drops the fields that a type lacks, and checks an `Iterable` only when it is read. This reads all."""
    if isinstance(checked, BaseModel):
        checked = checked.model_dump(by_alias=True)
    if isinstance(sent, dict):
        for name, value in sent.items():
            if name in checked:
                yield from unknown_fields(value, checked[name], f"{place}.{name}")
            else:
                yield f"{place}.{name}"
    elif isinstance(sent, list):
        for value, known in zip(sent, list(checked)):
            yield from unknown_fields(value, known, f"{place}[]")


def problems(body: Json, body_type: Any, extensions: set[str]) -> list[str]:
    try:
        checked = adapter(body_type).validate_python([body])[0]
        unknown = list(unknown_fields(body, checked))
    except ValidationError as error:
        return [f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in error.errors()[:5]]
    return [f"{place} is unknown" for place in unknown if place.rsplit(".", 1)[1] not in extensions]


def main(log: str) -> int:
    counts: Counter[str] = Counter()
    found: set[str] = set()
    for line in set(Path(log).read_text(encoding="utf-8").splitlines()):
        request = json.loads(line)
        name, body_type, extensions = type_of(request["path"], request["body"])
        counts[name] += 1
        found.update(f"{name}: {problem}" for problem in problems(request["body"], body_type, extensions))
    for name, count in sorted(counts.items()):
        print(f"{name}: {count} different requests")
    print("\n".join(sorted(found)) or "All are valid.")
    return int(bool(found) or len(counts) < 5)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
