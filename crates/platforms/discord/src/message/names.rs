//! Turns Discord's notation for mentions, emoji and times into what people see.

use std::ops::Range;

use jiff::Timestamp;
use lanegate_adapter::items;
use serde_json::Value;

use crate::directory::{Channel, Directory, display_name};
use crate::json::words;

/// The names that are known for one message. An id without a known name stays as it is.
pub(super) struct Names<'a> {
    pub(super) message: &'a Value,
    pub(super) directory: &'a Directory,
    pub(super) channel: &'a Channel,
}

impl Names<'_> {
    /// The text with names in place of ids.
    pub(super) fn apply(&self, text: &str) -> String {
        let mut named = String::new();
        let mut copied = 0;
        for (range, name) in self.find(text) {
            named += text.get(copied..range.start).unwrap_or_default();
            named += &name;
            copied = range.end;
        }
        named + text.get(copied..).unwrap_or_default()
    }

    /// A line to put after the text, which explains its ids. It is empty if there are none.
    pub(super) fn legend(&self, text: &str) -> String {
        let mut entries = Vec::new();
        for (range, name) in self.find(text) {
            let tag = text.get(range).unwrap_or_default();
            let entry = format!("{tag} is {name}");
            // The other tags contain their own names.
            let needs_name = ["<@", "<#", "<t:"].iter().any(|sign| tag.starts_with(sign));
            if needs_name && !entries.contains(&entry) {
                entries.push(entry);
            }
        }
        if entries.is_empty() {
            return String::new();
        }
        format!("\n({})", entries.join(", "))
    }

    /// The places of the tags that have a name. Discord shows those inside code as they are typed.
    fn find(&self, text: &str) -> Vec<(Range<usize>, String)> {
        let mut found = Vec::new();
        let mut skip_until = 0;
        for (start, sign) in text.match_indices(['<', '`']) {
            if start < skip_until {
                continue;
            }
            let (before, rest) = text.split_at(start);
            if before.ends_with('\\') {
                continue;
            }
            if sign == "`" {
                skip_until = start + code_length(rest);
            } else if let Some((tag, _)) = rest.split_once('>')
                && let Some(name) = self.name_of(tag)
            {
                skip_until = start + tag.len() + 1;
                found.push((start..skip_until, name));
            }
        }
        found
    }

    /// `tag` lacks its closing bracket.
    fn name_of(&self, tag: &str) -> Option<String> {
        if let Some(role) = tag.strip_prefix("<@&") {
            return Some(format!("@{}", self.role(role)?));
        }
        if let Some(user) = tag.strip_prefix("<@") {
            return Some(format!("@{}", self.user(user.trim_start_matches('!'))?));
        }
        if let Some(channel) = tag.strip_prefix("<#") {
            return Some(format!("#{}", self.channel(channel)?));
        }
        let is_id = |text: &str| text.parse::<u64>().is_ok();
        let fields: Vec<&str> = tag.strip_prefix('<')?.splitn(4, ':').collect();
        match fields[..] {
            ["" | "a", emoji, id] if is_id(id) => Some(format!(":{emoji}:")),
            ["t", seconds]
            | [
                "t",
                seconds,
                "t" | "T" | "d" | "D" | "f" | "F" | "s" | "S" | "R",
            ] => {
                let time = Timestamp::from_second(seconds.parse().ok()?).ok()?;
                Some(time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string())
            }
            ["id", "customize"] => Some("Channels & Roles".to_owned()),
            ["id", "browse"] => Some("Browse Channels".to_owned()),
            ["id", "guide"] => Some("Server Guide".to_owned()),
            ["id", "linked-roles"] => Some("Linked Roles".to_owned()),
            ["id", "linked-roles", role] => Some(format!("Linked Roles: @{}", self.role(role)?)),
            [command, id] if command.starts_with('/') && is_id(id) => Some(command.to_owned()),
            _ => None,
        }
    }

    fn user(&self, id: &str) -> Option<&str> {
        let resolved = &self.message["resolved"];
        let mentioned = items(&self.message["mentions"]).find(|user| user["id"] == id);
        let user = mentioned.unwrap_or(&resolved["users"][id]);
        words(&user["member"]["nick"])
            .or(words(&resolved["members"][id]["nick"]))
            .or(display_name(user))
    }

    fn role(&self, id: &str) -> Option<String> {
        match words(&self.message["resolved"]["roles"][id]["name"]) {
            Some(name) => Some(name.to_owned()),
            None => self.directory.role_name(self.channel, id.parse().ok()?),
        }
    }

    fn channel(&self, id: &str) -> Option<String> {
        let mentioned = items(&self.message["mention_channels"]).find(|it| it["id"] == id);
        let channel = mentioned.unwrap_or(&self.message["resolved"]["channels"][id]);
        match words(&channel["name"]) {
            Some(name) => Some(name.to_owned()),
            None => self.directory.channel_name(self.channel, id.parse().ok()?),
        }
    }
}

/// The length of the code at the start of `text`, or of its backticks if nothing closes them.
fn code_length(text: &str) -> usize {
    let code = text.trim_start_matches('`');
    let (fence, _) = text.split_at(text.len() - code.len());
    match code.find(fence) {
        Some(length) => length + 2 * fence.len(),
        None => fence.len(),
    }
}
