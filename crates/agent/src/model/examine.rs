//! Tries a model with the request that a turn would send: its system prompt, its tools, and a
//! stream.

use std::time::{Duration, Instant};

use lanegate_core::{Ending, Entry, Finding, Role, ToolSpec};
use lanegate_model::{Asker, Cause, Conversation, Failure, Step};
use lanegate_tools::Offered;
use tokio::time::timeout;

use super::Unmetered;
use super::ask::Ask;
use super::backend::Backend;

/// A local server may have to load the model first.
const DEADLINE: Duration = Duration::from_secs(90);
const QUESTION: &str = "Answer with the one word OK.";
const NOT_RUN: &str = "This is a test, so no tool runs.";
/// The keys, or their starts, of which a fallback has its own.
const OWN_KEYS: [&str; 6] = [
    "api",
    "base_url",
    "extra_body",
    "max_tokens",
    "model",
    "provider",
];

impl Backend {
    /// Sends one short question, and reports what `lanegate doctor` should say of the model.
    pub(super) async fn examine(&self, system: &str, offered: &Offered<'_>) -> Vec<Finding> {
        let mut findings = self.try_out(system, offered).await;
        if !self.is_fallback {
            return findings;
        }
        for finding in &mut findings {
            match finding {
                Finding::Fine(text) => *text = format!("the fallback {text}"),
                Finding::Warning(text) | Finding::Fault(text) => {
                    for key in OWN_KEYS {
                        *text =
                            text.replace(&format!("agent.{key}"), &format!("agent.fallback.{key}"));
                    }
                    *text = format!("the fallback {}: {text}", self.name());
                }
                _ => {}
            }
        }
        findings
    }

    async fn try_out(&self, system: &str, offered: &Offered<'_>) -> Vec<Finding> {
        let name = self.name();
        let mut conversation = Conversation::new(system, Entry::new(Role::User, QUESTION));
        conversation.tools = self.usable_tools(offered);
        conversation.cache_key = Some("doctor".to_owned());

        let began = Instant::now();
        let ending = match timeout(DEADLINE, self.converse(&mut conversation, offered)).await {
            Ok(Ok(ending)) => ending,
            Ok(Err(failure)) => return vec![Finding::Fault(explain(&failure))],
            Err(_) => {
                let seconds = DEADLINE.as_secs();
                let problem = format!("{name} timed out after {seconds} s. Check agent.base_url");
                return vec![Finding::Fault(problem)];
            }
        };

        let api = self.client.api();
        let mut findings = vec![Finding::Fine(format!(
            "{name} has answered in {:.1?}, through {api}. Tools offered: {}",
            began.elapsed(),
            conversation.tools.len()
        ))];
        if ending != Ending::Whole {
            findings.push(Finding::Warning(format!(
                "even that short answer was {ending}. Check agent.max_tokens"
            )));
        }
        if let Some(finding) = check_tools(offered, &conversation.tools) {
            findings.push(finding);
        }
        findings
    }

    /// If the model calls a tool, it gets a result, since some servers fail only then. No tool
    /// runs.
    async fn converse(
        &self,
        conversation: &mut Conversation,
        offered: &Offered<'_>,
    ) -> Result<Ending, Failure> {
        let asker = Asker {
            meter: &Unmetered,
            wants_stream: true,
            draft: None,
            patience: DEADLINE,
        };
        let mut ask = Ask::new(self, asker, offered, None);
        let first = ask.run(conversation, 1).await?.completion;
        let said = first.said;
        if said.calls.is_empty() {
            return Ok(first.ending);
        }
        let results = vec![NOT_RUN.to_owned(); said.calls.len()];
        conversation.steps.push(Step {
            said,
            results,
            follow_up: None,
        });
        Ok(ask.run(conversation, 2).await?.completion.ending)
    }
}

/// Reports the offered tools that had to be left out before the provider would answer.
fn check_tools(offered: &Offered<'_>, accepted: &[ToolSpec]) -> Option<Finding> {
    let left_out: Vec<_> = offered
        .specs()
        .map(|tool| tool.name.as_str())
        .filter(|name| accepted.iter().all(|tool| tool.name != *name))
        .collect();
    if left_out.is_empty() {
        return None;
    }
    if offered.is_only_clarify() {
        let warning = "the model takes no tools, so it cannot ask questions. Set agent.tools \
            = [] to stop offering them";
        return Some(Finding::Warning(warning.to_owned()));
    }
    Some(Finding::Fault(format!(
        "the provider refuses some tools, so turns go on without {}. List the tools that work \
         in that server's `tools`",
        left_out.join(", ")
    )))
}

/// The problem, followed by how to fix it unless it already says so.
fn explain(failure: &Failure) -> String {
    let problem = failure.to_string();
    let problem = problem.trim_end_matches('.');
    if problem.contains("agent.base_url") {
        format!("{problem}.")
    } else {
        format!("{problem}. {}", remedy(failure))
    }
}

fn remedy(failure: &Failure) -> &'static str {
    match failure.cause {
        _ if failure.report.has("requires more system memory") => {
            "Lower agent.extra_body.options.num_ctx, or choose a smaller model"
        }
        Cause::BadKey => "Make a new key at the provider, and set it as agent.api_key",
        Cause::NoCredit => "Add credit to the account, or raise its spending limit",
        Cause::NoSuchModel => {
            "Check agent.model, and that agent.base_url ends as the server's docs say"
        }
        Cause::NoTools => {
            "Choose a model that takes tools, or turn tools off with agent.tools = [] and \
             agent.mcp = []"
        }
        Cause::BadSchema => "Correct that tool's schema, or turn the tool off",
        Cause::Overflow(_) | Cause::TooLarge => {
            "The system prompt and the tools alone are too much for this model. Offer fewer \
             tools, or raise its window"
        }
        Cause::Blocked => "Check agent.system_prompt, and the provider's content filter",
        Cause::NotAllowed(_) => "Check [[budgets]]",
        Cause::RateLimit => "Check the account's rate limits, and try again later",
        Cause::NoFiles | Cause::Rejected | Cause::Garbled | Cause::Unusable => {
            "Check agent.provider, agent.api, agent.model, agent.max_tokens and agent.extra_body"
        }
        Cause::Outage | Cause::Timeout => {
            "Check that the server is up, and agent.base_url and HTTPS_PROXY"
        }
    }
}
