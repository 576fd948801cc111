//! Fires one event with a sample message, for `hooks test`. Each method here returns a description
//! of what the gateway would do next.

mod turn;

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{
    Button, ButtonPress, Change, CommandCall, CommandVerdict, FinalizeReason, MessageChange,
    MessageEvent, Outcome, Reply, SendKind, Session, SessionFinalize, SessionId, SessionReset,
    Startup, Step, Timer, ToolCall, TurnEnd, TurnStart, Usage, UserErase,
};
use lanegate_dialects::Dialect;
use lanegate_hooks::{AdmissionVerdict, Dispatched, Filtered, HookContext, Registry};
use lanegate_plugins::hermes::Event;
use lanegate_util::Millis;

use super::sample::Sample;

struct Rehearsal<'a> {
    hooks: &'a Arc<Registry>,
    hook_context: HookContext,
    message: MessageEvent,
    session: Session,
    call: ToolCall,
    /// Why the session ends, for the events at its end.
    reason: FinalizeReason,
}

/// Returns each hook's step and what the gateway would then do, or `None` if no event has the name.
pub(super) async fn rehearse(
    hooks: &Arc<Registry>,
    name: &str,
    sample: Sample,
    reason: FinalizeReason,
) -> Option<(Vec<Step>, String)> {
    let mut rehearsal = Rehearsal {
        hooks,
        hook_context: HookContext {
            inbox_id: Some(sample.message.inbox_id()),
            ..HookContext::without_message(sample.message.source().profile())
        },
        message: sample.message,
        session: sample.session,
        call: sample.call,
        reason,
    };
    let result = if let Some(command) = name.strip_prefix('/') {
        rehearsal.run_command(command).await?
    } else if let Some(command) = name.strip_prefix("command:") {
        rehearsal.judge_command(command).await
    } else if let Ok(hook) = name.parse() {
        rehearsal.turn_hook(hook).await
    } else if let Some(point) = Dialect::point_of(name) {
        rehearsal.imported_hooks(point).await
    } else {
        rehearsal.hook_context.only = Some(name.into());
        rehearsal.event(Event::named(name)?).await
    };
    hooks.observers_idle().await;
    Some((rehearsal.hook_context.trace.take_steps(), result))
}

