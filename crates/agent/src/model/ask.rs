//! Gets a usable answer for one step of a turn, changing the conversation where the model cannot
//! take it.

use std::sync::atomic::Ordering;

use lanegate_core::host::TurnHost;
use lanegate_core::{Ending, Entry, Usage};
use lanegate_model::{Answered, Asker, Cause, Completion, Conversation, Failure, Overflow};
use lanegate_tools::Offered;

use super::backend::Backend;

/// The most requests for one step. Each change to the conversation costs one.
const MAX_REQUESTS: u32 = 12;
const MAX_EMPTY_ANSWERS: u32 = 3;
const MAX_GARBLED_CALLS: u32 = 2;
const GARBLED_CALL: &str =
    "[Your last tool call was malformed, and did not run. Write it again, with valid JSON.]";
/// The most tools that OpenAI's chat completions and Groq accept.
const MAX_TOOLS: usize = 128;
const EMPTY_ANSWER: &str = "[Your last answer was empty. Answer now, in words.]";
/// A history with fewer bytes of room than this is left out of the request instead of being
/// summarized, because a summary replaces it permanently.
const MIN_SUMMARY_ROOM: usize = 400;
/// No model has a smaller window.
const MIN_WINDOW_TOKENS: u64 = 1000;
/// An answer that is cut before this, and before a quarter of the window, deserves another try with
/// more room.
const AMPLE_ANSWER_TOKENS: u64 = 2000;

/// The requests for one step, and what has been tried so far.
pub(super) struct Ask<'a> {
    backend: &'a Backend,
    asker: Asker<'a>,
    offered: &'a Offered<'a>,
    /// `None` outside a turn.
    host: Option<&'a dyn TurnHost>,
    /// The history before any of it was left out for lack of room.
    whole_history: Option<Vec<Entry>>,
    has_guessed_overflow: bool,
    garbled_calls: u32,
    /// The tokens of every request, whether its answer was used or not.
    pub(super) usage: Usage,
}

impl<'a> Ask<'a> {
    pub(super) fn new(
        backend: &'a Backend,
        asker: Asker<'a>,
        offered: &'a Offered<'a>,
        host: Option<&'a dyn TurnHost>,
    ) -> Self {
        Self {
            backend,
            asker,
            offered,
            host,
            whole_history: None,
            has_guessed_overflow: false,
            garbled_calls: 0,
            usage: Usage::default(),
        }
    }

    /// Asks until the answer is usable. `number` is the step's place in its turn.
    pub(super) async fn run(
        &mut self,
        conversation: &mut Conversation,
        number: u32,
    ) -> Result<Answered, Failure> {
        if let Some(capacity) = self.backend.window.exceeded_by(conversation) {
            self.make_room(conversation, capacity).await;
        }
        let mut empty_answers = 0;
        for requests in 1.. {
            let may_go_on = requests < MAX_REQUESTS;
            let answered = match self
                .backend
                .client
                .request(conversation, number, self.asker)
                .await
            {
                Ok(answered) => answered,
                Err(failure) if may_go_on && self.recover(conversation, &failure).await => continue,
                Err(failure) => return Err(failure),
            };
            self.usage += answered.reply.usage;
            let completion = &answered.completion;
            if may_go_on
                && conversation.wishes.max_tokens.is_none()
                && self.backend.has_filled_window(completion)
                && self.retry_with_room(conversation, completion).await
            {
                continue;
            }
            let is_empty =
                completion.said.text.trim().is_empty() && completion.said.calls.is_empty();
            if !is_empty || completion.ending != Ending::Whole {
                return Ok(answered);
            }
            empty_answers += 1;
            if empty_answers == MAX_EMPTY_ANSWERS || !may_go_on {
                break;
            }
            self.note("the answer is empty", "asked again");
            // One empty answer is often chance. After two, the model seems to think that nothing is
            // left to say, so it is told to answer.
            if empty_answers == 2 {
                nudge(conversation, EMPTY_ANSWER);
            }
        }
        Err(Failure::new(Cause::Unusable, "the model's answer is empty"))
    }

