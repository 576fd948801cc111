//! Runs the hooks that are imported from other tools at each point of a turn, and applies their
//! effects.

use std::sync::Arc;

use lanegate_core::{Reply, Scene, ToolCall, ToolResult, ToolStatus};
use lanegate_hooks::{Cause, Conversation, Effect, Moment, Point};
use lanegate_store::Briefing;
use lanegate_util::Millis;

use super::Host;
use super::guard::Caller;
use crate::ApprovalMode;

impl Host {
    pub(crate) fn imports(&self, point: Point) -> bool {
        self.services
            .hooks
            .imports(&self.job.hook_context.profile, point)
    }

    /// Runs the imported hooks at `point`, and sends their notices. `moment` is called only if
    /// there are any such hooks.
    pub(crate) async fn consult(&self, point: Point, moment: impl FnOnce() -> Moment) -> Effect {
        if !self.imports(point) {
            return Effect::default();
        }
        Box::pin(self.consult_hooks(moment())).await
    }

    async fn consult_hooks(&self, mut moment: Moment) -> Effect {
        let services = &self.services;
        let job = &self.job;
        let mut said = job.notes.lock().turn_log.entries.clone();
        said.append(&mut moment.said);
        moment.said = said;
        if moment.subagent.is_none() && self.scene.session_id != self.session_id {
            moment.subagent = Some(self.scene.session_id.to_string());
        }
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
            .consult(&job.hook_context, conversation, moment)
            .await;
        let notices = std::mem::take(&mut effect.notices);
        if !job.original.source().is_bot() {
            for text in notices {
                let notice = Reply::plain(services.settings.secrets.redact(&text));
                self.send_notice(notice).await;
            }
        }
        effect
    }

    /// Runs the imported hooks at `point` in the background, and ignores their decisions.
    pub(crate) fn consult_in_background(&self, point: Point, moment: impl FnOnce() -> Moment) {
        if self.imports(point) {
            let host = self.clone();
            let moment = moment();
            self.services.hooks.detach(async move {
                host.consult(point, || moment).await;
            });
        }
    }

    /// Called when the agent wants to stop. Returns its next instruction, if a hook sends it back
    /// to work and no hook ends the turn.
    pub(super) async fn next_message(&self, moment: Moment) -> Option<String> {
        let effect = self.consult(moment.point, || moment).await;
        if effect.halt.is_some() {
            return None;
        }
        let reason = effect.block?;
        Some(if reason.trim().is_empty() {
            "A hook says that this is not finished. Go on.".to_owned()
        } else {
            reason
        })
    }

    /// Never returns if a hook has ended the turn, which is then dropped.
    pub(super) async fn stop_if_halted(&self, effect: Effect) -> Effect {
        let Some(reason) = effect.halt else {
            return effect;
        };
        let _ = self.halt.set(reason);
        std::future::pending().await
    }

    /// A tool's result as the model will read it, with whatever the hooks have added.
    pub(super) async fn review_tool(&self, ended: &ToolResult) -> String {
        let mut effect = Effect::default();
        if ended.status != ToolStatus::Blocked
            && (self.imports(Point::AfterTool) || self.imports(Point::ToolFailed))
        {
            let moment = Moment::after(ended);
            effect = self.consult(moment.point, || moment).await;
            effect = self.stop_if_halted(effect).await;
        }
        let key = (self.scene.session_id.clone(), ended.call.id.clone());
        let earlier = self.tool_contexts.lock().remove(&key).unwrap_or_default();
        let mut paragraphs = vec![effect.output.unwrap_or_else(|| ended.result.clone())];
        paragraphs.extend(earlier);
        paragraphs.extend(effect.context);
        paragraphs.extend(effect.block);
        paragraphs.join("\n\n")
    }

    /// What session-start hooks have to tell the model. They run again after a restart and after a
    /// compaction. An error is a hook's reason for ending the turn.
    pub(crate) async fn briefing(&self) -> Result<Option<String>, String> {
        if !self.imports(Point::SessionStart) {
            return Ok(None);
        }
        let store = &self.services.store;
        let Ok(Briefing { text, given_at }) = store.briefing(self.session_id.clone()).await else {
            return Ok(None);
        };
        let cause = match given_at {
            _ if self.job.original.is_scheduled() => return Ok(text),
            None if self.job.notes.lock().follows_reset => Cause::Clear,
            None => Cause::Startup,
            Some(Millis(0)) => Cause::Compact,
            Some(at) if at < self.services.started_at => Cause::Resume,
            Some(_) => return Ok(text),
        };
        let moment = || Moment::at(Point::SessionStart, cause, "");
        let effect = self.consult(Point::SessionStart, moment).await;
        if let Some(reason) = effect.halt {
            return Err(reason);
        }
        let context = effect.context.join("\n\n");
        let text = if context.is_empty() {
            text
        } else {
            Some(context)
        };
        if let Err(error) = store.brief(self.session_id.clone(), text.clone()).await {
            tracing::warn!("session-start hooks will run again: {error}");
        }
        Ok(text)
    }
}

impl Caller for Host {
    async fn consult(&self, point: Point, call: &ToolCall) -> Effect {
        let effect = Host::consult(self, point, || Moment::before(point, call)).await;
        let mut effect = self.stop_if_halted(effect).await;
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
