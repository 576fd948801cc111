//! Running one hook: its slot, its deadline, and what happens when it fails. Every kind of hook
//! runs through here.

use std::sync::{Arc, Weak};
use std::time::Duration;

use lanegate_core::BoxError;
use lanegate_metrics::{HookFailure, HookName};
use lanegate_util::{Millis, excerpt, panic_text};
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::hook::{Hook, Select};
use crate::names::PRE_GATEWAY_SEND;
use crate::quarantine::{AttemptGuard, Attempts};
use crate::trace::MAX_DETAIL_CHARS;
use crate::{Death, HookContext, OpenStep, Registry};

/// A hook returned an error, panicked or missed its deadline. The trace and the log have the
/// details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HookFailed {
    /// Whether the failure stops what the hook was judging.
    pub denies: bool,
    /// Whether it was given no chance: its process has ended or is down, or its time was cut short.
    pub was_cut: bool,
}

/// Why a call to a plugin's process has no result. If the process has died, a guard may run again.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The plugin's own error.
    #[error("{0}")]
    Refused(String),
    #[error("{cause}")]
    Died { cause: String, death: Death },
    #[error("it is not running: {0}")]
    NotRunning(String),
}

/// The error of a hook that may not run until the owner trusts it. It holds the reason.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Untrusted(pub String);

/// Why a hook gave no verdict.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}")]
    Error(String),
    #[error("{0}")]
    Panic(String),
    #[error("timed out after {}", rounded(*.0))]
    Timeout(Duration),
    #[error("{0}")]
    Untrusted(String),
    #[error("{0}")]
    Died(String, Death),
    #[error("{0}")]
    NotRunning(String),
}

impl From<BoxError> for Fault {
    fn from(error: BoxError) -> Self {
        if let Some(Untrusted(reason)) = error.downcast_ref() {
            Self::Untrusted(reason.clone())
        } else if let Some(CallError::Died { cause, death }) = error.downcast_ref() {
            Self::Died(cause.clone(), *death)
        } else if let Some(CallError::NotRunning(_)) = error.downcast_ref() {
            Self::NotRunning(error.to_string())
        } else {
            Self::Error(error.to_string())
        }
    }
}

impl Fault {
    /// The word that the trace shows for it.
    fn verdict(&self) -> &'static str {
        match self {
            Self::Error(_) | Self::Died(..) | Self::NotRunning(_) => "error",
            Self::Panic(_) => "panic",
            Self::Timeout(_) => "timeout",
            Self::Untrusted(_) => "untrusted",
        }
    }
}

impl Registry {
    /// The profile's callbacks for one event, after a wait of up to `cap` for plugins that are
    /// starting.
    pub(crate) async fn hooks<E, V>(
        &self,
        hook_context: &HookContext,
        cap: Duration,
        select: Select<E, V>,
    ) -> Vec<Hook<E, V>> {
        self.ready(&hook_context.profile, cap).await;
        self.plugins(&hook_context.profile)
            .iter()
            .flat_map(|plugin| Hook::of(plugin, hook_context, select))
            .collect()
    }

    /// Runs a hook for up to `deadline`.
    ///
    /// A fault is traced, logged and reported here. On success, the caller ends the step with the
    /// verdict.
    pub(crate) async fn run<E: Clone + Send + 'static, V: Send + 'static>(
        &self,
        hook: &Hook<E, V>,
        hook_context: &HookContext,
        event: E,
        deadline: Duration,
    ) -> Result<(V, OpenStep), HookFailed> {
        let plugin = &hook.plugin;
        let metrics = self.metrics();
        let mut step = hook_context.trace.open(&hook.name, Some(&plugin.name));
        let (result, took) = self.run_to_end(hook, hook_context, event, deadline).await;
        let name = HookName {
            profile: plugin.profile.clone(),
            plugin: plugin.name.clone(),
            hook: hook.name.clone(),
        };
        let fault = match result {
            Ok(verdict) => {
                metrics.hook_ran(name, took, None);
                return Ok((verdict, step));
            }
            Err(fault) => fault,
        };

        // A `/stop` gives guards less than their own deadline. Missing that shorter one denies
        // nothing, or a slow guard would make turns impossible to stop.
        let was_hurried = matches!(fault, Fault::Timeout(deadline) if deadline < plugin.timeout);
        let denies = hook.fails_closed() && !was_hurried;
        let policy = if denies {
            "failed closed"
        } else {
            "failed open"
        };
        let kind = fault.verdict();
        let detail = format!("{policy}: {}", self.secrets.redact(&fault.to_string()));
        tracing::warn!(plugin = %plugin.name, hook = %hook.name, fault = kind, "{detail}");

        // Any further lines are a traceback, which belongs only in the log.
        let detail = excerpt(detail.lines().next().unwrap_or_default(), MAX_DETAIL_CHARS);
        step.end_with(kind, &detail);
        let failure = HookFailure {
            at: Millis::now(),
            kind,
            detail,
            inbox_id: hook_context.inbox_id,
        };
        metrics.hook_ran(name, took, Some(failure));
        self.notify_owner(hook, hook_context, &fault, denies);
        let was_cut = match fault {
            Fault::Died(..) | Fault::NotRunning(_) => true,
            _ => was_hurried && hook_context.ends_by.is_some(),
        };
        Err(HookFailed { denies, was_cut })
    }

