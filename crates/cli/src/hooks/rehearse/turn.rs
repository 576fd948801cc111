//! Made-up events from inside a turn.

use std::sync::Arc;

use lanegate_core::{
    AgentStep, ApiCall, ApiFailure, ApiReply, Compression, Detail, HumanInput, LlmCall, Scene,
    Subagent, TerminalOutput, ToolCall, ToolResult, ToolStatus, TurnHook,
};
use lanegate_hooks::{Conversation, Moment, Occasion, Point, Registry, Ruling};
use lanegate_util::made;
use serde_json::json;

/// Fires the imported hooks of every dialect at that point.
pub(super) async fn rehearse_imported(
    hooks: &Arc<Registry>,
    occasion: &Occasion,
    point: Point,
    scene: &Scene,
    call: ToolCall,
) -> String {
    let (text, mut moment) = (
        scene.message.text(),
        Moment::at(point, point.causes()[0], scene.message.text()),
    );
    if matches!(
        point,
        Point::BeforeTool | Point::Permission | Point::ToolStart
    ) || point.is_after_tool()
    {
        moment.tool = detail(TurnHook::PostToolCall, text.to_owned(), call).try_as_tool_result();
    }
    let effect = hooks
        .consult(
            occasion,
            &Arc::new(Conversation::of_turn(scene, true)),
            moment,
        )
        .await;
    let (verdict, words) = effect.verdict();
    let more = [words.to_owned()]
        .into_iter()
        .chain(effect.args.iter().map(ToString::to_string))
        .chain(effect.context.clone());
    more.filter(|text| !text.is_empty())
        .fold(verdict.to_owned(), |all, text| format!("{all}: {text}"))
}

pub(super) async fn rehearse_in_turn(
    hooks: &Arc<Registry>,
    occasion: &Occasion,
    hook: TurnHook,
    scene: &Arc<Scene>,
    mut call: ToolCall,
) -> String {
    if hook == TurnHook::PreToolCall {
        return match hooks.judge_tool(occasion, scene, &mut call).await {
            Ruling::Pass => {
                format!("{} goes on to any approval, with {}", call.name, call.args)
            }
            Ruling::Ask { message, .. } => format!("a person is asked: {message:?}"),
            Ruling::Block(message) => format!("blocked: {message:?}"),
        };
    }
    let event = scene.event(detail(hook, scene.message.text().to_owned(), call));
    if !hook.gives_text() {
        hooks.observe_turn(occasion, hook, &event);
        return "observed".to_owned();
    }
    match hooks
        .turn_texts(occasion, hook, event)
        .await
        .map(|texts| texts.join("\n\n"))
    {
        Err(_) => "refused".to_owned(),
        Ok(text) if text.is_empty() => "nothing changes".to_owned(),
        Ok(text) => {
            format!(
                "{} {text:?}",
                if hook.is_transform() {
                    "replaced by"
                } else {
                    "the prompt gains"
                }
            )
        }
    }
}

fn detail(hook: TurnHook, text: String, call: ToolCall) -> Detail {
    use TurnHook as Hook;
    match hook {
        Hook::PreToolCall => Detail::ToolCall(call),
        Hook::PostToolCall | Hook::TransformToolResult => {
            Detail::ToolResult(made(|it: &mut ToolResult| {
                (it.call, it.result, it.status) =
                    (call, json!({ "output": text }).to_string(), ToolStatus::Ok)
            }))
        }
        Hook::TransformTerminalOutput => Detail::TerminalOutput(made(|it: &mut TerminalOutput| {
            (it.command, it.output) = (text.clone(), text)
        })),
        Hook::PreLlmCall | Hook::TransformLlmOutput | Hook::PostLlmCall => {
            Detail::LlmCall(made(|it: &mut LlmCall| {
                (it.user_message, it.response) =
                    (text.clone(), (hook != Hook::PreLlmCall).then_some(text))
            }))
        }
        Hook::PreApiRequest | Hook::PostApiRequest | Hook::ApiRequestError => {
            Detail::ApiCall(made(|it: &mut ApiCall| {
                (it.provider, it.model) = ("openai".to_owned(), "model".to_owned());
                it.body =
                    json!({ "model": "model", "messages": [{ "role": "user", "content": text }] });
                it.reply = (hook == Hook::PostApiRequest)
                    .then(|| made(|reply: &mut ApiReply| reply.text = text));
                let gone = |failure: &mut ApiFailure| {
                    (failure.status, failure.reason) = (Some(404), "model_not_found".to_owned())
                };
                it.failure = (hook == Hook::ApiRequestError).then(|| made(gone));
            }))
        }
        Hook::SubagentStart | Hook::SubagentStop => Detail::Subagent(made(|it: &mut Subagent| {
            (it.goal, it.status) = (
                text,
                (hook == Hook::SubagentStop).then(|| "completed".to_owned()),
            )
        })),
        Hook::PreApprovalRequest | Hook::OnHumanInputRequest => {
            Detail::HumanInput(made(|it: &mut HumanInput| it.prompt = text))
        }
        Hook::PostApprovalResponse | Hook::OnHumanInputResolved => {
            Detail::HumanInput(made(|it: &mut HumanInput| {
                (it.prompt, it.outcome) = (text, Some("once".to_owned()))
            }))
        }
        Hook::AgentStep => Detail::AgentStep(made(|it: &mut AgentStep| {
            (it.iteration, it.calls) = (1, vec![call])
        })),
        Hook::SessionCompress => Detail::Compression(made(|it: &mut Compression| {
            (it.summary, it.count) = (text, 1)
        })),
    }
}
