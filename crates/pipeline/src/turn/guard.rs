//! Asks the hooks about a tool call. Real calls and canaries, which only test the hooks, take the
//! same path.

use std::sync::Arc;

use lanegate_core::{MessageEvent, Scene, Session, Step, ToolCall};
use lanegate_hooks::{Conversation, Effect, HookContext, Moment, Point, Ruling};

use crate::{ApprovalMode, Services};

/// What the hooks have decided about a tool call.
#[derive(Debug)]
pub enum Fate {
    Refused(String),
    Runs,
    NeedsApproval {
        /// Set if a hook asks for the approval. It is the reason that the person is shown.
        by_hook: Option<String>,
        rule_key: Option<String>,
    },
}

/// How a turn or a canary reaches the imported hooks.
pub(super) trait Caller: Sync {
    async fn consult(&self, point: Point, call: &ToolCall) -> Effect;
}

/// Plugins and shell hooks come first, then imported hooks. Each may change the call.
pub(super) async fn judge(
    services: &Services,
    hook_context: &HookContext,
    scene: &Arc<Scene>,
    caller: &impl Caller,
    call: &mut ToolCall,
    needs_approval: bool,
) -> Fate {
    let ruling = services.hooks.judge_tool(hook_context, scene, call).await;
    let is_settled = matches!(ruling, Ruling::Block(_)) && !hook_context.is_canary;
    let effect = if is_settled {
        Effect::default()
    } else {
        caller.consult(Point::BeforeTool, call).await
    };
    if let Some(args) = effect.args {
        call.args = args;
    }
    let has_approvals =
        services.settings.profile(&hook_context.profile).approvals != ApprovalMode::Off;
    match (ruling, effect.halt.or(effect.block), effect.ask) {
        (Ruling::Block(reason), ..) | (_, Some(reason), _) => refused(reason),
        (Ruling::Ask { message, rule_key }, _, None) => Fate::NeedsApproval {
            by_hook: Some(message),
            rule_key,
        },
        (.., Some(message)) => Fate::NeedsApproval {
            by_hook: Some(message),
            rule_key: None,
        },
        _ if needs_approval && has_approvals && !effect.allows => Fate::NeedsApproval {
            by_hook: None,
            rule_key: None,
        },
        _ => Fate::Runs,
    }
}

/// Lets imported hooks answer before a person is asked. They cannot allow what another hook wants a
/// person to see.
pub(super) async fn answer_by_hook(
    caller: &impl Caller,
    call: &mut ToolCall,
    is_by_hook: bool,
) -> Option<Fate> {
    let effect = caller.consult(Point::Permission, call).await;
    if let Some(reason) = effect.halt.or(effect.block) {
        return Some(refused(reason));
    }
    if !effect.allows || is_by_hook {
        return None;
    }
    if let Some(args) = effect.args {
        call.args = args;
    }
    Some(Fate::Runs)
}

fn refused(reason: String) -> Fate {
    Fate::Refused(if reason.trim().is_empty() {
        "A hook has blocked this call.".to_owned()
    } else {
        reason
    })
}

struct Canary<'a> {
    services: &'a Services,
    hook_context: HookContext,
    conversation: Arc<Conversation>,
}

impl Caller for Canary<'_> {
    async fn consult(&self, point: Point, call: &ToolCall) -> Effect {
        self.services
            .hooks
            .consult(
                &self.hook_context,
                &self.conversation,
                Moment::before(point, call),
            )
            .await
    }
}

/// Shows a call to every guard without running it, and goes on even after one has blocked it.
/// Returns each guard's step, the decision, and the call as the guards have left it.
pub async fn canary(
    services: &Services,
    message: MessageEvent,
    session: &Session,
    mut call: ToolCall,
) -> (Vec<Step>, Fate, ToolCall) {
    let profile = services.settings.profile(message.source().profile());
    let hook_context = HookContext {
        inbox_id: Some(message.inbox_id()),
        is_canary: true,
        ..HookContext::without_message(&profile.name)
    };
    let scene = Arc::new(Scene {
        message,
        session_id: session.id().clone(),
        agent: profile.agent.name().to_owned(),
    });
    let conversation = Arc::new(Conversation::of_turn(
        &scene,
        profile.approvals != ApprovalMode::Off,
    ));
    let canary = Canary {
        services,
        hook_context,
        conversation,
    };
    let needs_approval = !matches!(
        &*call.name,
        "read_file" | "clarify" | "delegate_task" | "cronjob"
    );

    let mut fate = judge(
        services,
        &canary.hook_context,
        &scene,
        &canary,
        &mut call,
        needs_approval,
    )
    .await;
    if let Fate::NeedsApproval { by_hook, .. } = &fate {
        fate = answer_by_hook(&canary, &mut call, by_hook.is_some())
            .await
            .unwrap_or(fate);
    }
    (canary.hook_context.trace.take_steps(), fate, call)
}
