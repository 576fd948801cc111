//! The hooks whose answer the gateway waits for.

use std::time::Duration;

use futures_util::future::join_all;
use lanegate_core::internal;
use lanegate_core::{
    Admission, CommandCall, Dispatch, MessageEvent, Reply, Route, SendKind, SendVerdict, SessionFinalize,
};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::registry::Hook;
use crate::{Occasion, Registry};

/// A hook returned an error, panicked or missed its deadline. The trace and the log have the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HookFailed {
    pub(crate) denies: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dispatched {
    Unchanged,
    Rewritten(String),
    Skipped,
    /// A fail-closed hook failed.
    Denied,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Admitted {
    ToAgent,
    Handled {
        reply: Option<Reply>,
        record: bool,
    },
    /// A fail-closed hook failed.
    Denied,
}

impl Registry {
    /// Runs every `pre_gateway_dispatch` hook at once, each for at most `cap`. The first verdict in the order of
    /// registration decides, but a fail-closed hook that fails denies from any position.
    pub async fn dispatch(&self, occasion: &Occasion, message: &MessageEvent, cap: Duration) -> Dispatched {
        let hooks = self.hooks(occasion, "pre_gateway_dispatch", |hooks| &hooks.pre_gateway_dispatch);
        let runs = join_all(hooks.iter().map(|hook| async move {
            let (verdict, mut step) =
                self.run(hook, occasion, message.clone(), hook.plugin.timeout.min(cap)).await?;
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
            Ok::<_, HookFailed>(decision.map(|decision| (decision, step)))
        }))
        .await;

        let denier = hooks.iter().zip(&runs).find(|(_, run)| matches!(run, Err(HookFailed { denies: true })));
        let mut winner = denier.map(|(hook, _)| (&hook.plugin.name, Dispatched::Denied));
        for (hook, run) in hooks.iter().zip(runs) {
            match (&winner, run) {
                (Some((name, _)), Ok(Some((_, step)))) => step.explain(format_args!("overridden by {name}")),
                (None, Ok(Some((decision, _)))) => winner = Some((&hook.plugin.name, decision)),
                _ => {}
            }
        }
        winner.map_or(Dispatched::Unchanged, |(_, decision)| decision)
    }

    /// Runs the `post_gateway_admission` hooks in order, until one handles the message.
    pub async fn admit(&self, occasion: &Occasion, message: &MessageEvent) -> Admitted {
        for hook in self.hooks(occasion, "post_gateway_admission", |hooks| &hooks.post_gateway_admission) {
            match self.run(&hook, occasion, message.clone(), hook.plugin.timeout).await {
                Ok((Admission::Handled { reply, record, .. }, mut step)) => {
                    step.end("handled");
                    return Admitted::Handled { reply: reply.filter(|reply| !reply.is_blank()), record };
                }
                Ok((_, mut step)) => step.end("pass"),
                Err(HookFailed { denies: true }) => return Admitted::Denied,
                Err(_) => {}
            }
        }
        Admitted::ToAgent
    }

    /// Passes a reply through the `pre_gateway_send` hooks in order. `None` if one drops it.
    pub async fn filter_send(
        &self,
        occasion: &Occasion,
        route: &Route,
        kind: SendKind,
        mut reply: Reply,
    ) -> Option<Reply> {
        for hook in self.hooks(occasion, "pre_gateway_send", |hooks| &hooks.pre_gateway_send) {
            if occasion.inside_send_hooks.contains(&hook.plugin.name) {
                continue;
            }
            let mut inside = occasion.clone();
            inside.inside_send_hooks.push(hook.plugin.name.clone());
            let event = internal::send_event(route.clone(), kind, reply.clone());
            match self.run(&hook, &inside, event, hook.plugin.timeout).await {
                Ok((SendVerdict::Rewrite { text, .. }, mut step)) => {
                    step.end_with("rewrite", kind);
                    reply = reply.with_text(text);
                }
                Ok((SendVerdict::Drop, mut step)) => {
                    step.end_with("drop", kind);
                    return None;
                }
                Ok((_, mut step)) => step.end_with("pass", kind),
                Err(HookFailed { denies: true }) => return None,
                Err(_) => {}
            }
        }
        Some(reply)
    }

    /// Runs every `on_session_finalize` hook at once, each for at most `cap`, and gives their notices in order.
    pub async fn finalize(&self, occasion: &Occasion, event: &SessionFinalize, cap: Duration) -> Vec<Reply> {
        let hooks = self.hooks(occasion, "on_session_finalize", |hooks| &hooks.on_session_finalize);
        let notices = join_all(hooks.iter().map(|hook| async move {
            // Half the time at most goes to earlier observers, so that a stuck one cannot cost the notice.
            let (began, allowed) = (Instant::now(), hook.plugin.timeout.min(cap));
            let earlier = self.observers.caught_up(&hook.plugin, event.session().key());
            let _ = timeout_at(began + allowed / 2, earlier).await;
            let left = allowed.saturating_sub(Duration::from_millis(began.elapsed().as_millis() as u64));

            let (notice, mut step) = self.run(hook, occasion, event.clone(), left).await.ok()?;
            let notice = notice.filter(|notice| !notice.is_blank());
            step.end(if notice.is_some() { "notice" } else { "silent" });
            notice.map(|notice| {
                let text = notice.text().trim().to_owned();
                notice.with_text(text)
            })
        }));
        notices.await.into_iter().flatten().collect()
    }

    /// Runs a plugin's command, if the profile has one by that name.
    pub async fn run_command(
        &self,
        occasion: &Occasion,
        name: &str,
        call: CommandCall,
    ) -> Result<Option<Reply>, HookFailed> {
        let Some((plugin, command)) = self.find_command(&occasion.profile, name) else { return Ok(None) };
        let hook = Hook {
            plugin: plugin.clone(),
            callback: command.handler.clone(),
            event: "command",
            guards: false,
        };
        let (reply, mut step) = self.run(&hook, occasion, call, plugin.timeout).await?;
        step.end("done");
        Ok(reply)
    }
}
