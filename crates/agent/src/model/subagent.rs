//! The subagents that `delegate_task` starts.

use std::time::Instant;

use futures_util::future::{BoxFuture, join_all};
use lanegate_core::host::TurnHost;
use lanegate_core::{Detail, Ending, Entry, Role, Subagent, TurnHook, Usage};
use lanegate_model::Conversation;
use lanegate_tools::{Delegate, Task};
use lanegate_util::Secrets;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Model;
use super::work::{Conclusion, Work};

const SUBAGENT_PROMPT: &str =
    "You do one task for another assistant, and cannot ask anyone. End with a short report.";

/// Runs the subagents of one step, and adds up their tokens.
pub(super) struct Subagents<'a> {
    model: &'a Model,
    host: &'a dyn TurnHost,
    usage: Mutex<Usage>,
}

impl Delegate for Subagents<'_> {
    fn run(&self, tasks: Vec<Task>) -> BoxFuture<'_, Vec<Value>> {
        Box::pin(join_all(tasks.into_iter().map(|task| self.run_one(task))))
    }
}

impl<'a> Subagents<'a> {
    pub(super) fn new(model: &'a Model, host: &'a dyn TurnHost) -> Self {
        Self {
            model,
            host,
            usage: Mutex::default(),
        }
    }

    pub(super) fn into_usage(self) -> Usage {
        self.usage.into_inner()
    }

    async fn run_one(&self, Task { goal, context }: Task) -> Value {
        let (host, id) = self.host.for_subagent();
        let mut subagent = Subagent::default();
        subagent.session_id = id.to_string();
        subagent.goal = goal.clone();
        self.host
            .observe(TurnHook::SubagentStart, Detail::Subagent(subagent.clone()));
        let work = Work::for_subagent(self.model, &*host);
        let mut child = Child {
            parent: self.host,
            work,
            subagent,
            began: Instant::now(),
        };

        let prompt = match context {
            Some(context) => format!("{goal}\n\nContext: {context}"),
            None => goal.clone(),
        };
        let settings = &self.model.settings;
        let system = format!("{}\n\n{SUBAGENT_PROMPT}", settings.masked_system_prompt());
        let (status, summary) = match child.run(prompt, &system, &settings.secrets).await {
            Ok(report) => ("completed", report),
            Err(cause) => ("failed", cause),
        };
        *self.usage.lock() += child.work.usage();
        child.subagent.status = Some(status.to_owned());
        child.subagent.summary = Some(summary.clone());
        json!({ "goal": goal, "status": status, "summary": summary })
    }
}

/// Reports a subagent's end when it is dropped, even by a stop.
struct Child<'a> {
    parent: &'a dyn TurnHost,
    work: Work<'a>,
    subagent: Subagent,
    began: Instant,
}

impl Child<'_> {
    /// Runs the task, and returns the report once no hook sends the subagent back to work.
    async fn run(
        &mut self,
        prompt: String,
        system: &str,
        secrets: &Secrets,
    ) -> Result<String, String> {
        let host = self.work.host;
        let mut paragraphs = vec![prompt];
        paragraphs.extend(host.brief_subagent(&self.subagent.goal).await?);
        let task = paragraphs.join("\n\n");
        let mut conversation = Conversation::new(system, host.user_entry(&secrets.redact(&task)));
        conversation.cache_key = Some(self.subagent.session_id.clone());
        let mut round = 0;
        loop {
            // An error's detail is for the owner, not for the model.
            let conclusion = self.work.run(&mut conversation).await;
            let Conclusion { text, ending } =
                conclusion.map_err(|error| format!("It has failed: {:?}", error.kind()))?;
            if ending != Ending::Whole {
                let report = format!("{text}\n\n[This report is incomplete: {ending}.]");
                return Err(report.trim_start().to_owned());
            }
            let Some(more) = host.review_subagent(&text, round).await else {
                return Ok(text);
            };
            let asked = std::mem::replace(
                &mut conversation.prompt,
                Entry::new(Role::User, secrets.redact(&more)),
            );
            conversation
                .history
                .extend([asked, Entry::new(Role::Assistant, text)]);
            conversation.steps.clear();
            round += 1;
        }
    }
}

impl Drop for Child<'_> {
    fn drop(&mut self) {
        let mut subagent = std::mem::take(&mut self.subagent);
        if subagent.status.is_none() {
            subagent.status = Some("interrupted".to_owned());
        }
        subagent.tool_names = std::mem::take(&mut self.work.tool_names);
        subagent.duration = self.began.elapsed();
        self.parent
            .observe(TurnHook::SubagentStop, Detail::Subagent(subagent));
    }
}
