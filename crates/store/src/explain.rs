//! Finds messages with their traces and sends, for `lanegate why`.

use lanegate_core::{InboxId, Outcome, Platform, Route, Step};
use lanegate_util::Millis;

use crate::db::{Connection, Dialect, Json, Params, Row, Value, Word, route_at};
use crate::{Chat, OutboxRow, Result, Store, outbox};

/// Which messages to explain. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub inbox_id: Option<InboxId>,
    pub platform: Option<Platform>,
    pub account: Option<String>,
    pub chat_id: Option<String>,
    pub user_id: Option<String>,
    pub message_id: Option<String>,
    /// Only messages after this one. A limit then keeps the first matches instead of the latest.
    pub after: Option<InboxId>,
}

/// What became of one message.
#[derive(Debug)]
pub struct Explanation {
    pub inbox_id: InboxId,
    pub route: Route,
    pub message_id: String,
    pub user_id: Option<String>,
    pub session_key: Option<String>,
    pub accepted_at: Millis,
    pub finished_at: Option<Millis>,
    pub outcome: Outcome,
    /// The `/stop` that cancelled it, or the message that it was merged into.
    pub ended_by: Option<InboxId>,
    pub excerpt: Option<String>,
    pub steps: Vec<Step>,
    /// In a cluster: whether its turn waits for a person who has been asked.
    pub is_asking: bool,
    pub sends: Vec<OutboxRow>,
}

const COLUMNS: &str = "
    id, platform, account, chat_id, thread_id, message_id, user_id, lane, accepted_at, finished_at,
    coalesce(outcome, 'pending'), ended_by, excerpt, coalesce(steps, '[]'), is_asking";

impl Store {
    /// The latest `limit` messages that match, oldest first.
    pub async fn explain(&self, filter: Filter, limit: u32) -> Result<Vec<Explanation>> {
        let find = move |db: &Connection| {
            // Without this check, all of a large chat would be read, only to find that it is on
            // another platform.
            if let (Some(chat_id), Some(platform)) = (&filter.chat_id, &filter.platform) {
                let inbox = db.dialect().indexed("inbox", "inbox_copies");
                let sql = format!("SELECT 1 FROM {inbox} WHERE chat_id = $1 AND platform = $2");
                if !db.exists(&sql, (chat_id, platform.as_str()))? {
                    return Ok(Vec::new());
                }
            }
            let (sql, values) = filter.query(limit, db.dialect());
            db.all(&sql, values, |row| explanation(db, row))
        };
        let mut found = self.db.read(find).await?;
        found.sort_by_key(|message| message.inbox_id);
        Ok(found)
    }

    /// The number of the stored message that has this deduplication key in the chat.
    pub async fn stored_as(&self, chat: Chat, dedupe_key: String) -> Result<Option<InboxId>> {
        let sql = "SELECT id FROM inbox
                   WHERE chat_id = $1 AND platform = $2 AND account = $3 AND dedupe_key = $4";
        let find = move |db: &Connection| {
            let platform = chat.account.platform().as_str();
            db.value(sql, (&chat.id, platform, chat.account.name(), dedupe_key))
        };
        Ok(self.db.read(find).await?.map(InboxId::new))
    }
}

/// A column that must have a certain value.
struct Condition {
    column: &'static str,
    /// The index that begins with the column, if there is one besides the primary key.
    index: Option<&'static str>,
    value: Value,
}

impl Filter {
    /// The conditions that are set, beginning with the one that matches the fewest messages.
    fn conditions(self) -> Vec<Condition> {
        let mut conditions = Vec::new();
        if let Some(id) = self.inbox_id {
            conditions.push(Condition {
                column: "id",
                index: None,
                value: Value::Number(Some(id.get())),
            });
        }
        let platform = self.platform.map(|platform| platform.to_string());
        for (column, index, text) in [
            ("message_id", Some("inbox_by_message"), self.message_id),
            ("user_id", Some("inbox_by_user"), self.user_id),
            ("chat_id", Some("inbox_by_chat"), self.chat_id),
            ("platform", Some("inbox_by_platform"), platform),
            ("account", None, self.account),
        ] {
            if text.is_some() {
                conditions.push(Condition {
                    column,
                    index,
                    value: Value::Text(text),
                });
            }
        }
        conditions
    }

    /// A query that reads the index of the narrowest condition, whatever a planner would guess.
    fn query(self, limit: u32, dialect: Dialect) -> (String, Vec<Value>) {
        let after = self.after;
        let mut inbox = dialect.not_indexed("inbox");
        let mut order = if after.is_some() { "id ASC" } else { "id DESC" }.to_owned();
        let mut clauses = vec!["id > $1".to_owned()];
        let mut values = (after.map_or(0, InboxId::get), limit).values();

        for (rank, condition) in self.conditions().into_iter().enumerate() {
            let column = condition.column;
            values.push(condition.value);
            let number = values.len();
            let mut clause = format!("{column} = ${number}");
            if rank == 0
                && let Some(index) = condition.index
            {
                inbox = dialect.indexed("inbox", index);
                if dialect == Dialect::Postgres && after.is_none() {
                    // PostgreSQL takes no hint, so ask for an order that only this index gives.
                    // With `=` in place of BETWEEN, it would drop the column from that order.
                    clause = format!("{column} BETWEEN ${number} AND ${number}");
                    order = format!("{column} DESC, id DESC");
                }
            }
            clauses.push(clause);
        }

        let clauses = clauses.join(" AND ");
        let sql =
            format!("SELECT {COLUMNS} FROM {inbox} WHERE {clauses} ORDER BY {order} LIMIT $2");
        (sql, values)
    }
}

pub(crate) fn by_id(db: &Connection, id: i64) -> Result<Option<Explanation>> {
    let sql = format!("SELECT {COLUMNS} FROM inbox WHERE id = $1");
    db.first(&sql, [id], |row| explanation(db, row))
}

fn explanation(db: &Connection, row: &Row) -> Result<Explanation> {
    let inbox_id = InboxId::new(row.get(0)?);
    Ok(Explanation {
        inbox_id,
        route: route_at(row, 1)?,
        message_id: row.get(5)?,
        user_id: row.get(6)?,
        session_key: row.get(7)?,
        accepted_at: Millis(row.get(8)?),
        finished_at: row.get::<Option<_>>(9)?.map(Millis),
        outcome: row.get::<Word<_>>(10)?.0,
        ended_by: row.get::<Option<_>>(11)?.map(InboxId::new),
        excerpt: row.get(12)?,
        steps: row.get::<Json<_>>(13)?.0,
        is_asking: row.get(14)?,
        sends: outbox::sends_of(db, inbox_id)?,
    })
}
