//! The names of the gateway's own hooks. Those inside a turn are [`TurnHook`]s.

use lanegate_core::TurnHook;

pub const PRE_GATEWAY_DISPATCH: &str = "pre_gateway_dispatch";
pub const POST_GATEWAY_ADMISSION: &str = "post_gateway_admission";
pub const PRE_GATEWAY_SEND: &str = "pre_gateway_send";
pub const ON_UNAUTHORIZED: &str = "on_unauthorized";
pub const ON_SESSION_START: &str = "on_session_start";
pub const ON_SESSION_END: &str = "on_session_end";
pub const ON_SESSION_FINALIZE: &str = "on_session_finalize";
pub const ON_SESSION_RESET: &str = "on_session_reset";
pub const PRE_COMMAND: &str = "pre_command";
pub const ON_TIMER: &str = "on_timer";

/// Whether a hook of this name can deny anything by failing.
pub fn is_guard(name: &str) -> bool {
    match name.parse::<TurnHook>() {
        Ok(hook) => hook.judges_tools() || hook.gives_text(),
        Err(_) => matches!(
            name,
            PRE_GATEWAY_DISPATCH | POST_GATEWAY_ADMISSION | PRE_GATEWAY_SEND
        ),
    }
}
