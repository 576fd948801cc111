//! What the events inside a turn look like as JSON. `docs/hooks.md` lists the keys.

use lanegate_core::{
    ApiCall, ApiFailure, ApiReply, Detail, Entry, HumanInput, LlmCall, Role, Streamed, Subagent,
    ToolCall, ToolResult, ToolStatus, TurnEvent, TurnHook,
};
use lanegate_hooks::json::with;
use serde_json::{Value, json};

use super::payload::{about, seconds};

/// The number of characters in a token, as Hermes estimates it.
const CHARS_IN_TOKEN: usize = 4;

pub(crate) fn payload(hook: TurnHook, event: &TurnEvent<Detail>) -> Value {
    let message = event.message();
    let session_id = event.session_id();
    let turn_id = format!("{session_id}:{}", message.inbox_id());
    let user_id = message.source().user_id();
    let more = match &**event {
        Detail::ToolCall(call) if hook == TurnHook::ToolRequest => {
            with(tool_call(call), json!({ "original_args": call.args }))
        }
        Detail::ToolCall(call) => tool_call(call),
        Detail::LlmCall(_) if hook == TurnHook::OnSystemPrompt => json!({}),
        Detail::ToolResult(ended) => tool_result(ended),
        Detail::TerminalOutput(terminal) => json!({
            "command": terminal.command,
            "output": terminal.output,
            "returncode": terminal.exit_code,
            "env_type": "local",
        }),
        Detail::LlmCall(call) => {
            let sender = json!({ "sender_id": user_id.unwrap_or_default() });
            with(llm_call(hook, call), sender)
        }
        Detail::ApiCall(call) => api_call(call),
        Detail::AuxiliaryCall(task, call) => auxiliary_call(task, call),
        Detail::Streamed(words) => streamed(hook, words),
        Detail::Subagent(child) => {
            let parent = json!({ "parent_session_id": session_id, "parent_turn_id": turn_id });
            with(subagent(child), parent)
        }
        Detail::HumanInput(input) => human_input(hook, input),
        Detail::AgentStep(step) => {
            let tools: Value = step
                .calls
                .iter()
                .map(|call| json!({ "name": call.name, "arguments": call.args }))
                .collect();
            let names: Value = step.calls.iter().map(|call| call.name.as_str()).collect();
            json!({
                "user_id": user_id,
                "iteration": step.iteration,
                "tool_names": names,
                "tools": tools,
            })
        }
        Detail::Compression(compression) => json!({
            "old_session_id": "",
            "in_place": true,
            "compression_count": compression.count,
            "summary": compression.summary,
            "automatic": compression.is_automatic,
        }),
    };
    let ids = json!({
        "session_id": session_id,
        "task_id": session_id,
        "turn_id": turn_id,
        "model": event.agent(),
    });
    with(with(about(message), ids), more)
}

fn tool_call(call: &ToolCall) -> Value {
    json!({
        "tool_name": call.name,
        "args": call.args,
        "tool_call_id": call.id,
        "api_request_id": call.api_request_id,
        "middleware_trace": [],
    })
}

fn tool_result(ended: &ToolResult) -> Value {
    let error_type = match &ended.status {
        ToolStatus::Ok => None,
        status => Some(format!("tool_{status}")),
    };
    let more = json!({
        "result": ended.result,
        "duration_ms": ended.duration.as_millis(),
        "status": ended.status.to_string(),
        "error_type": error_type,
        "error_message": ended.error,
    });
    with(tool_call(&ended.call), more)
}

fn llm_call(hook: TurnHook, call: &LlmCall) -> Value {
    if hook == TurnHook::TransformLlmOutput {
        return json!({ "response_text": call.response });
    }
    let mut history = call.history.clone();
    history.push(Entry::new(Role::User, &call.user_message));
    if let Some(text) = &call.response {
        history.push(Entry::new(Role::Assistant, text));
    }
    let shared = json!({ "user_message": call.user_message, "conversation_history": history });
    let more = match &call.response {
        Some(text) => json!({ "assistant_response": text }),
        None => json!({ "is_first_turn": call.history.is_empty(), "parent_session_id": "" }),
    };
    with(shared, more)
}

/// A request to the model's API: before it is sent, with its reply, or with its failure.
fn api_call(call: &ApiCall) -> Value {
    let api_mode = if call.provider == "anthropic" {
        "anthropic_messages"
    } else {
        "chat_completions"
    };
    let shared = json!({
        "api_request_id": call.id,
        "model": call.model,
        "provider": call.provider,
        "base_url": call.base_url,
        "api_mode": api_mode,
        "api_call_count": call.number,
        "retry_count": call.retry_count,
        "started_at": seconds(call.started_at),
        "message_count": array_len(&call.body["messages"]),
    });
    let request = json!({ "request": { "method": "POST", "body": call.body } });
    let timing = json!({
        "api_duration": call.duration.as_secs_f64(),
        "ended_at": seconds(call.started_at + call.duration),
    });
    let more = if let Some(reply) = &call.reply {
        with(timing, api_reply(reply))
    } else if let Some(failure) = &call.failure {
        with(with(timing, request), api_failure(failure, call))
    } else {
        with(request, api_request(&call.body))
    };
    with(shared, more)
}

