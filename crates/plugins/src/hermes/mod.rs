//! Hermes's dialect: the names of events, their payloads, and the shapes of verdicts. It only
//! translates.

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

/// The events that Lanegate fires, except `command:NAME` and those inside a turn, which are
/// [`TurnHook`]s.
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
    #[strum(serialize = "on_timer")]
    Timer,
    #[strum(serialize = "on_user_erase")]
    UserErase,
    #[strum(serialize = "pre_command")]
    PreCommand,
    #[strum(serialize = "agent_loop_stopped")]
    LoopStopped,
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

/// The events of Hermes that Lanegate does not have. A plugin may still register them.
const NEVER_FIRED: &[&str] = &[
    "pre_verify",
    "transform_api_error_classification",
    "pre_transcription",
    "on_skill_lifecycle",
    "on_room_member_activity",
    "kanban_task_claimed",
    "kanban_task_completed",
    "kanban_task_blocked",
    "on_kanban_worker_spawned",
    "on_kanban_worker_exited",
    "on_kanban_worker_stale_claim",
    "on_kanban_task_updated",
    "on_kanban_dispatch_tick",
];

impl Event {
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The names of these events, and of those inside a turn.
    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::VARIANTS
            .iter()
            .map(|event| event.name())
            .chain(TurnHook::VARIANTS.iter().map(|hook| hook.name()))
    }
}

/// The variants of `E` that a name or a `prefix:*` stands for.
fn matching<E: VariantArray + Copy + Into<&'static str>>(pattern: &str) -> impl Iterator<Item = E> {
    E::VARIANTS
        .iter()
        .copied()
        .filter(move |&event| pattern_matches(pattern, event.into()))
}

fn pattern_matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) if prefix.ends_with(':') => name.starts_with(prefix),
        _ => name == pattern,
    }
}

fn is_command_pattern(name: &str) -> bool {
    name.strip_prefix("command:")
        .is_some_and(|command| !command.is_empty())
}

/// Whether a hook that is registered under `name` will run.
pub fn state_of(name: &str) -> HookState {
    if is_command_pattern(name) || Event::names().any(|known| pattern_matches(name, known)) {
        return HookState::Active;
    }
    if NEVER_FIRED.contains(&name) {
        return HookState::Inactive("nothing in Lanegate fires it".to_owned());
    }
    let hint = if name == "*" {
        ". A wildcard needs a prefix, as in `agent:*`".to_owned()
    } else {
        let mut known: Vec<_> = Event::names().collect();
        known.extend(NEVER_FIRED);
        known.push("command:*");
        did_you_mean(name, known)
    };
    HookState::Faulty(format!("unknown hook `{name}`{hint}"))
}

/// Whether an unknown name may be meant for a guard: it is a typo of a guard's name, or it is close
/// to no name and begins as guards' names do.
pub(crate) fn resembles_guard(name: &str) -> bool {
    let name = name.trim().to_lowercase();
    let similar: Vec<_> = Event::names()
        .filter(|known| strsim::damerau_levenshtein(&name, known) <= 2)
        .collect();
    if similar.is_empty() {
        let prefixes = ["pre", "before", "transform"];
        prefixes.iter().any(|prefix| name.starts_with(prefix))
    } else {
        similar.into_iter().any(is_guard)
    }
}

/// An event as shell hooks and webhooks get it. A few keys of the payload move to the top level,
/// and the rest stay under `extra`.
pub(crate) fn envelope(event: &str, mut extra: Value, cwd: &Path, profile: &str) -> Value {
    let mut take = |key: &str| extra.as_object_mut().and_then(|fields| fields.remove(key));
    let tool_name = take("tool_name");
    let tool_input = if tool_name.is_some() {
        take("args")
    } else {
        None
    };
    let session_id = take("session_id")
        .filter(Value::is_string)
        .unwrap_or_else(|| "".into());
    json!({
        "hook_event_name": event,
        "tool_name": tool_name,
        "tool_input": tool_input,
        "session_id": session_id,
        "cwd": cwd.to_string_lossy(),
        "profile": profile,
        "extra": extra,
    })
}