    /// Changes the conversation so that the provider may accept it. Returns false if no change
    /// would help.
    async fn recover(&mut self, conversation: &mut Conversation, failure: &Failure) -> bool {
        let has_files = !conversation.files.is_empty();
        let wishes = &mut conversation.wishes;
        let has_wishes = wishes.temperature.is_some() || wishes.schema.is_some();
        match failure.cause {
            // Many models take no temperature, or only some schemas. The system prompt has the schema
            // too.
            Cause::Rejected | Cause::BadSchema | Cause::NoTools if has_wishes => {
                wishes.temperature = None;
                wishes.schema = None;
                true
            }
            Cause::NoFiles | Cause::TooLarge if !conversation.pictures.is_empty() => {
                self.note(&failure.to_string(), "without earlier pictures");
                conversation.pictures.clear();
                true
            }
            Cause::NoFiles | Cause::TooLarge if has_files => {
                self.leave_out_files(conversation, failure)
            }
            Cause::Rejected
                if conversation.tools.len() > MAX_TOOLS && failure.report.names("tools") =>
            {
                self.leave_out_extra_tools(conversation, failure)
            }
            Cause::Garbled if self.garbled_calls < MAX_GARBLED_CALLS => {
                self.garbled_calls += 1;
                self.note(&failure.to_string(), "asked again");
                nudge(conversation, GARBLED_CALL);
                true
            }
            // What an earlier turn has left must not make every later turn fail.
            Cause::Rejected | Cause::Blocked if conversation.forget_memories() => {
                self.note(
                    &failure.to_string(),
                    "without earlier tool calls and pictures",
                );
                true
            }
            // Many servers refuse a file in words of their own.
            Cause::Rejected if has_files && conversation.steps.is_empty() => {
                self.leave_out_files(conversation, failure)
            }
            Cause::TooLarge => {
                self.recover_from_overflow(conversation, Overflow::default())
                    .await
            }
            Cause::Overflow(overflow) => {
                self.recover_from_overflow(conversation, overflow).await
                    || (has_files && self.leave_out_files(conversation, failure))
            }
            // `clarify` is on by default. Tools that the owner chose are never dropped silently.
            Cause::NoTools if self.offered.is_only_clarify() && !conversation.tools.is_empty() => {
                self.leave_out_clarify(conversation, failure)
            }
            Cause::BadSchema => self.leave_out_refused_tool(conversation, failure),
            _ => false,
        }
    }

    fn leave_out_extra_tools(&self, conversation: &mut Conversation, failure: &Failure) -> bool {
        // The tools of MCP servers come last, so they are the ones left out.
        let extra = conversation.tools.drain(MAX_TOOLS..);
        let names = extra.map(|tool| tool.name).collect::<Vec<_>>().join(", ");
        tracing::warn!(
            "the provider takes {MAX_TOOLS} tools, so the model is asked without {names}"
        );
        self.note(&failure.to_string(), "too many tools");
        true
    }

    fn leave_out_clarify(&self, conversation: &mut Conversation, failure: &Failure) -> bool {
        tracing::warn!(
            "the model takes no tools, so it cannot ask questions; set agent.tools = [] to \
             stop offering them: {failure}"
        );
        self.note(&failure.to_string(), "without tools");
        self.backend.takes_no_tools.store(true, Ordering::Relaxed);
        conversation.tools.clear();
        true
    }

    fn leave_out_files(&mut self, conversation: &mut Conversation, failure: &Failure) -> bool {
        tracing::warn!("asking the model again without the files; see agent.media: {failure}");
        self.note(&failure.to_string(), "without files");
        conversation.leave_out_files();
        if let Some(history) = self.whole_history.take() {
            conversation.history = history;
        }
        true
    }