/// Hermes has one hook for the end of such a call, however that went.
fn auxiliary_call(task: &str, call: &ApiCall) -> Value {
    let mut payload = api_call(call);
    payload["aux_task"] = task.into();
    payload["streaming"] = false.into();
    if let Some(failure) = &call.failure {
        let ending = json!({ "error": failure.message, "usage": null, "response": null });
        with(payload, ending)
    } else if call.reply.is_some() {
        with(payload, json!({ "error": null, "error_type": null }))
    } else {
        payload
    }
}

fn streamed(hook: TurnHook, words: &Streamed) -> Value {
    let more = match hook {
        TurnHook::OnStreamDelta => json!({ "delta": words.text, "kind": "text" }),
        TurnHook::OnStreamEnd => json!({
            "final_text": words.text,
            "finished": words.error.is_none(),
            "error": words.error,
        }),
        TurnHook::OnInterimMessage => {
            json!({ "text": words.text, "already_streamed": words.is_shown })
        }
        _ => json!({}),
    };
    let shared =
        json!({ "iteration": words.iteration, "provider": words.provider, "surface": "gateway" });
    with(shared, more)
}

fn api_request(body: &Value) -> Value {
    let chars = body["messages"].to_string().chars().count();
    json!({
        "request_messages": body["messages"],
        "tool_count": array_len(&body["tools"]),
        "max_tokens": body["max_tokens"],
        "request_char_count": chars,
        "approx_input_tokens": chars / CHARS_IN_TOKEN,
    })
}

fn api_reply(reply: &ApiReply) -> Value {
    let input = reply.usage.input_tokens();
    let output = reply.usage.output_tokens();
    let usage = json!({
        "input_tokens": input.saturating_sub(reply.cache_read_tokens + reply.cache_write_tokens),
        "output_tokens": output,
        "cache_read_tokens": reply.cache_read_tokens,
        "cache_write_tokens": reply.cache_write_tokens,
        "reasoning_tokens": reply.reasoning_tokens,
        "prompt_tokens": input,
        "total_tokens": input + output,
    });
    let tool_calls: Value = reply.tool_calls.iter().map(function_call).collect();
    let message = json!({ "role": "assistant", "content": reply.text, "tool_calls": tool_calls });
    let response = json!({
        "model": reply.model,
        "finish_reason": reply.finish_reason,
        "assistant_message": message,
        "usage": usage,
    });
    json!({
        "finish_reason": reply.finish_reason,
        "response_model": reply.model,
        "usage": usage,
        "assistant_message": message,
        "response": response,
        "assistant_content_chars": reply.text.chars().count(),
        "assistant_tool_call_count": reply.tool_calls.len(),
    })
}

fn api_failure(failure: &ApiFailure, call: &ApiCall) -> Value {
    json!({
        "status_code": failure.status,
        "max_retries": call.max_retries,
        "retryable": failure.retryable,
        "reason": failure.reason,
        "error": { "type": failure.reason, "message": failure.message },
        "error_type": failure.reason,
        "error_message": failure.message,
    })
}

/// A tool call in the form of OpenAI's API.
fn function_call(call: &ToolCall) -> Value {
    json!({
        "id": call.id,
        "type": "function",
        "function": { "name": call.name, "arguments": call.args.to_string() },
    })
}

fn array_len(array: &Value) -> usize {
    array.as_array().map_or(0, Vec::len)
}

fn subagent(child: &Subagent) -> Value {
    let shared = json!({
        "parent_subagent_id": null,
        "child_session_id": child.session_id,
        "child_subagent_id": child.session_id,
        "child_role": "leaf",
        "child_goal": child.goal,
    });
    let Some(status) = &child.status else {
        return shared;
    };
    let history: Value = child
        .tool_names
        .iter()
        .map(|name| json!({ "tool_name": name }))
        .collect();
    let end = json!({
        "child_status": status,
        "child_summary": child.summary,
        "tool_call_history": history,
        "duration_ms": child.duration.as_millis(),
    });
    with(shared, end)
}

/// An approval or a question. The approval hooks have keys of their own.
fn human_input(hook: TurnHook, input: &HumanInput) -> Value {
    let is_approval_hook = matches!(
        hook,
        TurnHook::PreApprovalRequest | TurnHook::PostApprovalResponse
    );
    let mut payload = if is_approval_hook {
        json!({
            "command": input.prompt,
            "description": input.description,
            "pattern_key": input.rule_key,
            "pattern_keys": [input.rule_key],
            "surface": if input.is_screened { "smart" } else { "gateway" },
            "tool_call_id": input.tool_call_id,
        })
    } else {
        json!({ "kind": input.kind.to_string(), "prompt": input.prompt })
    };
    payload["request_id"] = json!(input.request_id);
    if let Some(outcome) = &input.outcome {
        let key = if is_approval_hook {
            "choice"
        } else {
            "outcome"
        };
        payload[key] = json!(outcome);
    }
    payload
}
