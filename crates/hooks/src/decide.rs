//! The hooks whose answer the gateway waits for.

use std::time::Duration;

use futures_util::future::join_all;
use lanegate_core::{Admission, ButtonPress, Dispatch, MessageEvent, Reply, SessionFinalize};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::plugin::Loaded;
use crate::{HookFailed, Occasion, Registry};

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
    /// Runs every `pre_gateway_dispatch` hook at once, each for at most `cap`. The first verdict in the order of
    /// registration decides, but a fail-closed hook that fails denies from any position.
    pub async fn dispatch(
        &self,
        occasion: &Occasion,
        message: &MessageEvent,
        cap: Duration,
    ) -> Dispatched {
        let hooks = self
            .hooks(occasion, cap, |hooks| &hooks.pre_gateway_dispatch)
            .await;
        let occasion = &occasion.within(cap);
        let runs = join_all(hooks.iter().map(|hook| async move {
            let (verdict, mut step) = self
                .run(
                    hook,
                    occasion,
                    message.clone(),
                    hook.plugin.timeout.min(cap),
                )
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
            Ok::<_, HookFailed>(decision.map(|decision| (decision, step)))
        }))
        .await;

        let denier = hooks
            .iter()
            .zip(&runs)
            .find(|(_, run)| matches!(run, Err(HookFailed { denies: true })));
        let mut winner = denier.map(|(hook, _)| (&hook.plugin.name, Dispatched::Denied));
        for (hook, run) in hooks.iter().zip(runs) {
            match (&winner, run) {
                (Some((name, _)), Ok(Some((_, step)))) => {
                    step.explain(format_args!("overridden by {name}"))
                }
                (None, Ok(Some((decision, _)))) => winner = Some((&hook.plugin.name, decision)),
                _ => {}
            }
        }
        winner.map_or(Dispatched::Unchanged, |(_, decision)| decision)
    }

    /// Runs the `post_gateway_admission` hooks in order, until one handles the message.
    pub async fn admit(&self, occasion: &Occasion, message: &MessageEvent) -> AdmissionVerdict {
        for hook in self
            .hooks(occasion, Duration::MAX, |hooks| {
                &hooks.post_gateway_admission
            })
            .await
        {
            match self
                .run(&hook, occasion, message.clone(), hook.plugin.timeout)
                .await
            {
                Ok((Admission::Handled { reply, record, .. }, mut step)) => {
                    step.end("handled");
                    return AdmissionVerdict::Handled {
                        reply: hook.own(reply),
                        record,
                    };
                }
                Ok((_, mut step)) => step.end("pass"),
                Err(HookFailed { denies: true }) => return AdmissionVerdict::Denied,
                Err(_) => {}
            }
        }
        AdmissionVerdict::ToAgent
    }

    /// Runs every `on_session_finalize` hook at once, each for at most `cap`, and gives their notices in order.
    pub async fn finalize(
        &self,
        occasion: &Occasion,
        event: &SessionFinalize,
        cap: Duration,
    ) -> Vec<Reply> {
        let hooks = self
            .hooks(occasion, cap, |hooks| &hooks.on_session_finalize)
            .await;
        let occasion = &occasion.within(cap);
        let notices = join_all(hooks.iter().map(|hook| async move {
            // Half the time at most goes to earlier observers, so that a stuck one cannot cost the notice.
            let (began, allowed) = (Instant::now(), hook.plugin.timeout.min(cap));
            let earlier = self
                .lasting
                .observers
                .caught_up(&hook.plugin.name, event.session().key());
            let _ = timeout_at(began + allowed / 2, earlier).await;
            let left =
                allowed.saturating_sub(Duration::from_millis(began.elapsed().as_millis() as u64));

            let (notice, mut step) = self.run(hook, occasion, event.clone(), left).await.ok()?;
            let notice = hook.own(notice);
            step.end(if notice.is_some() { "notice" } else { "silent" });
            notice.map(|notice| {
                let text = notice.text().trim().to_owned();
                notice.with_text(text)
            })
        }));
        notices.await.into_iter().flatten().collect()
    }

    /// Runs one plugin's `on_button` hooks in order, and gives their replies. `None` if it has none.
    pub async fn press(
        &self,
        occasion: &Occasion,
        plugin: &str,
        press: &ButtonPress,
    ) -> Result<Option<Vec<Reply>>, HookFailed> {
        let mut replies = None;
        for hook in self
            .hooks(occasion, Duration::MAX, |hooks| &hooks.on_button)
            .await
        {
            if *hook.plugin.name == *plugin {
                let (reply, mut step) = self
                    .run(&hook, occasion, press.clone(), hook.plugin.timeout)
                    .await?;
                step.end("done");
                replies.get_or_insert_with(Vec::new).extend(hook.own(reply));
            }
        }
        Ok(replies)
    }

    /// Whether a plugin is there, and has said which hooks it has.
    pub fn is_loaded(&self, profile: &str, plugin: &str) -> bool {
        let has_loaded = |it: &Loaded| {
            it.process
                .as_ref()
                .is_none_or(|process| process.has_loaded())
        };
        self.plugins(profile)
            .iter()
            .any(|it| *it.name == *plugin && has_loaded(it))
    }
}
