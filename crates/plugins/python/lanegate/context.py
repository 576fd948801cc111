"""The type of the `ctx` that a plugin's `register` function gets. A method that fails raises `RuntimeError`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Protocol, overload

if TYPE_CHECKING:
    import asyncio
    import os
    import re
    from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
    from datetime import datetime, timedelta
    from typing import TypeVar

    from typing_extensions import Concatenate, ParamSpec

    from .payloads import (
        Button,
        Entry,
        Json,
        Role,
        Route,
        SendStatus,
        Session,
        SessionSource,
        Source,
        Timer,
        TranscriptPage,
    )

    P = ParamSpec("P")
    T = TypeVar("T")

    def _awaitable(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Awaitable[T]]: ...

else:

    def _awaitable(method):
        return method


class State(Protocol):
    """The plugin's own JSON values, in the gateway's store."""

    def get(self, key: str, default: object = None) -> Any:
        """Returns the value, or `default` if there is none."""

    def set(self, key: str, value: object, expires_in: float | None = None) -> None:
        """Stores a value, for good or for `expires_in` seconds."""

    def remove(self, key: str) -> None:
        """Deletes a value."""

    def keys(self, prefix: str = "") -> list[str]:
        """Lists the keys that begin with `prefix`."""

    def increment(self, key: str, by: int = 1, expires_in: float | None = None) -> int:
        """Adds to a counter, at most once in one call of a hook, and returns the sum."""


class Requests(Protocol):
    """The methods that ask the gateway, and block until it answers. `ctx.aio` has them too."""

    def send(
        self,
        route: Route,
        text: str,
        idempotency_key: str | None = None,
        markdown: bool = True,
        *,
        buttons: Sequence[str | Button] = (),
        files: Sequence[str | os.PathLike[str]] = (),
        reaction: str | None = None,
        mentions: Sequence[str | int] = (),
    ) -> None:
        """Stores a message in the outbox, unless the key has been used in the last 7 days."""

    def send_status(self, idempotency_key: str, wait: float = 0) -> SendStatus | None:
        """Says how far the send with this key has got, after waiting up to `wait` seconds for its end."""

    def edit(
        self, idempotency_key: str, text: str, markdown: bool = True, *, buttons: Sequence[str | Button] = ()
    ) -> None:
        """Replaces the text and the buttons of the send with this key."""

    def post_webhook(self, name: str, body: object, idempotency_key: str | None = None) -> None:
        """Posts JSON to `[plugins.settings.PLUGIN.webhooks.NAME]`, with retries for a day."""

    def inject(self, source: Source | SessionSource, text: str, idempotency_key: str | None = None) -> None:
        """Queues a text for the agent in the source's lane, past the dispatch and admission hooks."""

    def access(self, source: Source | SessionSource) -> Literal["denied", "user", "admin"]:
        """Says what access the sender has."""

    def may_use_command(self, source: Source | SessionSource, name: str) -> bool:
        """Says whether the sender's role permits a command."""

    def roles(self, source: Source | SessionSource) -> list[str]:
        """Lists the sender's roles."""

    def session_key(self, source: Source | SessionSource) -> str:
        """Returns the key of the session that a message from this source belongs to."""

    def session(self, session_key: str) -> Session | None:
        """Returns the open session with this key."""

    def session_by_id(self, session_id: str) -> Session | None:
        """Returns the session with this id."""

    def open_session(self, source: Source | SessionSource) -> Session:
        """Returns the source's session, and stores an empty one if there is none yet."""

    def transcript(self, session_id: str, limit: int = 100) -> list[Entry]:
        """Returns the latest entries, oldest first."""

    def transcript_page(self, session_id: str, after: int | None = None) -> TranscriptPage:
        """Returns the first page, or the one that follows if `after` is a page's `next`."""

    def append_transcript(self, session_id: str, role: Role, content: str) -> None:
        """Adds an entry, which the agent sees from its next turn on."""

    @overload
    def ask_model(
        self, prompt: str, *, system: str | None = None, model: str | None = None, schema: None = None
    ) -> str: ...

    @overload
    def ask_model(self, prompt: str, *, system: str | None = None, model: str | None = None, schema: Json) -> Any: ...

    def ask_model(
        self, prompt: str, *, system: str | None = None, model: str | None = None, schema: Json | None = None
    ) -> Any:
        """Asks the model outside any conversation, and returns its text, or JSON that fits `schema`."""

    def pause(self, session_key: str, until: datetime | float | None = None) -> None:
        """Stops the agent from answering in a session, so that a person can take over."""

    def resume(self, session_key: str) -> None:
        """Ends a pause."""

    def ban(self, source: Source | SessionSource, until: datetime | float | None = None, reason: str = "") -> None:
        """Bans the sender until a time, or for good."""

    def unban(self, source: Source | SessionSource) -> bool:
        """Lifts a ban, and says whether there was one."""

    def hand_off(self, source: Source | SessionSource, reason: str = "") -> bool:
        """Gives the conversation to staff, and says whether that has changed anything."""

    def hand_back(self, source: Source | SessionSource) -> bool:
        """Takes the conversation back from staff, and says whether that has changed anything."""

    def audit(self, action: str, source: Source | SessionSource | None = None, detail: str = "") -> None:
        """Adds an entry to the audit log, in the plugin's name."""

    def set_timer(
        self,
        key: str,
        after: timedelta | float | None = None,
        value: object = None,
        *,
        at: datetime | float | None = None,
    ) -> None:
        """Stores a timer for `on_timer`, in place of any that waits under this key."""

    def cancel_timer(self, key: str) -> bool:
        """Removes a timer, and says whether there was one."""

    def timers(self, prefix: str = "") -> list[Timer]:
        """Lists the waiting timers whose keys begin with `prefix`."""


