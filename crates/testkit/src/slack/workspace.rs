//! The stand-in's people, groups, channels and files, and the scopes that the app has.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::FakeSlack;
use super::api::{Answer, required};
use crate::server::overlaid;

/// The scopes in the app's manifest.
const SCOPES: [&str; 17] = [
    "app_mentions:read",
    "channels:history",
    "channels:read",
    "chat:write",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "groups:read",
    "im:history",
    "im:read",
    "mpim:history",
    "mpim:read",
    "reactions:read",
    "reactions:write",
    "usergroups:read",
    "users:read",
];

#[derive(Default)]
pub(super) struct Workspace {
    users: HashMap<String, Value>,
    groups: Vec<Value>,
    files: HashMap<String, Value>,
    left_channels: HashSet<String>,
    revoked_scopes: HashSet<String>,
}

impl FakeSlack {
    /// Merges `fields` into what `users.info` says of a user, such as `is_bot` or `team_id`. By
    /// default a user is a person whose name is their id in lower case.
    #[doc(hidden)]
    pub fn describe_user(&self, id: &str, fields: Value) {
        self.with_state(|slack| slack.workspace.users.insert(id.to_owned(), fields));
    }

    /// Adds a user group.
    #[doc(hidden)]
    pub fn add_group(&self, id: &str, handle: &str) {
        let group = json!({ "id": id, "handle": handle });
        self.with_state(|slack| slack.workspace.groups.push(group));
    }

    /// Like [`file`](Self::file), for a Slack Connect channel. The item has only an id, and
    /// `files.info` has the rest.
    #[doc(hidden)]
    pub fn connect_file(&self, name: &str, media_type: &str, content: &[u8]) -> Value {
        let id = format!("F{}", self.next_ts().replace('.', ""));
        let file = self.file(name, media_type, content);
        self.with_state(|slack| slack.workspace.files.insert(id.clone(), file));
        json!({ "id": id, "mode": "file_access", "file_access": "check_file_info" })
    }

    /// Takes the bot out of a channel. Until then it is in every one.
    pub fn leave(&self, channel: &str) {
        self.with_state(|slack| slack.workspace.left_channels.insert(channel.to_owned()));
    }

    /// Takes a scope from the app. Until then it has all that the manifest lists.
    #[doc(hidden)]
    pub fn revoke_scope(&self, scope: &str) {
        self.with_state(|slack| slack.workspace.revoked_scopes.insert(scope.to_owned()));
    }
}

impl Workspace {
    /// The value of the header `x-oauth-scopes`.
    pub(super) fn scopes(&self) -> String {
        let mut scopes = SCOPES.to_vec();
        scopes.retain(|scope| !self.revoked_scopes.contains(*scope));
        scopes.join(",")
    }

    pub(super) fn is_member(&self, channel: &str) -> bool {
        !self.left_channels.contains(channel)
    }

    /// Checks that the app has the scope for a call, and that the bot is in its channel.
    pub(super) fn check_access(&self, method: &str, request: &Value) -> Result<(), &'static str> {
        let channel = request["channel"].as_str().unwrap_or_default();
        let types = request["types"].as_str().unwrap_or_default();
        let scope = match method {
            "conversations.history" | "conversations.replies" if channel.starts_with('D') => {
                "im:history"
            }
            "conversations.history" | "conversations.replies" => "channels:history",
            "users.conversations" if types.split(',').any(|kind| kind == "im") => "im:read",
            "users.conversations" | "conversations.info" => "channels:read",
            "users.info" => "users:read",
            "usergroups.list" => "usergroups:read",
            "files.info" => "files:read",
            "reactions.add" => "reactions:write",
            _ if method.starts_with("files.") => "files:write",
            _ if method.starts_with("chat.") || method.ends_with(".setStatus") => "chat:write",
            _ => "",
        };
        if self.revoked_scopes.contains(scope) {
            Err("missing_scope")
        } else if !self.is_member(channel) && method != "conversations.info" {
            Err("not_in_channel")
        } else {
            Ok(())
        }
    }

    pub(super) fn user(&self, id: &str) -> Value {
        let user = json!({
            "id": id,
            "name": id.to_lowercase(),
            "team_id": "T1",
            "is_bot": id == FakeSlack::BOT,
        });
        overlaid(user, self.users.get(id).cloned().unwrap_or(json!({})))
    }

    pub(super) fn groups(&self) -> Answer {
        Ok(json!({ "usergroups": self.groups }))
    }

    pub(super) fn file(&self, request: &Value) -> Answer {
        let file = self.files.get(&required(request, "file")?);
        Ok(json!({ "file": file.ok_or("file_not_found")? }))
    }
}
