//! Firing one event with a made-up message, for `hooks test`.

mod turn;

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{
    Button, ButtonPress, Change, CommandCall, CommandVerdict, FinalizeReason, MessageChange,
    MessageEvent, Outcome, Reply, Scene, SendKind, Session, SessionFinalize, SessionId,
    SessionReset, Startup, Step, ToolCall, TurnEnd, TurnStart, Usage,
};
use lanegate_dialects::Dialect;
use lanegate_hooks::{AdmissionVerdict, Dispatched, Filtered, Occasion, Registry};
use lanegate_plugins::hermes::Event;

pub(crate) struct Sample {
    pub(crate) message: MessageEvent,
    pub(crate) session: Session,
    pub(crate) reason: FinalizeReason,
    /// For the hooks around a tool.
    pub(crate) call: ToolCall,
}

/// Each hook's step, and in words what the gateway would then do. `None` if no event has that name.
pub(crate) async fn rehearse(
    hooks: &Arc<Registry>,
    name: &str,
    sample: Sample,
) -> Option<(Vec<Step>, String)> {
    let Sample {
        message,
        session,
        reason,
        call: tool_call,
    } = sample;
    let (profile, id) = (message.source().profile(), session.id().clone());
    let mut occasion = Occasion {
        inbox_id: Some(message.inbox_id()),
        ..Occasion::without_message(profile)
    };
    let call = |name| CommandCall::new(message.clone(), name, message.text(), true);
    let turn = TurnStart::new(message.clone(), id.clone());
    let next = SessionId::new(format!("{id}_next"));
    let is_new = reason == FinalizeReason::NewSession;
    let end = SessionFinalize::new(
        session.clone(),
        reason,
        reason != FinalizeReason::Shutdown,
        is_new.then(|| next.clone()),
    );

    let result = if let Some(command) = name.strip_prefix('/') {
        let command = hooks.command_name(profile, command)?;
        let reply = hooks
            .run_command(&occasion, call(&command))
            .await
            .ok()
            .flatten();
        reply.map_or_else(
            || "no reply".to_owned(),
            |reply| format!("replies {}", shown(&reply)),
        )
    } else if let Some(command) = name.strip_prefix("command:") {
        let with = |reply: Option<Reply>| {
            reply
                .map(|it| format!(", with the reply {}", shown(&it)))
                .unwrap_or_default()
        };
        match hooks.judge_command(&occasion, call(command), true).await {
            CommandVerdict::Deny { reply, .. } => format!("denied{}", with(reply)),
            CommandVerdict::Handled { reply, .. } => format!("handled{}", with(reply)),
            CommandVerdict::Rewrite { name, args, .. } => format!("it runs as /{name} {args}"),
            _ => "the command runs".to_owned(),
        }
    } else if let Ok(hook) = name.parse() {
        let scene = Scene {
            message: message.clone(),
            session_id: id,
            agent: "model".to_owned(),
        };
        turn::rehearse_in_turn(hooks, &occasion, hook, &Arc::new(scene), tool_call).await
    } else if let Some(point) = Dialect::point_of(name) {
        let scene = Scene {
            message: message.clone(),
            session_id: id,
            agent: "model".to_owned(),
        };
        turn::rehearse_imported(hooks, &occasion, point, &scene, tool_call).await
    } else {
        occasion.only = Some(name.into());
        match Event::named(name)? {
            Event::Dispatch => match hooks.dispatch(&occasion, &message, Duration::MAX).await {
                Dispatched::Unchanged => "the message goes on".to_owned(),
                Dispatched::Rewritten(text) => format!("the message goes on as {text:?}"),
                Dispatched::Skipped => "the message is skipped".to_owned(),
                Dispatched::Denied => "the message is refused".to_owned(),
            },
            Event::Admission => match hooks.admit(&occasion, &message).await {
                AdmissionVerdict::ToAgent => "the message goes to the agent".to_owned(),
                AdmissionVerdict::Handled {
                    reply: Some(reply), ..
                } => {
                    format!("handled, with the reply {}", shown(&reply))
                }
                AdmissionVerdict::Handled { reply: None, .. } => {
                    "handled, with no reply".to_owned()
                }
                AdmissionVerdict::Denied => "the message is refused".to_owned(),
            },
            Event::Send => {
                let route = message.route();
                match hooks
                    .filter_send(
                        &occasion,
                        &[],
                        &route,
                        SendKind::Reply,
                        message.text().into(),
                    )
                    .await
                {
                    Filtered::Passed(reply) => format!("sends {:?}", reply.text()),
                    Filtered::Dropped => "nothing is sent".to_owned(),
                    Filtered::Held(plugin) => {
                        format!("the text is held until the hook of {plugin} works")
                    }
                }
            }
            Event::Finalize => {
                let notices = hooks.finalize(&occasion, &end, Duration::MAX).await;
                format!(
                    "notices: [{}]",
                    Vec::from_iter(notices.iter().map(shown)).join(", ")
                )
            }
            Event::Button => {
                let button = Button::new(message.text(), message.text());
                let (press, mut replies) = (
                    ButtonPress::new(message.clone(), button, Some(session), true),
                    Vec::new(),
                );
                for plugin in hooks.plugin_names(profile) {
                    replies.extend(
                        hooks
                            .press(&occasion, &plugin, &press)
                            .await
                            .into_iter()
                            .flatten()
                            .flatten(),
                    );
                }
                format!(
                    "replies: [{}]",
                    Vec::from_iter(replies.iter().map(shown)).join(", ")
                )
            }
            observed => {
                let changed = |change| {
                    hooks.message_changed(&occasion, &MessageChange::new(message.clone(), change))
                };
                match observed {
                    Event::SessionStart | Event::GatewaySessionStart => {
                        hooks.session_started(&occasion, &session)
                    }
                    Event::TurnStart | Event::GatewayAgentStart => {
                        hooks.turn_started(&occasion, &turn)
                    }
                    Event::TurnEnd | Event::GatewayAgentEnd => {
                        let answer = Some("An answer.".to_owned());
                        let end = TurnEnd::new(
                            turn,
                            "model".to_owned(),
                            Outcome::Replied,
                            answer,
                            Usage::default(),
                        );
                        hooks.turn_ended(&occasion, &end);
                    }
                    Event::Close | Event::GatewaySessionEnd => {
                        hooks.session_closed(&occasion, &end)
                    }
                    Event::Reset | Event::GatewaySessionReset => {
                        hooks.session_reset(
                            &occasion,
                            &SessionReset::new(message.clone(), Some(id), next),
                        );
                    }
                    Event::PlatformEvent => changed(Change::Edited),
                    Event::ReactionAdded => changed(Change::ReactionAdded("👍".to_owned())),
                    Event::ReactionRemoved => changed(Change::ReactionRemoved("👍".to_owned())),
                    Event::Unauthorized => hooks.unauthorized(&occasion, &message),
                    _ => {
                        let startup =
                            Startup::new(false, false, vec![message.source().platform().clone()]);
                        hooks.rehearse_startup(&occasion, &startup);
                    }
                }
                "observed".to_owned()
            }
        }
    };
    hooks.observers_idle().await;
    Some((occasion.trace.take_steps(), result))
}

fn shown(reply: &Reply) -> String {
    let buttons = reply
        .buttons()
        .iter()
        .map(|button| format!(" + button {:?}", button.label()));
    let files = reply
        .files()
        .iter()
        .map(|file| format!(" + file {:?}", file.name()));
    let extras = buttons
        .chain(files)
        .chain(reply.reaction().map(|emoji| format!(" + reaction {emoji}")));
    format!("{:?}{}", reply.text(), extras.collect::<String>())
}
