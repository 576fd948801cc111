//! Finding messages, and reading the conversations that they belong to.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::Uri;
use lanegate_core::{InboxId, Outcome};
use lanegate_store::{Browse, Explanation, Hit, Line, Lines, Store, Thread, Window};
use lanegate_util::Secrets;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, ROWS, Time, catch_up, desk, filled, span};
use crate::problem::{Problem, Result};
use crate::views::{self, json_time};
use crate::{Shared, request};

const MAX_WORDS: usize = 32;
/// How many entries a page of a transcript has.
const LINES: u32 = 100;
/// How many of those come before the entry that was asked for.
const LINES_BEFORE: u32 = 30;

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    words: String,
    who: Option<String>,
    chat: Option<String>,
    outcome: Option<Outcome>,
    since: Option<Time>,
    until: Option<Time>,
    from: Option<String>,
}

pub(super) async fn search(State(app): Shared, uri: Uri) -> Answer {
    let search: Search = request::query(&uri)?;
    let word_count = lanegate_store::words(&search.words).count();
    if word_count > MAX_WORDS {
        return Err(Problem::bad_request(format!(
            "words: a search can have up to {MAX_WORDS}"
        )));
    }
    if word_count == 0 && !search.words.trim().is_empty() {
        return Err(Problem::bad_request(
            "words: only letters and digits can be searched for",
        ));
    }
    let from = search.from.map(|text| text.parse()).transpose();
    let from = from.map_err(|error| Problem::bad_request(format!("from: {error}")))?;
    let (since, until) = span(search.since, search.until);
    let browse = Browse {
        words: search.words,
        who: filled(search.who),
        chat_id: filled(search.chat),
        outcome: search.outcome,
        since,
        until,
    };

    let store = app.gateway.store();
    let is_indexed = catch_up(store.update_index()).await;
    let page = store.browse(browse, from, ROWS as usize).await?;
    let secrets = &app.gateway.services().settings.secrets;
    Ok(Json(json!({
        "hits": page.hits.iter().map(|hit| hit_view(hit, secrets)).collect::<Value>(),
        "next": page.next.map(|position| position.to_string()),
        "is_index_behind": !is_indexed,
    })))
}

fn hit_view(hit: &Hit, secrets: &Secrets) -> Value {
    json!({
        "at": json_time(hit.at),
        "route": hit.route,
        "user_id": hit.user_id,
        "user_name": hit.name.name,
        "handle": hit.name.handle,
        "session_id": hit.session_id,
        "entry_id": hit.entry_id,
        "role": hit.role,
        "text": hit.text.as_ref().map(|text| secrets.redact(text)),
        "answer": hit.answer.as_ref().map(|text| secrets.redact(text)),
        "message": hit.message.as_ref().map(fate),
    })
}

/// What has become of a message, without its stages and sends.
fn fate(message: &Explanation) -> Value {
    let current = message
        .steps
        .iter()
        .rfind(|step| step.verdict == "under way");
    let parked = message.steps.last().filter(|step| step.stage == "parked");
    json!({
        "inbox_id": message.inbox_id,
        "outcome": message.outcome,
        "delivery": views::delivery(message),
        "stage": current.map(|step| &step.stage),
        "waits": parked.and_then(|step| step.detail.as_ref()),
        "accepted_at": json_time(message.accepted_at),
        "finished_at": json_time(message.finished_at),
    })
}

pub(super) async fn message(State(app): Shared, Path(id): Path<i64>) -> Answer {
    match app.explain(InboxId::new(id)).await? {
        Some(message) => Ok(Json(views::message(&message))),
        None => Err(Problem::not_found(format!(
            "there is no message #{id} from the last 7 days"
        ))),
    }
}

#[derive(Deserialize)]
struct Reading {
    session: Option<String>,
    handoff: Option<String>,
    before: Option<i64>,
    from: Option<i64>,
    around: Option<i64>,
}

pub(super) async fn transcript(State(app): Shared, uri: Uri) -> Answer {
    let reading: Reading = request::query(&uri)?;
    let store = app.gateway.store();
    let (thread, mut view) = find_thread(store, reading.session, reading.handoff).await?;
    let page = match (reading.before, reading.from, reading.around) {
        (before, None, None) => {
            store
                .lines(thread, Window::Before(before.unwrap_or(i64::MAX)), LINES)
                .await?
        }
        (None, Some(from), None) => store.lines(thread, Window::From(from), LINES).await?,
        (None, None, Some(entry)) => lines_around(store, thread, entry).await?,
        _ => {
            return Err(Problem::bad_request(
                "give only one of `before`, `from` and `around`",
            ));
        }
    };
    let secrets = &app.gateway.services().settings.secrets;
    view["lines"] = page
        .lines
        .iter()
        .map(|line| line_view(line, &page, secrets))
        .collect();
    view["has_older"] = page.has_older.into();
    view["has_newer"] = page.has_newer.into();
    Ok(Json(view))
}

/// The entries that are asked for, and what is known of their conversation.
async fn find_thread(
    store: &Store,
    session: Option<String>,
    handoff: Option<String>,
) -> Result<(Thread, Value)> {
    let gone = || Problem::not_found("there is no such conversation; it may have been deleted");
    match (session, handoff) {
        (Some(id), None) => {
            let found = store.find_session(id).await?.ok_or_else(gone)?;
            let session = found.session;
            let view = json!({ "source": session.source, "end_reason": found.end_reason });
            Ok((Thread::Session(session.id.to_string()), view))
        }
        (None, Some(id)) => {
            let handoff = store.handoff(id).await?.ok_or_else(gone)?;
            let stuck = store.stuck_sends(i64::MAX, desk::MAX_LISTED).await?;
            let view = json!({ "source": handoff.source, "handoff": desk::handoff_view(&handoff, &stuck) });
            Ok((Thread::Handoff(handoff.id), view))
        }
        _ => Err(Problem::bad_request(
            "give either a `session` or a `handoff`",
        )),
    }
}

async fn lines_around(store: &Store, thread: Thread, entry: i64) -> Result<Lines> {
    let earlier = store
        .lines(thread.clone(), Window::Before(entry), LINES_BEFORE)
        .await?;
    let first = earlier.lines.first().map_or(entry, |line| line.id);
    Ok(store.lines(thread, Window::From(first), LINES).await?)
}

fn line_view(line: &Line, page: &Lines, secrets: &Secrets) -> Value {
    let mut calls = Vec::new();
    for call in &line.calls {
        calls.push(json!({
            "name": call.name,
            "arguments": secrets.redact(&call.arguments),
            "result": secrets.redact(&call.result),
        }));
    }
    let message = line.inbox_id.and_then(|id| page.messages.get(&id));
    json!({
        "id": line.id,
        "at": json_time(line.at),
        "role": line.role,
        "is_note": line.is_note,
        "user_id": line.user_id,
        "sender": line.sender,
        "text": secrets.redact(&line.text),
        "calls": calls,
        "message": message.map(fate),
    })
}
