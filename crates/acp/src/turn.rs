//! One prompt to an external agent.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::v1::schema::{
    CancelNotification, ContentBlock, PermissionOptionKind, PromptRequest,
    RequestPermissionOutcome, RequestPermissionRequest, SelectedPermissionOutcome, TextContent,
};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use lanegate_core::host::TurnHost;
use lanegate_core::{Answer, Ending, Role, ToolCall, ToolStatus, Turn};
use lanegate_model::{Annotator, defused};
use lanegate_tools::Record;
use lanegate_util::json_size;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::connection::{Connection, Session, Signal};
use super::tool;

/// An agent that goes on for longer after a stop is killed.
const STOP_DEADLINE: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 4 << 20;
const MAX_OPEN_CALLS: usize = 100;
const MAX_OPEN_CALLS_BYTES: usize = 64 << 20;
/// About how much memory a parsed value takes beside its text.
const BYTES_PER_VALUE: usize = 100;

/// Why a turn has no answer.
pub(super) enum Fault {
    Down(String),
    /// The agent works, but has sent too much.
    OverLimit(String),
}

/// Sends the turn's prompt, and follows the agent's updates until it ends its answer.
pub(super) async fn run(
    connection: &Arc<Connection>,
    session: Session,
    turn: &Turn,
) -> Result<Answer, Fault> {
    let (listener, mut signals) = mpsc::channel(16);
    let (end_sender, mut ended) = oneshot::channel();
    let request = prompt_request(turn, &session);
    connection
        .listeners
        .lock()
        .insert(session.id.clone(), listener);
    tokio::spawn(send_prompt(
        connection.clone(),
        session,
        request,
        end_sender,
    ));

    let mut deciding = FuturesUnordered::new();
    let mut bytes_in_decisions = 0;
    let mut progress = Progress {
        turn,
        text: String::new(),
        bytes: 0,
        has_lead_in: false,
        calls: HashMap::new(),
    };
    loop {
        tokio::select! {
            biased;
            Some(((call, refusal), bytes)) = deciding.next() => {
                bytes_in_decisions -= bytes;
                progress.decided(call, refusal);
            }
            Some(signal) = signals.recv() => match signal {
                Signal::Update(update) => progress.update(&update)?,
                Signal::Permission(request, answer) if deciding.len() < MAX_OPEN_CALLS => {
                    progress.end_paragraph();
                    let known = progress.known_of(&json!(request.tool_call));
                    let bytes = json_size(&known, BYTES_PER_VALUE);
                    bytes_in_decisions += bytes;
                    let decision = decide(turn.host(), known, request, answer);
                    deciding.push(decision.map(move |decision| (decision, bytes)));
                }
                // Dropping the request answers it as cancelled.
                Signal::Permission(..) => {
                    let reason = format!("{MAX_OPEN_CALLS} are open already");
                    let end_step = turn.host().step("acp", "a request for permission");
                    end_step("refused", &reason);
                }
            },
            end = &mut ended => {
                let end = end.unwrap_or_else(|_| Err("its task has ended".to_owned()));
                return Ok(progress.into_answer(end.map_err(Fault::Down)?));
            }
        }
        if progress.bytes_in_calls() + bytes_in_decisions > MAX_OPEN_CALLS_BYTES {
            let limit = MAX_OPEN_CALLS_BYTES >> 20;
            return Err(Fault::OverLimit(format!(
                "its open calls take over {limit} MiB"
            )));
        }
    }
}

fn prompt_request(turn: &Turn, session: &Session) -> PromptRequest {
    let block = |text: String| ContentBlock::Text(TextContent::new(text));
    let mut blocks = vec![block(defused(&prompt(turn, session.is_new)).into_owned())];
    // The context comes second, because agents look for their own commands at the start of a
    // prompt.
    if let Some(context) = Annotator::default().line(turn.prompt_entry()) {
        blocks.push(block(context));
    }
    PromptRequest::new(session.id.clone(), blocks)
}

