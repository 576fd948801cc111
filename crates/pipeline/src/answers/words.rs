//! Reads the commands and the words with which people answer a prompt.

use lanegate_core::InputKind;

use crate::invocation::Invocation;
use crate::prompts::{ApprovalScope, Prompt, UserAnswer};

/// Reads `/approve [all] [session | always]` or `/deny [all] [reason]`. Returns the answer, and
/// whether it is for all open approvals.
pub(super) fn read_command(Invocation { name, args }: &Invocation) -> Option<(UserAnswer, bool)> {
    let (first, after_first) = args.split_once(char::is_whitespace).unwrap_or((args, ""));
    let is_for_all = first.eq_ignore_ascii_case("all");
    let rest = if is_for_all { after_first.trim() } else { args };
    let answer = match (name.as_str(), rest.to_lowercase().as_str()) {
        ("approve", "" | "once") => UserAnswer::Approve(ApprovalScope::Once),
        ("approve", "session") => UserAnswer::Approve(ApprovalScope::Session),
        ("approve", "always") => UserAnswer::Approve(ApprovalScope::Always),
        ("deny", _) => UserAnswer::Deny(rest.to_owned()),
        _ => return None,
    };
    Some((answer, is_for_all))
}

pub(super) fn read_words(prompt: &Prompt, text: &str) -> Option<UserAnswer> {
    let text = text.trim();
    if prompt.kind == InputKind::Clarify {
        return Some(read_choice(&prompt.choices, text));
    }
    match text.trim_end_matches(['.', '!']).to_lowercase().as_str() {
        "approve" | "yes" | "y" | "ok" | "okay" | "confirm" | "👍" => {
            Some(UserAnswer::Approve(ApprovalScope::Once))
        }
        "session" | "approve session" => Some(UserAnswer::Approve(ApprovalScope::Session)),
        "always" | "approve always" => Some(UserAnswer::Approve(ApprovalScope::Always)),
        "deny" | "no" | "n" | "reject" | "cancel" | "👎" => Some(UserAnswer::Deny(String::new())),
        _ => None,
    }
}

/// A number picks a choice, counting from 1, unless that number is itself one of the choices.
fn read_choice(choices: &[String], text: &str) -> UserAnswer {
    let is_literal = choices.is_empty() || choices.iter().any(|choice| choice == text);
    if !is_literal && let Ok(number) = text.trim_end_matches('.').parse::<usize>() {
        return match number.checked_sub(1).and_then(|index| choices.get(index)) {
            Some(choice) => UserAnswer::Words(choice.clone()),
            None => UserAnswer::NoSuchChoice,
        };
    }
    UserAnswer::Words(text.to_owned())
}
