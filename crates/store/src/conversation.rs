//! Reads a transcript for a person: page by page, with its tool calls and its messages' fates.

use std::collections::BTreeMap;

use lanegate_core::{Entry, MessageContext, Role};
use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use crate::db::{Connection, Json, Row, Word};
use crate::{Explanation, Result, Store, explain};

/// How much is kept of a call's arguments, and of its result.
const MAX_CALL_CHARS: usize = 4000;

/// A tool call as it is kept for people. Unlike the model's memory of it, this outlasts summaries
/// and the session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptCall {
    pub name: String,
    pub arguments: String,
    pub result: String,
}

/// Which entries to read.
#[derive(Clone, Debug)]
pub enum Thread {
    Session(String),
    Handoff(String),
}

/// Where a page of a transcript lies.
#[derive(Clone, Copy, Debug)]
pub enum Window {
    Before(i64),
    From(i64),
}

#[derive(Debug)]
pub struct Line {
    pub id: i64,
    pub at: Millis,
    pub role: Role,
    pub text: String,
    /// Whether the gateway or a plugin has said it to the agent, in a user's role.
    pub is_note: bool,
    pub user_id: Option<String>,
    /// The sender's name, if the entry has it.
    pub sender: Option<String>,
    pub inbox_id: Option<i64>,
    pub calls: Vec<KeptCall>,
}

#[derive(Debug, Default)]
pub struct Lines {
    /// Oldest first.
    pub lines: Vec<Line>,
    /// The lines' messages that the inbox still has, by their ids.
    pub messages: BTreeMap<i64, Explanation>,
    pub has_older: bool,
    pub has_newer: bool,
}

impl Store {
    pub async fn lines(&self, thread: Thread, window: Window, limit: u32) -> Result<Lines> {
        self.db
            .read(move |db| read(db, &thread, window, limit))
            .await
    }
}

fn read(db: &Connection, thread: &Thread, window: Window, limit: u32) -> Result<Lines> {
    let (is_in, key) = match thread {
        Thread::Session(id) => ("session_id = $1", id),
        Thread::Handoff(id) => ("handoff = $1", id),
    };
    let (range, edge) = match window {
        Window::Before(id) => ("id < $2 ORDER BY id DESC", id),
        Window::From(id) => ("id >= $2 ORDER BY id", id),
    };
    let sql = format!(
        "SELECT id, at, role, content, context, inbox_id, calls, is_note, nullif(user_id, '')
         FROM transcript WHERE {is_in} AND {range} LIMIT $3"
    );
    let mut page = Lines {
        lines: db.all(&sql, (key, edge, limit), line)?,
        ..Lines::default()
    };
    page.lines.sort_by_key(|line| line.id);
    if let (Some(first), Some(last)) = (page.lines.first(), page.lines.last()) {
        let beyond = |side| format!("SELECT 1 FROM transcript WHERE {is_in} AND id {side} $2");
        page.has_older = db.exists(&beyond("<"), (key, first.id))?;
        page.has_newer = db.exists(&beyond(">"), (key, last.id))?;
    }
    for id in page.lines.iter().filter_map(|line| line.inbox_id) {
        if !page.messages.contains_key(&id)
            && let Some(message) = explain::by_id(db, id)?
        {
            page.messages.insert(id, message);
        }
    }
    Ok(page)
}

fn line(row: &Row) -> Result<Line> {
    let context: Option<Json<MessageContext>> = row.get(4)?;
    let calls: Option<Json<_>> = row.get(6)?;
    let is_injected = matches!(&context, Some(Json(context)) if context.sender.is_none());
    Ok(Line {
        id: row.get(0)?,
        at: Millis(row.get(1)?),
        role: row.get::<Word<_>>(2)?.0,
        text: row.get(3)?,
        is_note: is_injected || row.get(7)?,
        user_id: row.get(8)?,
        sender: context.and_then(|Json(context)| context.sender),
        inbox_id: row.get(5)?,
        calls: calls.map(|Json(calls)| calls).unwrap_or_default(),
    })
}

/// The calls of the turn that `entry` began, if it made any.
pub(crate) fn calls_of(entry: &Entry) -> Option<Vec<KeptCall>> {
    let mut calls = Vec::new();
    for call in entry.memory()?.steps.iter().flat_map(|step| &step.calls) {
        calls.push(KeptCall {
            name: call.name.clone(),
            arguments: shortened(&call.args.to_string()),
            result: shortened(&call.result),
        });
    }
    (!calls.is_empty()).then_some(calls)
}

fn shortened(text: &str) -> String {
    let mut kept: String = text.chars().take(MAX_CALL_CHARS).collect();
    if kept.len() < text.len() {
        kept.push('…');
    }
    kept
}