/// Sends the prompt and reports how it ended. This runs on a task of its own, so that the agent is
/// still asked to stop when the turn is dropped.
async fn send_prompt(
    connection: Arc<Connection>,
    session: Session,
    request: PromptRequest,
    mut end_sender: oneshot::Sender<Result<Ending, String>>,
) {
    let mut response = std::pin::pin!(connection.agent.send_request(request).block_task());
    let end = tokio::select! {
        response = &mut response => match response {
            Ok(response) => Ok(ending_of(&json!(response.stop_reason))),
            Err(error) => Err(connection.cause(&error)),
        },
        () = connection.ended.cancelled() => Err(format!("it has died{}", connection.last_words())),
        () = end_sender.closed() => {
            let cancel = CancelNotification::new(session.id.clone());
            let _ = connection.agent.send_notification(cancel);
            if timeout(STOP_DEADLINE, response).await.is_err() {
                let seconds = STOP_DEADLINE.as_secs();
                tracing::warn!("the agent did not stop within {seconds} s, and was killed");
                connection.ended.cancel();
            }
            Ok(Ending::Whole)
        }
    };
    connection.listeners.lock().remove(&session.id);
    drop(session.lock);
    let _ = end_sender.send(end);
}

fn ending_of(stop_reason: &Value) -> Ending {
    match stop_reason.as_str() {
        Some("cancelled") => Ending::Stopped,
        Some("refusal") => Ending::Refused,
        Some("max_tokens") => Ending::Cut,
        Some("max_turn_requests") => Ending::OutOfSteps,
        _ => Ending::Whole,
    }
}

/// The prompt's text, with the paths of its files. It begins with the part of the history that the
/// agent has not seen: all of it in a new session, and otherwise what came after its last answer.
fn prompt(turn: &Turn, is_new_session: bool) -> String {
    let history = turn.history();
    let last_answer = history
        .iter()
        .rposition(|entry| entry.role() == Role::Assistant);
    let seen = match last_answer {
        Some(index) if !is_new_session => index + 1,
        _ => 0,
    };
    let mut paragraphs = Vec::new();
    for entry in history.iter().skip(seen) {
        paragraphs.push(format!("[Earlier, {}] {}", entry.role(), entry.content()));
    }
    paragraphs.push(turn.prompt().to_owned());
    for attachment in turn.message().all_attachments() {
        if let Some(path) = attachment.path() {
            paragraphs.push(format!("[The attachment is at {}]", path.display()));
        }
    }
    paragraphs.join("\n\n")
}

/// Answers a request for permission. Returns the call, and the reason if it was refused.
///
/// Only "once" is ever granted, so that the hooks see every call.
async fn decide(
    host: &dyn TurnHost,
    known: Value,
    request: Box<RequestPermissionRequest>,
    answer: oneshot::Sender<RequestPermissionOutcome>,
) -> (ToolCall, Option<String>) {
    let option = |kind| request.options.iter().find(|option| option.kind == kind);
    let verdict = match option(PermissionOptionKind::AllowOnce) {
        Some(_) => clear_calls(host, &known).await,
        None => Err("The agent offers no way to allow it once.".to_owned()),
    };
    let chosen = match verdict {
        Ok(()) => option(PermissionOptionKind::AllowOnce),
        Err(_) => option(PermissionOptionKind::RejectOnce),
    };
    let outcome = match chosen {
        Some(option) => {
            let selected = SelectedPermissionOutcome::new(option.option_id.clone());
            RequestPermissionOutcome::Selected(selected)
        }
        None => RequestPermissionOutcome::Cancelled,
    };
    let _ = answer.send(outcome);
    (tool::call(&known), verdict.err())
}

/// Puts the call to the hooks and to a person, once for each file that it names.
async fn clear_calls(host: &dyn TurnHost, known: &Value) -> Result<(), String> {
    for asked in tool::calls(known) {
        let mut call = asked.clone();
        host.clear_tool(&mut call, true).await?;
        if call.args != asked.args {
            let refusal =
                "A hook changed the arguments, but an external agent cannot take new ones.";
            return Err(refusal.to_owned());
        }
    }
    Ok(())
}

/// What the agent has said and done so far in this turn.
struct Progress<'a> {
    turn: &'a Turn,
    /// The agent's text since its last tool call.
    text: String,
    /// The size of all its text in this turn.
    bytes: usize,
    /// Whether it has said anything before a tool call.
    has_lead_in: bool,
    calls: HashMap<String, OpenCall<'a>>,
}

