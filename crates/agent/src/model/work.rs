//! The tool loop, for a turn or for a subagent in it.

use lanegate_core::host::TurnHost;
use lanegate_core::{
    AgentError, AgentErrorKind, AgentStep, Detail, Draft, Ending, ToolCall, TurnHook, Usage,
};
use lanegate_model::{Answered, Asker, Conversation, MAX_RESULT_BYTES, Step};
use lanegate_tools::Offered;

use super::Model;
use super::ask::Ask;
use super::subagent::Subagents;

const LAST_STEP: &str =
    "[Your steps are used up. Call no more tools: say what you have done, and what is left.]";
const CUT_CALLS: &str =
    "[Your message was cut at the length limit, inside its last tool call. Write less at a time.]";
/// How many steps of a turn may be cut at the length limit. Each one costs a whole `max_tokens`.
const MAX_CUT_STEPS: u32 = 2;

/// One run of the tool loop.
pub(super) struct Work<'a> {
    model: &'a Model,
    pub(super) host: &'a dyn TurnHost,
    draft: Option<&'a Draft>,
    is_subagent: bool,
    /// The names of the tools that have been called so far.
    pub(super) tool_names: Vec<String>,
    pub(super) usage: Usage,
}

/// The model's last message.
pub(super) struct Conclusion {
    pub(super) text: String,
    pub(super) ending: Ending,
}

impl<'a> Work<'a> {
    pub(super) fn for_turn(
        model: &'a Model,
        host: &'a dyn TurnHost,
        draft: Option<&'a Draft>,
    ) -> Self {
        Self {
            model,
            host,
            draft,
            is_subagent: false,
            tool_names: Vec::new(),
            usage: Usage::default(),
        }
    }

    pub(super) fn for_subagent(model: &'a Model, host: &'a dyn TurnHost) -> Self {
        Self {
            is_subagent: true,
            ..Self::for_turn(model, host, None)
        }
    }

    /// Asks the model and runs the tools that it calls, until it answers without a call.
    pub(super) async fn run(
        &mut self,
        conversation: &mut Conversation,
    ) -> Result<Conclusion, AgentError> {
        let max_steps = self.model.settings.max_steps;
        let toolbox = &self.model.settings.toolbox;
        let mut offered = toolbox.offer(self.host, self.is_subagent).await;
        conversation.tools = self.model.usable_tools(&offered);
        let mut cut_steps = 0;
        for number in 1..=max_steps {
            let Answered {
                completion,
                mut reply,
            } = self.ask(conversation, &offered, number).await?;
            let is_cut = matches!(completion.ending, Ending::Cut | Ending::WindowFull);
            cut_steps += u32::from(is_cut);
            let may_call =
                completion.ending == Ending::Whole || (is_cut && cut_steps <= MAX_CUT_STEPS);
            if reply.tool_calls.is_empty() || !may_call {
                return Ok(Conclusion {
                    text: reply.text,
                    ending: completion.ending,
                });
            }
            if !self.is_subagent {
                self.host.lead_in(&reply.text);
            }
            if number == max_steps {
                break;
            }

            let mut follow_up = Vec::new();
            if is_cut && let Some(last) = reply.tool_calls.last_mut() {
                // Some servers close the JSON of a call that was cut. Turning it into a string
                // makes the call fail instead of running with half its arguments.
                last.args = last.args.to_string().into();
                follow_up.push(CUT_CALLS.to_owned());
            }
            let results = self.call_tools(&offered, reply.tool_calls, number).await?;
            if !self.is_subagent {
                follow_up.extend(self.host.take_steered());
            }
            if number + 1 == max_steps {
                follow_up.push(LAST_STEP.to_owned());
            }
            let follow_up = (!follow_up.is_empty()).then(|| follow_up.join("\n\n"));
            conversation.steps.push(Step {
                said: completion.said,
                results,
                follow_up,
            });
            conversation.forget_old_results(MAX_RESULT_BYTES);
            // Some servers have a tool that switches on more of them, for the model to use at once.
            if offered.is_outdated() {
                offered = toolbox.offer(self.host, self.is_subagent).await;
                conversation.tools = self.model.usable_tools(&offered);
            }
        }
        let detail = format!("{max_steps} steps were not enough (agent.max_steps)");
        Err(AgentError::new(AgentErrorKind::StepLimit, detail))
    }

    async fn ask(
        &mut self,
        conversation: &mut Conversation,
        offered: &Offered<'_>,
        number: u32,
    ) -> Result<Answered, AgentError> {
        let asker = Asker {
            meter: self.host,
            wants_stream: self.draft.is_some(),
            draft: self.draft,
        };
        let mut ask = Ask::new(self.model, asker, offered, Some(self.host));
        let answered = ask.run(conversation, number).await;
        self.usage += ask.usage;
        Ok(answered?)
    }

    async fn call_tools(
        &mut self,
        offered: &Offered<'_>,
        calls: Vec<ToolCall>,
        number: u32,
    ) -> Result<Vec<String>, AgentError> {
        let subagents = Subagents::new(self.model, self.host);
        let mut results = Vec::new();
        for call in &calls {
            self.tool_names.push(call.name.clone());
            results.push(offered.call(self.host, &subagents, call.clone()).await?);
        }
        self.usage += subagents.into_usage();

        let mut step = AgentStep::default();
        step.iteration = number;
        step.calls = calls;
        self.host
            .observe(TurnHook::AgentStep, Detail::AgentStep(step));
        Ok(results)
    }
}
