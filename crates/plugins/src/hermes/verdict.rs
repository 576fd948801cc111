//! Reading what a hook returned. A result that makes no sense is an error, so that the trace shows
//! it and the failure policy applies. A block, a denial, a skip or a drop stands whatever is wrong
//! beside it, because that policy may let the action pass.

use std::path::Path;

use lanegate_core::{
    Admission, Button, CommandVerdict, Dispatch, File, HookResult, Reply, SendVerdict, ToolVerdict,
};
use lanegate_util::excerpt;
use serde_json::Value;

const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_REASON_CHARS: usize = 100_000;
const REPLY_KEYS: [&str; 5] = ["message", "buttons", "files", "reaction", "mentions"];

/// The word under `key`, in lower case. It is empty if the hook returned no verdict.
fn word(result: &Value, key: &str, expected: &str) -> HookResult<String> {
    match (result, &result[key]) {
        (Value::Null | Value::Bool(false), _) => Ok(String::new()),
        (Value::Object(fields), Value::Null) if fields.is_empty() || fields.contains_key(key) => {
            Ok(String::new())
        }
        (_, Value::String(word)) => Ok(word.trim().to_lowercase()),
        _ => unexpected(result, expected),
    }
}

fn unexpected<T>(result: &Value, expected: &str) -> HookResult<T> {
    let shown = excerpt(&result.to_string(), 120);
    Err(format!("it returned {shown}; expected nothing, or {expected}").into())
}

/// The value if it is a string. One that is too long is an error.
fn text(value: &Value) -> HookResult<Option<&str>> {
    let Some(text) = value.as_str() else {
        return Ok(None);
    };
    let size = text.len();
    if size > MAX_TEXT_BYTES {
        return Err(format!("it returned {size} bytes of text; the limit is 1 MiB").into());
    }
    Ok(Some(text))
}

/// The text under `key`, with the buttons, files and reaction beside it.
fn reply(result: &Value, key: &str) -> HookResult<Option<Reply>> {
    if !(result[key].is_string() || result[key].is_null() || result[key] == false) {
        let shown = excerpt(&result[key].to_string(), 120);
        tracing::warn!("a hook's `{key}` is not sent, because it is not a string: {shown}");
    }
    let text = text(&result[key])?.unwrap_or_default();
    let reply = with_extras(text.into(), result)?;
    Ok(unless_blank(reply))
}

fn unless_blank(reply: Reply) -> Option<Reply> {
    if reply.is_blank() { None } else { Some(reply) }
}

/// Adds the `buttons`, `files`, `reaction` and `mentions` of `fields` to a reply.
pub(crate) fn with_extras(mut reply: Reply, fields: &Value) -> HookResult<Reply> {
    for item in as_list(&fields["buttons"]) {
        reply = reply.with_button(button(item)?);
    }
    for item in as_list(&fields["files"]) {
        let path = item
            .as_str()
            .filter(|path| Path::new(path).is_absolute())
            .ok_or("a file is given by its absolute path")?;
        reply = reply.with_file(File::at(path));
    }
    if let Some(emoji) = fields["reaction"].as_str() {
        reply = reply.with_reaction(emoji);
    }
    for item in as_list(&fields["mentions"]) {
        reply = match item {
            Value::String(id) => reply.with_mention(id),
            Value::Number(id) => reply.with_mention(id.to_string()),
            _ => return Err("a mention is a person's id".into()),
        };
    }
    Ok(reply)
}

