"""What each hook is given, and what it may return.

A callback declares the keys that it needs as parameters, or takes them all with `**payload: Unpack[Admission]`.
`HOOKS` maps each hook's name to its payload.
"""

# Python 3.9 has no `NotRequired`, so the keys that may be missing are in classes with `total=False`.

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import Enum
from typing import Any, Literal, Protocol, TypedDict, Union

Json = dict[str, Any]
Role = Literal["user", "assistant"]


# Shared values


class _OptionalSource(TypedDict, total=False):
    scope_id: str
    guild_id: str
    parent_chat_id: str
    message_id: str
    profile: str
    account: str
    roles: list[str]


class Source(_OptionalSource):
    """Where a message came from."""

    platform: str
    chat_id: str
    chat_name: str | None
    chat_type: str
    user_id: str | None
    user_name: str | None
    thread_id: str | None
    chat_topic: str | None


class _OptionalRoute(TypedDict, total=False):
    thread_id: str | None
    account: str


class Route(_OptionalRoute):
    """An address to send to. A hook's route always has `thread_id`."""

    platform: str
    chat_id: str


class Usage(TypedDict):
    input_tokens: int
    output_tokens: int


class _Location(TypedDict):
    platform: str
    session_key: str
    source: Source
    route: Route


class Session(_Location, Usage):
    """A conversation. The times are Unix times in seconds."""

    session_id: str
    turns: int
    created_at: float
    last_active: float


class Entry(TypedDict):
    """One message of a transcript."""

    role: Role
    content: str


class TranscriptPage(TypedDict):
    entries: list[Entry]
    next: int | None


class SendStatus(TypedDict):
    state: Literal["waiting", "delivered", "failed"]
    message_ids: list[str]
    reason: str | None


class Timer(TypedDict):
    key: str
    value: Any
    timer_id: str
    due_at: float
    attempt: int


class Attachment(TypedDict):
    """A file of a message. It has a `path` if it has been downloaded."""

    kind: str
    name: str | None
    media_type: str
    size: int | None
    path: str | None


class Part(TypedDict):
    kind: str
    text: str
    author: str | None
    attachments: list[Attachment]


class EventMetadata(TypedDict):
    addressed: bool
    forwarded: bool
    attachments: list[Attachment]
    parts: list[Part]


class SessionSource(Protocol):
    """A source as an object, which is how a `MessageEvent` has it. The platform's name is `platform.value`."""

    platform: Enum
    chat_id: str
    chat_name: str | None
    chat_type: str
    user_id: str | None
    user_name: str | None
    thread_id: str | None
    chat_topic: str | None
    scope_id: str | None
    guild_id: str | None
    parent_chat_id: str | None
    message_id: str | None
    profile: str | None
    account: str | None
    roles: list[str] | None
    is_bot: bool

    def to_dict(self) -> Source:
        """Returns the form in which hooks get a `source`."""


class MessageEvent(Protocol):
    """A message before the access check."""

    text: str
    message_type: Enum
    source: SessionSource
    message_id: str | None
    media_urls: list[str]
    media_types: list[str]
    reply_to_message_id: str | None
    reply_to_text: str | None
    reply_to_author_name: str | None
    internal: bool
    metadata: EventMetadata
    timestamp: datetime
    user_id: str | None
    user_name: str | None

    def is_command(self) -> bool:
        """Says whether the text begins with a slash, and is not forwarded."""

    def get_command(self) -> str | None:
        """Returns the command's name in lower case, without the slash."""

    def get_command_args(self) -> str:
        """Returns the text after the command, or all of it if there is no command."""


# Verdicts. Any hook may also return None.


class _OptionalButton(TypedDict, total=False):
    value: str
    repeatable: bool


class Button(_OptionalButton):
    label: str


class _Extras(TypedDict, total=False):
    buttons: Sequence[str | Button]
    files: Sequence[str | os.PathLike[str]]
    reaction: str
    mentions: Sequence[str | int]


class RichReply(_Extras, total=False):
    message: str


class _OptionalSkip(TypedDict, total=False):
    reason: str