class AsyncState:
    """The type of `ctx.aio.state`."""

    get = _awaitable(State.get)
    set = _awaitable(State.set)
    remove = _awaitable(State.remove)
    keys = _awaitable(State.keys)
    increment = _awaitable(State.increment)


class AsyncRequests:
    """The type of `ctx.aio`, whose methods do not block the event loop."""

    state: AsyncState
    send = _awaitable(Requests.send)
    send_status = _awaitable(Requests.send_status)
    edit = _awaitable(Requests.edit)
    post_webhook = _awaitable(Requests.post_webhook)
    inject = _awaitable(Requests.inject)
    access = _awaitable(Requests.access)
    may_use_command = _awaitable(Requests.may_use_command)
    roles = _awaitable(Requests.roles)
    session_key = _awaitable(Requests.session_key)
    session = _awaitable(Requests.session)
    session_by_id = _awaitable(Requests.session_by_id)
    open_session = _awaitable(Requests.open_session)
    transcript = _awaitable(Requests.transcript)
    transcript_page = _awaitable(Requests.transcript_page)
    append_transcript = _awaitable(Requests.append_transcript)
    pause = _awaitable(Requests.pause)
    resume = _awaitable(Requests.resume)
    ban = _awaitable(Requests.ban)
    unban = _awaitable(Requests.unban)
    hand_off = _awaitable(Requests.hand_off)
    hand_back = _awaitable(Requests.hand_back)
    audit = _awaitable(Requests.audit)
    set_timer = _awaitable(Requests.set_timer)
    cancel_timer = _awaitable(Requests.cancel_timer)
    timers = _awaitable(Requests.timers)

    # A ParamSpec cannot carry overloads, so this one is written out.
    def ask_model(
        self, prompt: str, *, system: str | None = None, model: str | None = None, schema: Json | None = None
    ) -> Awaitable[Any]:
        """Asks the model outside any conversation, and returns its text, or JSON that fits `schema`."""
        raise NotImplementedError


class LlmUsage(Protocol):
    input_tokens: int
    output_tokens: int
    total_tokens: int


class LlmResult(Protocol):
    text: str
    provider: str
    model: str
    usage: LlmUsage
    parsed: Any
    content_type: str


class Llm(Protocol):
    """Hermes's way to ask the model. The options are `model`, `max_tokens`, `temperature` and `timeout`."""

    def complete(self, messages: Sequence[Json], **options: Any) -> LlmResult:
        """Continues a conversation in the format of OpenAI's chat completions."""

    def complete_structured(
        self,
        *,
        instructions: str,
        input: Sequence[Any],
        json_schema: Json | None = None,
        json_mode: bool = False,
        system_prompt: str | None = None,
        **options: Any,
    ) -> LlmResult:
        """Asks for JSON, which is in the result's `parsed`."""

    async def acomplete(self, messages: Sequence[Json], **options: Any) -> LlmResult:
        """Is `complete` for async callbacks."""

    async def acomplete_structured(self, **arguments: Any) -> LlmResult:
        """Is `complete_structured` for async callbacks."""


