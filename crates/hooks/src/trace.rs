//! The record of what each stage and hook did with one message.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::Step;
use lanegate_util::{Secrets, excerpt};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

const MAX_STEPS: usize = 500;
pub(crate) const MAX_DETAIL_CHARS: usize = 500;
const UNDER_WAY: &str = "under way";

/// What is worth storing before a message is finished.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub steps: Vec<Step>,
    pub verdicts: Option<String>,
}

#[derive(Clone)]
pub struct Trace(Arc<Shared>);

struct Shared {
    began: Instant,
    age_at_beginning: Duration,
    secrets: Secrets,
    save: Box<dyn Fn(Progress) + Send + Sync>,
    changed: Notify,
    state: Mutex<State>,
}

struct State {
    progress: Progress,
    unsaved: bool,
    closed: bool,
}

impl Trace {
    /// Goes on from what an `earlier` run stored, for a message that was accepted `age` ago.
    pub fn new(
        mut earlier: Progress,
        age: Duration,
        secrets: Secrets,
        save: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Self {
        for step in earlier
            .steps
            .iter_mut()
            .filter(|step| step.verdict == UNDER_WAY)
        {
            step.verdict = "cut".to_owned();
        }
        // Crash after crash must not crowd out the run that ends the message.
        earlier
            .steps
            .drain(..earlier.steps.len().saturating_sub(MAX_STEPS / 2));
        Self(Arc::new(Shared {
            began: Instant::now(),
            age_at_beginning: age,
            secrets,
            save: Box::new(save),
            changed: Notify::new(),
            state: Mutex::new(State {
                progress: earlier,
                unsaved: false,
                closed: false,
            }),
        }))
    }

    /// For work that belongs to no message.
    pub fn unrecorded() -> Self {
        Self::new(
            Progress::default(),
            Duration::ZERO,
            Secrets::default(),
            drop,
        )
    }

    pub fn begin(&self, stage: &str) -> OpenStep {
        self.open(stage, None)
    }

    /// Begins a step that belongs to a hook, if one is named.
    pub fn open(&self, stage: &str, hook: Option<&str>) -> OpenStep {
        let began = Instant::now();
        let step = Step {
            stage: stage.to_owned(),
            hook: hook.map(str::to_owned),
            verdict: UNDER_WAY.to_owned(),
            detail: None,
            at_us: micros(self.0.age_at_beginning + (began - self.0.began)),
            took_us: 0,
        };
        let index = self.change(|Progress { steps, .. }| {
            let index = steps.len();
            steps.extend((index < MAX_STEPS).then_some(step));
            index
        });
        OpenStep {
            trace: self.clone(),
            index,
            began: Some(began),
        }
    }

    /// The steps so far, for a caller that is about to store them.
    pub fn take_steps(&self) -> Vec<Step> {
        let mut state = self.0.state.lock();
        state.unsaved = false;
        state.progress.steps.clone()
    }

    pub fn each_step(&self, visit: impl FnMut(&Step)) {
        self.0.state.lock().progress.steps.iter().for_each(visit);
    }

    pub fn verdicts(&self) -> Option<String> {
        self.0.state.lock().progress.verdicts.clone()
    }

    /// Has hook verdicts stored with the next save, for a replay to reuse.
    pub fn keep_verdicts(&self, verdicts: String) {
        self.change(|progress| progress.verdicts = Some(verdicts));
    }

    pub async fn changed(&self) {
        self.0.changed.notified().await;
    }

    pub fn save(&self) {
        self.save_locked(&mut self.0.state.lock());
    }

    /// From now on each change saves itself, because observers outlast their message.
    pub fn close(&self) {
        let mut state = self.0.state.lock();
        state.closed = true;
        self.save_locked(&mut state);
    }

    // Saving under the lock keeps an older copy from overtaking a newer one.
    fn save_locked(&self, state: &mut State) {
        if std::mem::take(&mut state.unsaved) {
            (self.0.save)(state.progress.clone());
        }
    }

    fn change<T>(&self, edit: impl FnOnce(&mut Progress) -> T) -> T {
        let mut state = self.0.state.lock();
        let result = edit(&mut state.progress);
        if !std::mem::replace(&mut state.unsaved, true) {
            self.0.changed.notify_one();
        }
        if state.closed {
            self.save_locked(&mut state);
        }
        result
    }
}

/// A step that has begun. If it is dropped before it ends, the trace says that it was cut.
pub struct OpenStep {
    trace: Trace,
    index: usize,
    began: Option<Instant>,
}

impl OpenStep {
    pub fn end(&mut self, verdict: &str) {
        let took = self.began.take().map(|began| micros(began.elapsed()));
        self.edit(|step| {
            verdict.clone_into(&mut step.verdict);
            step.took_us = took.unwrap_or(step.took_us);
        });
    }

    pub fn end_with(&mut self, verdict: &str, detail: impl Display) {
        self.explain(detail);
        self.end(verdict);
    }

    pub fn explain(&self, detail: impl Display) {
        let detail = excerpt(
            &self.trace.0.secrets.redact(&detail.to_string()),
            MAX_DETAIL_CHARS,
        );
        self.edit(|step| step.detail = Some(detail));
    }

    fn edit(&self, edit: impl FnOnce(&mut Step)) {
        self.trace
            .change(|progress| progress.steps.get_mut(self.index).map(edit));
    }
}

impl Drop for OpenStep {
    fn drop(&mut self) {
        if self.began.is_some() {
            self.end("cut");
        }
    }
}

fn micros(span: Duration) -> u64 {
    span.as_micros().try_into().unwrap_or(u64::MAX)
}
