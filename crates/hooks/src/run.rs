//! The one way in which any hook is run.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::OptionFuture;
use lanegate_core::Reply;
use lanegate_core::internal::{self, Call, Callback, Millis, Registered, TurnHook, excerpt};
use lanegate_metrics::HookFailure;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::imported::Trust;
use crate::plugin::Loaded;
use crate::trace::MAX_DETAIL_CHARS;
use crate::{Occasion, OpenStep, Registry};

/// Picks one event's callbacks.
pub(crate) type Select<E, V> = fn(&Registered) -> &Vec<Callback<E, V>>;

/// One callback, with the plugin that owns it.
pub(crate) struct Hook<E, V> {
    pub(crate) plugin: Arc<Loaded>,
    pub(crate) name: Arc<str>,
    pub(crate) call: Call<E, V>,
}

impl<E, V> Hook<E, V> {
    pub(crate) fn of(plugin: &Arc<Loaded>, occasion: &Occasion, select: Select<E, V>) -> Vec<Self> {
        if plugin.shell.as_ref().zip(occasion.tool.as_ref()).is_some_and(|(shell, tool)| !shell.matches(tool))
        {
            if occasion.is_canary && !select(&plugin.hooks()).is_empty() {
                occasion.trace.open(TurnHook::PreToolCall.name(), Some(&plugin.name)).end("no match");
            }
            return Vec::new();
        }
        let is_wanted =
            |callback: &&Callback<E, V>| occasion.only.as_ref().is_none_or(|only| *only == callback.name);
        let hook = |callback: &Callback<E, V>| Self {
            plugin: plugin.clone(),
            name: callback.name.clone(),
            call: callback.call.clone(),
        };
        select(&plugin.hooks()).iter().filter(is_wanted).map(hook).collect()
    }

    /// A reply that it gave, unless that is blank, marked so that presses of its buttons come back.
    pub(crate) fn own(&self, reply: Option<Reply>) -> Option<Reply> {
        reply.filter(|reply| !reply.is_blank()).map(|reply| internal::owned_by(reply, &self.plugin.name))
    }
}

/// A hook returned an error, panicked or missed its deadline. The trace and the log have the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HookFailed {
    pub(crate) denies: bool,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}")]
    Error(String),
    #[error("{0}")]
    Panic(String),
    #[error("no answer in {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("{0}")]
    Untrusted(Trust),
}

impl Fault {
    fn verdict(&self) -> &'static str {
        match self {
            Self::Error(_) => "error",
            Self::Panic(_) => "panic",
            Self::Timeout(_) => "timeout",
            Self::Untrusted(_) => "untrusted",
        }
    }
}

/// Whether a hook of this name can deny anything by failing.
pub(crate) fn is_guard(name: &str) -> bool {
    matches!(name, "pre_gateway_dispatch" | "post_gateway_admission" | "pre_gateway_send" | "pre_tool_call")
        || name.parse().is_ok_and(TurnHook::gives_text)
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
        self.plugins(&occasion.profile).iter().flat_map(|plugin| Hook::of(plugin, occasion, select)).collect()
    }

    /// Runs a hook for up to `deadline`. A fault is traced, logged and reported here; a verdict is for the caller
    /// to put into the step.
    pub(crate) async fn run<E: Send + 'static, V: Send + 'static>(
        &self,
        hook: &Hook<E, V>,
        occasion: &Occasion,
        event: E,
        deadline: Duration,
    ) -> Result<(V, OpenStep), HookFailed> {
        let mut step = occasion.trace.open(&hook.name, Some(&hook.plugin.name));
        let (context, call) = (self.context(&hook.plugin, occasion), hook.call.clone());

        // The wait is no part of its deadline, or a crowd could make a guard fail open.
        let _permit = OptionFuture::from(hook.plugin.runs.as_ref().map(|runs| runs.acquire())).await;
        // A task of its own contains a panic, and lets the deadline pass even if the hook blocks its thread.
        let task =
            AbortOnDropHandle::new(tokio::spawn(async move { call(event, context).await }.in_current_span()));
        let began = Instant::now();
        let book = |failure| self.metrics().hook_ran(&hook.plugin.name, &hook.name, began.elapsed(), failure);
        let fault = match tokio::time::timeout(deadline, task).await {
            Ok(Ok(Ok(verdict))) => {
                book(None);
                return Ok((verdict, step));
            }
            Ok(Ok(Err(error))) => error
                .downcast_ref()
                .cloned()
                .map_or_else(|| Fault::Error(error.to_string()), Fault::Untrusted),
            Ok(Err(died)) => match died.try_into_panic() {
                Ok(panic) => Fault::Panic(internal::panic_text(&*panic).to_owned()),
                Err(cancelled) => Fault::Error(cancelled.to_string()),
            },
            Err(_) => Fault::Timeout(deadline),
        };

        // A guard that is within its own time, but not within a stop's, must not make turns unstoppable.
        let plugin = &hook.plugin;
        let was_hurried = matches!(fault, Fault::Timeout(deadline) if deadline < plugin.timeout);
        let denies = plugin.fail_closed
            && !was_hurried
            && (plugin.is_imported || is_guard(&hook.name) || hook.name.starts_with("command:"));
        let policy = if denies { "failed closed" } else { "failed open" };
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

        if let Some(host) = self.lasting.host.get().and_then(Weak::upgrade).filter(|_| plugin.report_is_due())
        {
            let (context, name, fault) = (self.context(plugin, occasion), hook.name.clone(), fault.verdict());
            self.lasting
                .observers
                .spawn(async move { host.report_fault(internal::caller(&context), &name, fault).await });
        }
        Err(HookFailed { denies })
    }
}
