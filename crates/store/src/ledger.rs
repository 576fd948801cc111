//! What model calls have cost, and which have failed. Nothing waits for these writes, but they
//! outlast an outage of the store.

use lanegate_core::{InboxId, Usage};
use lanegate_util::Millis;

use crate::db::{Connection, Row};
use crate::{Charge, Result, Store, budgets};

/// The calls that one session has made to one model, and the tokens that they used.
#[derive(Clone, Debug)]
pub struct Spent {
    /// Empty for the calls that a plugin makes for itself.
    pub session_id: String,
    pub provider: String,
    pub model: String,
    pub calls: u32,
    /// How many of those were [cut](ModelCall::is_cut).
    pub cut_calls: u32,
    pub usage: Usage,
    pub cached: Cached,
    pub last_at: Millis,
}

/// One call to a model.
#[derive(Clone, Debug)]
pub struct ModelCall {
    pub at: Millis,
    pub profile: String,
    /// Empty for a call that a plugin makes for itself.
    pub session_id: String,
    /// The message that led to it. The call is counted for that message's sender.
    pub inbox_id: Option<InboxId>,
    pub provider: String,
    pub model: String,
    pub usage: Usage,
    pub cached: Cached,
    /// Whether it was stopped before the provider reported its tokens.
    pub is_cut: bool,
    /// In billionths of the prices' currency. `None` if the model has no price.
    pub cost: Option<i64>,
    pub charge: Option<Charge>,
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
    /// Counts from 1.
    pub attempt: u32,
    pub message: String,
}

impl FailedCall {
    pub fn finds_model_gone(&self) -> bool {
        self.reason == "model_not_found"
    }
}

/// A model that its provider has reported as not found.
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
    /// Records a call, and adds it to its session's usage. That is stored with the next write,
    /// which is at the latest the outcome of the session's message.
    pub fn note_call(&self, call: ModelCall) {
        // A call may be found to be cut only after its message has its outcome. Other calls may be
        // waiting for the end of a hold.
        let may_wait = !call.session_id.is_empty() && !call.is_cut && call.charge.is_none();
        let locks = match &call.charge {
            Some(charge) => self.db.locks(|| budgets::locks(&charge.shares)),
            None => Vec::new(),
        };
        let change = move |db: &Connection| {
            if let Some(charge) = &call.charge {
                budgets::charge(db, charge)?;
            }
            insert_call(db, &call)?;
            add_to_usage(db, &call)
        };
        self.db.write_cost(may_wait, locks, change);
    }

    /// Records a failed call. If the model is gone, `note` is left for the session's next turn.
    pub fn note_failure(&self, call: FailedCall, note: String) {
        self.db.write_eventually(move |db| {
            if call.finds_model_gone() {
                mark_model_gone(db, &call, &note)?;
            }
            insert_failure(db, &call)
        });
    }

    /// The usage of one session or of all, latest first.
    pub async fn spent(&self, session_id: Option<String>, limit: u32) -> Result<Vec<Spent>> {
        let sql = match session_id {
            Some(_) => "SELECT * FROM usage WHERE session_id = $2 ORDER BY last_at DESC LIMIT $1",
            None => "SELECT * FROM usage ORDER BY last_at DESC LIMIT $1",
        };
        self.db
            .read(move |db| db.all(sql, (limit, session_id), spent))
            .await
    }

    /// The usage of each model, summed over all sessions.
    pub async fn spent_by_model(&self) -> Result<Vec<Spent>> {
        let sql = "SELECT '', provider, model,
                          CAST(sum(calls) AS BIGINT),
                          CAST(sum(input_tokens) AS BIGINT),
                          CAST(sum(output_tokens) AS BIGINT),
                          max(last_at),
                          CAST(sum(cache_read_tokens) AS BIGINT),
                          CAST(sum(cache_write_tokens) AS BIGINT),
                          CAST(sum(cut_calls) AS BIGINT)
                   FROM usage GROUP BY provider, model ORDER BY provider, model";
        self.db.read(move |db| db.all(sql, (), spent)).await
    }

    /// The failed calls of one session or of all, latest first.
    pub async fn failed_calls(
        &self,
        session_id: Option<String>,
        limit: u32,
    ) -> Result<Vec<FailedCall>> {
        let sql = "SELECT at, session_id, inbox_id, provider, model, status, reason, retryable,
                          attempt, message
                   FROM model_failures WHERE session_id = coalesce($1, session_id)
                   ORDER BY id DESC LIMIT $2";
        self.db
            .read(move |db| db.all(sql, (session_id, limit), failed_call))
            .await
    }

    pub async fn gone_models(&self) -> Result<Vec<GoneModel>> {
        let sql = "SELECT * FROM gone_models ORDER BY last_seen DESC";
        self.db.read(move |db| db.all(sql, (), gone_model)).await
    }
}

