//! What an agent can ask of the gateway during a turn.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use lanegate_core::host::{EndStep, ReminderAction, TurnHost};
use lanegate_core::{
    AgentError, AgentErrorKind, Detail, Entry, MessageContext, MessageEvent, Reply, Role, Scene,
    SendKind, SessionId, ToolCall, ToolResult, ToolSpec, TurnHook, async_trait,
};
use lanegate_hooks::{Cause, Conversation, GatewayEvent, HookFailed, Moment, Point};
use lanegate_store::Scope;
use lanegate_util::excerpt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{SetOnce, watch};

use super::ask::ask_question;
use super::stream::Stream;
use crate::draft::{Draft, may_stream};
use crate::journal::Decisions;
use crate::request::Job;
use crate::{Ledger, Outgoing, Profile, Services, journal};

const CALL_SUMMARY_CHARS: usize = 200;
const TOOL_NAME_CHARS: usize = 64;
const MAX_RUNNING_TOOLS: usize = 100;

/// A call's id is unique only for one agent or subagent.
type CallKey = (SessionId, String);

/// The gateway's side of one turn. A subagent gets a copy with its own `scene`.
#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) services: Arc<Services>,
    pub(crate) job: Arc<Job>,
    /// What hooks are told about the turn. A subagent's scene has its own session id.
    pub(crate) scene: Arc<Scene>,
    /// The conversation's session, even in a subagent.
    pub(crate) session_id: SessionId,
    pub(super) ledger: Ledger,
    pub(crate) draft: Option<Arc<Draft>>,
    /// How many prompts of this turn are waiting for a person.
    pub(crate) open_prompts: watch::Sender<usize>,
    /// Whether the agent has reported any single model call.
    pub(super) is_metered: Arc<AtomicBool>,
    pub(super) conversation: Arc<OnceLock<Arc<Conversation>>>,
    /// Set by an imported hook that ends the turn.
    pub(super) halt: Arc<SetOnce<String>>,
    /// Set when the sender is found to be banned, which ends the turn.
    pub(super) is_banned: Arc<SetOnce<()>>,
    /// What imported hooks have said before a call, for its result.
    pub(super) tool_contexts: Arc<Mutex<HashMap<CallKey, Vec<String>>>>,
    /// Set when the turn has stored a prompt. The agent's future is then dropped.
    pub(super) has_asked: Arc<SetOnce<()>>,
    pub(super) stream: Arc<Mutex<Stream>>,
    context: MessageContext,
}

impl Host {
    pub(crate) fn new(
        services: &Arc<Services>,
        job: &Arc<Job>,
        message: &MessageEvent,
        session_id: &SessionId,
    ) -> Arc<Self> {
        let agent = services
            .settings
            .profile(&job.hook_context.profile)
            .agent
            .name()
            .to_owned();
        let draft: Option<Arc<Draft>> = may_stream(job).then(Arc::default);
        if let Some(draft) = &draft {
            draft.restart_after(&job.notes.lock().lead_in);
        }
        Arc::new(Self {
            services: services.clone(),
            job: job.clone(),
            scene: Arc::new(Scene {
                message: message.clone(),
                session_id: session_id.clone(),
                agent,
            }),
            session_id: session_id.clone(),
            ledger: Ledger::of_job(job, Some(session_id)),
            draft,
            open_prompts: watch::Sender::new(0),
            is_metered: Arc::default(),
            conversation: Arc::default(),
            halt: Arc::default(),
            is_banned: Arc::default(),
            tool_contexts: Arc::default(),
            has_asked: Arc::default(),
            stream: Arc::default(),
            context: crate::model_input::context(message, &services.settings.timezone),
        })
    }

    pub(crate) fn profile(&self) -> &Profile {
        self.services
            .settings
            .profile(&self.job.hook_context.profile)
    }

    /// Keeps what the agent is told before the prompt, for the transcript.
    pub(crate) fn add_background(&self, entry: Entry, last_announcement: Option<i64>) {
        let mut notes = self.job.notes.lock();
        notes.earlier_rounds.push(entry.clone());
        notes.turn_log.entries.push(entry.clone());
        notes.background = Some(entry);
        notes.heard_to = last_announcement;
    }

