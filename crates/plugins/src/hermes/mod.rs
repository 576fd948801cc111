//! Hermes's dialect: the names of events, their payloads, and the shapes of verdicts. It only translates.

pub(crate) mod payload;
pub(crate) mod turn;
pub(crate) mod verdict;
mod wiring;

use std::path::Path;

use lanegate_core::TurnHook;
use lanegate_hooks::HookState;
use lanegate_hooks::names::is_guard;
use lanegate_util::did_you_mean;
use serde_json::{Value, json};
use strum::{EnumString, IntoStaticStr, VariantArray};

pub(crate) use self::wiring::Wiring;

/// The events that have a source here, but for `command:NAME` and those inside a turn, which are [`TurnHook`]s.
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
    pre_verify pre_auxiliary_call post_auxiliary_call transform_api_error_classification agent_loop_stopped pre_command
    on_stream_start on_stream_delta on_stream_end on_interim_message pre_transcription on_skill_lifecycle
    on_room_member_activity kanban_task_claimed kanban_task_completed kanban_task_blocked on_kanban_worker_spawned
    on_kanban_worker_exited on_kanban_worker_stale_claim on_kanban_task_updated on_kanban_dispatch_tick";

impl Event {
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::VARIANTS
            .iter()
            .map(|event| event.name())
            .chain(TurnHook::VARIANTS.iter().map(|hook| hook.name()))
    }
}

/// The events of one enum that a name or a `prefix:*` stands for.
fn matching<E: VariantArray + Copy + Into<&'static str>>(pattern: &str) -> impl Iterator<Item = E> {
    let prefix = pattern
        .strip_suffix('*')
        .filter(|prefix| prefix.ends_with(':'));
    let matches =
        move |name: &str| prefix.map_or(name == pattern, |prefix| name.starts_with(prefix));
    E::VARIANTS
        .iter()
        .copied()
        .filter(move |event| matches((*event).into()))
}

fn is_command_pattern(name: &str) -> bool {
    name.strip_prefix("command:")
        .is_some_and(|command| !command.is_empty())
}

/// What becomes of a hook that is registered under `name`.
pub fn state_of(name: &str) -> HookState {
    if is_command_pattern(name)
        || matching::<Event>(name).count() + matching::<TurnHook>(name).count() > 0
    {
        return HookState::Active;
    }
    if WITHOUT_SOURCE.split_whitespace().any(|known| known == name) {
        return HookState::Inactive("nothing in Lanegate fires it".to_owned());
    }
    let hint = match name {
        "*" => ". A wildcard needs a prefix, as in `agent:*`".to_owned(),
        _ => did_you_mean(
            name,
            Event::names()
                .chain(WITHOUT_SOURCE.split_whitespace())
                .chain(["command:*"]),
        ),
    };
    HookState::Faulty(format!("unknown hook `{name}`{hint}"))
}

/// Whether an unknown name may be meant for a guard: it is named like one, or is a slip of the keys away from one.
pub(crate) fn resembles_guard(name: &str) -> bool {
    let name = name.trim().to_lowercase();
    let is_near = |known: &str| strsim::damerau_levenshtein(&name, known) <= 2;
    match Event::names()
        .filter(|known| is_near(known))
        .collect::<Vec<_>>()
    {
        near if near.is_empty() => ["pre", "before", "transform"]
            .iter()
            .any(|start| name.starts_with(start)),
        near => near.into_iter().any(is_guard),
    }
}

/// An event as shell hooks and webhooks get it.
pub(crate) fn envelope(event: &str, mut extra: Value, cwd: &Path, profile: &str) -> Value {
    let is_of_tool = extra.get("tool_name").is_some();
    let mut take = |key: &str| extra.as_object_mut().and_then(|fields| fields.remove(key));
    let (tool_name, tool_input) = (take("tool_name"), is_of_tool.then(|| take("args")));
    let session_id = take("session_id")
        .filter(Value::is_string)
        .unwrap_or_else(|| "".into());
    json!({
        "hook_event_name": event, "tool_name": tool_name, "tool_input": tool_input, "session_id": session_id,
        "cwd": cwd.to_string_lossy(), "profile": profile, "extra": extra,
    })
}
