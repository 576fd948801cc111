//! The one way in which any hook is run.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::OptionFuture;
use lanegate_metrics::HookFailure;
use lanegate_util::{Millis, excerpt, panic_text};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::hook::{Hook, Select};
use crate::names::PRE_GATEWAY_SEND;
use crate::trace::MAX_DETAIL_CHARS;
use crate::{Death, Occasion, OpenStep, Registry};

/// A hook returned an error, panicked or missed its deadline. The trace and the log have the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HookFailed {
    /// Whether the failure stops what the hook was judging.
    pub denies: bool,
}

/// Why a call to a plugin's process has no result. If the process has died, a guard may run again.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The plugin's own error.
    #[error("{0}")]
    Refused(String),
    #[error("{cause}")]
    Died { cause: String, death: Death },
}

/// The error of a hook that may not run until the owner trusts it. It holds the reason.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Untrusted(pub String);

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}")]
    Error(String),
    #[error("{0}")]
    Panic(String),
    #[error("no answer in {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("{0}")]
    Untrusted(String),
    #[error("{0}")]
    Died(String, Death),
}

impl From<lanegate_core::BoxError> for Fault {
    fn from(error: lanegate_core::BoxError) -> Self {
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(Untrusted(reason)), _) => Self::Untrusted(reason.clone()),
            (_, Some(CallError::Died { cause, death })) => Self::Died(cause.clone(), *death),
            _ => Self::Error(error.to_string()),
        }
    }
}

impl Fault {
    fn verdict(&self) -> &'static str {
        match self {
            Self::Error(_) | Self::Died(..) => "error",
            Self::Panic(_) => "panic",
            Self::Timeout(_) => "timeout",
            Self::Untrusted(_) => "untrusted",
        }
    }
}

impl Registry {
    /// The profile's callbacks for one event, after a wait of up to `cap` for plugins that are starting.
    pub(crate) async fn hooks<E, V>(
        &self,
        occasion: &Occasion,
        cap: Duration,
        select: Select<E, V>,
    ) -> Vec<Hook<E, V>> {
        self.ready(&occasion.profile, cap).await;
        self.plugins(&occasion.profile)
            .iter()
            .flat_map(|plugin| Hook::of(plugin, occasion, select))
            .collect()
    }

    /// Runs a hook for up to `deadline`. A fault is traced, logged and reported here; a verdict is for the caller
    /// to put into the step.
    pub(crate) async fn run<E: Clone + Send + 'static, V: Send + 'static>(
        &self,
        hook: &Hook<E, V>,
        occasion: &Occasion,
        event: E,
        deadline: Duration,
    ) -> Result<(V, OpenStep), HookFailed> {
        let mut step = occasion.trace.open(&hook.name, Some(&hook.plugin.name));
        let (result, took) = self.run_to_end(hook, occasion, event, deadline).await;
        let book = |failure| {
            self.metrics()
                .hook_ran(&hook.plugin.name, &hook.name, took, failure)
        };
        let fault = match result {
            Ok(verdict) => {
                book(None);
                return Ok((verdict, step));
            }
            Err(fault) => fault,
        };

        // A guard that is within its own time, but not within a stop's, must not make turns unstoppable.
        let plugin = &hook.plugin;
        let was_hurried = matches!(fault, Fault::Timeout(deadline) if deadline < plugin.timeout);
        let denies = hook.fails_closed() && !was_hurried;
        let policy = if denies {
            "failed closed"
        } else {
            "failed open"
        };
        let detail = format!("{policy}: {}", self.secrets.redact(&fault.to_string()));
        tracing::warn!(plugin = %plugin.name, hook = %hook.name, fault = fault.verdict(), "{detail}");
        // What follows the first line is a traceback, which is for the log.
        let detail = excerpt(detail.lines().next().unwrap_or_default(), MAX_DETAIL_CHARS);
        step.end_with(fault.verdict(), &detail);
        book(Some(HookFailure {
            at: Millis::now(),
            kind: fault.verdict(),
            detail,
            inbox_id: occasion.inbox_id,
        }));

        if let Some(host) = self
            .lasting
            .host
            .get()
            .and_then(Weak::upgrade)
            .filter(|_| plugin.report_is_due())
        {
            let context = self.context(plugin, occasion, "");
            let name = hook.name.clone();
            let mut fault = fault.verdict().to_owned();
            if denies && *name == *PRE_GATEWAY_SEND && plugin.command.is_none() {
                fault += "; answers are held in lanegate outbox until it works";
            }
            let report = async move { host.report_fault(context.caller(), &name, &fault).await };
            self.lasting.observers.spawn(report);
        }
        Err(HookFailed { denies })
    }