    /// Whether this is the host of the turn's own agent, and that keeps a journal. A subagent runs
    /// inside a tool call, which cannot be resumed.
    pub(super) fn has_journal(&self) -> bool {
        self.scene.session_id == self.session_id && self.job.journal.lock().is_open
    }

    /// Whether the turn can wait on disk. A console's turn cannot, because the console may never be
    /// opened again.
    pub(super) fn can_park(&self) -> bool {
        self.has_journal() && self.services.scope == Scope::gateway()
    }

    /// What people have decided about the current call, before the turn was resumed.
    pub(super) fn decisions(&self) -> Decisions {
        if !self.has_journal() {
            return Decisions::default();
        }
        self.job.journal.lock().decisions.clone()
    }

    fn show_in_console(&self, call: &ToolCall) {
        let adapter = self
            .services
            .post
            .adapter(self.job.original.source().account());
        if let Some(terminal) = adapter
            .as_ref()
            .and_then(|adapter| adapter.local_terminal())
        {
            let subject = call.arg("command").or(call.arg("path")).unwrap_or_default();
            let secrets = &self.services.settings.secrets;
            let summary = secrets.redact_likely(&format!("{} {subject}", call.name));
            terminal.show_tool(&excerpt(&summary, CALL_SUMMARY_CHARS));
        }
    }

    fn tool_ended(&self, call: &ToolCall) {
        let running = &mut self.job.notes.lock().running_tools;
        running.retain(|(id, _)| *id != call.id);
    }

    pub(super) fn has_listeners(&self, hook: TurnHook) -> bool {
        let hooks = &self.services.hooks;
        let profile = &self.job.hook_context.profile;
        hooks.has_turn_hook(profile, hook) || hooks.has_webhook(profile, hook.name())
    }

    /// Notifies observers and webhooks. `detail` is called only if there are any.
    pub(crate) fn notify(&self, hook: TurnHook, detail: impl FnOnce() -> Detail) {
        if !self.has_listeners(hook) {
            return;
        }
        let services = &self.services;
        let hook_context = &self.job.hook_context;
        let event = self.scene.event(detail());
        services.hooks.observe_turn(hook_context, hook, &event);
        let rows = services
            .webhooks()
            .rows(hook_context, GatewayEvent::InTurn(hook, &event));
        if !rows.is_empty() {
            services.store.enqueue_later(rows);
        }
    }

    /// Notifies observers, and returns the texts that the hook's callbacks give.
    pub(super) async fn texts(
        &self,
        hook: TurnHook,
        detail: impl Fn() -> Detail,
    ) -> Result<Vec<String>, HookFailed> {
        if !self.has_listeners(hook) {
            return Ok(Vec::new());
        }
        self.notify(hook, &detail);
        self.services
            .hooks
            .turn_texts(&self.job.hook_context, hook, self.scene.event(detail()))
            .await
    }

    /// Sends a notice to the turn's chat at once. The turn goes on even if that fails.
    pub(super) async fn send_notice(&self, notice: Reply) {
        let route = self.job.original.route();
        let outgoing = Outgoing::new(SendKind::Notice, notice);
        let outbox = self.services.outbox();
        let _ = outbox.send(&self.job.hook_context, &route, outgoing).await;
    }
}

#[async_trait]
impl TurnHost for Host {
    async fn mark_side_effects(&self) -> Result<(), AgentError> {
        // Merged messages would otherwise run again on their own.
        let merged = self.job.notes.lock().merged.clone();
        let store = &self.services.store;
        let id = self.job.original.inbox_id();
        let has_journal = self.job.journal.lock().is_open;
        let marked = if has_journal {
            journal::save_before_side_effects(&self.job).await
        } else {
            store.mark_side_effects(id, merged).await
        };
        match marked {
            Ok(true) => Ok(()),
            Ok(false) => {
                let is_restored = store.is_restored(id).await;
                self.job.notes.lock().is_cut_by_restore = is_restored.unwrap_or(false);
                Err(stopped())
            }
            Err(error) => Err(AgentError::new(AgentErrorKind::Other, error)),
        }
    }

    fn open_journal(&self) -> Vec<Value> {
        if self.scene.session_id != self.session_id {
            return Vec::new();
        }
        let mut journal = self.job.journal.lock();
        journal.is_open = true;
        journal.steps.clone()
    }

