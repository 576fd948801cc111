//! The shape of `config.toml`. Its comments are the JSON Schema's descriptions; `assemble` supplies the defaults.

use std::collections::{BTreeMap, HashMap};

use lanegate_agent::{OpenAiApi, Provider};
use lanegate_pipeline::{AllowBots, ApprovalMode, Busy, Notice, UnknownDm};
#[cfg(test)]
use schemars::JsonSchema;
use serde::Deserialize;
use strum::{EnumString, VariantNames};

use super::values::{Choice, Count, Flag, List, OneOrMore, Span, SpanOrOff, Text, WebUrl, Words};
use crate::alerts::Sender;

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct File {
    /// For the time that the model is told, such as "Europe/Lisbon". By default the system's.
    pub(crate) timezone: Option<Text>,
    /// What answers.
    pub(crate) agent: Agent,
    /// When a tool asks a person first.
    pub(crate) approvals: Approvals,
    /// MCP servers, by name.
    pub(crate) mcp: BTreeMap<String, Mcp>,
    /// A Telegram bot.
    pub(crate) telegram: Option<Platform>,
    /// A Discord bot.
    pub(crate) discord: Option<Platform>,
    /// A Slack app.
    pub(crate) slack: Option<Platform>,
    /// Access to the adapters that your program adds, by platform.
    pub(crate) adapters: BTreeMap<String, Platform>,
    /// Who shares a conversation, and when it ends.
    pub(crate) sessions: Sessions,
    /// What the gateway itself says.
    pub(crate) notices: Notices,
    /// Which plugins run, and how.
    pub(crate) plugins: Plugins,
    /// Shell hooks, imported hook files and outbound webhooks.
    pub(crate) hooks: Hooks,
    /// Other agents, plugins and hooks for some chats, by name.
    pub(crate) profiles: BTreeMap<String, Profile>,
    /// Which chats go to which profile.
    pub(crate) routes: Vec<Route>,
    /// Bounds on the whole gateway.
    pub(crate) limits: Limits,
    /// Files in either direction.
    pub(crate) media: Media,
    /// PostgreSQL, for several nodes.
    pub(crate) store: Store,
    /// The listener for health, metrics, the API, alerts and the dashboard.
    pub(crate) http: Http,
    /// Senders of alerts, by the name in their URL.
    pub(crate) alerts: BTreeMap<String, AlertSource>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Profile {
    pub(crate) agent: Agent,
    pub(crate) approvals: Approvals,
    pub(crate) sessions: Sessions,
    pub(crate) plugins: Plugins,
    pub(crate) hooks: Hooks,
}

#[derive(Clone, Copy, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum AgentKind {
    Model,
    Acp,
    Echo,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Agent {
    /// "model", or "echo" if nothing names one.
    pub(crate) kind: Option<Choice<AgentKind>>,
    /// The family of the model's API. "openai" covers compatible servers.
    pub(crate) provider: Option<Choice<Provider>>,
    /// Which of OpenAI's two APIs to use. By default whichever the server wants.
    pub(crate) api: Option<Choice<OpenAiApi>>,
    /// Up to and including /v1.
    pub(crate) base_url: Option<WebUrl>,
    /// The model's name at its provider.
    pub(crate) model: Option<Text>,
    /// By default the provider's usual variable.
    pub(crate) api_key: Option<Text>,
    /// An empty one sends none.
    pub(crate) system_prompt: Option<Text>,
    /// How much of a conversation the model sees.
    pub(crate) history_chars: Option<Count>,
    /// The longest answer.
    pub(crate) max_tokens: Option<Count>,
    /// More fields for each request to the model, in its provider's own names.
    pub(crate) extra_body: Option<serde_json::Map<String, serde_json::Value>>,
    /// For a whole turn, without its waits for a person.
    pub(crate) timeout: Option<Span>,
    /// For one call to the model.
    pub(crate) request_timeout: Option<Span>,
    /// The kinds of file that the model gets: image, pdf, text, audio, video.
    pub(crate) media: Option<List>,
    /// Of terminal, read_file, write_file, patch, clarify and delegate_task.
    pub(crate) tools: Option<List>,
    /// The MCP servers whose tools it gets. By default all.
    pub(crate) mcp: Option<List>,
    /// The tools' folder.
    pub(crate) workspace: Option<Text>,
    /// Whether the terminal is kept from the home folder and the gateway's process.
    pub(crate) sandbox: Option<Flag>,
    /// More folders that the terminal may write to.
    pub(crate) writable: Option<Words>,
    /// Requests to the model in one turn.
    pub(crate) max_steps: Option<Count>,
    /// For one tool call.
    pub(crate) tool_timeout: Option<Span>,
    /// The wait for an answer to a question.
    pub(crate) clarify_timeout: Option<Span>,
    /// Whether to summarize what no longer fits.
    pub(crate) compress: Option<Flag>,
    /// Written by `lanegate import`. Nothing starts until you have dealt with it and deleted this key.
    pub(crate) unsettled: Option<Text>,
    /// The external agent, for kind = "acp".
    pub(crate) command: Option<Words>,
    pub(crate) pass_env: Option<List>,
    pub(crate) env: Option<BTreeMap<String, Text>>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Approvals {
    /// Under "smart", a model screens each call first.
    pub(crate) mode: Choice<ApprovalMode>,
    /// After this, a call is denied.
    pub(crate) timeout: Option<Span>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table, as in [mcp.NAME]")]
#[cfg_attr(not(feature = "mcp"), expect(dead_code, reason = "it is only refused"))]
pub(crate) struct Mcp {
    /// A server on stdio.
    pub(crate) command: Option<Words>,
    pub(crate) args: Option<Words>,
    pub(crate) pass_env: Option<List>,
    pub(crate) env: Option<BTreeMap<String, Text>>,
    /// A server on streamable HTTP.
    pub(crate) url: Option<WebUrl>,
    pub(crate) headers: Option<BTreeMap<String, Text>>,
    /// The tools to offer. By default all.
    pub(crate) tools: Option<List>,
    /// Which tools need an approval: always, unless_read_only or never.
    pub(crate) ask: Option<Text>,
    pub(crate) timeout: Option<Span>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Platform {
    /// Telegram's or Discord's bot token.
    pub(crate) token: Option<Text>,
    /// Slack's token that begins with xoxb-.
    pub(crate) bot_token: Option<Text>,
    /// Slack's token that begins with xapp-.
    pub(crate) app_token: Option<Text>,
    /// Instead of the platform's own.
    pub(crate) api_url: Option<WebUrl>,
    /// Telegram: from 1s to 50s.
    pub(crate) poll_timeout: Option<Span>,
    /// Telegram: a public URL that leads to the listener, instead of polling.
    pub(crate) webhook_url: Option<WebUrl>,
    /// Telegram: what it is to send with each update.
    pub(crate) webhook_secret: Option<Text>,
    /// Discord: whether a message in a channel gets a thread.
    pub(crate) auto_thread: Option<Flag>,
    /// Slack: whether a top-level message in a channel begins a thread.
    pub(crate) reply_in_thread: Option<Flag>,
    /// Slack: the same in DMs.
    pub(crate) thread_dms: Option<Flag>,
    /// These users, in any chat. "*" is everyone.
    pub(crate) allow_users: Option<List>,
    /// Every member, in these chats only.
    pub(crate) allow_chats: Option<List>,
    /// The only groups and channels that the bot takes part in. DMs are not affected.
    pub(crate) only_chats: Option<List>,
    /// Groups and channels that the bot takes no part in.
    pub(crate) ignore_chats: Option<List>,
    /// Members with one of these Discord roles.
    pub(crate) allow_roles: Option<List>,
    /// Everyone, everywhere.
    pub(crate) allow_all: Option<Flag>,
    /// Which of other bots' messages count.
    pub(crate) allow_bots: Option<Choice<AllowBots>>,
    /// Allowed in any chat, with every command.
    pub(crate) admins: Option<List>,
    /// The commands that others than admins may use.
    pub(crate) user_commands: Option<List>,
    /// Where the owner hears of pairing requests and faults.
    pub(crate) home_chat: Option<Text>,
    pub(crate) home_thread: Option<Text>,
    /// What a stranger's DM gets.
    pub(crate) unknown_dm: Option<Choice<UnknownDm>>,
    /// Whether a message outside a DM must name the bot.
    pub(crate) require_mention: Option<Flag>,
    /// Chats that need no mention.
    pub(crate) free_response: Option<List>,
    /// Chats whose chatter goes into the transcript unanswered.
    pub(crate) listen_only: Option<List>,
    /// Whether an answer shows while it is written.
    pub(crate) streaming: Option<Flag>,
    /// Whether to keep under the platform's rate limits.
    pub(crate) pace: Option<Flag>,
    /// Written by `lanegate import`. Nothing starts until you have dealt with it and deleted this key.
    pub(crate) unsettled: Option<Text>,
    /// Further bots, by name. They inherit these keys.
    #[serde(default)]
    pub(crate) accounts: BTreeMap<String, Platform>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Sessions {
    /// What a message does during a turn.
    pub(crate) busy: Choice<Busy>,
    /// A session ends after this long without a message.
    pub(crate) idle_expiry: SpanOrOff,
    /// Whether each member of a group has a session.
    pub(crate) group_sessions_per_user: Option<Flag>,
    /// Whether that holds in threads too.
    pub(crate) thread_sessions_per_user: Option<Flag>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Notices {
    /// Whether finalize hooks' notices are sent when a session expires.
    pub(crate) on_expiry: Option<Flag>,
    /// The same at shutdown.
    pub(crate) on_shutdown: Option<Flag>,
    /// Rewordings of the gateway's own lines.
    #[cfg_attr(test, schemars(schema_with = "super::json_schema::notice_texts"))]
    pub(crate) text: HashMap<Choice<Notice>, Text>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Plugins {
    /// Names, in the order that they run.
    pub(crate) enabled: Option<List>,
    /// In a profile: the top level's send hooks and tool guards that do not hold there.
    pub(crate) leave_out: Option<Words>,
    /// Each hook's deadline.
    pub(crate) timeout: Option<Span>,
    /// An interpreter, or a virtual environment's folder.
    pub(crate) python: Option<Text>,
    /// Whether pre_gateway_dispatch also sees group chatter.
    pub(crate) see_unaddressed: Option<Flag>,
    /// By plugin.
    pub(crate) settings: BTreeMap<String, PluginSettings>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct PluginSettings {
    /// Whether a hook that fails denies.
    pub(crate) fail_closed: Option<Flag>,
    pub(crate) timeout: Option<Span>,
    /// For the plugin itself.
    pub(crate) config: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table under [[routes]]")]
pub(crate) struct Route {
    pub(crate) platform: Text,
    pub(crate) profile: Text,
    pub(crate) account: Option<Text>,
    pub(crate) guild_id: Option<Text>,
    pub(crate) chat_id: Option<Text>,
    pub(crate) thread_id: Option<Text>,
    pub(crate) user_id: Option<Text>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Limits {
    /// Turns that the agent runs at once.
    pub(crate) concurrent_turns: Option<Count>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Media {
    /// The largest file.
    pub(crate) max_mib: Option<Count>,
    /// How long a fetched file stays on disk.
    pub(crate) keep: Option<Span>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Hooks {
    /// Other tools' hook files, read in place.
    pub(crate) import: OneOrMore<Import>,
    /// Names under which imported hooks see MCP tools.
    pub(crate) tool_names: BTreeMap<String, Text>,
    /// Programs that get an event on stdin.
    pub(crate) shell: Vec<ShellHook>,
    /// URLs that get signed events.
    pub(crate) webhook: Vec<Webhook>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a path, or a table with one")]
pub(crate) struct Import {
    pub(crate) path: Text,
    pub(crate) dialect: Option<Text>,
    pub(crate) pass_env: Option<List>,
    pub(crate) fail_closed: Option<Flag>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table under [[hooks.shell]]")]
pub(crate) struct ShellHook {
    pub(crate) event: Text,
    pub(crate) command: Words,
    pub(crate) matcher: Option<Text>,
    pub(crate) name: Option<Text>,
    pub(crate) timeout: Option<Span>,
    pub(crate) fail_closed: Option<Flag>,
    pub(crate) pass_env: Option<List>,
    pub(crate) env: Option<BTreeMap<String, Text>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table under [[hooks.webhook]]")]
pub(crate) struct Webhook {
    pub(crate) url: WebUrl,
    pub(crate) events: List,
    pub(crate) secret: Option<Text>,
    pub(crate) name: Option<Text>,
    pub(crate) timeout: Option<Span>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Store {
    /// As in postgres://USER:PASSWORD@HOST/DATABASE. Without it, SQLite in the home folder.
    pub(crate) url: Option<Text>,
    /// How long a node may be silent before the others take over its work.
    pub(crate) lease: Option<Span>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Http {
    /// An address and a port, as in 127.0.0.1:8642. Without it, nothing listens.
    pub(crate) listen: Option<Text>,
    /// The bearer token for the API, the metrics and the dashboard.
    pub(crate) token: Option<Text>,
    /// For the token's holders together.
    pub(crate) requests_per_second: Option<Count>,
    /// The users that POST /v1/messages may speak for. By default all.
    pub(crate) allow_users: Option<List>,
    /// Those of them that are admins.
    pub(crate) admins: Option<List>,
    /// The commands that the others may use.
    pub(crate) user_commands: Option<List>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table, as in [alerts.NAME]")]
pub(crate) struct AlertSource {
    /// Who sends, and so how a request is verified.
    pub(crate) kind: Choice<Sender>,
    /// The sender's signing secret, or its bearer token.
    pub(crate) secret: Text,
    /// With the next four, the chat in which the agent looks into alerts.
    pub(crate) platform: Text,
    pub(crate) account: Option<Text>,
    pub(crate) guild_id: Option<Text>,
    pub(crate) chat_id: Text,
    pub(crate) thread_id: Option<Text>,
    /// The event types to take. By default all.
    pub(crate) events: Option<List>,
    /// What the agent is asked to do with each.
    pub(crate) prompt: Option<Text>,
}
