//! The tables for a bot that serves the public.

use std::collections::BTreeMap;

use lanegate_budgets::{Per, Period};
#[cfg(test)]
use schemars::JsonSchema;
use serde::Deserialize;

use crate::values::{Amount, Choice, Count, Flag, List, SpanOrOff, Text};

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table, as in [roles.NAME]"
)]
pub struct Role {
    /// Its members' ids, by platform.
    pub users: BTreeMap<String, List>,
    /// The ids of a platform's own roles, by platform. Their members have this role too.
    pub platform_roles: BTreeMap<String, List>,
    /// Tools that only its members and admins get. A name may end in *.
    pub tools: List,
    /// Commands that only its members and admins may use.
    pub commands: List,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table under [[budgets]]")]
pub struct Budget {
    /// Who shares it.
    pub per: Choice<Per>,
    /// It begins again with each of these, in the config's time zone.
    pub period: Choice<Period>,
    /// The most messages that the agent answers.
    pub messages: Option<Amount>,
    /// The most tokens, read and written together.
    pub tokens: Option<Amount>,
    /// The most money, in the currency of `[prices]`.
    pub cost: Option<Amount>,
    /// It applies only in this profile.
    pub profile: Option<Text>,
    /// It applies only on this platform.
    pub platform: Option<Text>,
    /// It applies only to people with one of these roles.
    pub roles: Option<List>,
    /// It does not apply to people with one of these roles. Admins have the role "admin".
    pub except_roles: Option<List>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table, as in [prices.\"MODEL\"]")]
pub struct Price {
    /// For a million tokens that the model reads.
    pub input: Option<Amount>,
    /// For a million tokens that it writes.
    pub output: Option<Amount>,
    /// For a million tokens from the provider's cache. By default the same as input.
    pub cache_read: Option<Amount>,
    /// For a million tokens into that cache. By default the same as input.
    pub cache_write: Option<Amount>,
    /// For each request, such as a transcription.
    pub request: Option<Amount>,
    /// Whether the provider reports each request's cost itself, as OpenRouter does.
    pub reported: Option<Flag>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Handoff {
    /// With the next three, the staff's chat.
    pub platform: Text,
    pub account: Option<Text>,
    pub chat_id: Text,
    /// One thread for all hand-offs. By default each gets its own, where the chat has threads.
    pub thread_id: Option<Text>,
    /// The ids to ping with each hand-off and reminder.
    pub ping: Option<List>,
    /// How long a person waits before staff are reminded, or `off`.
    pub remind_after: Option<SpanOrOff>,
    /// How many hand-offs one person may have in an hour.
    pub per_hour: Option<Count>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Records {
    /// How long transcripts and their tool calls are kept, or `off` to keep them for good.
    pub keep: SpanOrOff,
}
