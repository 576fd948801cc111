//! The hooks inside a turn.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{Detail, Scene, ToolCall, ToolVerdict, TurnEvent, TurnHook};

use crate::hook::Hook;
use crate::{HookFailed, Occasion, Registry};

/// What the `pre_tool_call` hooks say together.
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
    pub fn has_turn_hook(&self, profile: &str, hook: TurnHook) -> bool {
        self.any(profile, |hooks| {
            let names = hooks
                .turn_texts
                .iter()
                .map(|it| &it.name)
                .chain(hooks.turn_observers.iter().map(|it| &it.name));
            names.into_iter().any(|name| **name == *hook.name())
        })
    }

    pub fn observe_turn(
        self: &Arc<Self>,
        occasion: &Occasion,
        hook: TurnHook,
        event: &TurnEvent<Detail>,
    ) {
        self.observe(
            &only(occasion, hook, event),
            event.message().session_key(),
            |hooks| &hooks.turn_observers,
            event,
        );
    }

    /// Runs the `pre_tool_call` hooks in order, until one blocks.
    pub async fn judge_tool(
        &self,
        occasion: &Occasion,
        scene: &Arc<Scene>,
        call: &mut ToolCall,
    ) -> Ruling {
        let (mut ruling, mut block) = (Ruling::Pass, None);
        let of_tool = Occasion {
            tool: Some(call.name.as_str().into()),
            ..occasion.clone()
        };
        for hook in self.guards(&of_tool, |hooks| &hooks.tool_guards).await {
            let (plugin, event) = (&hook.plugin, scene.event(Detail::ToolCall(call.clone())));
            match self.run(&hook, occasion, event, plugin.timeout).await {
                Ok((ToolVerdict::Block { message, .. }, mut step)) => {
                    step.end_with("block", &message);
                    block = block.or(Some(message));
                }
                Ok((
                    ToolVerdict::Ask {
                        message, rule_key, ..
                    },
                    mut step,
                )) => {
                    step.end("ask");
                    // One hook's rule must not let pass what another wants asked.
                    let rule_key = rule_key
                        .filter(|_| matches!(ruling, Ruling::Pass))
                        .map(|key| format!("{}: {key}", plugin.name));
                    ruling = Ruling::Ask { message, rule_key };
                }
                Ok((ToolVerdict::Modify { args, .. }, mut step)) => {
                    step.end("modify");
                    if let Some((own, new)) = call.args.as_object_mut().zip(args.as_object()) {
                        own.extend(new.clone());
                    }
                }
                Ok((_, mut step)) => step.end("pass"),
                Err(HookFailed { denies: true }) => {
                    block = block.or(Some(format!(
                        "The required check `{}` has failed.",
                        plugin.name
                    )))
                }
                Err(_) => {}
            }
            if block.is_some() && !occasion.is_canary {
                break;
            }
        }
        block.map_or(ruling, Ruling::Block)
    }

    /// The texts that the hooks give, in order. Of a transform, only the first. An error if a fail-closed one fails.
    pub async fn turn_texts(
        &self,
        occasion: &Occasion,
        name: TurnHook,
        event: TurnEvent<Detail>,
    ) -> Result<Vec<String>, HookFailed> {
        let mut texts = Vec::new();
        let may_be_blank = matches!(
            name,
            TurnHook::TransformToolResult | TurnHook::TransformTerminalOutput
        );
        for hook in self
            .hooks(&only(occasion, name, &event), Duration::MAX, |hooks| {
                &hooks.turn_texts
            })
            .await
        {
            match self
                .run(&hook, occasion, event.clone(), hook.plugin.timeout)
                .await
            {
                Ok((Some(text), mut step)) if may_be_blank || !text.trim().is_empty() => {
                    step.end(if name.is_transform() {
                        "replace"
                    } else {
                        "context"
                    });
                    texts.push(text);
                }
                Ok((_, mut step)) => step.end("pass"),
                Err(failed @ HookFailed { denies: true }) => return Err(failed),
                Err(_) => {}
            }
            if name.is_transform() && !texts.is_empty() {
                break;
            }
        }
        Ok(texts)
    }
}

fn only(occasion: &Occasion, hook: TurnHook, detail: &Detail) -> Occasion {
    let tool = detail
        .try_as_tool_result_ref()
        .map(|ended| ended.call.name.as_str().into());
    Occasion {
        only: Some(hook.name().into()),
        tool,
        ..occasion.clone()
    }
}
