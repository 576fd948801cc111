//! Begins the runs of schedules and reminders, and judges them when they have ended.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{Outcome, RunKind};
use lanegate_pipeline::{Notice, Services, arrival_of_run};
use lanegate_store::{Agenda, DueRun, EndedRun, Firing, StoreError, TimerOwner, Verdict};
use lanegate_util::{Millis, fail_point};
use tokio::time::Instant;

use crate::problems::{Notices, wake_homes};
use crate::runtime::POLL;
use crate::shared::Shared;

const BATCH: u32 = 64;
/// The pause between two batches, which leaves the store and the processor to people's messages.
const BATCH_GAP: Duration = Duration::from_millis(100);
const ENDED_AT_ONCE: u32 = 1000;
const FAILURES_TO_PAUSE: u32 = 3;

pub(super) struct Runs {
    shared: Arc<Shared>,
    /// When each owner's runs were last looked at for their ends.
    reviewed_at: HashMap<TimerOwner, Instant>,
}

impl Runs {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            reviewed_at: HashMap::new(),
        }
    }

    /// Does what is due for one owner. Returns how long to wait before the next look.
    pub(super) async fn attend(
        &mut self,
        agenda: Agenda,
        due_in: Duration,
    ) -> Result<Duration, StoreError> {
        let owner = agenda.owner;
        let reviewed_at = self.reviewed_at.get(&owner);
        if agenda.has_runs && reviewed_at.is_none_or(|at| at.elapsed() >= POLL) {
            self.review(&owner).await?;
        }
        if !due_in.is_zero() {
            return Ok(due_in);
        }
        let shared = self.shared.clone();
        let store = &shared.store;
        // The runs would only be refused.
        if store.is_paused(shared.scope.as_str()).await? {
            return Ok(POLL);
        }
        let room = self.room(&owner).await?;
        let mut due = store.due_runs(owner.clone(), room).await?;
        // A run that has ended a moment ago must not count as still going.
        if due.iter().any(|run| run.of.is_running) {
            self.review(&owner).await?;
            due = store.due_runs(owner.clone(), room).await?;
        }
        if !due.is_empty() {
            let services = shared.services();
            let mut firings = Vec::new();
            for run in due {
                firings.push(plan(&services, run).await?);
            }
            fail_point("before_run");
            store.fire(owner, firings).await?;
            fail_point("after_run");
            shared.schedule.notify_one();
        }
        Ok(BATCH_GAP)
    }

    /// How many runs may begin now. Reminders take a quarter of the turns at most. The others wait
    /// on disk, where they do not hold up their chats.
    async fn room(&self, owner: &TimerOwner) -> Result<u32, StoreError> {
        if *owner == TimerOwner::schedules() {
            return Ok(BATCH);
        }
        let share = self.shared.services().settings.concurrent_turns.div_ceil(4);
        let share = u32::try_from(share).unwrap_or(u32::MAX);
        let busy = self.shared.store.busy_runs(owner.clone()).await?;
        Ok(share.saturating_sub(busy).min(BATCH))
    }

    /// Records the ends of the owner's runs.
    async fn review(&mut self, owner: &TimerOwner) -> Result<(), StoreError> {
        let store = &self.shared.store;
        let services = self.shared.services();
        loop {
            let mut verdicts = Vec::new();
            for run in store.ended_runs(owner.clone(), ENDED_AT_ONCE).await? {
                verdicts.push(judge(&services, run).await);
            }
            let count = verdicts.len();
            let has_notices = verdicts.iter().any(|verdict| !verdict.notices.is_empty());
            if count > 0 {
                store.end_runs(verdicts).await?;
            }
            if has_notices {
                wake_homes(&services);
            }
            if count < ENDED_AT_ONCE as usize {
                self.reviewed_at.insert(owner.clone(), Instant::now());
                return Ok(());
            }
        }
    }
}

async fn plan(services: &Services, due: DueRun) -> Result<Firing, StoreError> {
    if due.is_requested {
        return Ok(Firing {
            arrival: Some(arrival_of_run(services, &due.of, None, 0).await?),
            missed: 0,
            missed_if_running: 0,
            next_at: None,
            due,
        });
    }
    let id = &due.of.id;
    let schedule = &due.of.schedule;
    let noun = schedule.kind.noun();
    let advance = schedule.advance(due.due_at, Millis::now(), services.started_at);
    if due.of.is_running {
        tracing::warn!("the {noun} {id} skips a run, because its last one has not ended");
    } else if advance.missed > 0 && schedule.kind != RunKind::Reminder {
        tracing::warn!("the {noun} {id} has missed runs: {}", advance.missed);
    }
    let arrival = match advance.run {
        Some(at) => Some(arrival_of_run(services, &due.of, Some(at), advance.missed).await?),
        None => None,
    };
    Ok(Firing {
        arrival,
        missed: advance.missed,
        missed_if_running: advance.due,
        next_at: advance.next_at,
        due,
    })
}

async fn judge(services: &Services, run: EndedRun) -> Verdict {
    let kind = run.of.schedule.kind;
    let has_failed = match run.outcome {
        _ if run.is_undelivered => true,
        // It runs again when the budget's next period has begun.
        _ if run.is_over_budget => false,
        // A ban may be lifted, and the reminder then goes on.
        Outcome::Unauthorized => {
            let is_banned = services.access().is_banned(&run.of.schedule.source.0).await;
            is_banned.is_ok_and(|is_banned| !is_banned)
        }
        // A reminder has then been sent as it is.
        Outcome::Failed | Outcome::Interrupted | Outcome::Refused => kind != RunKind::Reminder,
        _ => false,
    };
    let failures = match run.outcome {
        _ if has_failed => run.of.failures + 1,
        Outcome::Replied | Outcome::Withheld | Outcome::Handled => 0,
        // A stop or a pause says nothing about the schedule.
        _ => run.of.failures,
    };
    let pauses = has_failed && failures >= FAILURES_TO_PAUSE && run.of.paused_by.is_none();
    let name = &run.of.id;
    let mut notice = None;
    if pauses {
        let noun = kind.noun();
        tracing::error!(
            "the {noun} {name} is paused, because {failures} runs in a row have failed"
        );
        notice = Some(Notice::HomeSchedulePaused);
    } else if has_failed && failures == 1 {
        notice = Some(Notice::HomeScheduleFailed);
    }
    let mut notices = Vec::new();
    // Any number of people may leave, and take their reminders' chats with them.
    if let Some(notice) = notice.filter(|_| kind != RunKind::Reminder) {
        let words = services.settings.notices.say(
            notice,
            &[
                ("name", name),
                ("count", &failures),
                ("message", &run.inbox_id),
            ],
        );
        notices = Notices::from_gateway(services).prepare(words).await;
    }
    Verdict {
        run,
        failures,
        pauses,
        notices,
    }
}
