//! Reading what a hook returned. Nonsense is an error, so that it has a name and the failure policy applies.

use std::path::Path;

use lanegate_core::{
    Admission, Button, CommandVerdict, Dispatch, File, HookResult, Reply, SendVerdict, ToolVerdict,
};
use lanegate_util::excerpt;
use serde_json::Value;

const MAX_TEXT_BYTES: usize = 1 << 20;
const REPLY_KEYS: [&str; 4] = ["message", "buttons", "files", "reaction"];

/// The word under `key`, which is empty if the hook had nothing to say.
fn word(result: &Value, key: &str, expected: &str) -> HookResult<String> {
    match (result, &result[key]) {
        (Value::Null | Value::Bool(false), _) => Ok(String::new()),
        (Value::Object(fields), Value::Null) if fields.is_empty() || fields.contains_key(key) => {
            Ok(String::new())
        }
        (_, Value::String(word)) => Ok(word.trim().to_lowercase()),
        _ => nonsense(result, expected),
    }
}

fn nonsense<T>(result: &Value, expected: &str) -> HookResult<T> {
    Err(format!(
        "it returned {}; expected nothing, or {expected}",
        excerpt(&result.to_string(), 120)
    )
    .into())
}

fn text(value: &Value) -> HookResult<Option<&str>> {
    match value.as_str() {
        Some(text) if text.len() > MAX_TEXT_BYTES => Err(format!(
            "it returned {} bytes of text; the limit is 1 MiB",
            text.len()
        )
        .into()),
        text => Ok(text),
    }
}

/// The text under `key`, with the buttons, files and reaction beside it.
fn reply(result: &Value, key: &str) -> HookResult<Option<Reply>> {
    let reply = furnished(text(&result[key])?.unwrap_or_default().into(), result)?;
    Ok(Some(reply).filter(|reply| !reply.is_blank()))
}