/// A token count as a parameter. It is capped, so that no provider's figure can overflow a sum.
pub(crate) fn capped(tokens: u64) -> u32 {
    u32::try_from(tokens).unwrap_or(u32::MAX)
}

fn insert_call(db: &Connection, call: &ModelCall) -> Result<()> {
    let sql = "INSERT INTO model_calls (at, profile, session_id, inbox_id, platform, account,
                                        chat_id, user_id, provider, model, input_tokens,
                                        output_tokens, cache_read_tokens, cache_write_tokens,
                                        is_cut, cost)
               SELECT $1, $2, $3, $4, platform, account, chat_id, user_id,
                      $5, $6, $7, $8, $9, $10, $11, $12
               FROM (SELECT 1) AS one LEFT JOIN inbox ON inbox.id = $4";
    let params = (
        call.at.0,
        &call.profile,
        &call.session_id,
        call.inbox_id.map(InboxId::get),
        &call.provider,
        &call.model,
        capped(call.usage.input_tokens()),
        capped(call.usage.output_tokens()),
        capped(call.cached.read),
        capped(call.cached.written),
        call.is_cut,
        call.cost,
    );
    db.run(sql, params)
}

fn add_to_usage(db: &Connection, call: &ModelCall) -> Result<()> {
    if !call.is_cut {
        // The model has answered, so it is not gone any more.
        let sql = "UPDATE gone_models SET gone_since = NULL
                   WHERE provider = $1 AND model = $2 AND gone_since IS NOT NULL";
        db.run(sql, (&call.provider, &call.model))?;
    }

    let sql = "INSERT INTO usage VALUES ($1, $2, $3, 1, $4, $5, $6, $7, $8, $9)
               ON CONFLICT (session_id, provider, model) DO UPDATE
               SET calls = usage.calls + 1,
                   input_tokens = usage.input_tokens + $4,
                   output_tokens = usage.output_tokens + $5,
                   last_at = $6,
                   cache_read_tokens = usage.cache_read_tokens + $7,
                   cache_write_tokens = usage.cache_write_tokens + $8,
                   cut_calls = usage.cut_calls + $9";
    let params = (
        &call.session_id,
        &call.provider,
        &call.model,
        capped(call.usage.input_tokens()),
        capped(call.usage.output_tokens()),
        call.at.0,
        capped(call.cached.read),
        capped(call.cached.written),
        u32::from(call.is_cut),
    );
    db.run(sql, params)
}

fn mark_model_gone(db: &Connection, call: &FailedCall, note: &str) -> Result<()> {
    let sql = "UPDATE sessions SET note = $1 WHERE id = $2";
    db.run(sql, (note, &call.session_id))?;

    let sql = "INSERT INTO gone_models VALUES ($1, $2, 1, $3, $3, $3)
               ON CONFLICT (provider, model) DO UPDATE
               SET count = gone_models.count + 1, last_seen = $3,
                   gone_since = coalesce(gone_models.gone_since, $3)";
    db.run(sql, (&call.provider, &call.model, call.at.0))
}

fn insert_failure(db: &Connection, call: &FailedCall) -> Result<()> {
    let sql = "INSERT INTO model_failures (at, session_id, inbox_id, provider, model, status,
                                           reason, retryable, attempt, message)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
    let params = (
        call.at.0,
        &call.session_id,
        call.inbox_id.map(InboxId::get),
        &call.provider,
        &call.model,
        call.status,
        &call.reason,
        call.retryable,
        call.attempt,
        &call.message,
    );
    db.run(sql, params)
}

fn spent(row: &Row) -> Result<Spent> {
    let tokens = |column| row.get(column).map(i64::unsigned_abs);
    Ok(Spent {
        session_id: row.get(0)?,
        provider: row.get(1)?,
        model: row.get(2)?,
        calls: row.get(3)?,
        cut_calls: row.get(9)?,
        usage: Usage::new(tokens(4)?, tokens(5)?),
        last_at: Millis(row.get(6)?),
        cached: Cached {
            read: tokens(7)?,
            written: tokens(8)?,
        },
    })
}

fn failed_call(row: &Row) -> Result<FailedCall> {
    Ok(FailedCall {
        at: Millis(row.get(0)?),
        session_id: row.get(1)?,
        inbox_id: row.get::<Option<_>>(2)?.map(InboxId::new),
        provider: row.get(3)?,
        model: row.get(4)?,
        status: row.get(5)?,
        reason: row.get(6)?,
        retryable: row.get(7)?,
        attempt: row.get(8)?,
        message: row.get(9)?,
    })
}

fn gone_model(row: &Row) -> Result<GoneModel> {
    Ok(GoneModel {
        provider: row.get(0)?,
        model: row.get(1)?,
        count: row.get(2)?,
        first_seen: Millis(row.get(3)?),
        last_seen: Millis(row.get(4)?),
        gone_since: row.get::<Option<_>>(5)?.map(Millis),
    })
}
