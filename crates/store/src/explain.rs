//! What `lanegate why` reads.

use lanegate_core::{InboxId, Outcome, Platform, Route, Step};
use lanegate_util::Millis;

use crate::db::{Connection, Json, Row, Value, Word, route_at};
use crate::{Chat, OutboxRow, Result, Store, outbox};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub inbox_id: Option<InboxId>,
    pub platform: Option<Platform>,
    pub account: Option<String>,
    pub chat_id: Option<String>,
    pub user_id: Option<String>,
    pub message_id: Option<String>,
    /// Only later messages, and of those the first instead of the latest.
    pub after: Option<InboxId>,
}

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

const SELECT: &str = "
    SELECT id, platform, account, chat_id, thread_id, message_id, user_id, lane, accepted_at, finished_at,
           coalesce(outcome, 'pending'), ended_by, excerpt, coalesce(steps, '[]'), is_asking
    FROM inbox";

impl Store {
    /// The latest `limit` messages that match, oldest first.
    pub async fn explain(&self, filter: Filter, limit: u32) -> Result<Vec<Explanation>> {
        // Or all of a large chat would be walked, only to find that it is on another platform.
        if let (Some(chat), Some(platform)) = (filter.chat_id.clone(), filter.platform.clone()) {
            let sql =
                "SELECT 1 FROM inbox INDEXED BY inbox_copies WHERE chat_id = ? AND platform = ?";
            if !self
                .db
                .read(move |db| db.exists(sql, (chat, platform.as_str())))
                .await?
            {
                return Ok(Vec::new());
            }
        }
        let (sql, values) = filter.query(limit, self.is_shared());
        let mut found = self
            .db
            .read(move |db| db.all(&sql, values, |row| explanation(db, row)))
            .await?;
        found.sort_by_key(|message| message.inbox_id);
        Ok(found)
    }

    /// The number of the message that one with this key would be a copy of.
    pub async fn stored_as(&self, chat: Chat, dedupe_key: String) -> Result<Option<InboxId>> {
        let sql = "SELECT id FROM inbox WHERE chat_id = ? AND platform = ? AND account = ? AND dedupe_key = ?";
        let id = self.db.read(move |db| {
            db.value(
                sql,
                (
                    &chat.id,
                    chat.account.platform().as_str(),
                    chat.account.name(),
                    dedupe_key,
                ),
            )
        });
        Ok(id.await?.map(InboxId::new))
    }
}

impl Filter {
    /// It walks the index of the narrowest condition, whatever a planner would guess.
    fn query(self, limit: u32, is_postgres: bool) -> (String, Vec<Value>) {
        let (number, text) = (
            |id: InboxId| Value::Number(Some(id.get())),
            |text| Value::Text(Some(text)),
        );
        let narrowest_first = [
            ("id", None, self.inbox_id.map(number)),
            (
                "message_id",
                Some("inbox_by_message"),
                self.message_id.map(text),
            ),
            ("user_id", Some("inbox_by_user"), self.user_id.map(text)),
            ("chat_id", Some("inbox_by_chat"), self.chat_id.map(text)),
            (
                "platform",
                Some("inbox_by_platform"),
                self.platform.map(|it| text(it.to_string())),
            ),
            ("account", None, self.account.map(text)),
        ];
        let set = Vec::from_iter(
            narrowest_first
                .into_iter()
                .filter(|(.., value)| value.is_some()),
        );
        let mut conditions = Vec::from_iter(
            (3..)
                .zip(&set)
                .map(|(place, (column, ..))| format!("{column} = ?{place}")),
        );
        let mut order = format!("id {}", if self.after.is_some() { "ASC" } else { "DESC" });
        let narrowest = set
            .first()
            .and_then(|&(column, index, _)| Some((column, index?)));
        // PostgreSQL takes no hints, but only that index gives this order.
        if let Some((column, _)) = narrowest.filter(|_| is_postgres && self.after.is_none()) {
            (conditions[0], order) = (
                format!("{column} BETWEEN ?3 AND ?3"),
                format!("{column} DESC, id DESC"),
            );
        }
        conditions.push("id > ?1".to_owned());
        let hint = narrowest.map_or("NOT INDEXED".to_owned(), |(_, index)| {
            format!("INDEXED BY {index}")
        });
        let sql = format!(
            "{SELECT} {hint} WHERE {} ORDER BY {order} LIMIT ?2",
            conditions.join(" AND ")
        );
        let bounds = [
            number(self.after.unwrap_or(InboxId::new(0))),
            Value::Number(Some(limit.into())),
        ];
        (
            sql,
            bounds
                .into_iter()
                .chain(set.into_iter().filter_map(|it| it.2))
                .collect(),
        )
    }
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
