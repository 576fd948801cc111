//! The tool loop, for a turn or for a subagent in it.

use std::sync::atomic::Ordering;
use std::time::Instant;

use futures_util::future::{BoxFuture, join_all};
use genai::chat::{ChatMessage, ChatRequest, ContentPart, Tool, ToolResponse};
use lanegate_core::internal::{Detail, TurnHook, TurnHost, made};
use lanegate_core::{AgentError, AgentErrorKind, AgentStep, Draft, Subagent, Usage};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Model;
use super::request::Answered;
use crate::tools::{Delegate, Offered, Task};

/// Past this, a turn's oldest tool results are left out of its requests.
const MAX_RESULT_BYTES: usize = 300_000;
const LEFT_OUT: &str = "[This result is no longer shown, to make room.]";
const WITHOUT_FILES: &str = "[You cannot open the attached files, and the sender is told so.]";
const LAST_STEP: &str =
    "[Your steps are used up. Call no more tools: say what you have done, and what is left.]";
const SUBAGENT_PROMPT: &str =
    "You do one task for another assistant, and cannot ask anyone. End with a short report.";

pub(super) struct Work<'a> {
    model: &'a Model,
    host: &'a dyn TurnHost,
    draft: Option<&'a Draft>,
    is_subagent: bool,
    files: Vec<ContentPart>,
    tool_names: Vec<String>,
    pub(super) has_files_unread: bool,
    pub(super) usage: Usage,
}

impl<'a> Work<'a> {
    pub(super) fn new(model: &'a Model, host: &'a dyn TurnHost, draft: Option<&'a Draft>) -> Self {
        Self {
            model,
            host,
            draft,
            is_subagent: false,
            files: Vec::new(),
            tool_names: Vec::new(),
            has_files_unread: false,
            usage: Usage::default(),
        }
    }

    /// `None` if they could not be read.
    pub(super) fn attach(&mut self, files: Option<Vec<ContentPart>>) {
        self.has_files_unread = files.is_none();
        self.files = files.unwrap_or_else(|| vec![ContentPart::from_text(WITHOUT_FILES)]);
    }

    pub(super) async fn run(&mut self, mut request: ChatRequest) -> Result<String, AgentError> {
        let (settings, host) = (&self.model.settings, self.host);
        let offered = settings.toolbox.offer(host, self.is_subagent).await;
        let mut answered = self.first_request(&mut request, &offered).await?;
        for step in 1..settings.max_steps {
            let Answered { reply, message } = answered;
            self.usage += reply.usage;
            if reply.tool_calls.is_empty() {
                return Ok(reply.text);
            }
            let (children, mut results) =
                (Children { model: self.model, host, usage: Mutex::default() }, Vec::new());
            for call in &reply.tool_calls {
                self.tool_names.push(call.name.clone());
                let result = offered.call(host, &children, call.clone()).await?;
                results.push(ToolResponse::new(&call.id, result).with_fn_name(&call.name));
            }
            self.usage += children.usage.into_inner();
            host.observe(
                TurnHook::AgentStep,
                Detail::AgentStep(made(|it: &mut AgentStep| {
                    (it.iteration, it.calls) = (step, reply.tool_calls)
                })),
            );

            request.messages.extend([message, results.into()]);
            make_room(&mut request);
            let mut words = if self.is_subagent { Vec::new() } else { host.take_steered() };
            words.extend((step + 1 == settings.max_steps).then(|| LAST_STEP.to_owned()));
            request.messages.extend((!words.is_empty()).then(|| ChatMessage::user(words.join("\n\n"))));
            answered = self.model.request(&request, step + 1, self.draft, host).await?;
        }
        self.usage += answered.reply.usage;
        let out_of_steps = || {
            AgentError::new(
                AgentErrorKind::StepLimit,
                format_args!("{} steps were not enough (agent.max_steps)", settings.max_steps),
            )
        };
        answered.reply.tool_calls.is_empty().then_some(answered.reply.text).ok_or_else(out_of_steps)
    }