    /// Reports a fault to the owner in the background, unless this plugin had one reported
    /// recently.
    fn notify_owner<E, V>(
        &self,
        hook: &Hook<E, V>,
        hook_context: &HookContext,
        fault: &Fault,
        denies: bool,
    ) {
        let Some(host) = self.persistent.host.get().and_then(Weak::upgrade) else {
            return;
        };
        if !hook.plugin.report_is_due() {
            return;
        }
        let context = self.context(&hook.plugin, hook_context, "");
        let name = hook.name.clone();
        let mut summary = fault.verdict().to_owned();
        if denies && *name == *PRE_GATEWAY_SEND && hook.plugin.command.is_none() {
            summary += "; answers are held in lanegate outbox until it works";
        }
        let report = async move { host.report_fault(context.caller(), &name, &summary).await };
        self.persistent.observers.spawn(report);
    }

    /// Runs a hook once it can start, and runs a guard again if another call has killed its
    /// process. Also returns how long the last attempt took.
    async fn run_to_end<E: Clone + Send + 'static, V: Send + 'static>(
        &self,
        hook: &Hook<E, V>,
        hook_context: &HookContext,
        event: E,
        deadline: Duration,
    ) -> (Result<V, Fault>, Duration) {
        // A hook that waits for a nested call holds the quarantine's lock, so that call would
        // deadlock if it queued behind a suspect.
        let may_repeat =
            hook.decides() && !hook_context.is_nested && hook_context.ends_by.is_none();
        let mut attempts = None;
        if may_repeat && hook.plugin.process.is_some() {
            attempts = Some(hook.plugin.quarantine.attempts());
        }
        loop {
            let ready = wait_until_ready(hook, hook_context, attempts.as_mut());
            let _held = match hook_context.ends_by {
                Some(end) => match timeout_at(end, ready).await {
                    Ok(held) => held,
                    Err(_) => return (Err(Fault::Timeout(deadline)), Duration::ZERO),
                },
                None => ready.await,
            };

            let began = Instant::now();
            let left = match hook_context.ends_by {
                Some(end) => deadline.min(end - began),
                None => deadline,
            };
            let result = self
                .attempt(hook, hook_context, event.clone(), left)
                .await
                .unwrap_or(Err(Fault::Timeout(deadline)));
            if let Err(Fault::Died(_, death)) = &result
                && let Some(attempts) = &mut attempts
                && attempts.retry_after(*death)
            {
                continue;
            }
            note_process_health(hook, &result, left);
            return (result, began.elapsed());
        }
    }

    /// Calls the hook once. Returns `None` if it times out.
    async fn attempt<E: Send + 'static, V: Send + 'static>(
        &self,
        hook: &Hook<E, V>,
        hook_context: &HookContext,
        event: E,
        deadline: Duration,
    ) -> Option<Result<V, Fault>> {
        let while_running = Arc::new(());
        let context = self.context(&hook.plugin, hook_context, &hook.identity);
        let context = context.during(&while_running);
        let call = hook.call.clone();
        let running = async move { call(event, context).await };
        // A separate task contains a panic, and can time out even if the hook blocks its thread.
        let task = AbortOnDropHandle::new(tokio::spawn(running.in_current_span()));
        let result = match timeout(deadline, task).await.ok()? {
            Ok(answer) => answer.map_err(Fault::from),
            Err(error) => match error.try_into_panic() {
                Ok(panic) => Err(Fault::Panic(panic_text(&*panic).to_owned())),
                Err(cancelled) => Err(Fault::Error(cancelled.to_string())),
            },
        };
        Some(result)
    }
}

/// Waits for a slot, then for the quarantine, then for the plugin's process. The caller holds the
/// result while the hook runs.
async fn wait_until_ready<'a, E, V>(
    hook: &'a Hook<E, V>,
    hook_context: &HookContext,
    attempts: Option<&mut Attempts<'a>>,
) -> (Option<SemaphorePermit<'a>>, Option<AttemptGuard<'a>>) {
    let slot = match &hook.plugin.slots {
        Some(slots) => slots.take(hook.pool(hook_context)).await,
        None => None,
    };
    let guard = match attempts {
        Some(attempts) => Some(attempts.enter().await),
        None => None,
    };
    hook.plugin.started().await;
    (slot, guard)
}

/// Records whether a plugin's process answered within `allowed`, so that a stuck one is restarted.
fn note_process_health<E, V>(hook: &Hook<E, V>, result: &Result<V, Fault>, allowed: Duration) {
    let Some(process) = &hook.plugin.process else {
        return;
    };
    let had_full_time = allowed >= hook.plugin.timeout;
    // A tool or a command may be slow for reasons of its own.
    let may_be_slow = matches!(&*hook.name, "tool" | "command");
    match result {
        Ok(_) | Err(Fault::Error(_)) => process.note_answer(&hook.name),
        Err(Fault::Timeout(_)) if had_full_time && !may_be_slow => process.note_timeout(&hook.name),
        Err(_) => {}
    }
}

/// A duration as a person would say it, such as "200 ms", "1.5 s" or "10 s".
fn rounded(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    let millis = (seconds * 1000.0).round();
    if millis < 1000.0 {
        format!("{millis} ms")
    } else {
        format!("{} s", (seconds * 10.0).round() / 10.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_shown_rounded() {
        let cases = [
            (Duration::from_nanos(9_999_624_136), "10 s"),
            (Duration::from_secs(600), "600 s"),
            (Duration::from_millis(1500), "1.5 s"),
            (Duration::from_micros(999_700), "1 s"),
            (Duration::from_micros(199_800), "200 ms"),
        ];
        for (deadline, shown) in cases {
            let fault = Fault::Timeout(deadline);
            assert_eq!(fault.to_string(), format!("timed out after {shown}"));
        }
    }
}
