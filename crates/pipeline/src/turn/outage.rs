//! Parks a turn whose model does not answer, until it is time to try again.

use std::time::Duration;

use lanegate_core::{AgentError, AgentErrorKind, SendKind};
use lanegate_store::StoreError;
use lanegate_util::Millis;

use super::Host;
use crate::journal::{self, Outage};
use crate::{Notice, Outgoing};

/// The waits before the attempts. The last one is repeated.
const DELAYS: [Duration; 5] = [
    Duration::from_secs(2),
    Duration::from_secs(4),
    Duration::from_secs(8),
    Duration::from_secs(15),
    Duration::from_secs(30),
];
/// A chat in which several people have a session is told of one outage only once.
const NOTICE_INTERVAL: Duration = Duration::from_secs(60);

/// Stores a wait for the model, if the error may pass and the turn has patience left. Returns how
/// long that wait is.
pub(super) async fn park(host: &Host, error: &AgentError) -> Result<Option<Duration>, StoreError> {
    let job = &host.job;
    let may_pass = matches!(
        error.kind(),
        AgentErrorKind::Unavailable | AgentErrorKind::RateLimited | AgentErrorKind::TimedOut
    );
    if !may_pass || !host.can_park() {
        return Ok(None);
    }
    let now = Millis::now();
    let earlier = job.journal.lock().outage.clone();
    let began = earlier.as_ref().map_or(now, |outage| outage.began);
    let attempts = earlier.map_or(0, |outage| outage.attempts);
    let patience_left = (began + host.profile().outage_patience).since(now);
    let asked_wait = error.retry_after().unwrap_or_default();
    if asked_wait >= patience_left {
        return Ok(None);
    }
    // Turns that have failed together should not all come back at the same moment.
    let backoff = DELAYS[(attempts as usize).min(DELAYS.len() - 1)];
    let backoff = backoff.mul_f64(rand::random_range(0.75..1.0));
    let delay = backoff.max(asked_wait).min(patience_left);

    host.send_lead_in().await?;
    let mut notices = Vec::new();
    if attempts == 0 && !job.original.source().is_bot() && job.original.run().is_none() {
        let notice = host.services.settings.notices.say(Notice::ModelAway, &[]);
        notices.push(Outgoing {
            once: Some((
                format!("model_away {}", job.original.route()),
                NOTICE_INTERVAL,
            )),
            ..Outgoing::new(SendKind::Notice, notice)
        });
    }
    let outbox = host.services.outbox();
    let sends = outbox
        .prepare(&job.hook_context, &job.original.route(), notices)
        .await;
    job.journal.lock().outage = Some(Outage {
        began,
        attempts: attempts + 1,
        retry: Some((now + delay, job.place.newest())),
    });
    journal::save(job, sends).await?;
    Ok(Some(delay))
}
