//! A plugin's hooks inside a turn, and its tools.

use std::sync::Arc;

use serde_json::Value;

use crate::registered::{Call, Callback, PluginTool};
use crate::{
    AgentStep, ApiCall, Compression, Context, Detail, HookResult, Hooks, HumanInput, LlmCall,
    Subagent, TerminalOutput, ToolCall, ToolResult, ToolSpec, ToolVerdict, TurnEvent, TurnHook,
};

impl Hooks {
    /// Gives the agent a tool. `parameters` is the JSON Schema of its arguments. The model gets the
    /// text that `handler` returns, or its error. A name has up to 64 letters, digits, `_` and `-`.
    ///
    /// ```
    /// # use lanegate_core::Hooks;
    /// # fn register(hooks: &mut Hooks) {
    /// let schema = serde_json::json!({
    ///     "type": "object",
    ///     "properties": { "key": { "type": "string" } },
    /// });
    /// hooks
    ///     .tool("recall", "Look up a stored note", schema, |call, ctx| async move {
    ///         let note = ctx.state().get(call.arg("key").ok_or("`key` is missing")?).await?;
    ///         Ok(note.unwrap_or_default())
    ///     })
    ///     .read_only();
    /// # }
    /// ```
    pub fn tool<F>(
        &mut self,
        name: &str,
        description: &str,
        parameters: Value,
        handler: impl Fn(TurnEvent<ToolCall>, Context) -> F + Send + Sync + 'static,
    ) -> ToolOptions<'_>
    where
        F: Future<Output = HookResult<String>> + Send + 'static,
    {
        let handler = Callback {
            name: "tool".into(),
            ..typed(TurnHook::PreToolCall, Detail::try_as_tool_call_ref, handler)
        };
        let spec = ToolSpec::new(name, description, parameters);
        let tool = self.registered.tools.push_mut(PluginTool { spec, handler });
        ToolOptions(&mut tool.spec)
    }

