//! The events that can leave the gateway as webhooks, in a form that belongs to no payload format.

use lanegate_core::{
    Detail, MessageEvent, Receipt, SendError, Session, SessionFinalize, SessionReset, TurnEnd,
    TurnEvent, TurnHook, async_trait,
};

use crate::names;
use crate::report::PluginReport;

/// Something that has happened to a message, a session or a turn.
#[derive(Clone, Copy)]
pub enum GatewayEvent<'a> {
    Dispatch(&'a MessageEvent),
    Admission(&'a MessageEvent),
    Unauthorized(&'a MessageEvent),
    SessionStart {
        session: &'a Session,
        model: &'a str,
    },
    TurnEnd(&'a TurnEnd),
    Finalize(&'a SessionFinalize),
    Reset(&'a SessionReset),
    InTurn(TurnHook, &'a TurnEvent<Detail>),
}

impl GatewayEvent<'_> {
    /// The name of its hook, by which a webhook subscribes to it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Dispatch(_) => names::PRE_GATEWAY_DISPATCH,
            Self::Admission(_) => names::POST_GATEWAY_ADMISSION,
            Self::Unauthorized(_) => names::ON_UNAUTHORIZED,
            Self::SessionStart { .. } => names::ON_SESSION_START,
            Self::TurnEnd(_) => names::ON_SESSION_END,
            Self::Finalize(_) => names::ON_SESSION_FINALIZE,
            Self::Reset(_) => names::ON_SESSION_RESET,
            Self::InTurn(hook, _) => hook.name(),
        }
    }
}

/// The outgoing webhooks of one config.
///
/// Writing a body and posting it are separate steps, because the body waits in the outbox between
/// them.
#[async_trait]
pub trait EventWebhooks: Send + Sync {
    /// Whether any webhook of the profile is subscribed to the event of this name.
    fn wants(&self, profile: &str, event: &str) -> bool;

    /// The id of each webhook that is subscribed to the event, with the body for it.
    fn bodies(&self, profile: &str, event: GatewayEvent<'_>) -> Vec<(String, String)>;

    /// The id of a plugin's own webhook, with the outbox's text for a post of `json` to it.
    fn own(&self, profile: &str, plugin: &str, name: &str, json: &str) -> Option<(String, String)>;

    /// Posts a body to the webhook with this id.
    async fn post(&self, id: &str, body: &str) -> Result<Receipt, SendError>;

    /// Returns a report for each webhook.
    fn reports(&self) -> Vec<PluginReport>;
}
