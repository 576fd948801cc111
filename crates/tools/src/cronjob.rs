//! The arguments of the `cronjob` tool. The gateway itself keeps the reminders.

use lanegate_core::host::ReminderAction;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::builtin::read;

pub(crate) const DESCRIPTION: &str = "Create, list or remove the sender's reminders. When a \
    reminder is due, you get its prompt in this conversation, and your answer is sent to this chat. \
    Create one only if the sender asks for it.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    action: String,
    schedule: Option<String>,
    prompt: Option<String>,
    timezone: Option<String>,
    job_id: Option<String>,
    /// Models that know Hermes's tool give this. Nothing depends on it.
    #[serde(rename = "name")]
    _name: Option<Value>,
}

pub(crate) fn properties() -> Value {
    let text = |about: &str| json!({ "type": "string", "description": about });
    json!({
        "action": { "type": "string", "enum": ["create", "list", "remove"] },
        "schedule": text(
            "For create. Once: a delay such as \"90s\" or \"2h\", or a local time such as \
             \"2030-01-31T09:00\". Repeating: an interval such as \"every 2h\", or a cron line such \
             as \"0 9 * * MON\""
        ),
        "prompt": text("For create. What you are to say or do then, with all that you need to know"),
        "timezone": text(
            "For create, only if the sender is in another zone than the context's, such as \
             \"Asia/Tokyo\""
        ),
        "job_id": text("For remove. An id from list"),
    })
}

/// An error is written for the model.
pub(crate) fn parse(args: &Value) -> Result<ReminderAction, String> {
    let args: Arguments = read(args)?;
    let action = args.action.trim().to_lowercase();
    let required = |name: &str, value| {
        filled(value).ok_or_else(|| format!("The action `{action}` needs `{name}`."))
    };
    match action.as_str() {
        "create" => Ok(ReminderAction::Create {
            schedule: required("schedule", args.schedule)?,
            prompt: required("prompt", args.prompt)?,
            timezone: filled(args.timezone),
        }),
        "list" => Ok(ReminderAction::List),
        "remove" => Ok(ReminderAction::Remove {
            id: required("job_id", args.job_id)?,
        }),
        _ => Err("The action must be create, list or remove.".to_owned()),
    }
}

/// Models often give an empty string for an argument that they do not need.
fn filled(value: Option<String>) -> Option<String> {
    Some(value?.trim().to_owned()).filter(|text| !text.is_empty())
}