impl Rehearsal<'_> {
    /// Returns `None` if no plugin has the command.
    async fn run_command(&self, name: &str) -> Option<String> {
        let name = self.hooks.command_name(self.profile(), name)?;
        let call = self.command_call(&name);
        Some(
            match self.hooks.run_command(&self.hook_context, call).await {
                Ok(Some(reply)) => format!("replies {}", describe(&reply)),
                _ => "no reply".to_owned(),
            },
        )
    }

    async fn judge_command(&self, name: &str) -> String {
        let with_reply = |verdict: &str, reply: Option<Reply>| match reply {
            Some(reply) => format!("{verdict}, with the reply {}", describe(&reply)),
            None => verdict.to_owned(),
        };
        let call = self.command_call(name);
        match self
            .hooks
            .judge_command(&self.hook_context, call, true)
            .await
        {
            CommandVerdict::Deny { reply, .. } => with_reply("denied", reply),
            CommandVerdict::Handled { reply, .. } => with_reply("handled", reply),
            CommandVerdict::Rewrite { name, args, .. } => format!("it runs as /{name} {args}"),
            _ => "the command runs".to_owned(),
        }
    }

    async fn event(&self, event: Event) -> String {
        match event {
            Event::Dispatch => self.dispatch().await,
            Event::Admission => self.admit().await,
            Event::Send => self.send().await,
            Event::Finalize => self.finalize().await,
            Event::Button => self.press().await,
            Event::PreCommand => self.judge_command("status").await,
            Event::Timer => self.fire_timer().await,
            Event::UserErase => self.erase_user().await,
            event => {
                self.notify_observers(event);
                "observed".to_owned()
            }
        }
    }

    async fn dispatch(&self) -> String {
        let hooks = self.hooks;
        match hooks
            .dispatch(&self.hook_context, &self.message, Duration::MAX)
            .await
        {
            Dispatched::Unchanged => "the message goes on".to_owned(),
            Dispatched::Rewritten(text) => format!("the message goes on as {text:?}"),
            Dispatched::Skipped => "the message is skipped".to_owned(),
            Dispatched::Denied => "the message is refused".to_owned(),
        }
    }

    async fn admit(&self) -> String {
        match self.hooks.admit(&self.hook_context, &self.message).await {
            AdmissionVerdict::ToAgent => "the message goes to the agent".to_owned(),
            AdmissionVerdict::Handled { reply, .. } => match reply {
                Some(reply) => format!("handled, with the reply {}", describe(&reply)),
                None => "handled, with no reply".to_owned(),
            },
            AdmissionVerdict::Denied => "the message is refused".to_owned(),
        }
    }

    async fn send(&self) -> String {
        let route = self.message.route();
        let reply = self.message.text().into();
        let filtered = self
            .hooks
            .filter_send(&self.hook_context, &[], &route, SendKind::Reply, reply)
            .await;
        match filtered {
            Filtered::Passed(reply) => format!("sends {:?}", reply.text()),
            Filtered::Dropped => "nothing is sent".to_owned(),
            Filtered::Held(plugin) => format!("the text is held until the hook of {plugin} works"),
        }
    }

    async fn finalize(&self) -> String {
        let end = self.session_end();
        let finalized = self
            .hooks
            .finalize(&self.hook_context, &end, Duration::MAX)
            .await;
        format!("notices: {}", describe_all(&finalized.notices))
    }

    async fn press(&self) -> String {
        let text = self.message.text();
        let button = Button::new(text, text);
        let session = Some(self.session.clone());
        let press = ButtonPress::new(self.message.clone(), button, session, true);
        let mut replies = Vec::new();
        for plugin in self.hooks.plugin_names(self.profile()) {
            if let Ok(Some(more)) = self.hooks.press(&self.hook_context, &plugin, &press).await {
                replies.extend(more);
            }
        }
        format!("replies: {}", describe_all(&replies))
    }

    /// The sample's text is the timer's key, and its route is the value.
    async fn fire_timer(&self) -> String {
        let key = self.message.text().to_owned();
        let value = serde_json::json!(self.message.route()).to_string();
        let mut timer = Timer::new(key, "sample".to_owned(), Millis::now(), value);
        timer.attempt = 1;
        let mut result = "the timer is done";
        for plugin in self.hooks.plugin_names(self.profile()) {
            let fired = self.hooks.fire_timer(&self.hook_context, &plugin, &timer);
            if fired.await.is_err() {
                result = "the timer fires again later";
            }
        }
        result.to_owned()
    }

    /// The person is made up, because a plugin may really delete what it has under their id.
    async fn erase_user(&self) -> String {
        let platform = self.message.source().platform().clone();
        let person = UserErase::new(platform, "nobody".to_owned(), Vec::new(), Vec::new());
        if self.hooks.erase_user(&person).await.is_empty() {
            "the person is erased".to_owned()
        } else {
            "the erasure must be repeated".to_owned()
        }
    }

    fn notify_observers(&self, event: Event) {
        let hooks = self.hooks;
        let hook_context = &self.hook_context;
        let change_message = |change| {
            let change = MessageChange::new(self.message.clone(), change);
            hooks.message_changed(hook_context, &change);
        };
        match event {
            Event::SessionStart | Event::GatewaySessionStart => {
                hooks.session_started(hook_context, &self.session);
            }
            Event::TurnStart | Event::GatewayAgentStart => {
                hooks.turn_started(hook_context, &self.turn_start());
            }
            Event::TurnEnd | Event::GatewayAgentEnd => {
                hooks.turn_ended(hook_context, &self.turn_end(Outcome::Replied))
            }
            Event::LoopStopped => {
                hooks.turn_ended(hook_context, &self.turn_end(Outcome::Cancelled))
            }
            Event::Close | Event::GatewaySessionEnd => {
                hooks.session_closed(hook_context, &self.session_end());
            }
            Event::Reset | Event::GatewaySessionReset => {
                let old = Some(self.session.id().clone());
                let reset = SessionReset::new(self.message.clone(), old, self.next_session_id());
                hooks.session_reset(hook_context, &reset);
            }
            Event::PlatformEvent => change_message(Change::Edited),
            Event::ReactionAdded => change_message(Change::ReactionAdded("👍".to_owned())),
            Event::ReactionRemoved => change_message(Change::ReactionRemoved("👍".to_owned())),
            Event::Unauthorized => hooks.unauthorized(hook_context, &self.message),
            _ => {
                let platforms = vec![self.message.source().platform().clone()];
                hooks.rehearse_startup(hook_context, &Startup::new(false, false, platforms));
            }
        }
    }

    fn profile(&self) -> &str {
        self.message.source().profile()
    }

    fn command_call(&self, name: &str) -> CommandCall {
        CommandCall::new(self.message.clone(), name, self.message.text(), true)
    }

    fn turn_start(&self) -> TurnStart {
        TurnStart::new(self.message.clone(), self.session.id().clone())
    }

    fn turn_end(&self, outcome: Outcome) -> TurnEnd {
        TurnEnd::new(
            self.turn_start(),
            "model".to_owned(),
            outcome,
            Some("An answer.".to_owned()),
            Usage::default(),
        )
    }

    fn next_session_id(&self) -> SessionId {
        SessionId::new(format!("{}_next", self.session.id()))
    }

    fn session_end(&self) -> SessionFinalize {
        let is_final = self.reason != FinalizeReason::Shutdown;
        let next = (self.reason == FinalizeReason::NewSession).then(|| self.next_session_id());
        SessionFinalize::new(self.session.clone(), self.reason, is_final, next)
    }
}

fn describe(reply: &Reply) -> String {
    let mut text = format!("{:?}", reply.text());
    for button in reply.buttons() {
        text += &format!(" + button {:?}", button.label());
    }
    for file in reply.files() {
        text += &format!(" + file {:?}", file.name());
    }
    if let Some(emoji) = reply.reaction() {
        text += &format!(" + reaction {emoji}");
    }
    text
}

fn describe_all(replies: &[Reply]) -> String {
    let described: Vec<_> = replies.iter().map(describe).collect();
    format!("[{}]", described.join(", "))
}
