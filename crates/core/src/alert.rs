//! An alert from another service, on its way through the gateway as a message.

use serde::{Deserialize, Serialize};

/// The details of an alert, which its message carries beside the text. All but `source` come from
/// the sender, unchecked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Alert {
    /// The source's name in the config.
    pub source: String,
    pub provider: String,
    pub delivery_id: String,
    pub event_type: String,
    pub severity: String,
    pub title: String,
    pub incident_id: Option<String>,
}
