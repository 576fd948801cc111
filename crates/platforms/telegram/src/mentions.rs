//! Pinging people.

use lanegate_core::{Mentions, Outbound, Receipt, SendError, async_trait};
use serde_json::json;

use crate::api::Api;
use crate::send::{Sent, target};

/// Stands for a person who is known only by their id.
const BELL: &str = "🔔";

#[async_trait]
impl Mentions for Api {
    async fn mention(&self, message: &Outbound, user_ids: &[String]) -> Result<Receipt, SendError> {
        self.check_connection().await?;
        let links: Result<Vec<_>, _> = user_ids.iter().map(|id| link(id)).collect();
        let mut request = target(message.route())?;
        request["text"] = links?.join(" ").into();
        request["parse_mode"] = json!("HTML");
        Ok(self.call::<Sent>("sendMessage", &request).await?.into())
    }
}

/// The HTML that pings a user's id or an `@name`.
fn link(id: &str) -> Result<String, SendError> {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if id.strip_prefix('@').is_some_and(is_name) {
        return Ok(id.to_owned());
    }
    match id.parse::<u64>() {
        Ok(id) => Ok(format!(r#"<a href="tg://user?id={id}">{BELL}</a>"#)),
        Err(_) => Err(SendError::Rejected(format!("`{id}` is not a user id"))),
    }
}