    fn add_step(&self, step: Value) {
        if self.has_journal() {
            let mut journal = self.job.journal.lock();
            journal.steps.push(step);
            journal.outage = None;
        }
    }

    async fn add_result(&self, step: Value) -> Result<(), AgentError> {
        if !self.has_journal() {
            return Ok(());
        }
        {
            let mut journal = self.job.journal.lock();
            journal.steps.push(step);
            journal.call = None;
            journal.decisions = Decisions::default();
        }
        match journal::save(&self.job, Vec::new()).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(stopped()),
            Err(error) => Err(AgentError::new(AgentErrorKind::Other, error)),
        }
    }

    fn outlasts_outage(&self) -> bool {
        self.can_park() && !self.profile().outage_patience.is_zero()
    }

    async fn set_idle(&self, is_idle: bool) {
        if self.has_journal() {
            let id = self.job.original.inbox_id();
            // If this fails, a crash is only blamed less exactly.
            let _ = self.services.store.set_idle(id, is_idle).await;
        }
    }

    fn step(&self, stage: &str, detail: &str) -> EndStep {
        let mut step = self.job.step(stage);
        let secrets = self.services.settings.secrets.clone();
        step.explain(secrets.redact_likely(detail));
        let has_asked = self.has_asked.clone();
        Box::new(move |verdict, detail| {
            if has_asked.initialized() {
                step.end("asked")
            } else if detail.is_empty() {
                step.end(verdict)
            } else {
                step.end_with(verdict, secrets.redact_likely(detail))
            }
        })
    }

    fn observe(&self, hook: TurnHook, detail: Detail) {
        // A call that is dropped while its turn is parked has not ended.
        if !self.has_asked.initialized() {
            self.notify(hook, || detail);
        }
    }

    async fn transform(&self, hook: TurnHook, detail: Detail, original: String) -> String {
        match self.texts(hook, || detail.clone()).await {
            Ok(mut texts) => texts.pop().unwrap_or(original),
            Err(_) => "[This is withheld, because a required check has failed.]".to_owned(),
        }
    }

    fn may_offer(&self, tool: &str) -> bool {
        super::people::may_use_tool(self, self.job.original.source(), tool)
    }

    fn plugin_tools(&self) -> Vec<ToolSpec> {
        self.services.hooks.tools(&self.job.hook_context.profile)
    }

    async fn run_plugin_tool(&self, call: &ToolCall) -> Result<String, String> {
        self.services
            .hooks
            .run_tool(
                &self.job.hook_context,
                &self.scene,
                call,
                self.profile().tool_timeout,
            )
            .await
    }

    async fn clear_tool(&self, call: &mut ToolCall, needs_approval: bool) -> Result<(), String> {
        super::people::check_senders(self, &call.name).await?;
        super::approval::clear(self, call, needs_approval).await?;
        self.consult(Point::ToolStart, || Moment::before(Point::ToolStart, call))
            .await;
        let secrets = &self.services.settings.secrets;
        let summary = secrets.redact_likely(&format!("{} {}", call.name, call.args));
        let summary = excerpt(&summary, CALL_SUMMARY_CHARS);
        let is_repeat = self.has_journal() && self.job.journal.lock().decisions.question.is_some();
        if !is_repeat {
            self.job.notes.lock().turn_log.note_call(summary);
        }
        self.tool_began(call);
        Ok(())
    }

    async fn tool_result(&self, mut ended: ToolResult) -> String {
        self.tool_ended(&ended.call);
        ended.result = self.review_tool(&ended).await;
        let detail = Detail::ToolResult(ended.clone());
        let hook = TurnHook::TransformToolResult;
        let result = self.transform(hook, detail, ended.result).await;
        self.services.settings.masked(&result)
    }

    fn tool_began(&self, call: &ToolCall) {
        self.show_in_console(call);
        let name = self.services.settings.secrets.redact_likely(&call.name);
        let running = &mut self.job.notes.lock().running_tools;
        running.retain(|(id, _)| *id != call.id);
        // An external agent may never report the ends of its calls.
        if running.len() == MAX_RUNNING_TOOLS {
            running.remove(0);
        }
        running.push((call.id.clone(), excerpt(&name, TOOL_NAME_CHARS)));
    }

    fn tool_reported(&self, ended: &ToolResult) {
        self.tool_ended(&ended.call);
        let moment = Moment::after(ended);
        self.consult_in_background(moment.point, || moment);
    }

    async fn brief_subagent(&self, goal: &str) -> Result<Vec<String>, String> {
        let moment = || Moment::at(Point::SubagentStart, Cause::Subagent, goal);
        let effect = self.consult(Point::SubagentStart, moment).await;
        match effect.block.or(effect.halt) {
            Some(reason) => Err(format!("A hook has refused it. {reason}")),
            None => Ok(effect.context),
        }
    }

    async fn review_subagent(&self, report: &str, round: u32) -> Option<String> {
        self.next_message(Moment {
            round,
            ..Moment::at(Point::SubagentStop, Cause::Subagent, report)
        })
        .await
    }

    async fn ask(&self, question: &str, choices: &[String]) -> Result<String, String> {
        let answer = ask_question(self, question, choices).await?;
        let exchange = [
            Entry::new(Role::Assistant, question),
            Entry::new(Role::User, &answer),
        ];
        self.job.notes.lock().turn_log.entries.extend(exchange);
        Ok(answer)
    }

    async fn ask_sudo_password(&self, command: &str) -> Result<lanegate_core::Secret, String> {
        super::sudo::ask_password(self, command).await
    }

    async fn manage_reminders(&self, action: ReminderAction) -> Result<Value, String> {
        super::reminders::manage(self, action).await
    }

    async fn hand_off(&self, reason: &str) -> Result<Value, String> {
        super::people::hand_off(self, reason).await
    }

    fn lead_in(&self, words: &str) {
        self.add_lead_in(words);
        if !words.trim().is_empty() {
            self.report_interim(words);
        }
    }

    fn user_entry(&self, text: &str) -> Entry {
        Entry::new(Role::User, text).with_context(Some(self.context.clone()))
    }

    async fn summarize_history(&self, max_chars: usize) -> Option<Vec<Entry>> {
        // A subagent's history is its own, and is not stored.
        if !self.profile().compresses || self.scene.session_id != self.session_id {
            return None;
        }
        match self.compacted_history(max_chars).await {
            Ok(history) => history,
            Err(error) => {
                tracing::warn!("the history was not summarized: {error}");
                None
            }
        }
    }

    fn take_steered(&self) -> Vec<String> {
        // A schedule's turn leaves no transcript, so a person's message must have its own.
        if self.job.original.is_scheduled() {
            return Vec::new();
        }
        let (ids, texts): (Vec<_>, Vec<_>) = self.job.place.take_steered().into_iter().unzip();
        if !ids.is_empty() {
            self.job
                .step("steer")
                .end_with("taken", format_args!("later messages: {}", ids.len()));
            let mut notes = self.job.notes.lock();
            notes.merged.extend(ids);
            notes
                .turn_log
                .entries
                .extend(texts.iter().map(|text| Entry::new(Role::User, text)));
        }
        texts
            .iter()
            .map(|text| self.services.settings.masked(text))
            .collect()
    }

    fn for_subagent(&self) -> (Arc<dyn TurnHost>, SessionId) {
        let session_id = SessionId::new(format!(
            "{}_sub_{:08x}",
            self.session_id,
            rand::random::<u32>()
        ));
        let scene = Arc::new(Scene {
            session_id: session_id.clone(),
            ..Scene::clone(&self.scene)
        });
        let host = Self {
            scene,
            ..self.clone()
        };
        (Arc::new(host), session_id)
    }

    async fn recall(&self) -> Option<String> {
        self.services
            .store
            .agent_state(self.session_id.clone())
            .await
            .ok()
            .flatten()
    }

    async fn remember(&self, value: &str) {
        let store = &self.services.store;
        let session_id = self.session_id.clone();
        if let Err(error) = store.set_agent_state(session_id, value.to_owned()).await {
            tracing::warn!("the agent's session will not be found after a restart: {error}");
        }
    }
}

fn stopped() -> AgentError {
    AgentError::new(AgentErrorKind::Other, "the turn has been stopped")
}
