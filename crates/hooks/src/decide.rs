//! The hooks whose answer the gateway waits for.

use std::time::Duration;

use futures_util::future::join_all;
use lanegate_core::{Admission, ButtonPress, Dispatch, MessageEvent, Reply};
use serde::{Deserialize, Serialize};

use crate::hook::Hook;
use crate::{HookContext, HookFailed, OpenStep, Registry};

/// What the `pre_gateway_dispatch` hooks have decided about a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dispatched {
    Unchanged,
    Rewritten(String),
    Skipped,
    /// A fail-closed hook failed.
    Denied,
}

/// What the `post_gateway_admission` hooks have decided about a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AdmissionVerdict {
    ToAgent,
    Handled {
        reply: Option<Reply>,
        record: bool,
    },
    /// A fail-closed hook failed.
    Denied,
}

impl Registry {
    /// Runs every `pre_gateway_dispatch` hook at once, each for at most `cap`.
    ///
    /// The first verdict in the order of registration decides. But if any fail-closed hook fails,
    /// the message is denied.
    pub async fn dispatch(
        &self,
        hook_context: &HookContext,
        message: &MessageEvent,
        cap: Duration,
    ) -> Dispatched {
        let hooks = self
            .hooks(hook_context, cap, |hooks| &hooks.pre_gateway_dispatch)
            .await;
        let hook_context = hook_context.within(cap);
        let runs = hooks
            .iter()
            .map(|hook| self.run_dispatch_hook(hook, &hook_context, message, cap));
        let results = join_all(runs).await;

        let mut winner = None;
        for (hook, result) in hooks.iter().zip(&results) {
            if let Err(HookFailed { denies: true, .. }) = result {
                winner = Some((&hook.plugin.name, Dispatched::Denied));
                break;
            }
        }
        for (hook, result) in hooks.iter().zip(results) {
            let Ok(Some((decision, step))) = result else {
                continue;
            };
            match &winner {
                Some((name, _)) => step.explain(format_args!("overridden by {name}")),
                None => winner = Some((&hook.plugin.name, decision)),
            }
        }
        match winner {
            Some((_, decision)) => decision,
            None => Dispatched::Unchanged,
        }
    }

    /// Returns the hook's decision with its step in the trace, or `None` if the hook abstains.
    async fn run_dispatch_hook(
        &self,
        hook: &Hook<MessageEvent, Dispatch>,
        hook_context: &HookContext,
        message: &MessageEvent,
        cap: Duration,
    ) -> Result<Option<(Dispatched, OpenStep)>, HookFailed> {
        let timeout = hook.plugin.timeout.min(cap);
        let (verdict, mut step) = self
            .run(hook, hook_context, message.clone(), timeout)
            .await?;
        let (name, decision) = match verdict {
            Dispatch::Allow => ("allow", Some(Dispatched::Unchanged)),
            Dispatch::Rewrite { text, .. } => ("rewrite", Some(Dispatched::Rewritten(text))),
            Dispatch::Skip { reason, .. } => {
                step.explain(reason);
                ("skip", Some(Dispatched::Skipped))
            }
            _ => ("abstain", None),
        };
        step.end(name);
        Ok(decision.map(|decision| (decision, step)))
    }

    /// Runs the `post_gateway_admission` hooks in order, until one handles the message.
    pub async fn admit(
        &self,
        hook_context: &HookContext,
        message: &MessageEvent,
    ) -> AdmissionVerdict {
        let hooks = self
            .hooks(hook_context, Duration::MAX, |hooks| {
                &hooks.post_gateway_admission
            })
            .await;
        for hook in hooks {
            let timeout = hook.plugin.timeout;
            match self
                .run(&hook, hook_context, message.clone(), timeout)
                .await
            {
                Ok((Admission::Handled { reply, record, .. }, mut step)) => {
                    step.end("handled");
                    return AdmissionVerdict::Handled {
                        reply: hook.claim_reply(reply),
                        record,
                    };
                }
                Ok((_, mut step)) => step.end("pass"),
                Err(HookFailed { denies: true, .. }) => return AdmissionVerdict::Denied,
                Err(_) => {}
            }
        }
        AdmissionVerdict::ToAgent
    }

    /// Runs one plugin's `on_button` hooks in order, and returns their replies. Returns `None` if
    /// the plugin has no such hook.
    pub async fn press(
        &self,
        hook_context: &HookContext,
        plugin: &str,
        press: &ButtonPress,
    ) -> Result<Option<Vec<Reply>>, HookFailed> {
        let mut hooks = self
            .hooks(hook_context, Duration::MAX, |hooks| &hooks.on_button)
            .await;
        hooks.retain(|hook| *hook.plugin.name == *plugin);
        if hooks.is_empty() {
            return Ok(None);
        }
        let mut replies = Vec::new();
        for hook in hooks {
            let timeout = hook.plugin.timeout;
            let (reply, mut step) = self
                .run(&hook, hook_context, press.clone(), timeout)
                .await?;
            step.end("done");
            if let Some(reply) = hook.claim_reply(reply) {
                replies.push(reply);
            }
        }
        Ok(Some(replies))
    }

    /// Whether the profile has this plugin, and the plugin has said which hooks it has.
    pub fn is_loaded(&self, profile: &str, plugin: &str) -> bool {
        self.plugins(profile)
            .iter()
            .any(|candidate| *candidate.name == *plugin && candidate.has_loaded())
    }
}
