use serde::{Deserialize, Serialize};

use crate::{Inbound, MessageEvent};

/// What a message that stands for an alert carries beside its text. All but `source` is the sender's word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alert {
    /// Its name in the config.
    pub source: String,
    pub provider: String,
    pub delivery_id: String,
    pub event_type: String,
    pub severity: String,
    pub title: String,
    pub incident_id: Option<String>,
}

pub fn with_alert(mut message: Inbound, alert: Alert) -> Inbound {
    message.alert = Some(Box::new(alert));
    message
}

pub fn alert(message: &MessageEvent) -> Option<&Alert> {
    message.inbound.alert.as_deref()
}

pub fn is_alert(message: &crate::Inbound) -> bool {
    message.alert.is_some()
}
