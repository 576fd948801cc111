//! What model calls have cost, and which have failed. Nothing waits for these writes.

use lanegate_core::{InboxId, Usage};
use lanegate_util::Millis;

use crate::db::{Connection, Row};
use crate::{Result, Store};

#[derive(Clone, Debug)]
pub struct Spent {
    /// Empty for a plugin's own questions.
    pub session_id: String,
    pub provider: String,
    pub model: String,
    pub calls: u32,
    pub usage: Usage,
    pub cached: Cached,
    pub last_at: Millis,
}

/// The input tokens that came from the provider's cache, and those that went into it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cached {
    pub read: u64,
    pub written: u64,
}

#[derive(Clone, Debug)]
pub struct FailedCall {
    pub at: Millis,
    pub session_id: String,
    pub inbox_id: Option<InboxId>,
    pub provider: String,
    pub model: String,
    pub status: Option<u16>,
    pub reason: String,
    pub retryable: bool,
    /// From 1.
    pub attempt: u32,
    pub message: String,
}

impl FailedCall {
    pub fn finds_model_gone(&self) -> bool {
        self.reason == "model_not_found"
    }
}

#[derive(Clone, Debug)]
pub struct GoneModel {
    pub provider: String,
    pub model: String,
    pub count: u32,
    pub first_seen: Millis,
    pub last_seen: Millis,
    /// `None` once it has answered again.
    pub gone_since: Option<Millis>,
}

impl Store {
    /// A call in a session is stored with the next write, which at the latest is its message's outcome.
    pub fn note_spent(
        &self,
        Spent {
            session_id,
            provider,
            model,
            calls,
            usage,
            cached,
            last_at,
        }: Spent,
    ) {
        let has_message = !session_id.is_empty();
        let count = |tokens: u64| u32::try_from(tokens).unwrap_or(u32::MAX);
        let is_back = "UPDATE gone_models SET gone_since = NULL WHERE provider = $1 AND model = $2 AND gone_since IS NOT NULL";
        let book = "INSERT INTO usage VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (session_id, provider, model) DO UPDATE
                    SET calls = usage.calls + $4, input_tokens = usage.input_tokens + $5,
                        output_tokens = usage.output_tokens + $6, last_at = $7,
                        cache_read_tokens = usage.cache_read_tokens + $8, cache_write_tokens = usage.cache_write_tokens + $9";
        let change = move |db: &Connection| {
            db.run(is_back, (&provider, &model))?;
            db.run(
                book,
                (
                    session_id,
                    provider,
                    model,
                    calls,
                    count(usage.input_tokens()),
                    count(usage.output_tokens()),
                    last_at.0,
                    count(cached.read),
                    count(cached.written),
                ),
            )
        };
        if has_message {
            self.db.write_with_next(change)
        } else {
            self.db.write_later(change)
        }
    }

    /// If the model is gone, `note` is left for the session's next turn.
    pub fn note_failure(&self, call: FailedCall, note: String) {
        self.db.write_later(move |db| {
            if call.finds_model_gone() {
                db.run("UPDATE sessions SET note = $1 WHERE id = $2", (note, &call.session_id))?;
                db.run(
                    "INSERT INTO gone_models VALUES ($1, $2, 1, $3, $3, $3) ON CONFLICT (provider, model) DO UPDATE
                     SET count = gone_models.count + 1, last_seen = $3, gone_since = coalesce(gone_models.gone_since, $3)",
                    (&call.provider, &call.model, call.at.0),
                )?;
            }
            let FailedCall {
                at,
                session_id,
                inbox_id,
                provider,
                model,
                status,
                reason,
                retryable,
                attempt,
                message,
            } = call;
            db.run(
                "INSERT INTO model_failures (at, session_id, inbox_id, provider, model, status, reason, retryable, attempt, message)
                 VALUES ( $1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
                (
                    at.0,
                    session_id,
                    inbox_id.map(InboxId::get),
                    provider,
                    model,
                    status,
                    reason,
                    retryable,
                    attempt,
                    message
                ),
            )
        });
    }

    /// Of one session or of all, latest first.
    pub async fn spent(&self, session_id: Option<String>, limit: u32) -> Result<Vec<Spent>> {
        let sql = match session_id {
            Some(_) => "SELECT * FROM usage WHERE session_id = $2 ORDER BY last_at DESC LIMIT $1",
            None => "SELECT * FROM usage ORDER BY last_at DESC LIMIT $1",
        };
        self.db
            .read(move |db| db.all(sql, (limit, session_id), spent))
            .await
    }

    /// Summed over all sessions.
    pub async fn spent_by_model(&self) -> Result<Vec<Spent>> {
        let sql = "SELECT '', provider, model, CAST(sum(calls) AS BIGINT), CAST(sum(input_tokens) AS BIGINT),
                          CAST(sum(output_tokens) AS BIGINT), max(last_at),
                          CAST(sum(cache_read_tokens) AS BIGINT), CAST(sum(cache_write_tokens) AS BIGINT)
                   FROM usage
                   GROUP BY provider, model ORDER BY provider, model";
        self.db.read(move |db| db.all(sql, (), spent)).await
    }

    /// Latest first.
    pub async fn failed_calls(
        &self,
        session_id: Option<String>,
        limit: u32,
    ) -> Result<Vec<FailedCall>> {
        let sql = "SELECT at, session_id, inbox_id, provider, model, status, reason, retryable, attempt, message FROM model_failures
                   WHERE session_id = coalesce($1, session_id) ORDER BY id DESC LIMIT $2";
        let read = |row: &Row| {
            let (
                at,
                session_id,
                inbox_id,
                provider,
                model,
                status,
                reason,
                retryable,
                attempt,
                message,
            ) = row.tuple()?;
            let inbox_id = Option::map(inbox_id, InboxId::new);
            Ok(FailedCall {
                at: Millis(at),
                session_id,
                inbox_id,
                provider,
                model,
                status,
                reason,
                retryable,
                attempt,
                message,
            })
        };
        self.db
            .read(move |db| db.all(sql, (session_id, limit), read))
            .await
    }

    pub async fn gone_models(&self) -> Result<Vec<GoneModel>> {
        let read = |row: &Row| {
            let (provider, model, count, first, last, since) = row.tuple()?;
            Ok(GoneModel {
                provider,
                model,
                count,
                first_seen: Millis(first),
                last_seen: Millis(last),
                gone_since: Option::map(since, Millis),
            })
        };
        self.db
            .read(move |db| {
                db.all(
                    "SELECT * FROM gone_models ORDER BY last_seen DESC",
                    (),
                    read,
                )
            })
            .await
    }
}

fn spent(row: &Row) -> Result<Spent> {
    let (session_id, provider, model, calls, input, output, last_at, read, written) =
        row.tuple()?;
    Ok(Spent {
        session_id,
        provider,
        model,
        calls,
        usage: Usage::new(i64::unsigned_abs(input), i64::unsigned_abs(output)),
        cached: Cached {
            read: i64::unsigned_abs(read),
            written: i64::unsigned_abs(written),
        },
        last_at: Millis(last_at),
    })
}
