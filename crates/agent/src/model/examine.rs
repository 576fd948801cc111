//! Trying a model with one short question.

use std::time::{Duration, Instant};

use lanegate_core::internal::Finding;
use lanegate_core::{Agent, AgentErrorKind};
use tokio::time::timeout;

use super::Model;

/// A local server may have to load the model first.
const DEADLINE: Duration = Duration::from_secs(90);

impl Model {
    pub(super) async fn try_out(&self) -> Finding {
        let (name, began) = (self.name(), Instant::now());
        let error = match timeout(DEADLINE, self.complete("Answer with the one word OK.")).await {
            Ok(Ok(_)) => return Finding::Fine(format!("{name} has answered in {:.1?}", began.elapsed())),
            Ok(Err(error)) => error,
            Err(_) => {
                return Finding::Fault(format!(
                    "{name} gave no answer in {DEADLINE:?}. Check agent.base_url"
                ));
            }
        };
        let mend = match error.kind() {
            AgentErrorKind::Unauthorized => "Make a new key at the provider, and set it as agent.api_key",
            AgentErrorKind::ModelNotFound => {
                "Check agent.model, and that agent.base_url ends as the server's docs say"
            }
            AgentErrorKind::RateLimited => "Check the account's quota and billing",
            AgentErrorKind::Rejected => "Check agent.provider, agent.model and agent.max_tokens",
            _ => "Check that the server is up, and agent.base_url and HTTPS_PROXY",
        };
        Finding::Fault(format!("{}. {mend}", error.to_string().trim_end_matches('.')))
    }
}
