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

/// The part of a trace that is stored while its message is still being handled.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub steps: Vec<Step>,
    /// The hooks' verdicts so far, for a replay to reuse.
    pub verdicts: Option<String>,
}

/// The steps of one message, as `why` shows them. Clones share the steps.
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
    /// Continues the trace that an `earlier` run stored, for a message that was accepted `age` ago.
    pub fn new(
        mut earlier: Progress,
        age: Duration,
        secrets: Secrets,
        save: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Self {
        for step in &mut earlier.steps {
            if step.verdict == UNDER_WAY {
                step.verdict = "cut".to_owned();
            }
        }
        // Repeated crashes must leave room for the steps of the run that ends the message.
        let excess = earlier.steps.len().saturating_sub(MAX_STEPS / 2);
        earlier.steps.drain(..excess);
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

    /// A trace that is never saved, for work that belongs to no message.
    pub fn unrecorded() -> Self {
        Self::new(
            Progress::default(),
            Duration::ZERO,
            Secrets::default(),
            |_| {},
        )
    }

    /// Begins a step that belongs to no hook.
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
            if index < MAX_STEPS {
                steps.push(step);
            }
            index
        });
        OpenStep {
            trace: self.clone(),
            index,
            began: Some(began),
        }
    }

    /// Returns the steps so far and marks them as saved, because the caller is about to store them.
    pub fn take_steps(&self) -> Vec<Step> {
        let mut state = self.0.state.lock();
        state.unsaved = false;
        state.progress.steps.clone()
    }

    /// Gives a verdict to every step that is under way, in place of "cut" if it is dropped now.
    pub fn end_open_steps(&self, verdict: &str) {
        self.change(|progress| {
            for step in &mut progress.steps {
                if step.verdict == UNDER_WAY && step.hook.is_none() {
                    verdict.clone_into(&mut step.verdict);
                }
            }
        });
    }

    pub fn each_step(&self, mut visit: impl FnMut(&Step)) {
        let state = self.0.state.lock();
        for step in &state.progress.steps {
            visit(step);
        }
    }

    pub fn verdicts(&self) -> Option<String> {
        self.0.state.lock().progress.verdicts.clone()
    }

    /// Sets the hook verdicts to store with the next save, for a replay to reuse.
    pub fn keep_verdicts(&self, verdicts: String) {
        self.change(|progress| progress.verdicts = Some(verdicts));
    }

    /// Waits until there is a change to save.
    pub async fn changed(&self) {
        self.0.changed.notified().await;
    }

    /// Saves the trace if it has changed.
    pub fn save(&self) {
        self.save_locked(&mut self.0.state.lock());
    }

    /// Saves the trace, and from now on saves each change at once, because observers can still be
    /// running after their message has ended.
    pub fn close(&self) {
        let mut state = self.0.state.lock();
        state.closed = true;
        self.save_locked(&mut state);
    }

    // Saving under the lock keeps an older copy from overtaking a newer one.
    fn save_locked(&self, state: &mut State) {
        if state.unsaved {
            state.unsaved = false;
            (self.0.save)(state.progress.clone());
        }
    }

    fn change<T>(&self, edit: impl FnOnce(&mut Progress) -> T) -> T {
        let mut state = self.0.state.lock();
        let result = edit(&mut state.progress);
        if !state.unsaved {
            state.unsaved = true;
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
            if let Some(took) = took {
                step.took_us = took;
            }
        });
    }

    pub fn end_with(&mut self, verdict: &str, detail: impl Display) {
        self.explain(detail);
        self.end(verdict);
    }

    /// Sets the step's detail, shortened and without secrets.
    pub fn explain(&self, detail: impl Display) {
        let detail = detail.to_string();
        let detail = excerpt(&self.trace.0.secrets.redact(&detail), MAX_DETAIL_CHARS);
        self.edit(|step| step.detail = Some(detail));
    }

    fn edit(&self, edit: impl FnOnce(&mut Step)) {
        self.trace.change(|progress| {
            // A step that began after the trace was full is not in it.
            if let Some(step) = progress.steps.get_mut(self.index) {
                edit(step);
            }
        });
    }
}

impl Drop for OpenStep {
    fn drop(&mut self) {
        let Some(began) = self.began else { return };
        self.edit(|step| {
            step.took_us = micros(began.elapsed());
            if step.verdict == UNDER_WAY {
                step.verdict = "cut".to_owned();
            }
        });
    }
}

fn micros(span: Duration) -> u64 {
    span.as_micros().try_into().unwrap_or(u64::MAX)
}
