//! Checks and records the bot's messages.

use std::collections::HashSet;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::api::{BAD_PARAMETER, error};
use super::{FakeWhatsApp, Shared};
use crate::Posted;
use crate::server::{items, now, text};

const DAY_SECONDS: u64 = 24 * 3600;
const WINDOW_CLOSED: u32 = 131_047;
const NO_SUCH_TEMPLATE: u32 = 132_001;

impl Shared {
    pub(super) fn send(&self, request: &Value) -> Response {
        let kind = request["type"].as_str().unwrap_or_default();
        if kind == "template" && request[kind]["name"] != FakeWhatsApp::TEMPLATE {
            return error(404, NO_SUCH_TEMPLATE, "Template name does not exist");
        }
        let mut posted = match self.read_message(kind, request) {
            Ok(posted) => posted,
            Err(reason) => return error(400, BAD_PARAMETER, reason),
        };
        let id = self.next_id();
        posted.id = id.clone();

        let (heard_at, is_silent) = {
            let state = self.state.borrow();
            (
                state.heard_at.get(&posted.chat_id).copied(),
                state.is_silent,
            )
        };
        let is_open = heard_at.is_some_and(|at| now().as_secs() < at + DAY_SECONDS);
        if !is_open && kind != "template" {
            self.report(&id, request, "failed", Some(WINDOW_CLOSED));
        } else if kind == "reaction" {
            let target = text(&request[kind]["message_id"]).unwrap_or_default();
            self.record.react(target, posted.text);
        } else {
            self.record.post(posted);
            if !is_silent {
                self.report(&id, request, "sent", None);
                self.report(&id, request, "delivered", None);
            }
        }
        Json(json!({ "messaging_product": "whatsapp", "messages": [{ "id": id }] })).into_response()
    }

    fn read_message(&self, kind: &str, request: &Value) -> Result<Posted, &'static str> {
        let content = &request[kind];
        let recipient = text(&request["to"]).or(text(&request["recipient"]));
        let mut posted = Posted {
            chat_id: recipient.ok_or("The parameter to is required")?,
            request: request.clone(),
            ..Posted::default()
        };
        match kind {
            "reaction" | "interactive" if request["recipient_type"] == "group" => {
                return Err("Not for groups");
            }
            "text" => posted.text = limited(&content["body"], 4096)?,
            "reaction" => posted.text = limited(&content["emoji"], 16)?,
            "interactive" => {
                posted.text = limited(&content["body"]["text"], 1024)?;
                posted.buttons = choices(&content["action"])?;
            }
            "template" => {
                let variable = limited(&content["components"][0]["parameters"][0]["text"], 1000)?;
                if variable.contains(['\n', '\t']) || variable.contains("     ") {
                    return Err("Param text cannot have new-line or tab characters");
                }
                posted.text = format!("News: {variable}");
            }
            "image" | "audio" | "video" | "document" => {
                let id = text(&content["id"]).unwrap_or_default();
                let upload = self.state.borrow().uploads.get(&id).cloned();
                posted.file = Some(upload.ok_or("No such media")?);
            }
            _ => return Err("Unknown type"),
        }
        Ok(posted)
    }
}

/// The titles and ids of a message's buttons, or of its list's rows.
fn choices(action: &Value) -> Result<Vec<(String, String)>, &'static str> {
    let buttons = items(&action["buttons"]).map(|button| &button["reply"]);
    let rows = items(&action["sections"]).flat_map(|section| items(&section["rows"]));
    let (most, longest) = if action["buttons"].is_array() {
        (3, 20)
    } else {
        (10, 24)
    };
    let mut choices = Vec::new();
    for choice in buttons.chain(rows) {
        choices.push((
            limited(&choice["title"], longest)?,
            limited(&choice["id"], 200)?,
        ));
    }
    let titles: HashSet<_> = choices.iter().map(|(title, _)| title).collect();
    if action["buttons"].is_array() && titles.len() < choices.len() {
        return Err("Duplicate button title");
    }
    if !(1..=most).contains(&choices.len()) {
        return Err("Invalid count of choices");
    }
    Ok(choices)
}

fn limited(value: &Value, most_chars: usize) -> Result<String, &'static str> {
    text(value)
        .filter(|text| (1..=most_chars).contains(&text.chars().count()))
        .ok_or("A text is empty or too long")
}
