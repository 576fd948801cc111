//! The tool loop, for a turn or for a subagent in it.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::time::Duration;

use lanegate_core::host::TurnHost;
use lanegate_core::{
    AgentError, AgentErrorKind, AgentStep, Detail, Draft, Ending, TurnHook, Usage,
};
use lanegate_model::{Answered, Conversation, MAX_RESULT_BYTES};
use lanegate_tools::Offered;
use tokio::time::sleep;

use super::Model;
use super::chain::Chain;
use super::journal::{OpenStep, Position, Record};
use super::subagent::Subagents;

pub(super) const LAST_STEP: &str =
    "[Your steps are used up. Call no more tools: say what you have done, and what is left.]";
const CUT_CALLS: &str =
    "[Your message was cut at the length limit, inside its last tool call. Write less at a time.]";
/// How many steps of a turn may be cut at the length limit. Each one costs a whole `max_tokens`.
const MAX_CUT_STEPS: u32 = 2;
/// A request that takes longer is noted as a wait, which costs two writes.
const IDLE_AFTER: Duration = Duration::from_secs(1);

/// One run of the tool loop.
pub(super) struct Work<'a> {
    model: &'a Model,
    pub(super) host: &'a dyn TurnHost,
    chain: Chain<'a>,
    is_subagent: bool,
    /// The names of the tools that have been called so far.
    pub(super) tool_names: Vec<String>,
    subagents_usage: Usage,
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
            chain: Chain::new(&model.backends, host, Some(host), draft),
            is_subagent: false,
            tool_names: Vec::new(),
            subagents_usage: Usage::default(),
        }
    }

    pub(super) fn for_subagent(model: &'a Model, host: &'a dyn TurnHost) -> Self {
        Self {
            is_subagent: true,
            ..Self::for_turn(model, host, None)
        }
    }

    /// The model that has answered last.
    pub(super) fn model_name(&self) -> &str {
        self.chain.current().name()
    }

    /// The tokens that it has used so far, with those of its subagents.
    pub(super) fn usage(&self) -> Usage {
        let mut usage = self.chain.usage;
        usage += self.subagents_usage;
        usage
    }

    /// Asks the model and runs the tools that it calls, until it answers without a call. A turn
    /// begins where its journal ends.
    pub(super) async fn run(
        &mut self,
        conversation: &mut Conversation,
    ) -> Result<Conclusion, AgentError> {
        let max_steps = self.model.settings.max_steps;
        let toolbox = &self.model.settings.toolbox;
        let mut position = Position::read(self.host.open_journal())?;
        conversation.steps.append(&mut position.steps);
        let mut offered = toolbox.offer(self.host, self.is_subagent).await;
        self.chain.renew_tools(conversation, &offered);
        let first = conversation.steps.len() as u32 + 1;
        for number in first..=max_steps {
            conversation.forget_old_results(MAX_RESULT_BYTES);
            let mut step = match position.open.take() {
                Some(step) => step,
                None => {
                    let answered = self.ask(conversation, &offered, number).await?;
                    match self.open_step(answered, &mut position.cut_steps) {
                        ControlFlow::Continue(step) => step,
                        ControlFlow::Break(conclusion) => return Ok(conclusion),
                    }
                }
            };
            if number == max_steps {
                break;
            }

            Box::pin(self.call_tools(&offered, &mut step, number)).await?;
            let follow_up = self.follow_up(&step, number + 1 == max_steps);
            self.host
                .add_step(Record::FollowUp(follow_up.clone()).to_json());
            conversation.steps.push(step.close(follow_up));
            // Some servers have a tool that switches on more of them, for the model to use at once.
            if offered.is_outdated() {
                offered = toolbox.offer(self.host, self.is_subagent).await;
                self.chain.renew_tools(conversation, &offered);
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
        let host = self.host;
        let mut is_idle = false;
        let become_idle = async {
            sleep(IDLE_AFTER).await;
            is_idle = true;
            host.set_idle(true).await;
            std::future::pending::<Infallible>().await
        };
        let answered = tokio::select! {
            biased;
            answered = self.chain.ask(conversation, offered, number) => answered,
            never = become_idle => match never {},
        };
        if is_idle {
            host.set_idle(false).await;
        }
        answered
    }

    /// Begins a step with the model's message, or ends the loop if that has no call to run.
    fn open_step(
        &self,
        Answered {
            completion,
            mut reply,
        }: Answered,
        cut_steps: &mut u32,
    ) -> ControlFlow<Conclusion, OpenStep> {
        let is_cut = matches!(completion.ending, Ending::Cut | Ending::WindowFull);
        *cut_steps += u32::from(is_cut);
        let may_call =
            completion.ending == Ending::Whole || (is_cut && *cut_steps <= MAX_CUT_STEPS);
        if reply.tool_calls.is_empty() || !may_call {
            return ControlFlow::Break(Conclusion {
                text: reply.text,
                ending: completion.ending,
            });
        }
        if !self.is_subagent {
            self.host.lead_in(&reply.text);
        }
        if is_cut && let Some(last) = reply.tool_calls.last_mut() {
            // Some servers close the JSON of a call that was cut. Turning it into a string makes
            // the call fail instead of running with half its arguments.
            last.args = last.args.to_string().into();
        }
        let step = OpenStep {
            said: completion.said,
            calls: reply.tool_calls,
            is_cut,
            results: Vec::new(),
        };
        self.host.add_step(Record::Calls(step.clone()).to_json());
        ControlFlow::Continue(step)
    }

    /// Runs those of the step's calls that have no result yet.
    async fn call_tools(
        &mut self,
        offered: &Offered<'_>,
        step: &mut OpenStep,
        number: u32,
    ) -> Result<(), AgentError> {
        let subagents = Subagents::new(self.model, self.host);
        for call in step.calls.iter().skip(step.results.len()) {
            self.tool_names.push(call.name.clone());
            let result = offered.call(self.host, &subagents, call.clone()).await?;
            let record = Record::Result(result.clone());
            self.host.add_result(record.to_json()).await?;
            step.results.push(result);
        }
        self.subagents_usage += subagents.into_usage();

        let mut ended = AgentStep::default();
        ended.iteration = number;
        ended.calls = step.calls.clone();
        self.host
            .observe(TurnHook::AgentStep, Detail::AgentStep(ended));
        Ok(())
    }

    /// What the model is told after a step's results.
    fn follow_up(&self, step: &OpenStep, is_last_with_tools: bool) -> Option<String> {
        let mut paragraphs = Vec::new();
        if step.is_cut {
            paragraphs.push(CUT_CALLS.to_owned());
        }
        if !self.is_subagent {
            paragraphs.extend(self.host.take_steered());
        }
        if is_last_with_tools {
            paragraphs.push(LAST_STEP.to_owned());
        }
        (!paragraphs.is_empty()).then(|| paragraphs.join("\n\n"))
    }
}
