//! The wait of a turn for a person or for the model, during which it leaves the memory.

use std::collections::BTreeMap;
use std::time::Duration;

use lanegate_core::InboxId;
use lanegate_lanes::Disturbance;
use lanegate_store::{StoreError, persistently};
use lanegate_util::{Millis, fail_point};
use tokio::time::{sleep, timeout};

use super::Asking;
use crate::prompts::{Decision, Prompt, Resolution};
use crate::request::Job;

/// How long a lane must be quiet before it is unloaded, if a message has just come to it. That
/// gives the message time to act on the turn, and its hooks' verdicts time to be stored.
const LINGER: Duration = Duration::from_secs(2);
/// A prompt from before a start or a takeover stays open at least this long after it, because an
/// answer may be among the messages that the platform has kept.
const GRACE_AFTER_START: Duration = Duration::from_secs(20);
const WAIT_FOR_ANSWERS: Duration = Duration::from_secs(10);

/// How a wait has ended.
pub(crate) enum Waited {
    /// The turn can go on. Its prompt, if it has one, is resolved.
    Over,
    Interrupted,
    /// The message is left to the store, because it has been unloaded or the gateway is stopping.
    OnDisk,
}

/// What a turn waits for.
struct Wait {
    asking: Option<Asking>,
    until: Millis,
    /// Set if any later message ends the wait.
    seen: Option<InboxId>,
}

impl Wait {
    fn of(job: &Job) -> Option<Self> {
        let journal = job.journal.lock();
        if let Some(asking) = journal.asking.clone() {
            // If the node that holds the account dies, the others learn of that a lease later.
            let mut until = asking.deadline + job.services.store.lease().unwrap_or_default();
            let receiving_since = job.services.receiving_since();
            if asking.opened_at < receiving_since {
                until = until.max(receiving_since + GRACE_AFTER_START);
            }
            return Some(Self {
                asking: Some(asking),
                until,
                seen: None,
            });
        }
        let (until, seen) = journal.outage.as_ref()?.retry?;
        Some(Self {
            asking: None,
            until,
            seen: Some(seen),
        })
    }

    fn prompt(&self) -> Option<&Prompt> {
        self.asking.as_ref().map(|asking| &*asking.prompt)
    }

    /// An answer that has arrived in time may still be on its way through the stack.
    async fn time_is_up(&self) {
        sleep(self.until.since(Millis::now())).await;
        if let Some(prompt) = self.prompt() {
            let mut in_flight = prompt.in_flight.subscribe();
            let _ = timeout(WAIT_FOR_ANSWERS, in_flight.wait_for(BTreeMap::is_empty)).await;
        }
    }

    async fn answered(&self) {
        match self.prompt() {
            Some(prompt) => {
                prompt.resolution.wait().await;
            }
            None => std::future::pending().await,
        }
    }
}

/// Waits for what the journal says that the turn waits for.
pub(crate) async fn wait(job: &Job, may_be_interrupted: bool) -> Result<Waited, StoreError> {
    let Some(wait) = Wait::of(job) else {
        return Ok(Waited::Over);
    };
    let services = &job.services;
    // Other suspects of a crash must not wait as long as this.
    if let Some(probation) = &job.probation {
        probation.leave();
    }
    let mut step = job.step("parked");
    match wait.prompt() {
        Some(prompt) => step.explain(format_args!("for the {}", prompt.noun())),
        None => step.explain("for the model"),
    }

    let waited = tokio::select! {
        biased;
        () = wait.answered() => Waited::Over,
        disturbance = job.place.disturbed(may_be_interrupted, wait.seen) => match disturbance {
            Disturbance::Interrupt => Waited::Interrupted,
            Disturbance::NewMessage => Waited::Over,
        },
        () = services.lanes.draining() => Waited::OnDisk,
        () = wait.time_is_up() => Waited::Over,
        unloaded = unload(job, &wait) => {
            unloaded?;
            Waited::OnDisk
        }
    };
    match waited {
        Waited::OnDisk => step.end("waits on disk"),
        Waited::Interrupted => step.end("interrupted"),
        Waited::Over => {
            step.end("woken");
            if let Some(prompt) = wait.prompt() {
                time_out(job, prompt).await?;
            }
            if let Some(outage) = &mut job.journal.lock().outage {
                outage.retry = None;
            }
            let id = job.original.inbox_id();
            persistently(|| services.store.unpark(vec![id])).await?;
        }
    }
    Ok(waited)
}

/// Ends a prompt that has no answer. The store has the last word, because the dashboard may have
/// decided just now, on any node.
async fn time_out(job: &Job, prompt: &Prompt) -> Result<(), StoreError> {
    if !prompt.resolution.initialized() {
        let timed_out = Decision {
            resolution: Resolution::TimedOut,
            decider: None,
        };
        let standing = prompt.store_decision(&job.services.store, timed_out, None);
        prompt.decide(standing.await?);
    }
    Ok(())
}

/// Parks the turn in the store, and resolves once its lane has left the memory.
async fn unload(job: &Job, wait: &Wait) -> Result<(), StoreError> {
    let services = &job.services;
    let id = job.original.inbox_id();
    // Until then, a failure of the delivery must be able to reach the prompt.
    if let Some(prompt) = wait.prompt() {
        prompt.delivered.wait().await;
    }
    persistently(|| services.store.park(id, wait.until)).await?;
    fail_point("after_park");
    if job.journal.lock().stays_in_memory {
        return std::future::pending().await;
    }

    let mut must_linger = std::mem::take(&mut job.notes.lock().is_just_loaded);
    loop {
        let newest = job.place.newest();
        if must_linger || newest != id {
            sleep(LINGER).await;
        }
        must_linger = true;
        let _loading = services.loading.lock().await;
        let is_being_answered = wait.prompt().is_some_and(Prompt::is_being_answered);
        if !is_being_answered && job.place.unload(newest) {
            if let Some(asking) = &wait.asking {
                services.prompts.remove(&asking.prompt);
            }
            return Ok(());
        }
    }
}