class Registration(Protocol):
    def dispose(self) -> None:
        """Takes the registration back."""


class Manifest(Protocol):
    name: str
    key: str
    path: str


class Context(Requests, Protocol):
    """A plugin's way to the gateway. It can be kept, and used from any thread."""

    plugin_id: str
    profile_name: str
    manifest: Manifest
    state: State
    aio: AsyncRequests
    llm: Llm

    def register_hook(self, hook_name: str, callback: Callable[..., object]) -> Registration:
        """Adds a callback, which gets those keys of the hook's payload that it declares."""

    def register_middleware(self, kind: str, callback: Callable[..., object]) -> Registration:
        """Adds Hermes's middleware, of which only the kind `tool_request` runs."""

    def register_command(
        self,
        name: str,
        handler: Callable[..., object],
        description: str = "",
        args_hint: str = "",
        admin_only: bool = False,
    ) -> Registration:
        """Adds the chat command `/name`, whose handler gets the text after it."""

    def register_tool(
        self,
        name: str,
        toolset: str = "",
        schema: Json | None = None,
        handler: Callable[..., object] | None = None,
        check_fn: Callable[[], object] | None = None,
        requires_env: list[str] | None = None,
        is_async: bool = False,
        description: str = "",
        *,
        needs_approval: bool = False,
        read_only: bool = False,
    ) -> Registration:
        """Gives the agent a tool, whose handler gets the call's arguments as a dict."""

    def register_cli_command(
        self,
        name: str,
        help: str,
        setup_fn: Callable[..., object],
        handler_fn: Callable[..., object] | None = None,
        description: str = "",
    ) -> Registration:
        """Adds the command `lanegate NAME`, whose `argparse` parser `setup_fn` fills."""

    def register_skill(
        self, name: str, path: str | os.PathLike[str], description: str = "", frontmatter: object = None
    ) -> Registration:
        """Offers the agent a SKILL.md, by a path that may be relative to the plugin's folder."""

    def register_system_prompt_section(
        self,
        id: str,
        content: str | Callable[[Mapping[str, str]], str],
        *,
        position: str = "after_memory",
        max_chars: int = 4000,
    ) -> Registration:
        """Adds a text to the system prompt, which is rendered once for each session."""

    def register_redaction_patterns(self, patterns: Iterable[str | re.Pattern[str]]) -> int:
        """Adds patterns of secrets for the gateway to redact, and returns their number."""

    def on_unload(self, callback: Callable[[], object]) -> Registration:
        """Adds a callback for the end of the plugin's process."""

    def get_config(self, key: str | None = None, default: object = None) -> Any:
        """Returns a value of `[plugins.settings.NAME.config]` by its dotted key, or the whole table."""

    def set_config(self, key: str, value: object) -> None:
        """Stores a value that `get_config` then returns in place of the configured one."""

    def whole_transcript(self, session_id: str) -> Iterator[Entry]:
        """Yields every entry, oldest first, and reads them page by page."""

    def has_plugin(self, name: str) -> bool:
        """Says whether a plugin is enabled."""

    def has_capability(self, capability: str) -> bool:
        """Returns False, because Lanegate has none of Hermes's capabilities."""

    def spawn_task(self, coro: Coroutine[Any, Any, T], *, name: str | None = None) -> asyncio.Task[T]:
        """Runs a coroutine in the background, on the running event loop."""

    def subscribe(self, event: str, callback: Callable[..., object]) -> None:
        """Listens to one of the plugin's own events, whose name is `PLUGIN:EVENT`."""

    def emit(self, event: str, payload: Json | None = None) -> int:
        """Calls the plugin's own subscribers, and returns their number."""

    def dispatch_tool(self, tool_name: str, args: Json, **kwargs: object) -> Any:
        """Runs one of the plugin's own tools."""

    def inject_message(self, content: str, role: str = "user", session_key: str | None = None) -> bool:
        """Is Hermes's `inject`, which returns False unless the key names an open session whose user has access."""
