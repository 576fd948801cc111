//! Reactions, which Teams calls by name.

use lanegate_adapter::items;
use lanegate_adapter::reqwest::Method;
use lanegate_core::{Change, Reactions, Route, SendError, async_trait};
use serde_json::Value;

use crate::api::Api;

const NAMES: [(&str, &str); 6] = [
    ("👍", "like"),
    ("❤️", "heart"),
    ("👀", "1f440_eyes"),
    ("✅", "2705_whiteheavycheckmark"),
    ("🚀", "launch"),
    ("📌", "1f4cc_pushpin"),
];

pub(crate) fn changes(activity: &Value) -> impl Iterator<Item = Change> {
    let emojis = |list: &str| items(&activity[list]).filter_map(emoji_of);
    let removed = emojis("reactionsRemoved").map(Change::ReactionRemoved);
    removed.chain(emojis("reactionsAdded").map(Change::ReactionAdded))
}

/// A reaction's emoji, or its name if that is not known here.
fn emoji_of(reaction: &Value) -> Option<String> {
    let name = reaction["type"].as_str()?;
    let known = NAMES.iter().find(|(_, known)| *known == name);
    Some(known.map_or(name, |(emoji, _)| emoji).to_owned())
}

#[async_trait]
impl Reactions for Api {
    async fn react(&self, route: &Route, message_id: &str, emoji: &str) -> Result<(), SendError> {
        let Some((_, name)) = NAMES.iter().find(|(known, _)| known.starts_with(emoji)) else {
            return Err(SendError::Rejected("Teams has no such reaction".to_owned()));
        };
        let path = ["activities", message_id, "reactions", name];
        match self.call(Method::PUT, route, &path, None).await {
            // A service that lacks reactions may say so without an error code.
            Err(failure) if failure.has_code(crate::errors::NOT_FOUND) => {
                Err(SendError::Rejected(failure.to_string()))
            }
            result => Ok(result.map(drop)?),
        }
    }
}
