//! The shape of `config.toml`.
//!
//! The doc comments here are published as the descriptions in the JSON Schema. The defaults are in
//! `lanegate-assembly`.

mod people;

use std::collections::{BTreeMap, HashMap};

use lanegate_agent::{OpenAiApi, Provider};
use lanegate_alerts::Sender;
use lanegate_pipeline::{AllowBots, ApprovalMode, Approvers, Busy, Notice, UnknownDm};
#[cfg(test)]
use schemars::JsonSchema;
use serde::Deserialize;
use strum::{EnumString, VariantNames};

pub use self::people::{Budget, Handoff, Price, Records, Role};
use super::values::{Choice, Count, Flag, List, OneOrMore, Span, SpanOrOff, Text, WebUrl, Words};

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct File {
    /// For the model's clock, schedules, budgets and the daily reset, such as "Europe/Lisbon". By default the system's.
    pub timezone: Option<Text>,
    /// What answers.
    pub agent: Agent,
    /// When a tool asks a person first.
    pub approvals: Approvals,
    /// MCP servers, by name.
    pub mcp: BTreeMap<String, Mcp>,
    /// Access to the adapters that your program adds, by platform.
    pub adapters: BTreeMap<String, Platform>,
    /// Who shares a conversation, and when it ends.
    pub sessions: Sessions,
    /// What the gateway itself says.
    pub notices: Notices,
    /// Which plugins run, and how.
    pub plugins: Plugins,
    /// Shell hooks, imported hook files and outbound webhooks.
    pub hooks: Hooks,
    /// Other agents, plugins and hooks for some chats, by name.
    pub profiles: BTreeMap<String, Profile>,
    /// Which chats go to which profile.
    pub routes: Vec<Route>,
    /// Bounds on the whole gateway.
    pub limits: Limits,
    /// Files in either direction.
    pub media: Media,
    /// PostgreSQL, for several nodes.
    pub store: Store,
    /// The listener for health, metrics, the API, alerts and the dashboard.
    pub http: Http,
    /// Senders of alerts, by the name in their URL.
    pub alerts: BTreeMap<String, AlertSource>,
    /// Prompts and texts that run at set times.
    pub schedules: Vec<Schedule>,
    /// Sets of people, by name, that decide tools, commands and budgets.
    pub roles: BTreeMap<String, Role>,
    /// Limits on messages, tokens and cost. Every one that applies must hold.
    pub budgets: Vec<Budget>,
    /// What models cost, by the model's name.
    pub prices: BTreeMap<String, Price>,
    /// The chat in which staff take over conversations.
    pub handoff: Option<Handoff>,
    /// How long conversations are kept.
    pub records: Records,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Profile {
    pub agent: Agent,
    pub approvals: Approvals,
    pub sessions: Sessions,
    pub plugins: Plugins,
    pub hooks: Hooks,
}

#[derive(Clone, Copy, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum AgentKind {
    Model,
    Acp,
    Echo,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Agent {
    /// "model", or "echo" if nothing names one.
    pub kind: Option<Choice<AgentKind>>,
    /// The family of the model's API. "openai" covers compatible servers.
    pub provider: Option<Choice<Provider>>,
    /// Which of OpenAI's two APIs to use. By default whichever the server wants.
    pub api: Option<Choice<OpenAiApi>>,
    /// Up to and including /v1.
    pub base_url: Option<WebUrl>,
    /// The model's name at its provider.
    pub model: Option<Text>,
    /// By default the provider's usual variable.
    pub api_key: Option<Text>,
    /// An empty one sends none.
    pub system_prompt: Option<Text>,
    /// How much of a conversation the model sees.
    pub history_chars: Option<Count>,
    /// The longest answer.
    pub max_tokens: Option<Count>,
    /// More fields for each request to the model, in its provider's own names.
    pub extra_body: Option<serde_json::Map<String, serde_json::Value>>,
    /// For a whole turn, without its waits for a person.
    pub timeout: Option<Span>,
    /// How long a turn waits for a model that does not answer, or `off`.
    pub outage_patience: Option<SpanOrOff>,
    /// For one call to the model.
    pub request_timeout: Option<Span>,
    /// The kinds of file that the model gets: image, pdf, text, audio, video.
    pub media: Option<List>,
    /// The models to ask, in order, when this one fails.
    pub fallback: Option<Vec<Fallback>>,
    /// The service that turns voice notes into text.
    pub transcription: Option<Transcription>,
    /// Of terminal, read_file, write_file, patch, clarify, delegate_task, cronjob and handoff.
    pub tools: Option<List>,
    /// The MCP servers whose tools it gets. By default all.
    pub mcp: Option<List>,
    /// The tools' folder.
    pub workspace: Option<Text>,
    /// Whether the terminal is kept from the home folder and the gateway's process.
    pub sandbox: Option<Flag>,
    /// More folders that the terminal may write to.
    pub writable: Option<Words>,
    /// Requests to the model in one turn.
    pub max_steps: Option<Count>,
    /// For one tool call.
    pub tool_timeout: Option<Span>,
    /// The wait for an answer to a question.
    pub clarify_timeout: Option<Span>,
    /// Whether to summarize what no longer fits.
    pub compress: Option<Flag>,
    /// Written by `lanegate import`. Nothing starts until you have dealt with it and deleted this key.
    pub unsettled: Option<Text>,
    /// The external agent, for kind = "acp".
    pub command: Option<Words>,
    pub pass_env: Option<List>,
    pub env: Option<BTreeMap<String, Text>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table under [[agent.fallback]]")]
pub struct Fallback {
    /// By default "openai", which covers compatible servers.
    pub provider: Option<Choice<Provider>>,
    /// Which of OpenAI's two APIs to use. By default whichever the server wants.
    pub api: Option<Choice<OpenAiApi>>,
    /// Up to and including /v1. By default the provider's own.
    pub base_url: Option<WebUrl>,
    /// The model's name at its provider.
    pub model: Text,
    /// By default none. The agent's key is not used.
    pub api_key: Option<Text>,
    /// The longest answer.
    pub max_tokens: Option<Count>,
    /// More fields for each request to the model, in its provider's own names.
    pub extra_body: Option<serde_json::Map<String, serde_json::Value>>,
    /// For one call to the model.
    pub request_timeout: Option<Span>,
    /// The kinds of file that the model gets: image, pdf, text, audio, video.
    pub media: Option<List>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Transcription {
    /// A server with OpenAI's /audio/transcriptions, up to and including /v1.
    pub base_url: WebUrl,
    /// By default "whisper-1".
    pub model: Option<Text>,
    /// By default none. The agent's key is not used.
    pub api_key: Option<Text>,
    /// The spoken language as an ISO 639-1 code, such as "pt". By default the server chooses.
    pub language: Option<Text>,
    /// For one request.
    pub timeout: Option<Span>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Approvals {
    /// Under "smart", a model screens each call first.
    pub mode: Choice<ApprovalMode>,
    /// Who may approve: the requester or an admin, only admins, or only admins who did not ask.
    pub approvers: Choice<Approvers>,
    /// After this, a call is denied.
    pub timeout: Option<Span>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table, as in [mcp.NAME]")]
pub struct Mcp {
    /// A server on stdio.
    pub command: Option<Words>,
    pub args: Option<Words>,
    pub pass_env: Option<List>,
    pub env: Option<BTreeMap<String, Text>>,
    /// A server on streamable HTTP.
    pub url: Option<WebUrl>,
    pub headers: Option<BTreeMap<String, Text>>,
    /// The tools to offer. By default all.
    pub tools: Option<List>,
    /// Which tools need an approval: always, unless_read_only or never.
    pub ask: Option<Text>,
    pub timeout: Option<Span>,
}

/// One account on a platform, and who may use it.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Platform {
    /// These users, in any chat. "*" is everyone.
    pub allow_users: Option<List>,
    /// Every member, in these chats only.
    pub allow_chats: Option<List>,
    /// The only groups and channels that the bot takes part in. DMs are not affected.
    pub only_chats: Option<List>,
    /// Groups and channels that the bot takes no part in.
    pub ignore_chats: Option<List>,
    /// Members with one of these roles, on a platform that has roles.
    pub allow_roles: Option<List>,
    /// Everyone, everywhere.
    pub allow_all: Option<Flag>,
    /// Which of other bots' messages count.
    pub allow_bots: Option<Choice<AllowBots>>,
    /// Allowed in any chat, with every command.
    pub admins: Option<List>,
    /// The commands that others than admins may use.
    pub user_commands: Option<List>,
    /// Where the owner hears of pairing requests and faults.
    pub home_chat: Option<Text>,
    pub home_thread: Option<Text>,
    /// What a stranger's DM gets.
    pub unknown_dm: Option<Choice<UnknownDm>>,
    /// Whether a message outside a DM must name the bot.
    pub require_mention: Option<Flag>,
    /// Chats that need no mention.
    pub free_response: Option<List>,
    /// Chats whose chatter goes into the transcript unanswered.
    pub listen_only: Option<List>,
    /// Whether an answer shows while it is written.
    pub streaming: Option<Flag>,
    /// Whether to keep under the platform's rate limits.
    pub pace: Option<Flag>,
    /// Written by `lanegate import`. Nothing starts until you have dealt with it and deleted this key.
    pub unsettled: Option<Text>,
    /// Further bots, by name. They inherit these keys.
    #[serde(default)]
    pub accounts: BTreeMap<String, Platform>,
}

impl Platform {
    /// The items of the list called `key`, or `None` if there is no such list.
    pub fn list(&self, key: &str) -> Option<&[String]> {
        let list = match key {
            "allow_users" => &self.allow_users,
            "allow_chats" => &self.allow_chats,
            "only_chats" => &self.only_chats,
            "ignore_chats" => &self.ignore_chats,
            "allow_roles" => &self.allow_roles,
            "admins" => &self.admins,
            "user_commands" => &self.user_commands,
            "free_response" => &self.free_response,
            "listen_only" => &self.listen_only,
            _ => return None,
        };
        Some(list.as_ref().map_or(&[], |list| &list.0))
    }
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Sessions {
    /// What a message does during a turn.
    pub busy: Choice<Busy>,
    /// A session ends after this long without a message.
    pub idle_expiry: SpanOrOff,
    /// Every session ends at this time of day, such as "04:00", or `off`.
    pub daily_reset: Option<Text>,
    /// Whether each member of a group has a session.
    pub group_sessions_per_user: Option<Flag>,
    /// Whether that holds in threads too.
    pub thread_sessions_per_user: Option<Flag>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Notices {
    /// Whether finalize hooks' notices are sent when a session expires.
    pub on_expiry: Option<Flag>,
    /// The same at shutdown.
    pub on_shutdown: Option<Flag>,
    /// Rewordings of the gateway's own lines.
    #[cfg_attr(test, schemars(schema_with = "super::json_schema::notice_texts"))]
    pub text: HashMap<Choice<Notice>, Text>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Plugins {
    /// Names, in the order that they run.
    pub enabled: Option<List>,
    /// In a profile: the top level's send hooks and tool guards that do not hold there.
    pub leave_out: Option<Words>,
    /// Each hook's deadline.
    pub timeout: Option<Span>,
    /// An interpreter, or a virtual environment's folder.
    pub python: Option<Text>,
    /// Whether pre_gateway_dispatch also sees group chatter.
    pub see_unaddressed: Option<Flag>,
    /// By plugin.
    pub settings: BTreeMap<String, PluginSettings>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct PluginSettings {
    /// Whether a hook that fails denies.
    pub fail_closed: Option<Flag>,
    pub timeout: Option<Span>,
    /// For the plugin itself.
    pub config: serde_json::Map<String, serde_json::Value>,
    /// By name, the addresses that the plugin can post to.
    pub webhooks: BTreeMap<String, PluginWebhook>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct PluginWebhook {
    pub url: WebUrl,
    pub headers: Option<BTreeMap<String, Text>>,
    /// With this, each post is signed.
    pub secret: Option<Text>,
    pub timeout: Option<Span>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table under [[routes]]")]
pub struct Route {
    pub platform: Text,
    pub profile: Text,
    pub account: Option<Text>,
    pub guild_id: Option<Text>,
    pub chat_id: Option<Text>,
    pub thread_id: Option<Text>,
    pub user_id: Option<Text>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Limits {
    /// Turns that the agent runs at once.
    pub concurrent_turns: Option<Count>,
    /// How many reminders one person may have.
    pub reminders_per_user: Option<Count>,
    /// The shortest time between two runs of a repeating reminder.
    pub reminder_interval: Option<Span>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Media {
    /// The largest file.
    pub max_mib: Option<Count>,
    /// The most that all fetched files may take on disk.
    pub quota_mib: Option<Count>,
    /// How long a fetched file stays on disk.
    pub keep: Option<Span>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Hooks {
    /// Other tools' hook files, read in place.
    pub import: OneOrMore<Import>,
    /// Names under which imported hooks see MCP tools.
    pub tool_names: BTreeMap<String, Text>,
    /// Programs that get an event on stdin.
    pub shell: Vec<ShellHook>,
    /// URLs that get signed events.
    pub webhook: Vec<Webhook>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a path, or a table with one")]
pub struct Import {
    pub path: Text,
    pub dialect: Option<Text>,
    pub pass_env: Option<List>,
    pub fail_closed: Option<Flag>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table under [[hooks.shell]]")]
pub struct ShellHook {
    pub event: Text,
    pub command: Words,
    pub matcher: Option<Text>,
    pub name: Option<Text>,
    pub timeout: Option<Span>,
    pub fail_closed: Option<Flag>,
    pub pass_env: Option<List>,
    pub env: Option<BTreeMap<String, Text>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table under [[hooks.webhook]]")]
pub struct Webhook {
    pub url: WebUrl,
    pub events: List,
    pub secret: Option<Text>,
    pub name: Option<Text>,
    pub timeout: Option<Span>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Store {
    /// As in postgres://USER:PASSWORD@HOST/DATABASE. Without it, SQLite in the home folder.
    pub url: Option<Text>,
    /// How long a node may be silent before the others take over its work.
    pub lease: Option<Span>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Http {
    /// An address and a port, as in 127.0.0.1:8642, for every route.
    pub listen: Option<Text>,
    /// A second address, which serves only platforms' webhooks and alerts. It needs no token.
    pub public_listen: Option<Text>,
    /// The bearer token for the API, the metrics and the dashboard.
    pub token: Option<Text>,
    /// For the token's holders together.
    pub requests_per_second: Option<Count>,
    /// The users that POST /v1/messages may speak for. By default all.
    pub allow_users: Option<List>,
    /// Those of them that are admins.
    pub admins: Option<List>,
    /// The commands that the others may use.
    pub user_commands: Option<List>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table, as in [alerts.NAME]")]
pub struct AlertSource {
    /// Who sends, and so how a request is verified.
    pub kind: Choice<Sender>,
    /// The sender's signing secret, or its bearer token.
    pub secret: Text,
    /// With the next four, the chat in which the agent looks into alerts.
    pub platform: Text,
    pub account: Option<Text>,
    pub guild_id: Option<Text>,
    pub chat_id: Text,
    pub thread_id: Option<Text>,
    /// The event types to take. By default all.
    pub events: Option<List>,
    /// What the agent is asked to do with each.
    pub prompt: Option<Text>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table under [[schedules]]")]
pub struct Schedule {
    /// Its name in `lanegate schedules` and `lanegate why`.
    pub name: Text,
    /// Five fields, as in "0 9 * * MON-FRI".
    pub cron: Option<Text>,
    /// An interval, instead of a cron line.
    pub every: Option<Span>,
    /// For the cron line. By default the top-level one.
    pub timezone: Option<Text>,
    /// With the next four, the chat that gets each run.
    pub platform: Text,
    pub account: Option<Text>,
    pub guild_id: Option<Text>,
    pub chat_id: Text,
    pub thread_id: Option<Text>,
    /// What the agent is asked to do.
    pub prompt: Option<Text>,
    /// What is sent as it is, instead of a prompt.
    pub text: Option<Text>,
    /// What becomes of the runs that a downtime has missed.
    #[serde(default)]
    pub missed: Choice<Missed>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Missed {
    #[default]
    Once,
    Skip,
}