    /// Runs for each tool call, before any approval. It may block the call, change its arguments,
    /// or require a person's approval.
    ///
    /// ```
    /// # use lanegate_core::{Hooks, ToolVerdict};
    /// # fn register(hooks: &mut Hooks) {
    /// hooks.pre_tool_call(|call, _| async move {
    ///     let command = call.arg("command").unwrap_or_default();
    ///     if call.name == "terminal" && command.contains("--force") {
    ///         return Ok(ToolVerdict::block("--force is not allowed here."));
    ///     }
    ///     Ok(ToolVerdict::Pass)
    /// });
    /// # }
    /// ```
    pub fn pre_tool_call<F>(
        &mut self,
        hook: impl Fn(TurnEvent<ToolCall>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult<ToolVerdict>> + Send + 'static,
    {
        self.registered.tool_guards.push(typed(
            TurnHook::PreToolCall,
            Detail::try_as_tool_call_ref,
            hook,
        ));
    }

    /// May replace the output of a terminal command. The first hook that returns a text wins.
    pub fn transform_terminal_output<F>(
        &mut self,
        hook: impl Fn(TurnEvent<TerminalOutput>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult<Option<String>>> + Send + 'static,
    {
        self.registered.turn_texts.push(typed(
            TurnHook::TransformTerminalOutput,
            Detail::try_as_terminal_output_ref,
            hook,
        ));
    }

    /// May replace the result that the model gets for a tool call. The first hook that returns a
    /// text wins.
    pub fn transform_tool_result<F>(
        &mut self,
        hook: impl Fn(TurnEvent<ToolResult>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult<Option<String>>> + Send + 'static,
    {
        self.registered.turn_texts.push(typed(
            TurnHook::TransformToolResult,
            Detail::try_as_tool_result_ref,
            hook,
        ));
    }

    /// Runs before each turn. A text that it returns is added to the system prompt.
    ///
    /// Return the same text throughout a session, or the provider cannot cache the conversation.
    /// What changes belongs in [`pre_llm_call`](Self::pre_llm_call).
    pub fn on_system_prompt<F>(
        &mut self,
        hook: impl Fn(TurnEvent<LlmCall>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult<Option<String>>> + Send + 'static,
    {
        self.registered.turn_texts.push(typed(
            TurnHook::OnSystemPrompt,
            Detail::try_as_llm_call_ref,
            hook,
        ));
    }

    /// Runs once before each turn. A text that it returns is added to the prompt, but not to the
    /// transcript.
    pub fn pre_llm_call<F>(
        &mut self,
        hook: impl Fn(TurnEvent<LlmCall>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult<Option<String>>> + Send + 'static,
    {
        self.registered.turn_texts.push(typed(
            TurnHook::PreLlmCall,
            Detail::try_as_llm_call_ref,
            hook,
        ));
    }

    /// May replace a turn's answer. The first hook that returns a text that is not blank wins.
    /// While such a hook is registered, answers do not stream.
    pub fn transform_llm_output<F>(
        &mut self,
        hook: impl Fn(TurnEvent<LlmCall>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult<Option<String>>> + Send + 'static,
    {
        self.registered.turn_texts.push(typed(
            TurnHook::TransformLlmOutput,
            Detail::try_as_llm_call_ref,
            hook,
        ));
    }

    /// Observes the end of each tool call, blocked ones too.
    pub fn post_tool_call<F>(
        &mut self,
        hook: impl Fn(TurnEvent<ToolResult>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::PostToolCall,
            Detail::try_as_tool_result_ref,
            hook,
        ));
    }

    /// Observes each turn that has an answer, after any transform.
    pub fn post_llm_call<F>(
        &mut self,
        hook: impl Fn(TurnEvent<LlmCall>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::PostLlmCall,
            Detail::try_as_llm_call_ref,
            hook,
        ));
    }

    /// Observes each attempt at a request to the model.
    pub fn pre_api_request<F>(
        &mut self,
        hook: impl Fn(TurnEvent<ApiCall>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::PreApiRequest,
            Detail::try_as_api_call_ref,
            hook,
        ));
    }

    /// Observes each request to the model that succeeds.
    pub fn post_api_request<F>(
        &mut self,
        hook: impl Fn(TurnEvent<ApiCall>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::PostApiRequest,
            Detail::try_as_api_call_ref,
            hook,
        ));
    }

    /// Observes each failed attempt at a request to the model, even if a retry then succeeds.
    pub fn api_request_error<F>(
        &mut self,
        hook: impl Fn(TurnEvent<ApiCall>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::ApiRequestError,
            Detail::try_as_api_call_ref,
            hook,
        ));
    }

    /// Observes a subagent's start.
    pub fn subagent_start<F>(
        &mut self,
        hook: impl Fn(TurnEvent<Subagent>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::SubagentStart,
            Detail::try_as_subagent_ref,
            hook,
        ));
    }

    /// Observes a subagent's end.
    pub fn subagent_stop<F>(
        &mut self,
        hook: impl Fn(TurnEvent<Subagent>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::SubagentStop,
            Detail::try_as_subagent_ref,
            hook,
        ));
    }

    /// Observes each approval that a person or a model is asked for.
    pub fn pre_approval_request<F>(
        &mut self,
        hook: impl Fn(TurnEvent<HumanInput>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::PreApprovalRequest,
            Detail::try_as_human_input_ref,
            hook,
        ));
    }

    /// Observes the end of each approval that a person or a model was asked for.
    pub fn post_approval_response<F>(
        &mut self,
        hook: impl Fn(TurnEvent<HumanInput>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::PostApprovalResponse,
            Detail::try_as_human_input_ref,
            hook,
        ));
    }

    /// Observes each approval and question that a person is asked.
    pub fn on_human_input_request<F>(
        &mut self,
        hook: impl Fn(TurnEvent<HumanInput>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::OnHumanInputRequest,
            Detail::try_as_human_input_ref,
            hook,
        ));
    }

    /// Observes the end of each approval and question that a person was asked. It runs exactly once
    /// for each.
    pub fn on_human_input_resolved<F>(
        &mut self,
        hook: impl Fn(TurnEvent<HumanInput>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::OnHumanInputResolved,
            Detail::try_as_human_input_ref,
            hook,
        ));
    }

    /// Observes each round of tool calls. In Hermes it is `agent:step`.
    pub fn on_agent_step<F>(
        &mut self,
        hook: impl Fn(TurnEvent<AgentStep>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::AgentStep,
            Detail::try_as_agent_step_ref,
            hook,
        ));
    }

    /// Observes each time that a summary replaces the older part of a conversation. In Hermes it is
    /// `session:compress`.
    pub fn on_session_compress<F>(
        &mut self,
        hook: impl Fn(TurnEvent<Compression>, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.turn_observers.push(typed(
            TurnHook::SessionCompress,
            Detail::try_as_compression_ref,
            hook,
        ));
    }
}

/// Further settings of a tool that was just added.
pub struct ToolOptions<'a>(&'a mut ToolSpec);

impl ToolOptions<'_> {
    /// Makes its calls need approval, by the same rules as the `terminal` tool.
    pub fn needs_approval(&mut self) -> &mut Self {
        self.0.needs_approval = true;
        self
    }

    /// Declares that the tool changes nothing, so a turn that has used it may run again after a
    /// crash.
    pub fn read_only(&mut self) -> &mut Self {
        self.0.is_read_only = true;
        self
    }
}

/// Wraps a hook that takes one kind of [`Detail`] as a callback that takes any. The gateway calls
/// it only with the right kind.
fn typed<T: Clone + 'static, V: 'static, F>(
    name: TurnHook,
    pick: fn(&Detail) -> Option<&T>,
    hook: impl Fn(TurnEvent<T>, Context) -> F + Send + Sync + 'static,
) -> Callback<TurnEvent<Detail>, V>
where
    F: Future<Output = HookResult<V>> + Send + 'static,
{
    let call: Call<TurnEvent<Detail>, V> = Arc::new(move |event, context| {
        let Some(detail) = pick(&event).cloned() else {
            return Box::pin(async { Err("it was given another hook's event".into()) });
        };
        let event = TurnEvent {
            scene: event.scene,
            detail: Arc::new(detail),
        };
        Box::pin(hook(event, context))
    });
    Callback {
        name: name.name().into(),
        call,
    }
}
