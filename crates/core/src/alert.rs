//! An alert from another service, on its way through the gateway as a message.

use serde::{Deserialize, Serialize};

/// What a message that stands for an alert carries beside its text. All but `source` is the sender's word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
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
