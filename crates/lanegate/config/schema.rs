//! The shape of `config.toml`. `docs/configuration.md` describes each key; `assemble` supplies the defaults.

use std::collections::{BTreeMap, HashMap};

use lanegate_agent::Provider;
use lanegate_pipeline::{AllowBots, ApprovalMode, Busy, Notice, UnknownDm};
use serde::Deserialize;
use strum::{EnumString, VariantNames};

use super::values::{Choice, Count, Flag, List, OneOrMore, Span, SpanOrOff, Text, WebUrl, Words};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct File {
    pub(crate) agent: Agent,
    pub(crate) approvals: Approvals,
    pub(crate) mcp: BTreeMap<String, Mcp>,
    pub(crate) telegram: Option<Platform>,
    pub(crate) discord: Option<Platform>,
    pub(crate) slack: Option<Platform>,
    pub(crate) adapters: BTreeMap<String, Platform>,
    pub(crate) sessions: Sessions,
    pub(crate) notices: Notices,
    pub(crate) plugins: Plugins,
    pub(crate) hooks: Hooks,
    pub(crate) profiles: BTreeMap<String, Profile>,
    pub(crate) routes: Vec<Route>,
    pub(crate) limits: Limits,
    pub(crate) media: Media,
}

#[derive(Default, Deserialize)]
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
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Agent {
    pub(crate) kind: Option<Choice<AgentKind>>,
    pub(crate) provider: Option<Choice<Provider>>,
    pub(crate) base_url: Option<WebUrl>,
    pub(crate) model: Option<Text>,
    pub(crate) api_key: Option<Text>,
    pub(crate) system_prompt: Option<Text>,
    pub(crate) history_chars: Option<Count>,
    pub(crate) max_tokens: Option<Count>,
    pub(crate) timeout: Option<Span>,
    pub(crate) request_timeout: Option<Span>,
    pub(crate) media: Option<List>,
    pub(crate) tools: Option<List>,
    pub(crate) mcp: Option<List>,
    pub(crate) workspace: Option<Text>,
    pub(crate) max_steps: Option<Count>,
    pub(crate) tool_timeout: Option<Span>,
    pub(crate) clarify_timeout: Option<Span>,
    pub(crate) compress: Option<Flag>,
    pub(crate) command: Option<Words>,
    pub(crate) pass_env: Option<List>,
    pub(crate) env: Option<BTreeMap<String, Text>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Approvals {
    pub(crate) mode: Choice<ApprovalMode>,
    pub(crate) timeout: Option<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, as in [mcp.NAME]")]
#[cfg_attr(not(feature = "mcp"), expect(dead_code, reason = "it is only refused"))]
pub(crate) struct Mcp {
    pub(crate) command: Option<Words>,
    pub(crate) args: Option<Words>,
    pub(crate) pass_env: Option<List>,
    pub(crate) env: Option<BTreeMap<String, Text>>,
    pub(crate) url: Option<WebUrl>,
    pub(crate) headers: Option<BTreeMap<String, Text>>,
    pub(crate) tools: Option<List>,
    pub(crate) ask: Option<Text>,
    pub(crate) timeout: Option<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Platform {
    pub(crate) token: Option<Text>,
    pub(crate) bot_token: Option<Text>,
    pub(crate) app_token: Option<Text>,
    pub(crate) api_url: Option<WebUrl>,
    pub(crate) poll_timeout: Option<Span>,
    pub(crate) auto_thread: Option<Flag>,
    pub(crate) reply_in_thread: Option<Flag>,
    pub(crate) thread_dms: Option<Flag>,
    pub(crate) allow_users: Option<List>,
    pub(crate) allow_chats: Option<List>,
    pub(crate) allow_roles: Option<List>,
    pub(crate) allow_all: Option<Flag>,
    pub(crate) allow_bots: Option<Choice<AllowBots>>,
    pub(crate) admins: Option<List>,
    pub(crate) user_commands: Option<List>,
    pub(crate) home_chat: Option<Text>,
    pub(crate) home_thread: Option<Text>,
    pub(crate) unknown_dm: Option<Choice<UnknownDm>>,
    pub(crate) require_mention: Option<Flag>,
    pub(crate) free_response: Option<List>,
    pub(crate) listen_only: Option<List>,
    pub(crate) streaming: Option<Flag>,
    pub(crate) pace: Option<Flag>,
    #[serde(default)]
    pub(crate) accounts: BTreeMap<String, Platform>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Sessions {
    pub(crate) busy: Choice<Busy>,
    pub(crate) idle_expiry: SpanOrOff,
    pub(crate) group_sessions_per_user: Option<Flag>,
    pub(crate) thread_sessions_per_user: Option<Flag>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Notices {
    pub(crate) on_expiry: Option<Flag>,
    pub(crate) on_shutdown: Option<Flag>,
    pub(crate) text: HashMap<Choice<Notice>, Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Plugins {
    pub(crate) enabled: Option<List>,
    pub(crate) timeout: Option<Span>,
    pub(crate) python: Option<Text>,
    pub(crate) see_unaddressed: Option<Flag>,
    pub(crate) settings: BTreeMap<String, PluginSettings>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct PluginSettings {
    pub(crate) fail_closed: Option<Flag>,
    pub(crate) timeout: Option<Span>,
    pub(crate) config: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize)]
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
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Limits {
    pub(crate) concurrent_turns: Option<Count>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Media {
    pub(crate) max_mib: Option<Count>,
    pub(crate) keep: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Hooks {
    pub(crate) import: OneOrMore<Import>,
    pub(crate) tool_names: BTreeMap<String, Text>,
    pub(crate) shell: Vec<ShellHook>,
    pub(crate) webhook: Vec<Webhook>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a path, or a table with one")]
pub(crate) struct Import {
    pub(crate) path: Text,
    pub(crate) dialect: Option<Text>,
    pub(crate) pass_env: Option<List>,
    pub(crate) fail_closed: Option<Flag>,
}

#[derive(Deserialize)]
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
#[serde(deny_unknown_fields, expecting = "a table under [[hooks.webhook]]")]
pub(crate) struct Webhook {
    pub(crate) url: WebUrl,
    pub(crate) events: List,
    pub(crate) secret: Option<Text>,
    pub(crate) name: Option<Text>,
    pub(crate) timeout: Option<Span>,
}