class Skip(_OptionalSkip):
    action: Literal["skip"]


class Allow(TypedDict):
    """Overrules later dispatch hooks. The access check still follows."""

    action: Literal["allow"]


class Rewrite(TypedDict):
    action: Literal["rewrite"]
    text: str


class Drop(TypedDict):
    action: Literal["drop"]


class _OptionalHandled(_Extras, total=False):
    reply: str
    record: bool


class Handled(_OptionalHandled):
    """Keeps the message from the agent. With `record`, it goes into the transcript, and so does the reply."""

    action: Literal["handled"]


class Block(TypedDict):
    action: Literal["block"]
    message: str


class _OptionalAskApproval(TypedDict, total=False):
    message: str
    rule_key: str


class AskApproval(_OptionalAskApproval):
    """Asks a person. It does not approve the call."""

    action: Literal["approve"]


class NewArgs(TypedDict):
    """The result of `tool_request`."""

    args: Json


class Modify(NewArgs):
    action: Literal["modify"]


class AddedContext(TypedDict):
    """The result of `pre_llm_call`, which may also be a plain string."""

    context: str


class CommandDecision(RichReply):
    decision: Literal["allow", "deny", "handled"]


class _OptionalCommandRewrite(TypedDict, total=False):
    raw_args: str


class CommandRewrite(_OptionalCommandRewrite):
    decision: Literal["rewrite"]
    command_name: str


# The result of `on_session_finalize`, `on_button` and a plugin's command.
Reply = Union[str, RichReply]
DispatchVerdict = Union[Skip, Allow, Rewrite]
AdmissionVerdict = Handled
SendVerdict = Union[Rewrite, Drop]
ToolVerdict = Union[Block, AskApproval, Modify]
CommandVerdict = Union[CommandDecision, CommandRewrite]


# Plugin hooks


class _Hook(TypedDict):
    telemetry_schema_version: str


class _AboutMessage(_Hook, _Location):
    inbox_id: int


class _Media(TypedDict):
    media_urls: list[str]
    media_types: list[str]


class Unauthorized(_AboutMessage):
    event: MessageEvent


class Dispatch(Unauthorized):
    gateway: Any
    session_store: Any


class Admission(_AboutMessage, _Media):
    text: str
    message_id: str
    is_reminder: bool
    attachments: list[Attachment]
    parts: list[Part]


class Send(_Hook):
    text: str
    part: Literal["text", "button", "file_name"]
    kind: str
    platform: str
    route: Route
    buttons: list[str]
    files: list[str]


class _AfterNew(TypedDict, total=False):
    old_session_id: str
    new_session_id: str


class SessionFinalize(_Hook, _Location, _AfterNew):
    session_id: str
    reason: Literal["new_session", "session_expired", "shutdown"]
    final: bool
    turns: int
    usage: Usage


class ButtonPress(_Hook):
    """The session is the one that sent the button, if there is one."""

    label: str
    value: str
    is_admin: bool
    session_id: str | None
    session_key: str | None
    platform: str
    source: Source
    route: Route
    inbox_id: int


class CommandCall(_Location):
    """What a plugin's command gets by name, after the text that it gets by position."""

    inbox_id: int
    is_admin: bool


class SessionStart(_Hook, _Location):
    session_id: str
    model: str


class _InTurn(_AboutMessage):
    session_id: str
    task_id: str
    turn_id: str
    model: str


class TurnStart(_InTurn, _Media):
    pass


class TurnEnd(_InTurn):
    completed: bool
    interrupted: bool
    failed: bool
    turn_exit_reason: str
    usage: Usage


class SessionReset(_AboutMessage):
    session_id: str
    reason: Literal["new_session"]
    old_session_id: str | None
    new_session_id: str


class _OptionalChange(TypedDict, total=False):
    emojis: list[str]
    removed_emojis: list[str]
    custom_emoji_ids: list[str]
    text: str
    edited_at: float


class Change(_OptionalChange):
    chat_id: str
    message_id: str
    thread_id: str | None


