//! What the events inside a turn look like as JSON. `docs/payloads.md` lists the keys.

use lanegate_core::{
    ApiCall, Detail, Entry, HumanInput, LlmCall, Role, Subagent, ToolCall, ToolStatus, TurnEvent,
    TurnHook,
};
use lanegate_hooks::json::with;
use serde_json::{Value, json};

use super::payload::{about, seconds};

/// Hermes's usual guess.
const CHARS_IN_TOKEN: usize = 4;

pub(crate) fn payload(hook: TurnHook, event: &TurnEvent<Detail>) -> Value {
    let (message, session_id) = (event.message(), event.session_id());
    let (turn_id, user_id) = (
        format!("{session_id}:{}", message.inbox_id()),
        message.source().user_id(),
    );
    let more = match &**event {
        Detail::ToolCall(call) => tool_call(call),
        Detail::ToolResult(ended) => {
            let error_type =
                (ended.status != ToolStatus::Ok).then(|| format!("tool_{}", ended.status));
            let more = json!({
                "result": ended.result, "duration_ms": ended.duration.as_millis(), "status": ended.status.to_string(),
                "error_type": error_type, "error_message": ended.error,
            });
            with(tool_call(&ended.call), more)
        }
        Detail::TerminalOutput(it) => {
            json!({ "command": it.command, "output": it.output, "returncode": it.exit_code, "env_type": "local" })
        }
        Detail::LlmCall(call) => with(
            llm_call(hook, call),
            json!({ "sender_id": user_id.unwrap_or_default() }),
        ),
        Detail::ApiCall(call) => api_call(call),
        Detail::Subagent(child) => with(
            subagent(child),
            json!({ "parent_session_id": session_id, "parent_turn_id": turn_id }),
        ),
        Detail::HumanInput(input) => human_input(hook, input),
        Detail::AgentStep(step) => {
            let tools: Value = step
                .calls
                .iter()
                .map(|call| json!({ "name": call.name, "arguments": call.args }))
                .collect();
            let names: Value = step.calls.iter().map(|call| call.name.as_str()).collect();
            json!({ "user_id": user_id, "iteration": step.iteration, "tool_names": names, "tools": tools })
        }
        Detail::Compression(it) => {
            json!({ "old_session_id": "", "in_place": true, "compression_count": it.count, "summary": it.summary, "automatic": it.is_automatic })
        }
    };
    let ids = json!({ "session_id": session_id, "task_id": session_id, "turn_id": turn_id, "model": event.agent() });
    with(with(about(message), ids), more)
}

fn tool_call(call: &ToolCall) -> Value {
    json!({
        "tool_name": call.name, "args": call.args, "tool_call_id": call.id, "api_request_id": call.api_request_id, "middleware_trace": [],
    })
}

fn llm_call(hook: TurnHook, call: &LlmCall) -> Value {
    if hook == TurnHook::TransformLlmOutput {
        return json!({ "response_text": call.response });
    }
    let mut history = call.history.clone();
    history.push(Entry::new(Role::User, &call.user_message));
    history.extend(
        call.response
            .iter()
            .map(|text| Entry::new(Role::Assistant, text)),
    );
    let own = match &call.response {
        Some(text) => json!({ "assistant_response": text }),
        None => json!({ "is_first_turn": call.history.is_empty(), "parent_session_id": "" }),
    };
    with(
        json!({ "user_message": call.user_message, "conversation_history": history }),
        own,
    )
}

fn api_call(call: &ApiCall) -> Value {
    let (body, count) = (&call.body, |list: &Value| {
        list.as_array().map_or(0, Vec::len)
    });
    let shared = json!({
        "api_request_id": call.id, "model": call.model, "provider": call.provider, "base_url": call.base_url,
        "api_mode": if call.provider == "anthropic" { "anthropic_messages" } else { "chat_completions" },
        "api_call_count": call.number, "retry_count": call.retry_count, "started_at": seconds(call.started_at),
        "message_count": count(&body["messages"]),
    });
    let request = json!({ "request": { "method": "POST", "body": body } });
    let end = json!({ "api_duration": call.duration.as_secs_f64(), "ended_at": seconds(call.started_at + call.duration) });
    let own = if let Some(reply) = &call.reply {
        let (input, output) = (reply.usage.input_tokens(), reply.usage.output_tokens());
        let usage = json!({
            "input_tokens": input.saturating_sub(reply.cache_read_tokens + reply.cache_write_tokens), "output_tokens": output,
            "cache_read_tokens": reply.cache_read_tokens, "cache_write_tokens": reply.cache_write_tokens,
            "reasoning_tokens": reply.reasoning_tokens, "prompt_tokens": input, "total_tokens": input + output,
        });
        let function = |it: &ToolCall| json!({ "id": it.id, "type": "function", "function": { "name": it.name, "arguments": it.args.to_string() } });
        let said = json!({ "role": "assistant", "content": reply.text, "tool_calls": reply.tool_calls.iter().map(function).collect::<Value>() });
        let more = json!({
            "finish_reason": reply.finish_reason, "response_model": reply.model, "usage": usage, "assistant_message": said,
            "response": { "model": reply.model, "finish_reason": reply.finish_reason, "assistant_message": said, "usage": usage },
            "assistant_content_chars": reply.text.chars().count(), "assistant_tool_call_count": reply.tool_calls.len(),
        });
        with(end, more)
    } else if let Some(failure) = &call.failure {
        let more = json!({
            "status_code": failure.status, "max_retries": call.max_retries, "retryable": failure.retryable, "reason": failure.reason,
            "error": { "type": failure.reason, "message": failure.message }, "error_type": failure.reason, "error_message": failure.message,
        });
        with(with(end, request), more)
    } else {
        let chars = body["messages"].to_string().chars().count();
        let more = json!({
            "request_messages": body["messages"], "tool_count": count(&body["tools"]), "max_tokens": body["max_tokens"],
            "request_char_count": chars, "approx_input_tokens": chars / CHARS_IN_TOKEN,
        });
        with(request, more)
    };
    with(shared, own)
}

fn subagent(child: &Subagent) -> Value {
    let shared = json!({
        "parent_subagent_id": null, "child_session_id": child.session_id, "child_subagent_id": child.session_id,
        "child_role": "leaf", "child_goal": child.goal,
    });
    let Some(status) = &child.status else {
        return shared;
    };
    let history: Value = child
        .tool_names
        .iter()
        .map(|name| json!({ "tool_name": name }))
        .collect();
    let end = json!({ "child_status": status, "child_summary": child.summary, "tool_call_history": history, "duration_ms": child.duration.as_millis() });
    with(shared, end)
}

fn human_input(hook: TurnHook, input: &HumanInput) -> Value {
    let (shared, outcome_key) = if matches!(
        hook,
        TurnHook::PreApprovalRequest | TurnHook::PostApprovalResponse
    ) {
        let approval = json!({
            "command": input.prompt, "description": input.description, "pattern_key": input.rule_key, "pattern_keys": [input.rule_key],
            "surface": if input.is_screened { "smart" } else { "gateway" }, "tool_call_id": input.tool_call_id,
        });
        (approval, "choice")
    } else {
        (
            json!({ "kind": input.kind.to_string(), "prompt": input.prompt }),
            "outcome",
        )
    };
    let outcome = input
        .outcome
        .as_ref()
        .map_or(Value::Null, |outcome| json!({ outcome_key: outcome }));
    with(
        with(shared, json!({ "request_id": input.request_id })),
        outcome,
    )
}
