//! The `on_session_finalize` hooks.

use std::time::Duration;

use futures_util::future::join_all;
use lanegate_core::{Reply, SessionFinalize};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::hook::Hook;
use crate::{HookContext, HookFailed, Registry};

type FinalizeHook = Hook<SessionFinalize, Option<Reply>>;

/// What the finalize hooks have said about one session.
#[derive(Default)]
pub struct Finalized {
    /// In the order of registration.
    pub notices: Vec<Reply>,
    /// The hooks that a shutdown or the end of their process has cut.
    pub cut: Vec<HookId>,
}

/// Names one of a profile's finalize hooks, in a form that outlasts a restart.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HookId {
    pub plugin: String,
    /// Tells it apart from the plugin's other finalize hooks.
    pub identity: String,
}

impl Registry {
    /// Runs every `on_session_finalize` hook at once, each for at most `cap`.
    pub async fn finalize(
        &self,
        hook_context: &HookContext,
        event: &SessionFinalize,
        cap: Duration,
    ) -> Finalized {
        let hooks = self
            .hooks(hook_context, cap, |hooks| &hooks.on_session_finalize)
            .await;
        self.run_finalize_hooks(&hooks, hook_context, event, cap)
            .await
    }

    async fn run_finalize_hooks(
        &self,
        hooks: &[FinalizeHook],
        hook_context: &HookContext,
        event: &SessionFinalize,
        cap: Duration,
    ) -> Finalized {
        let hook_context = hook_context.within(cap);
        let runs = hooks
            .iter()
            .map(|hook| self.run_finalize_hook(hook, &hook_context, event, cap));
        let mut finalized = Finalized::default();
        for (hook, result) in hooks.iter().zip(join_all(runs).await) {
            match result {
                Ok(notice) => finalized.notices.extend(notice),
                Err(failed) if failed.was_cut => finalized.cut.push(HookId {
                    plugin: hook.plugin.name.to_string(),
                    identity: hook.identity.clone(),
                }),
                Err(_) => {}
            }
        }
        finalized
    }

    /// Runs one hook that was cut, unless its plugin no longer has it.
    pub async fn finalize_again(
        &self,
        hook_context: &HookContext,
        id: &HookId,
        event: &SessionFinalize,
    ) -> Finalized {
        let mut hooks = self
            .hooks(hook_context, Duration::MAX, |hooks| {
                &hooks.on_session_finalize
            })
            .await;
        // The plugin may come back, or another node may have it.
        if !self.is_loaded(&hook_context.profile, &id.plugin) {
            return Finalized {
                notices: Vec::new(),
                cut: vec![id.clone()],
            };
        }
        hooks.retain(|hook| *hook.plugin.name == *id.plugin && hook.identity == id.identity);
        self.run_finalize_hooks(&hooks, hook_context, event, Duration::MAX)
            .await
    }

    /// Waits until the plugin has seen the session's earlier events, and then asks for its notice.
    async fn run_finalize_hook(
        &self,
        hook: &FinalizeHook,
        hook_context: &HookContext,
        event: &SessionFinalize,
        cap: Duration,
    ) -> Result<Option<Reply>, HookFailed> {
        let began = Instant::now();
        let allowed = hook.plugin.timeout.min(cap);
        let observers = &self.persistent.observers;
        let caught_up = observers.caught_up(&hook.plugin.name, event.session().key());
        // Observers get half the time at most, so that a stuck one cannot prevent the notice.
        let _ = timeout_at(began + allowed / 2, caught_up).await;
        // Rounding down leaves the full time to a hook that did not have to wait.
        let waited = Duration::from_millis(began.elapsed().as_millis() as u64);
        let left = allowed.saturating_sub(waited);

        let (notice, mut step) = self.run(hook, hook_context, event.clone(), left).await?;
        let Some(notice) = hook.claim_reply(notice) else {
            step.end("silent");
            return Ok(None);
        };
        step.end("notice");
        let text = notice.text().trim().to_owned();
        Ok(Some(notice.with_text(text)))
    }
}