/// Adds the `buttons`, `files` and `reaction` of `fields`.
pub(crate) fn furnished(mut reply: Reply, fields: &Value) -> HookResult<Reply> {
    let items = |key: &str| match &fields[key] {
        Value::Null => &[],
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    for item in items("buttons") {
        let label = item
            .as_str()
            .or(item["label"].as_str())
            .filter(|label| !label.trim().is_empty());
        let (Some(label), Value::Null | Value::String(_)) = (label, &item["value"]) else {
            return Err(
                r#"a button is a label, or has a "label" and a "value" that are both text"#.into(),
            );
        };
        let button = Button::new(label, text(&item["value"])?.unwrap_or(label));
        reply = reply.with_button(if item["repeatable"] == true {
            button.repeatable()
        } else {
            button
        });
    }
    for item in items("files") {
        let path = item.as_str().filter(|path| Path::new(path).is_absolute());
        reply = reply.with_file(File::at(
            path.ok_or("a file is given by its absolute path")?,
        ));
    }
    Ok(fields["reaction"]
        .as_str()
        .into_iter()
        .fold(reply, Reply::with_reaction))
}

pub(crate) fn ignored(_: &Value) -> HookResult {
    Ok(())
}

pub(crate) fn dispatch(result: &Value) -> HookResult<Dispatch> {
    let expected = r#"an "action" of "skip", "allow", or "rewrite" with a "text""#;
    match (
        word(result, "action", expected)?.as_str(),
        text(&result["text"])?,
    ) {
        ("", _) => Ok(Dispatch::Abstain),
        ("allow", _) => Ok(Dispatch::Allow),
        ("skip", _) => Ok(Dispatch::skip(
            result["reason"].as_str().unwrap_or("no reason given"),
        )),
        ("rewrite", Some(text)) => Ok(Dispatch::rewrite(text)),
        _ => nonsense(result, expected),
    }
}

pub(crate) fn admission(result: &Value) -> HookResult<Admission> {
    let expected = r#"an "action" of "handled""#;
    match word(result, "action", expected)?.as_str() {
        "" | "pass" | "allow" | "continue" => Ok(Admission::Pass),
        "handled" => {
            let handled = reply(result, "reply")?.map_or_else(Admission::handled, Admission::reply);
            Ok(if result["record"] == true {
                handled.recorded()
            } else {
                handled
            })
        }
        _ => nonsense(result, expected),
    }
}

pub(crate) fn send(result: &Value) -> HookResult<SendVerdict> {
    let expected = r#"an "action" of "drop", or "rewrite" with a "text""#;
    match (
        word(result, "action", expected)?.as_str(),
        text(&result["text"])?,
    ) {
        ("" | "pass" | "allow", _) => Ok(SendVerdict::Pass),
        ("drop" | "skip", _) => Ok(SendVerdict::Drop),
        ("rewrite", Some(text)) => Ok(SendVerdict::rewrite(text)),
        _ => nonsense(result, expected),
    }
}

/// A finalize hook's notice, or the reply to a command or a press.
pub(crate) fn message(result: &Value) -> HookResult<Option<Reply>> {
    match result {
        Value::Null | Value::Bool(false) => Ok(None),
        Value::String(_) => Ok(text(result)?
            .map(Reply::from)
            .filter(|reply| !reply.is_blank())),
        Value::Object(fields)
            if fields.is_empty() || REPLY_KEYS.iter().any(|key| fields.contains_key(*key)) =>
        {
            reply(result, "message")
        }
        _ => nonsense(result, r#"a string, or a "message""#),
    }
}

/// Most handlers of `command:*` only log, and Hermes lets them return anything.
pub(crate) fn command(result: &Value) -> HookResult<CommandVerdict> {
    let decision = result["decision"]
        .as_str()
        .unwrap_or_default()
        .trim()
        .to_lowercase();
    let name = result["command_name"]
        .as_str()
        .unwrap_or_default()
        .trim()
        .trim_start_matches('/');
    match decision.as_str() {
        "" | "allow" => Ok(CommandVerdict::Allow),
        "deny" => Ok(CommandVerdict::deny(reply(result, "message")?)),
        "handled" => Ok(CommandVerdict::handled(reply(result, "message")?)),
        "rewrite" if !name.is_empty() => Ok(CommandVerdict::rewrite(
            name,
            text(&result["raw_args"])?.unwrap_or_default().trim(),
        )),
        _ => nonsense(
            result,
            r#"a "decision" of "allow", "deny", "handled", or "rewrite" with a "command_name""#,
        ),
    }
}

/// Takes Hermes's `action`, and the `decision` that it has from Claude Code.
pub(crate) fn tool(result: &Value) -> HookResult<ToolVerdict> {
    let expected = r#"an "action" of "block", "approve", or "modify" with "args""#;
    let has_action = result.get("decision").is_none() || !result["action"].is_null();
    let message = text(&result["message"])?
        .or(text(&result["reason"])?)
        .unwrap_or_default();
    let args = [&result["args"], &result["tool_input"]]
        .into_iter()
        .find(|args| args.is_object());
    match (
        word(
            result,
            if has_action { "action" } else { "decision" },
            expected,
        )?
        .as_str(),
        args,
    ) {
        ("block" | "deny", _) => Ok(ToolVerdict::block(message)),
        ("approve", _) if has_action => Ok(ToolVerdict::ask(message, result["rule_key"].as_str())),
        ("ask", _) => Ok(ToolVerdict::ask(message, None)),
        ("" | "allow" | "pass" | "continue" | "approve", _) => Ok(ToolVerdict::Pass),
        ("modify", Some(args)) => Ok(ToolVerdict::modify(args.clone())),
        _ => nonsense(result, expected),
    }
}

pub(crate) fn context(result: &Value) -> HookResult<Option<String>> {
    replacement(result.get("context").unwrap_or(result))
        .or_else(|_| nonsense(result, r#"a string, or a "context""#))
}

pub(crate) fn replacement(result: &Value) -> HookResult<Option<String>> {
    match result {
        Value::Null | Value::Bool(false) => Ok(None),
        Value::Object(fields) if fields.is_empty() => Ok(None),
        Value::String(_) => Ok(text(result)?.map(str::to_owned)),
        _ => nonsense(result, "a string"),
    }
}

pub(crate) fn tool_text(result: &Value) -> HookResult<String> {
    Ok(result
        .as_str()
        .map_or_else(|| result.to_string(), str::to_owned))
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
            assert!(
                dispatch(&nonsense).is_err()
                    && admission(&nonsense).is_err()
                    && send(&nonsense).is_err(),
                "{nonsense}"
            );
        }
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
