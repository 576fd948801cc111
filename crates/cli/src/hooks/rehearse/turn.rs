//! Samples of the events that happen inside a turn.

use std::sync::Arc;

use lanegate_core::{
    AgentStep, ApiCall, ApiFailure, ApiReply, Compression, Detail, HumanInput, LlmCall, Scene,
    Streamed, Subagent, TerminalOutput, ToolResult, ToolStatus, TurnHook,
};
use lanegate_hooks::{Conversation, Moment, Point, Ruling};
use serde_json::json;

use super::Rehearsal;

impl Rehearsal<'_> {
    /// Fires the imported hooks of every dialect at this point.
    pub(super) async fn imported_hooks(&self, point: Point) -> String {
        let mut moment = Moment::at(point, point.causes()[0], self.message.text());
        let is_before_tool = matches!(
            point,
            Point::BeforeTool | Point::Permission | Point::ToolStart
        );
        if is_before_tool || point.is_after_tool() {
            moment.tool = Some(self.tool_result());
        }
        let conversation = Arc::new(Conversation::of_turn(&self.scene(), true));
        let effect = self
            .hooks
            .consult(&self.hook_context, &conversation, moment)
            .await;

        let (verdict, reason) = effect.verdict();
        let mut parts = vec![verdict.to_owned(), reason.to_owned()];
        if let Some(args) = &effect.args {
            parts.push(args.to_string());
        }
        parts.extend_from_slice(&effect.context);
        parts.retain(|part| !part.is_empty());
        parts.join(": ")
    }

    pub(super) async fn turn_hook(&self, hook: TurnHook) -> String {
        let scene = Arc::new(self.scene());
        if hook.judges_tools() {
            return self.judge_tool(&scene).await;
        }
        let event = scene.event(self.detail(hook));
        if !hook.gives_text() {
            self.hooks.observe_turn(&self.hook_context, hook, &event);
            return "observed".to_owned();
        }
        let Ok(texts) = self.hooks.turn_texts(&self.hook_context, hook, event).await else {
            return "refused".to_owned();
        };
        let text = texts.join("\n\n");
        if text.is_empty() {
            "nothing changes".to_owned()
        } else if hook.is_transform() {
            format!("replaced by {text:?}")
        } else {
            format!("the prompt gains {text:?}")
        }
    }

    async fn judge_tool(&self, scene: &Arc<Scene>) -> String {
        let mut call = self.call.clone();
        match self
            .hooks
            .judge_tool(&self.hook_context, scene, &mut call)
            .await
        {
            Ruling::Pass => format!("{} goes on to any approval, with {}", call.name, call.args),
            Ruling::Ask { message, .. } => format!("a person is asked: {message:?}"),
            Ruling::Block(message) => format!("blocked: {message:?}"),
        }
    }

    fn scene(&self) -> Scene {
        Scene {
            message: self.message.clone(),
            session_id: self.session.id().clone(),
            agent: "model".to_owned(),
        }
    }

    fn tool_result(&self) -> ToolResult {
        let mut result = ToolResult::default();
        result.call = self.call.clone();
        result.result = json!({ "output": self.message.text() }).to_string();
        result.status = ToolStatus::Ok;
        result
    }

    /// What the hook is given, with the message's text wherever a text is needed.
    fn detail(&self, hook: TurnHook) -> Detail {
        let text = self.message.text().to_owned();
        match hook {
            TurnHook::ToolRequest | TurnHook::PreToolCall => Detail::ToolCall(self.call.clone()),
            TurnHook::PostToolCall | TurnHook::TransformToolResult => {
                Detail::ToolResult(self.tool_result())
            }
            TurnHook::TransformTerminalOutput => {
                let mut terminal = TerminalOutput::default();
                terminal.command = text.clone();
                terminal.output = text;
                Detail::TerminalOutput(terminal)
            }
            TurnHook::OnSystemPrompt
            | TurnHook::PreLlmCall
            | TurnHook::TransformLlmOutput
            | TurnHook::PostLlmCall => {
                let mut call = LlmCall::default();
                call.user_message = text.clone();
                if hook != TurnHook::PreLlmCall {
                    call.response = Some(text);
                }
                Detail::LlmCall(call)
            }
            TurnHook::PreApiRequest | TurnHook::PostApiRequest | TurnHook::ApiRequestError => {
                Detail::ApiCall(api_call(hook, text))
            }
            TurnHook::PreAuxiliaryCall | TurnHook::PostAuxiliaryCall => {
                Detail::AuxiliaryCall("compression", api_call(hook, text))
            }
            TurnHook::OnStreamStart
            | TurnHook::OnStreamDelta
            | TurnHook::OnStreamEnd
            | TurnHook::OnInterimMessage => Detail::Streamed(Streamed {
                iteration: 1,
                provider: "openai".to_owned(),
                text,
                ..Streamed::default()
            }),
            TurnHook::SubagentStart | TurnHook::SubagentStop => {
                let mut subagent = Subagent::default();
                subagent.goal = text;
                if hook == TurnHook::SubagentStop {
                    subagent.status = Some("completed".to_owned());
                }
                Detail::Subagent(subagent)
            }
            TurnHook::PreApprovalRequest | TurnHook::OnHumanInputRequest => {
                let mut input = HumanInput::default();
                input.prompt = text;
                Detail::HumanInput(input)
            }
            TurnHook::PostApprovalResponse | TurnHook::OnHumanInputResolved => {
                let mut input = HumanInput::default();
                input.prompt = text;
                input.outcome = Some("once".to_owned());
                Detail::HumanInput(input)
            }
            TurnHook::AgentStep => {
                let mut step = AgentStep::default();
                step.iteration = 1;
                step.calls = vec![self.call.clone()];
                Detail::AgentStep(step)
            }
            TurnHook::SessionCompress => {
                let mut compression = Compression::default();
                compression.summary = text;
                compression.count = 1;
                Detail::Compression(compression)
            }
        }
    }
}

fn api_call(hook: TurnHook, text: String) -> ApiCall {
    let mut call = ApiCall::default();
    call.provider = "openai".to_owned();
    call.model = "model".to_owned();
    call.body = json!({ "model": "model", "messages": [{ "role": "user", "content": text }] });
    if matches!(hook, TurnHook::PostApiRequest | TurnHook::PostAuxiliaryCall) {
        let mut reply = ApiReply::default();
        reply.text = text;
        call.reply = Some(reply);
    }
    if hook == TurnHook::ApiRequestError {
        let mut failure = ApiFailure::default();
        failure.status = Some(404);
        failure.reason = "model_not_found".to_owned();
        call.failure = Some(failure);
    }
    call
}