    /// Waits for a slot and for the plugin's process, and runs a guard again if another call has killed that. Also
    /// says how long the last attempt took.
    async fn run_to_end<E: Clone + Send + 'static, V: Send + 'static>(
        &self,
        hook: &Hook<E, V>,
        occasion: &Occasion,
        event: E,
        deadline: Duration,
    ) -> (Result<V, Fault>, Duration) {
        let process = hook.plugin.process.as_ref();
        // A hook that waits for a nested call holds its own pass, so that call must not queue behind a suspect.
        let may_repeat = hook.decides() && !occasion.is_nested && occasion.ends_by.is_none();
        let mut trial = (may_repeat && process.is_some()).then(|| hook.plugin.quarantine.trial());
        loop {
            let ready = async {
                let slots = hook.plugin.slots.as_ref();
                let slot =
                    OptionFuture::from(slots.map(|slots| slots.take(hook.share(occasion)))).await;
                let pass = OptionFuture::from(trial.as_mut().map(|trial| trial.enter())).await;
                hook.plugin.started().await;
                (slot, pass)
            };
            let _held = match occasion.ends_by {
                Some(end) => match timeout_at(end, ready).await {
                    Ok(held) => held,
                    Err(_) => return (Err(Fault::Timeout(deadline)), Duration::ZERO),
                },
                None => ready.await,
            };

            let began = Instant::now();
            let left = occasion
                .ends_by
                .map_or(deadline, |end| deadline.min(end - began));
            let result = self
                .attempt(hook, occasion, event.clone(), left)
                .await
                .unwrap_or(Err(Fault::Timeout(deadline)));
            match (&result, process) {
                (Err(Fault::Died(_, death)), _)
                    if trial.as_mut().is_some_and(|trial| trial.survives(*death)) =>
                {
                    continue;
                }
                // A tool or a command may be slow for reasons of its own.
                (Err(Fault::Timeout(_)), Some(process))
                    if left >= hook.plugin.timeout
                        && !matches!(&*hook.name, "tool" | "command") =>
                {
                    process.note_timeout(&hook.name);
                }
                (Ok(_) | Err(Fault::Error(_)), Some(process)) => process.note_answer(&hook.name),
                _ => {}
            }
            return (result, began.elapsed());
        }
    }

    /// `None` if it runs out of time.
    async fn attempt<E: Send + 'static, V: Send + 'static>(
        &self,
        hook: &Hook<E, V>,
        occasion: &Occasion,
        event: E,
        deadline: Duration,
    ) -> Option<Result<V, Fault>> {
        let context = self.context(&hook.plugin, occasion, &hook.identity);
        let call = hook.call.clone();
        // A task of its own contains a panic, and lets the deadline pass even if the hook blocks its thread.
        let task = AbortOnDropHandle::new(tokio::spawn(
            async move { call(event, context).await }.in_current_span(),
        ));
        Some(match tokio::time::timeout(deadline, task).await.ok()? {
            Ok(answer) => answer.map_err(Fault::from),
            Err(died) => Err(match died.try_into_panic() {
                Ok(panic) => Fault::Panic(panic_text(&*panic).to_owned()),
                Err(cancelled) => Fault::Error(cancelled.to_string()),
            }),
        })
    }
}
