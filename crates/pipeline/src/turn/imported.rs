//! A turn's side of imported hooks: putting a moment to them, and doing what they want.

use std::sync::Arc;

use lanegate_core::{Reply, Scene, SendKind, ToolCall, ToolResult, ToolStatus};
use lanegate_hooks::{Cause, Conversation, Effect, Moment, Point};
use lanegate_store::Briefing;
use lanegate_util::Millis;

use super::Host;
use super::guard::Caller;
use crate::{ApprovalMode, Outgoing};

impl Host {
    pub(crate) fn imports(&self, point: Point) -> bool {
        self.services
            .hooks
            .imports(&self.job.occasion.profile, point)
    }

    /// Their notices are sent from here. `moment` is made only if there are hooks at `point`.
    pub(crate) async fn consult(&self, point: Point, moment: impl FnOnce() -> Moment) -> Effect {
        if !self.imports(point) {
            return Effect::default();
        }
        let (services, job, mut moment) = (&self.services, &self.job, moment());
        moment.said = job
            .notes
            .lock()
            .minutes
            .said
            .iter()
            .cloned()
            .chain(moment.said)
            .collect();
        moment.subagent = moment
            .subagent
            .or((self.scene.session_id != self.session_id)
                .then(|| self.scene.session_id.to_string()));
        let conversation = self.conversation.get_or_init(|| {
            let scene = Scene {
                session_id: self.session_id.clone(),
                ..(*self.scene).clone()
            };
            Arc::new(Conversation::of_turn(
                &scene,
                self.profile().approvals != ApprovalMode::Off,
            ))
        });
        let mut effect = services
            .hooks
            .consult(&job.occasion, conversation, moment)
            .await;
        for words in std::mem::take(&mut effect.notices)
            .into_iter()
            .filter(|_| !job.original.source().is_bot())
        {
            let notice = Outgoing::new(
                SendKind::Notice,
                Reply::plain(services.settings.secrets.redact(&words)),
            );
            drop(
                services
                    .outbox()
                    .send(&job.occasion, &job.original.route(), notice)
                    .await,
            );
        }
        effect
    }

    /// For a point where nothing can wait for the hooks, and nothing that they say counts.
    pub(crate) fn mention(&self, point: Point, moment: impl FnOnce() -> Moment) {
        if self.imports(point) {
            let (host, moment) = (self.clone(), moment());
            self.services
                .hooks
                .detach(async move { drop(host.consult(point, || moment).await) });
        }
    }

    /// At a stop: what the agent is to do next, if a hook sends it back and none wants it to end.
    pub(super) async fn next_message(&self, moment: Moment) -> Option<String> {
        let effect = self.consult(moment.point, || moment).await;
        let reason = effect.block.filter(|_| effect.halt.is_none())?;
        Some(if reason.trim().is_empty() {
            "A hook says that this is not finished. Go on.".to_owned()
        } else {
            reason
        })
    }

    /// Never returns if a hook has ended the turn, which is then dropped.
    pub(super) async fn heed_halt(&self, effect: Effect) -> Effect {
        let Some(reason) = effect.halt else {
            return effect;
        };
        drop(self.halt.set(reason));
        std::future::pending().await
    }

    /// What the model is told of a call, with what its hooks have to add.
    pub(super) async fn review_tool(&self, ended: &ToolResult) -> String {
        let mut effect = Effect::default();
        if ended.status != ToolStatus::Blocked
            && (self.imports(Point::AfterTool) || self.imports(Point::ToolFailed))
        {
            let moment = Moment::after(ended);
            effect = self
                .heed_halt(self.consult(moment.point, || moment).await)
                .await;
        }
        let earlier = self
            .tool_contexts
            .lock()
            .remove(&(self.scene.session_id.clone(), ended.call.id.clone()))
            .unwrap_or_default();
        let result = effect.output.unwrap_or_else(|| ended.result.clone());
        Vec::from_iter(
            [result]
                .into_iter()
                .chain(earlier)
                .chain(effect.context)
                .chain(effect.block),
        )
        .join("\n\n")
    }

    /// What session-start hooks have to tell the model. They run again after a restart and after a compaction.
    /// An error is a hook's reason for ending the turn.
    pub(crate) async fn briefing(&self) -> Result<Option<String>, String> {
        if !self.imports(Point::SessionStart) {
            return Ok(None);
        }
        let store = &self.services.store;
        let Ok(Briefing { text, given_at }) = store.briefing(self.session_id.clone()).await else {
            return Ok(None);
        };
        let cause = match given_at {
            None if self.job.notes.lock().follows_reset => Cause::Clear,
            None => Cause::Startup,
            Some(Millis(0)) => Cause::Compact,
            Some(at) if at < self.services.started_at => Cause::Resume,
            Some(_) => return Ok(text),
        };
        let effect = self
            .consult(Point::SessionStart, || {
                Moment::at(Point::SessionStart, cause, "")
            })
            .await;
        effect.halt.map_or(Ok(()), Err)?;
        let text = Some(effect.context.join("\n\n"))
            .filter(|text| !text.is_empty())
            .or(text);
        if let Err(error) = store.brief(self.session_id.clone(), text.clone()).await {
            tracing::warn!("session-start hooks will run again: {error}");
        }
        Ok(text)
    }
}

impl Caller for Host {
    async fn consult(&self, point: Point, call: &ToolCall) -> Effect {
        let mut effect = self
            .heed_halt(Host::consult(self, point, || Moment::before(point, call)).await)
            .await;
        if !effect.context.is_empty() {
            let key = (self.scene.session_id.clone(), call.id.clone());
            self.tool_contexts
                .lock()
                .entry(key)
                .or_default()
                .append(&mut effect.context);
        }
        effect
    }
}
