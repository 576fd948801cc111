"""Hermes's `ctx.llm`, on top of `ask_model`."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .channel import GatewayError, Json
from .remote import REQUEST_TIMEOUT_S, Remote
from .settings import Settings
from .unsupported import explain

JSON_ONLY = "Answer with one JSON value, and nothing else."


class PluginLlmTrustError(PermissionError):
    """The plugin has asked for a model or a provider that the owner has not allowed it."""


@dataclass
class PluginLlmTextInput:
    text: str
    type: str = "text"


@dataclass
class PluginLlmUsage:
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None


@dataclass
class PluginLlmResult:
    text: str
    provider: str
    model: str
    usage: PluginLlmUsage
    agent_id: str = "default"
    parsed: Any = None
    content_type: str = "text"
    audit: Json = field(default_factory=dict)


class Llm:
    def __init__(self, remote: Remote, settings: Settings) -> None:
        self._remote = remote
        self._settings = settings

    def complete(self, messages: Sequence[Json], **options: Any) -> PluginLlmResult:
        system = [_text(message["content"]) for message in messages if message["role"] in ("system", "developer")]
        history = [
            {"role": message["role"], "content": _text(message["content"])}
            for message in messages
            if message["role"] in ("user", "assistant")
        ]
        prompt = history.pop()["content"] if history and history[-1]["role"] == "user" else "Go on."
        return self._ask({"prompt": prompt, "system": "\n\n".join(system), "history": history}, options)

    def complete_structured(
        self,
        *,
        instructions: str,
        input: Sequence[Any],
        json_schema: Json | None = None,
        json_mode: bool = False,
        system_prompt: str | None = None,
        **options: Any,
    ) -> PluginLlmResult:
        system = [system_prompt or "", JSON_ONLY if json_mode else ""]
        prompt = f"{instructions}\n\n{_text(input)}"
        try:
            result = self._ask({"prompt": prompt, "system": "\n\n".join(system), "schema": json_schema}, options)
        except GatewayError as error:
            if "does not fit the schema" in str(error):
                raise ValueError(str(error)) from None
            raise
        if json_mode or json_schema:
            try:
                result.parsed = json.loads(result.text.strip().strip("`").removeprefix("json"))
                result.content_type = "json"
            except ValueError:
                pass
        return result

    async def acomplete(self, messages: Sequence[Json], **options: Any) -> PluginLlmResult:
        return await asyncio.to_thread(self.complete, messages, **options)

    async def acomplete_structured(self, **arguments: Any) -> PluginLlmResult:
        return await asyncio.to_thread(self.complete_structured, **arguments)

    def _ask(self, params: Json, options: Json) -> PluginLlmResult:
        for name in ("provider", "agent_id", "profile"):
            if options.get(name) not in (None, "", "auto"):
                raise PluginLlmTrustError(explain(f"ctx.llm with another {name}"))
        self._check_model(options.get("model"))
        params.update({name: options.get(name) for name in ("max_tokens", "temperature")})
        future = self._remote.begin("ask_model", {**params, "model": options.get("model") or None, "details": True})
        answer = future.result(options.get("timeout") or REQUEST_TIMEOUT_S)
        usage = PluginLlmUsage(**answer["usage"], total_tokens=sum(answer["usage"].values()))
        return PluginLlmResult(answer["text"], answer["provider"], answer["model"], usage)

    def _check_model(self, model: str | None) -> None:
        grants = self._settings.entry("llm")
        allowed = grants.get("allowed_models") or ["*"]
        is_allowed = grants.get("allow_model_override") and ("*" in allowed or model in allowed)
        if model and not is_allowed:
            raise PluginLlmTrustError(f"config.yaml does not allow {model} in plugins.entries.NAME.llm")


def _text(content: Any) -> str:
    """The words of a string, or of a list of blocks."""
    if isinstance(content, str):
        return content
    blocks = [block if isinstance(block, dict) else vars(block) for block in content or []]
    if any(block.get("type") != "text" for block in blocks):
        raise NotImplementedError(explain("a picture in ctx.llm"))
    return "\n\n".join(block["text"] for block in blocks)