class PlatformEvent(_AboutMessage):
    event_type: Literal["reaction", "message_edited", "message_deleted"]
    payload: Change


class Startup(_Hook):
    platforms: list[str]
    is_console: bool
    after_crash: bool
    is_plugin_restart: bool


class TimerDue(_Hook, Timer):
    pass


class UserErase(_Hook):
    platform: str
    user_id: str
    session_ids: list[str]
    session_keys: list[str]


class PreCommand(_AboutMessage):
    surface: str
    command: str
    alias_used: str
    args_raw: str


class LoopStopped(_AboutMessage):
    reason: str
    invalidation_reason: str


# Inside a turn


class SystemPrompt(_InTurn):
    pass


class _LlmCall(_InTurn):
    user_message: str
    conversation_history: list[Entry]
    sender_id: str


class PreLlmCall(_LlmCall):
    is_first_turn: bool
    parent_session_id: str


class PostLlmCall(_LlmCall):
    assistant_response: str


class LlmOutput(_InTurn):
    response_text: str
    sender_id: str


class ToolCall(_InTurn):
    tool_name: str
    args: Json
    tool_call_id: str
    api_request_id: str
    middleware_trace: list[Any]


class ToolRequest(ToolCall):
    original_args: Json


class ToolResult(ToolCall):
    result: str
    status: Literal["ok", "error", "blocked", "cancelled"]
    duration_ms: int
    error_type: str | None
    error_message: str | None


class TerminalOutput(_InTurn):
    command: str
    output: str
    returncode: int | None
    env_type: str


class ApiUsage(Usage):
    """Here `input_tokens` counts only those that were not cached."""

    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    prompt_tokens: int
    total_tokens: int


class _Attempt(_InTurn):
    api_request_id: str
    provider: str
    base_url: str
    api_mode: str
    api_call_count: int
    retry_count: int
    started_at: float
    message_count: int


class _EndedAttempt(_Attempt):
    api_duration: float
    ended_at: float


class ApiRequest(_Attempt):
    request: Json
    request_messages: list[Json]
    tool_count: int
    max_tokens: int | None
    request_char_count: int
    approx_input_tokens: int


class ApiResponse(_EndedAttempt):
    finish_reason: str
    response_model: str
    response: Json
    assistant_message: Json
    assistant_content_chars: int
    assistant_tool_call_count: int
    usage: ApiUsage


class ApiError(_EndedAttempt):
    request: Json
    status_code: int | None
    retryable: bool
    max_retries: int
    reason: str
    error: dict[str, str]
    error_type: str
    error_message: str


class _Auxiliary(TypedDict):
    aux_task: str
    streaming: bool


class AuxiliaryRequest(ApiRequest, _Auxiliary):
    pass


class _AfterSuccess(TypedDict, total=False):
    finish_reason: str
    response_model: str
    assistant_message: Json
    assistant_content_chars: int
    assistant_tool_call_count: int


class _AfterFailure(TypedDict, total=False):
    request: Json
    status_code: int | None
    retryable: bool
    max_retries: int
    reason: str
    error_message: str


class AuxiliaryEnd(_EndedAttempt, _Auxiliary, _AfterSuccess, _AfterFailure):
    response: Json | None
    usage: ApiUsage | None
    error: str | None
    error_type: str | None


class StreamStart(_InTurn):
    iteration: int
    provider: str
    surface: str


class StreamDelta(StreamStart):
    delta: str
    kind: str


class StreamEnd(StreamStart):
    final_text: str
    finished: bool
    error: str | None


class InterimMessage(StreamStart):
    text: str
    already_streamed: bool


class SubagentStart(_InTurn):
    parent_session_id: str
    parent_turn_id: str
    parent_subagent_id: str | None
    child_session_id: str
    child_subagent_id: str
    child_role: str
    child_goal: str


class SubagentStop(SubagentStart):
    child_status: str
    child_summary: str | None
    tool_call_history: list[dict[str, str]]
    duration_ms: int


class ApprovalRequest(_InTurn):
    command: str
    description: str
    pattern_key: str
    pattern_keys: list[str]
    surface: Literal["gateway", "smart"]
    tool_call_id: str
    request_id: str