struct OpenCall<'a> {
    /// All that the agent has said of it.
    known: Value,
    /// The memory that `known` takes.
    bytes: usize,
    /// `None` once it has been refused.
    record: Option<Record<'a>>,
}

impl Progress<'_> {
    /// An agent has tools of its own, so it is not asked again after an empty answer.
    fn into_answer(self, ending: Ending) -> Answer {
        let is_empty = self.text.trim().is_empty() && !self.has_lead_in && ending == Ending::Whole;
        Answer::new(self.text).with_ending(if is_empty { Ending::Stopped } else { ending })
    }

    fn bytes_in_calls(&self) -> usize {
        self.calls.values().map(|call| call.bytes).sum()
    }

    /// The agent turns to a tool, so what it has said until now is complete.
    fn end_paragraph(&mut self) {
        let words = std::mem::take(&mut self.text);
        self.has_lead_in |= !words.trim().is_empty();
        self.turn.host().lead_in(&words);
    }

    fn update(&mut self, update: &Value) -> Result<(), Fault> {
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") => {
                if let Some(words) = update["content"]["text"].as_str() {
                    self.add_text(words)?;
                }
            }
            Some("tool_call" | "tool_call_update") => self.update_call(update),
            _ => {}
        }
        Ok(())
    }

    fn add_text(&mut self, words: &str) -> Result<(), Fault> {
        self.bytes += words.len();
        self.text += words;
        if let Some(draft) = self.turn.draft() {
            draft.push(words);
        }
        if self.bytes > MAX_BYTES {
            return Err(Fault::OverLimit(format!(
                "its answer is over {} MiB",
                MAX_BYTES >> 20
            )));
        }
        Ok(())
    }

    /// Takes note of an update to a call, and reports the call if it has ended.
    fn update_call(&mut self, update: &Value) {
        let known = self.note_call(update);
        let outcome = match known["status"].as_str() {
            Some("completed") => Ok(tool::output(&known)),
            Some("failed") => Err((ToolStatus::Error, tool::output(&known))),
            _ => return,
        };
        let id = known["toolCallId"].as_str().unwrap_or_default();
        if let Some(record) = self.calls.remove(id).and_then(|call| call.record) {
            self.turn.host().tool_reported(&record.end(outcome));
        }
    }

    /// Returns all that is known of the call in a request for permission. Some agents ask under a
    /// new id and never report its end, so an unknown id starts no record.
    fn known_of(&mut self, asked: &Value) -> Value {
        let is_announced = asked["toolCallId"]
            .as_str()
            .is_some_and(|id| self.calls.contains_key(id));
        if is_announced {
            self.note_call(asked)
        } else {
            asked.clone()
        }
    }

    /// Merges an update into what is known of its call, and returns the result.
    fn note_call(&mut self, update: &Value) -> Value {
        let id = update["toolCallId"].as_str().unwrap_or_default();
        let host = self.turn.host();
        if update["sessionUpdate"] == "tool_call" {
            self.end_paragraph();
        }
        if self.calls.len() >= MAX_OPEN_CALLS && !self.calls.contains_key(id) {
            return update.clone();
        }
        let call = self.calls.entry(id.to_owned()).or_insert_with(|| {
            let mut record = Record::new(host, tool::call(update));
            record.start();
            host.tool_began(&record.result.call);
            OpenCall {
                known: json!({}),
                bytes: 0,
                record: Some(record),
            }
        });
        if let Some(fields) = update.as_object() {
            for (key, value) in fields {
                if !value.is_null() {
                    call.known[key] = value.clone();
                }
            }
        }
        call.bytes = json_size(&call.known, BYTES_PER_VALUE);
        if let Some(record) = &mut call.record {
            record.result.call = tool::call(&call.known);
        }
        call.known.clone()
    }

    /// Ends the record of a call that was refused. An allowed call ends with the agent's update.
    fn decided(&mut self, call: ToolCall, refusal: Option<String>) {
        let Some(refusal) = refusal else { return };
        let record = match self.calls.get_mut(&call.id) {
            Some(open) => open.record.take(),
            None => Some(Record::new(self.turn.host(), call)),
        };
        if let Some(record) = record {
            record.end(Err((ToolStatus::Blocked, refusal)));
        }
    }
}