    /// Leaves out the MCP tool whose schema was refused, or all MCP tools if the error does not say
    /// which. The owner cannot correct a server's schemas, and one bad schema must not silence the
    /// bot.
    fn leave_out_refused_tool(&self, conversation: &mut Conversation, failure: &Failure) -> bool {
        let tools = &conversation.tools;
        let named = tools.iter().position(|tool| {
            self.offered.is_from_mcp(&tool.name) && failure.report.names(&tool.name)
        });
        let numbered = failure
            .report
            .number_after(&["function_declarations[", "tools[", "tools."]);
        let culprit = named
            .or(numbered.and_then(|number| number.try_into().ok()))
            .and_then(|index| tools.get(index));
        let suspects = culprit.map_or(tools.as_slice(), std::slice::from_ref);
        let names: Vec<_> = suspects
            .iter()
            .map(|tool| tool.name.clone())
            .filter(|name| self.offered.is_from_mcp(name))
            .collect();
        if names.is_empty() {
            return false;
        }
        if let Some(tool) = culprit {
            self.backend.refused_tools.remember(tool);
        }
        let verdict = format!("without {}", names.join(", "));
        tracing::warn!(
            "the provider refuses a tool's schema, so the model is asked {verdict}: {failure}"
        );
        self.note(&format!("{verdict}: {failure}"), "schema refused");
        conversation
            .tools
            .retain(|tool| !names.contains(&tool.name));
        true
    }

    async fn recover_from_overflow(
        &mut self,
        conversation: &mut Conversation,
        overflow: Overflow,
    ) -> bool {
        let capacity = self.backend.window.learn(conversation.size(), overflow);
        self.make_room(conversation, capacity).await
    }

    /// Makes room after an answer that seems to be cut by a full window. Returns false if the
    /// answer has to be used as it is.
    async fn retry_with_room(
        &mut self,
        conversation: &mut Conversation,
        completion: &Completion,
    ) -> bool {
        if completion.ending == Ending::WindowFull {
            return self
                .recover_from_overflow(conversation, Overflow::default())
                .await;
        }
        // The server may only have a limit of its own on answers. So this is tried once, and
        // nothing is stored.
        if std::mem::replace(&mut self.has_guessed_overflow, true) {
            return false;
        }
        let before = conversation.size();
        conversation.shorten(self.backend.window.learn(before, Overflow::default()));
        conversation.size() < before
    }

    /// Summarizes or shortens the conversation to fit `capacity`. Returns false if nothing could be
    /// left out.
    async fn make_room(&mut self, conversation: &mut Conversation, capacity: usize) -> bool {
        let before = conversation.size();
        let room = conversation.summary_room(capacity);
        // A summary is permanent, so a fallback's small window does not cause one.
        if let Some(host) = self.host
            && !self.backend.is_fallback
            && (MIN_SUMMARY_ROOM..conversation.history_size()).contains(&room)
            && let Some(history) = host
                .summarize_history(conversation.history_chars_in(room))
                .await
        {
            conversation.history = history;
            self.whole_history = None;
        }
        if self.whole_history.is_none() {
            self.whole_history = Some(conversation.history.clone());
        }
        conversation.shorten(capacity);
        let after = conversation.size();
        if after < before {
            self.note(
                &format!("the context window is full: from {before} to {after} bytes"),
                "shortened",
            );
        }
        after < before
    }

    /// Adds a line to `lanegate why`.
    fn note(&self, detail: &str, verdict: &str) {
        if let Some(host) = self.host {
            host.step("model", detail)(verdict, "");
        }
    }
}

impl Backend {
    /// Whether the answer seems to be cut because the window filled up while it was written, early
    /// enough to matter.
    ///
    /// Most servers give the same reason for that as for `max_tokens`.
    pub(super) fn has_filled_window(&self, completion: &Completion) -> bool {
        let tokens = completion.tokens;
        let total = tokens.input + tokens.output;
        let is_early = tokens.output < AMPLE_ANSWER_TOKENS.min(total / 4);
        match completion.ending {
            Ending::WindowFull => true,
            Ending::Cut => {
                total >= MIN_WINDOW_TOKENS
                    && is_early
                    && !self.settings.may_limit_answer_to(tokens.output)
            }
            _ => false,
        }
    }
}

/// Adds an instruction to the last thing that the model will read.
fn nudge(conversation: &mut Conversation, words: &str) {
    if let Some(step) = conversation.steps.last_mut() {
        let earlier = step.follow_up.take().unwrap_or_default();
        step.follow_up = Some(format!("{earlier}\n\n{words}").trim_start().to_owned());
    } else {
        let nudged = format!("{}\n\n{words}", conversation.prompt.content());
        conversation.prompt.set_content(nudged);
    }
}