class ApprovalResponse(ApprovalRequest):
    choice: str


class HumanInputRequest(_InTurn):
    kind: Literal["approval", "clarify"]
    request_id: str
    prompt: str


class HumanInputResolved(HumanInputRequest):
    outcome: str


class AgentStep(_InTurn):
    user_id: str | None
    iteration: int
    tool_names: list[str]
    tools: list[Json]


class SessionCompress(_InTurn):
    old_session_id: str
    in_place: bool
    compression_count: int
    summary: str
    automatic: bool


# Gateway events, as a plugin gets them. The `context` of a HOOK.yaml handler lacks `telemetry_schema_version`.


class GatewayStartup(_Hook):
    platforms: list[str]


class _GatewayEvent(_Hook):
    platform: str
    user_id: str | None
    session_key: str


class GatewaySessionReset(_GatewayEvent):
    pass


class GatewaySessionStart(_GatewayEvent):
    session_id: str


class GatewaySessionEnd(GatewaySessionStart):
    reason: str


class _GatewayAgent(_GatewayEvent):
    chat_id: str
    thread_id: str
    chat_type: str
    session_id: str
    message: str


class GatewayAgentStart(_GatewayAgent, _Media):
    pass


class GatewayAgentEnd(_GatewayAgent):
    response: str


class GatewayReaction(_GatewayEvent):
    reaction: str
    item_user_id: str | None
    item_type: str
    channel_id: str
    message_ts: str
    team_id: str | None
    event_ts: str
    raw_event: None


class GatewayCommand(_GatewayEvent):
    command: str
    raw_command: str
    args: str
    raw_args: str


HOOKS: Mapping[str, type] = {
    "pre_gateway_dispatch": Dispatch,
    "post_gateway_admission": Admission,
    "pre_gateway_send": Send,
    "on_session_finalize": SessionFinalize,
    "on_button": ButtonPress,
    "on_session_start": SessionStart,
    "on_turn_start": TurnStart,
    "on_session_end": TurnEnd,
    "on_session_close": SessionFinalize,
    "on_session_reset": SessionReset,
    "on_unauthorized": Unauthorized,
    "gateway_platform_event": PlatformEvent,
    "on_startup": Startup,
    "on_timer": TimerDue,
    "on_user_erase": UserErase,
    "pre_command": PreCommand,
    "agent_loop_stopped": LoopStopped,
    "on_system_prompt": SystemPrompt,
    "pre_llm_call": PreLlmCall,
    "post_llm_call": PostLlmCall,
    "transform_llm_output": LlmOutput,
    "tool_request": ToolRequest,
    "pre_tool_call": ToolCall,
    "post_tool_call": ToolResult,
    "transform_tool_result": ToolResult,
    "transform_terminal_output": TerminalOutput,
    "pre_api_request": ApiRequest,
    "post_api_request": ApiResponse,
    "api_request_error": ApiError,
    "pre_auxiliary_call": AuxiliaryRequest,
    "post_auxiliary_call": AuxiliaryEnd,
    "on_stream_start": StreamStart,
    "on_stream_delta": StreamDelta,
    "on_stream_end": StreamEnd,
    "on_interim_message": InterimMessage,
    "subagent_start": SubagentStart,
    "subagent_stop": SubagentStop,
    "pre_approval_request": ApprovalRequest,
    "post_approval_response": ApprovalResponse,
    "on_human_input_request": HumanInputRequest,
    "on_human_input_resolved": HumanInputResolved,
    "agent:step": AgentStep,
    "session:compress": SessionCompress,
    "gateway:startup": GatewayStartup,
    "session:start": GatewaySessionStart,
    "session:end": GatewaySessionEnd,
    "session:reset": GatewaySessionReset,
    "agent:start": GatewayAgentStart,
    "agent:end": GatewayAgentEnd,
    "reaction:added": GatewayReaction,
    "reaction:removed": GatewayReaction,
    "command:*": GatewayCommand,
}
