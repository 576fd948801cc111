//! Parks a turn whose model does not answer, until it is time to try again.

use std::time::Duration;

use lanegate_core::{AgentError, AgentErrorKind, SendKind};
use lanegate_store::StoreError;
use lanegate_util::Millis;

use super::Host;
use crate::journal::{self, Outage};
use crate::request::Job;
use crate::{Notice, Outgoing, runs};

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
    let mut patience = host.profile().outage_patience;
    if job.original.is_reminder() {
        patience = patience.min(runs::REMINDER_PATIENCE);
    }
    let patience_left = (began + patience).since(now);
    let asked_wait = error.retry_after().unwrap_or_default();
    if asked_wait >= patience_left {
        return Ok(None);
    }
    // Turns that have failed together should not all come back at the same moment.
    let backoff = DELAYS[(attempts as usize).min(DELAYS.len() - 1)];
    let backoff = backoff.mul_f64(rand::random_range(0.75..1.0));
    let delay = backoff.max(asked_wait).min(patience_left);

    host.send_lead_in().await?;
    let notices = notice(job, attempts, patience).into_iter().collect();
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

/// The notice of the outage, if someone in the chat waits for an answer and has not had it.
fn notice(job: &Job, attempts: u32, patience: Duration) -> Option<Outgoing> {
    let message = &job.original;
    let once = match message.run() {
        None if attempts == 0 && !message.source().is_bot() => {
            (format!("model_away {}", message.route()), NOTICE_INTERVAL)
        }
        Some(_) if job.place.queue_length() > 0 => {
            (format!("model_away {}", message.inbox_id()), patience)
        }
        _ => return None,
    };
    let words = job.services.settings.notices.say(Notice::ModelAway, &[]);
    Some(Outgoing {
        once: Some(once),
        ..Outgoing::new(SendKind::Notice, words)
    })
}
