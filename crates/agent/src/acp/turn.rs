//! One prompt to an external agent.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::v1::schema::{
    CancelNotification, ContentBlock, PermissionOption, PermissionOptionKind, PromptRequest,
    RequestPermissionOutcome, RequestPermissionRequest, SelectedPermissionOutcome, TextContent,
};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lanegate_core::host::TurnHost;
use lanegate_core::{Answer, Ending, ToolCall, ToolStatus, Turn};
use lanegate_model::{Annotator, defused};
use lanegate_tools::Record;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::connection::{Connection, Session, Signal};
use super::tool;

/// An agent that goes on for longer after a stop is killed.
const STOP_DEADLINE: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 4 << 20;
const MAX_OPEN_CALLS: usize = 100;

pub(super) async fn run(
    connection: &Arc<Connection>,
    session: Session,
    turn: &Turn,
) -> Result<Answer, String> {
    let (listener, mut signals) = mpsc::channel(256);
    let (tell_end, mut ended) = oneshot::channel();
    // The context comes second, because agents look for their own commands at the start of a prompt.
    let texts = [
        Some(defused(&prompt(turn, session.is_new))),
        Annotator::default().line(turn.prompt_entry()),
    ];
    let blocks = texts
        .into_iter()
        .flatten()
        .map(|text| ContentBlock::Text(TextContent::new(text)));
    let request = PromptRequest::new(session.id.clone(), blocks.collect());
    connection
        .listeners
        .lock()
        .insert(session.id.clone(), listener);
    tokio::spawn(see_through(connection.clone(), session, request, tell_end));

    let (host, mut deciding) = (turn.host(), FuturesUnordered::new());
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
            Some((call, refusal)) = deciding.next() => progress.decided(call, refusal),
            Some(signal) = signals.recv() => match signal {
                Signal::Update(update) => progress.update(&update)?,
                Signal::Permission(request, answer) if deciding.len() < MAX_OPEN_CALLS => {
                    progress.end_paragraph();
                    let known = progress.known_of(&json!(request.tool_call));
                    deciding.push(decide(host, known, request, answer));
                }
                Signal::Permission(..) => {}
            },
            end = &mut ended => return end.unwrap_or_else(|_| Err("its task has ended".to_owned())).map(|ending| progress.into_answer(ending)),
        }
    }
}