/// A single value counts as a list of one.
fn as_list(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

fn button(item: &Value) -> HookResult<Button> {
    let label = item.as_str().or(item["label"].as_str()).unwrap_or_default();
    let value = &item["value"];
    if label.trim().is_empty() || !(value.is_null() || value.is_string()) {
        return Err(
            r#"a button is a label, or has a "label" and a "value" that are both text"#.into(),
        );
    }
    let mut button = Button::new(label, text(value)?.unwrap_or(label));
    if item["repeatable"] == true {
        button = button.repeatable();
    }
    Ok(button)
}

/// For observers, which may return anything.
pub(crate) fn ignored(_: &Value) -> HookResult {
    Ok(())
}

pub(crate) fn dispatch(result: &Value) -> HookResult<Dispatch> {
    let expected = r#"an "action" of "skip", "allow", or "rewrite" with a "text""#;
    let action = word(result, "action", expected)?;
    match (action.as_str(), text(&result["text"])) {
        ("", _) => Ok(Dispatch::Abstain),
        ("allow", _) => Ok(Dispatch::Allow),
        ("skip", _) => {
            let reason = result["reason"].as_str().unwrap_or("no reason given");
            Ok(Dispatch::skip(reason))
        }
        ("rewrite", Ok(Some(text))) => Ok(Dispatch::rewrite(text)),
        ("rewrite", Err(error)) => Err(error),
        _ => unexpected(result, expected),
    }
}

pub(crate) fn admission(result: &Value) -> HookResult<Admission> {
    let expected = r#"an "action" of "handled""#;
    match word(result, "action", expected)?.as_str() {
        "" | "pass" | "allow" | "continue" => Ok(Admission::Pass),
        "handled" => {
            let mut handled = match reply(result, "reply")? {
                Some(reply) => Admission::reply(reply),
                None => Admission::handled(),
            };
            if result["record"] == true {
                handled = handled.recorded();
            }
            Ok(handled)
        }
        _ => unexpected(result, expected),
    }
}

pub(crate) fn send(result: &Value) -> HookResult<SendVerdict> {
    let expected = r#"an "action" of "drop", or "rewrite" with a "text""#;
    let action = word(result, "action", expected)?;
    match (action.as_str(), text(&result["text"])) {
        ("" | "pass" | "allow", _) => Ok(SendVerdict::Pass),
        ("drop" | "skip", _) => Ok(SendVerdict::Drop),
        ("rewrite", Ok(Some(text))) => Ok(SendVerdict::rewrite(text)),
        ("rewrite", Err(error)) => Err(error),
        _ => unexpected(result, expected),
    }
}

/// A finalize hook's notice, or the reply to a command or a press.
pub(crate) fn message(result: &Value) -> HookResult<Option<Reply>> {
    match result {
        Value::Null | Value::Bool(false) => Ok(None),
        Value::String(_) => Ok(text(result)?.map(Reply::from).and_then(unless_blank)),
        Value::Object(fields)
            if fields.is_empty() || REPLY_KEYS.iter().any(|key| fields.contains_key(*key)) =>
        {
            reply(result, "message")
        }
        _ => unexpected(result, r#"a string, or a "message""#),
    }
}

/// The verdict of a `command:` hook. A result without a decision allows the command, because most
/// such hooks only log, and Hermes lets them return anything.
pub(crate) fn command(result: &Value) -> HookResult<CommandVerdict> {
    let expected =
        r#"a "decision" of "allow", "deny", "handled", or "rewrite" with a "command_name""#;
    let field = |key: &str| result[key].as_str().unwrap_or_default().trim();
    let name = field("command_name").trim_start_matches('/');
    match field("decision").to_lowercase().as_str() {
        "" | "allow" => Ok(CommandVerdict::Allow),
        "deny" => {
            let notice = reply(result, "message").unwrap_or_else(|error| {
                tracing::warn!("a hook has denied a command, but its message is not sent: {error}");
                None
            });
            Ok(CommandVerdict::deny(notice))
        }
        "handled" => Ok(CommandVerdict::handled(reply(result, "message")?)),
        "rewrite" if !name.is_empty() => {
            let args = text(&result["raw_args"])?.unwrap_or_default();
            Ok(CommandVerdict::rewrite(name, args.trim()))
        }
        _ => unexpected(result, expected),
    }
}

/// The verdict of a `pre_tool_call` hook: Hermes's `action`, or the `decision` that Hermes has
/// adopted from Claude Code.
pub(crate) fn tool(result: &Value) -> HookResult<ToolVerdict> {
    let expected = r#"an "action" of "block", "approve", or "modify" with "args""#;
    let has_action = result.get("decision").is_none() || !result["action"].is_null();
    let reason = result["message"].as_str().or(result["reason"].as_str());
    let message: String = reason
        .unwrap_or_default()
        .chars()
        .take(MAX_REASON_CHARS)
        .collect();
    let args = [&result["args"], &result["tool_input"]]
        .into_iter()
        .find(|args| args.is_object());
    let key = if has_action { "action" } else { "decision" };
    match (word(result, key, expected)?.as_str(), args) {
        ("block" | "deny", _) => Ok(ToolVerdict::block(message)),
        // As an action, "approve" asks a person. As a decision, it lets the call pass.
        ("approve", _) if has_action => Ok(ToolVerdict::ask(message, result["rule_key"].as_str())),
        ("ask", _) => Ok(ToolVerdict::ask(message, None)),
        ("" | "allow" | "pass" | "continue" | "approve", _) => Ok(ToolVerdict::Pass),
        ("modify", Some(args)) => Ok(ToolVerdict::modify(args.clone())),
        _ => unexpected(result, expected),
    }
}

/// What `tool_request` middleware puts in place of a call's arguments.
pub(crate) fn tool_request(result: &Value) -> HookResult<ToolVerdict> {
    match (result, &result["args"]) {
        (_, args @ Value::Object(_)) => Ok(ToolVerdict::modify(args.clone())),
        (Value::Null | Value::Object(_), Value::Null) => Ok(ToolVerdict::Pass),
        _ => unexpected(result, r#"an object under "args""#),
    }
}

/// The text that a `pre_llm_call` hook adds for the model.
pub(crate) fn context(result: &Value) -> HookResult<Option<String>> {
    replacement(result.get("context").unwrap_or(result))
        .or_else(|_| unexpected(result, r#"a string, or a "context""#))
}

/// The text that a transform puts in place of the original.
pub(crate) fn replacement(result: &Value) -> HookResult<Option<String>> {
    match result {
        Value::Null | Value::Bool(false) => Ok(None),
        Value::Object(fields) if fields.is_empty() => Ok(None),
        Value::String(_) => Ok(text(result)?.map(str::to_owned)),
        _ => unexpected(result, "a string"),
    }
}

/// A tool's output. Anything but a string is given to the model as JSON.
pub(crate) fn tool_text(result: &Value) -> HookResult<String> {
    match result {
        Value::String(text) => Ok(text.clone()),
        other => Ok(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn having_nothing_to_say_is_no_fault_and_nonsense_is() {
        for nothing in [
            json!(null),
            json!({}),
            json!(false),
            json!({"action": null}),
        ] {
            assert_eq!(dispatch(&nothing).unwrap(), Dispatch::Abstain);
            assert_eq!(admission(&nothing).unwrap(), Admission::Pass);
        }
        for nonsense in [
            json!("skip"),
            json!([1]),
            json!({"acton": "skip"}),
            json!({"action": "block"}),
            json!({"action": "rewrite", "text": 5}),
        ] {
            assert!(dispatch(&nonsense).is_err(), "{nonsense}");
            assert!(admission(&nonsense).is_err(), "{nonsense}");
            assert!(send(&nonsense).is_err(), "{nonsense}");
        }
    }

    #[test]
    fn a_refusal_stands_beside_a_text_that_is_too_long() {
        let long = "x".repeat(MAX_TEXT_BYTES + 1);
        assert_eq!(
            tool(&json!({"action": "block", "message": long})).unwrap(),
            ToolVerdict::block("x".repeat(MAX_REASON_CHARS))
        );
        assert_eq!(
            command(&json!({"decision": "deny", "message": long})).unwrap(),
            CommandVerdict::deny(None)
        );
        let skip = json!({"action": "skip", "reason": "spam", "text": long});
        assert_eq!(dispatch(&skip).unwrap(), Dispatch::skip("spam"));
        assert_eq!(send(&skip).unwrap(), SendVerdict::Drop);
        let rewrite = json!({"action": "rewrite", "text": long});
        assert!(dispatch(&rewrite).is_err() && send(&rewrite).is_err());
    }

    #[test]
    fn a_reply_is_sent_only_if_it_is_text() {
        assert_eq!(
            admission(&json!({"action": " Handled", "reply": 5})).unwrap(),
            Admission::handled()
        );
        assert_eq!(
            message(&json!({"message": "bye"})).unwrap(),
            message(&json!("bye")).unwrap()
        );
        assert!(message(&json!("x".repeat(MAX_TEXT_BYTES + 1))).is_err());
    }
}
