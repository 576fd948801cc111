//! Hermes's dialect: the names of events, their payloads, and the shapes of verdicts. It only translates.

pub mod payload;
pub(crate) mod verdict;

use lanegate_core::internal::did_you_mean;
use strum::{EnumString, IntoStaticStr, VariantArray};

use crate::HookState;

/// The events that have a source here, but for `command:NAME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantArray)]
pub enum Event {
    #[strum(serialize = "pre_gateway_dispatch")]
    Dispatch,
    #[strum(serialize = "post_gateway_admission")]
    Admission,
    #[strum(serialize = "pre_gateway_send")]
    Send,
    #[strum(serialize = "on_session_finalize")]
    Finalize,
    #[strum(serialize = "on_session_start")]
    SessionStart,
    #[strum(serialize = "on_turn_start")]
    TurnStart,
    #[strum(serialize = "on_session_end")]
    TurnEnd,
    #[strum(serialize = "on_session_close")]
    Close,
    #[strum(serialize = "on_session_reset")]
    Reset,
    #[strum(serialize = "on_unauthorized")]
    Unauthorized,
    #[strum(serialize = "on_button")]
    Button,
    #[strum(serialize = "gateway_platform_event")]
    PlatformEvent,
    #[strum(serialize = "on_startup")]
    Startup,
    #[strum(serialize = "gateway:startup")]
    GatewayStartup,
    #[strum(serialize = "session:start")]
    GatewaySessionStart,
    #[strum(serialize = "session:end")]
    GatewaySessionEnd,
    #[strum(serialize = "session:reset")]
    GatewaySessionReset,
    #[strum(serialize = "agent:start")]
    GatewayAgentStart,
    #[strum(serialize = "agent:end")]
    GatewayAgentEnd,
    #[strum(serialize = "reaction:added")]
    ReactionAdded,
    #[strum(serialize = "reaction:removed")]
    ReactionRemoved,
}

/// Hermes has these too. A plugin may register them, and nothing fires them.
const WITHOUT_SOURCE: &str = "
    pre_tool_call post_tool_call transform_tool_result transform_terminal_output pre_llm_call post_llm_call
    transform_llm_output pre_verify pre_api_request post_api_request api_request_error pre_auxiliary_call
    post_auxiliary_call transform_api_error_classification agent_loop_stopped subagent_start subagent_stop
    pre_command pre_approval_request post_approval_response on_human_input_request
    on_human_input_resolved on_stream_start on_stream_delta on_stream_end on_interim_message pre_transcription
    on_skill_lifecycle on_room_member_activity kanban_task_claimed kanban_task_completed kanban_task_blocked
    on_kanban_worker_spawned on_kanban_worker_exited on_kanban_worker_stale_claim on_kanban_task_updated
    on_kanban_dispatch_tick session:compress agent:step";

impl Event {
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::VARIANTS.iter().map(|event| event.name())
    }

    /// The events that a name or a `prefix:*` stands for.
    pub(crate) fn matching(pattern: &str) -> Vec<Self> {
        let prefix = pattern.strip_suffix('*').filter(|prefix| prefix.ends_with(':'));
        let matches = |name: &str| prefix.map_or(name == pattern, |prefix| name.starts_with(prefix));
        Self::VARIANTS.iter().copied().filter(|event| matches(event.name())).collect()
    }
}

/// What becomes of a name that matches no [`Event`].
pub fn state_of_other(name: &str) -> HookState {
    if WITHOUT_SOURCE.split_whitespace().any(|known| known == name) {
        return HookState::Inactive("nothing in Lanegate fires it".to_owned());
    }
    let hint = match name {
        "*" => ". A wildcard needs a prefix, as in `agent:*`".to_owned(),
        _ => did_you_mean(name, Event::names().chain(WITHOUT_SOURCE.split_whitespace()).chain(["command:*"])),
    };
    HookState::Faulty(format!("unknown hook `{name}`{hint}"))
}