/// On a task of its own, so that a turn that is dropped still gets its stop through to the agent.
async fn see_through(
    connection: Arc<Connection>,
    session: Session,
    request: PromptRequest,
    mut tell_end: oneshot::Sender<Result<Ending, String>>,
) {
    let mut response = std::pin::pin!(connection.agent.send_request(request).block_task());
    let end = tokio::select! {
        response = &mut response => response.map_err(|error| connection.cause(&error)).map(|it| ending_of(&json!(it.stop_reason))),
        () = connection.ended.cancelled() => Err(format!("it has died{}", connection.last_words())),
        () = tell_end.closed() => {
            let _ = connection.agent.send_notification(CancelNotification::new(session.id.clone()));
            if timeout(STOP_DEADLINE, response).await.is_err() {
                tracing::warn!("the agent has not heeded a stop in {STOP_DEADLINE:?}, and is killed");
                connection.ended.cancel();
            }
            Ok(Ending::Whole)
        }
    };
    connection.listeners.lock().remove(&session.id);
    drop(session.lock);
    let _ = tell_end.send(end);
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

fn prompt(turn: &Turn, is_new_session: bool) -> String {
    let history = turn
        .history()
        .iter()
        .filter(|_| is_new_session)
        .map(|entry| format!("[Earlier, {}] {}", entry.role(), entry.content()));
    let files = turn
        .message()
        .attachments()
        .iter()
        .filter_map(|it| Some(format!("[The attachment is at {}]", it.path()?.display())));
    history
        .chain([turn.prompt().to_owned()])
        .chain(files)
        .collect::<Vec<_>>()
        .join("\n\n")
}

/// Gives the call, and why it was refused. Only "once" is ever granted, so that each call comes past the hooks.
async fn decide(
    host: &dyn TurnHost,
    known: Value,
    request: Box<RequestPermissionRequest>,
    answer: oneshot::Sender<RequestPermissionOutcome>,
) -> (ToolCall, Option<String>) {
    let option = |kind| request.options.iter().find(|option| option.kind == kind);
    let mut refusal = option(PermissionOptionKind::AllowOnce)
        .is_none()
        .then(|| "The agent offers no way to allow it once.".to_owned());
    for asked in tool::calls(&known) {
        let mut call = asked.clone();
        refusal = match refusal {
            None => host.clear_tool(&mut call, true).await.err(),
            refused => refused,
        };
        let changed = || {
            "A hook has changed the arguments, which an external agent cannot be told.".to_owned()
        };
        refusal = refusal.or((call.args != asked.args).then(changed));
    }
    let chosen = option(if refusal.is_none() {
        PermissionOptionKind::AllowOnce
    } else {
        PermissionOptionKind::RejectOnce
    });
    let selected = |option: &PermissionOption| {
        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
    };
    let _ = answer.send(chosen.map_or(RequestPermissionOutcome::Cancelled, selected));
    (tool::call(&known), refusal)
}

struct Progress<'a> {
    turn: &'a Turn,
    /// Its words since its last tool call.
    text: String,
    /// Of all its words.
    bytes: usize,
    /// Whether it has said anything before a tool call.
    has_lead_in: bool,
    /// What is known of each call, and its record until it has ended.
    calls: HashMap<String, (Value, Option<Record<'a>>)>,
}

impl Progress<'_> {
    /// An agent has tools of its own, so it is not asked again after an empty answer.
    fn into_answer(self, ending: Ending) -> Answer {
        let is_empty = self.text.trim().is_empty() && !self.has_lead_in && ending == Ending::Whole;
        Answer::new(self.text).with_ending(if is_empty { Ending::Stopped } else { ending })
    }

    /// The agent turns to a tool, so what it has said until now is complete.
    fn end_paragraph(&mut self) {
        let words = std::mem::take(&mut self.text);
        self.has_lead_in |= !words.trim().is_empty();
        self.turn.host().lead_in(&words);
    }

    fn update(&mut self, update: &Value) -> Result<(), String> {
        match (
            update["sessionUpdate"].as_str(),
            update["content"]["text"].as_str(),
        ) {
            (Some("agent_message_chunk"), Some(words)) => {
                self.bytes += words.len();
                self.text += words;
                self.turn.draft().inspect(|draft| draft.push(words));
            }
            (Some("tool_call" | "tool_call_update"), _) => {
                let known = self.note_call(update);
                let outcome = match known["status"].as_str() {
                    Some("completed") => Ok(tool::output(&known)),
                    Some("failed") => Err((ToolStatus::Error, tool::output(&known))),
                    _ => return Ok(()),
                };
                let record = self
                    .calls
                    .remove(known["toolCallId"].as_str().unwrap_or_default())
                    .and_then(|(_, record)| record);
                record
                    .map(|record| record.end(outcome))
                    .inspect(|ended| self.turn.host().tool_reported(ended));
            }
            _ => {}
        }
        (self.bytes <= MAX_BYTES)
            .then_some(())
            .ok_or_else(|| format!("its answer is over {} MiB", MAX_BYTES >> 20))
    }

    /// Some agents ask under an id of its own, whose end they never tell, so that begins no record.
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

    /// Lays an update over what is known of its call, and gives the sum.
    fn note_call(&mut self, update: &Value) -> Value {
        let (id, host) = (
            update["toolCallId"].as_str().unwrap_or_default(),
            self.turn.host(),
        );
        if update["sessionUpdate"] == "tool_call" {
            self.end_paragraph();
        }
        if self.calls.len() >= MAX_OPEN_CALLS && !self.calls.contains_key(id) {
            return update.clone();
        }
        let (known, record) = self.calls.entry(id.to_owned()).or_insert_with(|| {
            let mut record = Record::new(host, tool::call(update));
            record.start();
            (json!({}), Some(record))
        });
        for (key, value) in update
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
        {
            known[key] = value.clone();
        }
        record
            .iter_mut()
            .for_each(|record| record.result.call = tool::call(known));
        known.clone()
    }

    fn decided(&mut self, call: ToolCall, refusal: Option<String>) {
        let Some(refusal) = refusal else { return };
        let record = match self.calls.get_mut(&call.id) {
            Some((_, record)) => record.take(),
            None => Some(Record::new(self.turn.host(), call)),
        };
        record.map(|record| record.end(Err((ToolStatus::Blocked, refusal))));
    }
}
