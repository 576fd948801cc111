//! The hooks inside a turn.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{Detail, Scene, ToolCall, ToolVerdict, TurnEvent, TurnHook};

use crate::{HookContext, HookFailed, Registry};

/// The combined verdict of the `pre_tool_call` hooks.
#[derive(Debug)]
pub enum Ruling {
    Pass,
    Ask {
        message: String,
        rule_key: Option<String>,
    },
    Block(String),
}

impl Registry {
    /// Whether any plugin of the profile has this hook, as an observer or to give a text.
    pub fn has_turn_hook(&self, profile: &str, hook: TurnHook) -> bool {
        self.any(profile, |hooks| {
            let texts = hooks.turn_texts.iter().map(|callback| &callback.name);
            let observers = hooks.turn_observers.iter().map(|callback| &callback.name);
            texts.chain(observers).any(|name| **name == *hook.name())
        })
    }

    /// Queues an event of a turn for the observers that registered `hook`.
    pub fn observe_turn(
        self: &Arc<Self>,
        hook_context: &HookContext,
        hook: TurnHook,
        event: &TurnEvent<Detail>,
    ) {
        let hook_context = narrowed_to(hook_context, hook, event);
        let key = event.message().session_key();
        self.observe(&hook_context, key, |hooks| &hooks.turn_observers, event);
    }

    /// Runs the `pre_tool_call` hooks in order, until one blocks. They may change the arguments in
    /// `call`.
    pub async fn judge_tool(
        &self,
        hook_context: &HookContext,
        scene: &Arc<Scene>,
        call: &mut ToolCall,
    ) -> Ruling {
        let mut ruling = Ruling::Pass;
        let mut block = None;
        let with_tool = HookContext {
            tool: Some(call.name.as_str().into()),
            ..hook_context.clone()
        };
        let mut hooks = self.guards(&with_tool, |hooks| &hooks.tool_guards).await;
        // Every guard must judge the arguments that middleware has left.
        hooks.sort_by_key(|hook| *hook.name != *TurnHook::ToolRequest.name());
        for hook in hooks {
            let plugin = &hook.plugin;
            let event = scene.event(Detail::ToolCall(call.clone()));
            match self.run(&hook, hook_context, event, plugin.timeout).await {
                Ok((verdict, mut step)) => match verdict {
                    ToolVerdict::Block { message, .. } => {
                        step.end_with("block", &message);
                        block.get_or_insert(message);
                    }
                    ToolVerdict::Ask {
                        message, rule_key, ..
                    } => {
                        step.end("ask");
                        // If several hooks ask, no rule applies. An approval that was saved under
                        // one hook's rule must not answer for another hook.
                        let rule_key = match ruling {
                            Ruling::Pass => rule_key.map(|key| format!("{}: {key}", plugin.name)),
                            _ => None,
                        };
                        ruling = Ruling::Ask { message, rule_key };
                    }
                    ToolVerdict::Modify { args, .. } => {
                        step.end("modify");
                        if *hook.name == *TurnHook::ToolRequest.name() {
                            call.args = args;
                        } else if let Some(current) = call.args.as_object_mut()
                            && let Some(changes) = args.as_object()
                        {
                            current.extend(changes.clone());
                        }
                    }
                    _ => step.end("pass"),
                },
                Err(HookFailed { denies: true, .. }) => {
                    let message = format!("The required check `{}` has failed.", plugin.name);
                    block.get_or_insert(message);
                }
                Err(_) => {}
            }
            if block.is_some() && !hook_context.is_canary {
                break;
            }
        }
        match block {
            Some(message) => Ruling::Block(message),
            None => ruling,
        }
    }

    /// Runs the hooks that give a text, and returns their texts in order.
    ///
    /// For a transform, only the first text counts. It is an error if a fail-closed hook fails.
    pub async fn turn_texts(
        &self,
        hook_context: &HookContext,
        name: TurnHook,
        event: TurnEvent<Detail>,
    ) -> Result<Vec<String>, HookFailed> {
        let may_be_blank = matches!(
            name,
            TurnHook::TransformToolResult | TurnHook::TransformTerminalOutput
        );
        let narrowed = narrowed_to(hook_context, name, &event);
        let hooks = self
            .hooks(&narrowed, Duration::MAX, |hooks| &hooks.turn_texts)
            .await;
        let mut texts = Vec::new();
        for hook in hooks {
            let timeout = hook.plugin.timeout;
            match self.run(&hook, hook_context, event.clone(), timeout).await {
                Ok((Some(text), mut step)) if may_be_blank || !text.trim().is_empty() => {
                    texts.push(text);
                    if name.is_transform() {
                        step.end("replace");
                        break;
                    }
                    step.end("context");
                }
                Ok((_, mut step)) => step.end("pass"),
                Err(failed) if failed.denies => return Err(failed),
                Err(_) => {}
            }
        }
        Ok(texts)
    }
}

/// A copy of `hook_context` that selects only the callbacks for `hook`, and among shell hooks only
/// those that match the event's tool.
fn narrowed_to(hook_context: &HookContext, hook: TurnHook, detail: &Detail) -> HookContext {
    let tool = detail
        .try_as_tool_result_ref()
        .map(|ended| ended.call.name.as_str().into());
    HookContext {
        only: Some(hook.name().into()),
        tool,
        ..hook_context.clone()
    }
}