    /// Nothing tells beforehand whether this very model takes files or tools, so a refusal has them left out.
    async fn first_request(
        &mut self,
        request: &mut ChatRequest,
        offered: &Offered<'_>,
    ) -> Result<Answered, AgentError> {
        let tools = offered.specs().map(|it| {
            Tool::new(it.name.as_str()).with_description(&it.description).with_schema(it.parameters.clone())
        });
        request.tools = Some(tools.collect())
            .filter(|tools: &Vec<_>| !tools.is_empty() && !self.model.takes_no_tools.load(Ordering::Relaxed));
        loop {
            let bare = request.messages.last_mut().filter(|_| !self.files.is_empty()).map(|last| {
                let bare = last.content.clone();
                last.content.extend(self.files.clone());
                bare
            });
            let error = match self.model.request(request, 1, self.draft, self.host).await {
                Err(error) if error.kind() == AgentErrorKind::Rejected => error,
                answered => return answered,
            };
            request.messages.last_mut().zip(bare).into_iter().for_each(|(last, bare)| last.content = bare);
            let words = error.to_string().to_lowercase();
            // Tools that the owner has asked for are not dropped behind their back.
            if request.tools.is_some()
                && offered.is_only_clarify()
                && words.contains("tool")
                && words.contains("support")
            {
                tracing::warn!(
                    "the model takes no tools, so it cannot ask questions; agent.tools = [] says so: {error}"
                );
                self.model.takes_no_tools.store(true, Ordering::Relaxed);
                request.tools = None;
            } else if !self.files.is_empty() && !self.has_files_unread {
                tracing::warn!("asking the model again without the files; see agent.media: {error}");
                self.attach(None);
            } else {
                return Err(error);
            }
        }
    }
}

fn make_room(request: &mut ChatRequest) {
    let mut bytes = 0;
    // The last message's results have not been seen yet.
    for (age, message) in request.messages.iter_mut().rev().enumerate() {
        for part in message.content.iter_mut() {
            let ContentPart::ToolResponse(result) = part else { continue };
            bytes += result.content.len();
            if bytes > MAX_RESULT_BYTES && age > 0 {
                result.content = LEFT_OUT.to_owned();
            }
        }
    }
}

struct Children<'a> {
    model: &'a Model,
    host: &'a dyn TurnHost,
    usage: Mutex<Usage>,
}

impl Delegate for Children<'_> {
    fn run(&self, tasks: Vec<Task>) -> BoxFuture<'_, Vec<Value>> {
        Box::pin(join_all(tasks.into_iter().map(|task| self.run_one(task))))
    }
}

impl Children<'_> {
    async fn run_one(&self, Task { goal, context }: Task) -> Value {
        let (host, id) = self.host.for_subagent();
        let subagent = made(|it: &mut Subagent| (it.session_id, it.goal) = (id.to_string(), goal.clone()));
        self.host.observe(TurnHook::SubagentStart, Detail::Subagent(subagent.clone()));
        let work = Work { is_subagent: true, ..Work::new(self.model, &*host, None) };
        let mut child = Child { parent: self.host, work, subagent, began: Instant::now() };

        let prompt = context.map_or(goal.clone(), |context| format!("{goal}\n\nContext: {context}"));
        let system = format!("{}\n\n{SUBAGENT_PROMPT}", self.model.settings.system_prompt);
        let result = child.see_through(prompt, system.trim()).await;
        *self.usage.lock() += child.work.usage;
        let (status, summary) = result.map_or_else(|cause| ("failed", cause), |text| ("completed", text));
        (child.subagent.status, child.subagent.summary) = (Some(status.to_owned()), Some(summary.clone()));
        json!({ "goal": goal, "status": status, "summary": summary })
    }
}

/// Tells of a subagent's end when it is dropped, even by a stop.
struct Child<'a> {
    parent: &'a dyn TurnHost,
    work: Work<'a>,
    subagent: Subagent,
    began: Instant,
}

impl Child<'_> {
    /// Its report, once no hook sends it back.
    async fn see_through(&mut self, prompt: String, system: &str) -> Result<String, String> {
        let (host, mut round) = (self.work.host, 0);
        let task = [vec![prompt], host.brief_subagent(&self.subagent.goal).await?].concat().join("\n\n");
        let mut request = ChatRequest::from_user(task).with_system(system);
        loop {
            // An error's detail is for the owner, not for the model.
            let report = self
                .work
                .run(request.clone())
                .await
                .map_err(|error| format!("It has failed: {:?}", error.kind()))?;
            let Some(more) = host.review_subagent(&report, round).await else { return Ok(report) };
            request.messages.extend([ChatMessage::assistant(report), ChatMessage::user(more)]);
            round += 1;
        }
    }
}

impl Drop for Child<'_> {
    fn drop(&mut self) {
        let mut subagent = std::mem::take(&mut self.subagent);
        subagent.status.get_or_insert_with(|| "interrupted".to_owned());
        (subagent.tool_names, subagent.duration) =
            (std::mem::take(&mut self.work.tool_names), self.began.elapsed());
        self.parent.observe(TurnHook::SubagentStop, Detail::Subagent(subagent));
    }
}
