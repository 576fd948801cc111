//! Finds what to send next: the chats that have something due, and the next row of a chat.

use std::sync::LazyLock;

use lanegate_util::Millis;

use crate::db::{Connection, Dialect, Params, Row, Value, chat_at};
use crate::outbox::{COLUMN_COUNT, SELECT, outbox_row};
use crate::{Chat, OutboxRow, Result, Scope, Store};

/// `$1` to `$4` name the chat.
const PENDING_IN_CHAT: &str =
    "scope = $1 AND platform = $2 AND account = $3 AND chat_id = $4 AND state = 'pending'";

/// The rows of the draft to which the row `outbox` belongs.
const PARTS_OF_DRAFT: &str = "SELECT 1 FROM outbox part
     WHERE part.inbox_id = outbox.inbox_id AND part.draft AND part.kind = outbox.kind";

/// A row's [`Priority`] as a number. A reply that answers no message was sent from outside. Nobody
/// is waiting for the answer to an internal message, so that ranks as a notice.
const RANK: &str = "
    CASE WHEN prompt IS NOT NULL THEN 0
         WHEN kind IN ('reply', 'error', 'pairing') AND inbox_id IS NOT NULL
           THEN (SELECT count(*) FROM inbox WHERE inbox.id = inbox_id AND internal)
         WHEN kind IN ('notice', 'error', 'pairing') THEN 1
         ELSE 2 END";
/// How many of a chat's pending rows decide its priority.
const RANKED_ROWS: u32 = 50;

/// Which of an account's chats goes first. A chat's rows stay in order, so the chat has the
/// priority of its most urgent row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// An answer to a message, an approval or a question.
    Answer,
    Notice,
    /// A plugin's send, a send from outside, or a webhook's event.
    Bulk,
}

#[derive(Debug)]
pub struct NextSend {
    pub row: OutboxRow,
    /// Whether the chat has other rows pending.
    pub has_more: bool,
    pub priority: Priority,
}

/// Which row [`Store::send_behind`] prefers, of those with equally few attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TryFirst {
    Oldest,
    Newest,
}

/// A chat whose oldest pending send is due.
#[derive(Debug)]
pub struct DueChat {
    pub chat: Chat,
    pub priority: Priority,
    /// How many attempts at that send may have arrived.
    pub unconfirmed: u32,
}

/// One page of [`Store::sweep_chats`].
#[derive(Debug)]
pub struct Sweep {
    pub due: Vec<DueChat>,
    /// The last chat that was looked at, if there may be more.
    pub resume_after: Option<Chat>,
}

impl Store {
    /// The chat's oldest pending send, whether it is due or not.
    ///
    /// Edits to the last part of a draft come after other sends and take turns with each other,
    /// or a long answer would hold up the chat. An edit that has to wait for a cooldown holds up
    /// the chat like any other row. No part of a draft is shown behind one that was refused.
    pub async fn next_send(&self, chat: Chat) -> Result<Option<NextSend>> {
        // Each send runs these long queries, so they are written only once.
        static OF_NODE: LazyLock<NextQueries> = LazyLock::new(|| NextQueries::new(true));
        static ALONE: LazyLock<NextQueries> = LazyLock::new(|| NextQueries::new(false));
        let node = self.db.node();
        let queries = if node.is_some() { &OF_NODE } else { &ALONE };
        let find = move |db: &Connection| {
            let params = chat_params(&chat, Millis::now().0, node);
            match db.first(&queries.oldest, params.clone(), next_send)? {
                Some(oldest) if oldest.has_more => db.first(&queries.best, params, next_send),
                only => Ok(only),
            }
        };
        self.db.read(find).await
    }

    /// The pending send behind the row `id` that has had the fewest attempts. Trying it shows
    /// whether a failure is the fault of that row, or of the receiver. Drafts and edits are left
    /// out, and so are the other parts of the same answer.
    pub async fn send_behind(
        &self,
        chat: Chat,
        id: i64,
        first: TryFirst,
    ) -> Result<Option<NextSend>> {
        let direction = match first {
            TryFirst::Oldest => "ASC",
            TryFirst::Newest => "DESC",
        };
        let chosen_id = format!(
            "(SELECT id FROM outbox
              WHERE {PENDING_IN_CHAT} AND id > $5 AND NOT draft AND receipt IS NULL
                AND (platform = 'webhook'
                     OR NOT EXISTS (SELECT 1 FROM outbox failing
                                    WHERE failing.id = $5
                                      AND (failing.inbox_id = outbox.inbox_id
                                           OR failing.queued_at = outbox.queued_at)))
              ORDER BY attempts, id {direction} LIMIT 1)"
        );
        let node = self.db.node();
        let sql = send_query(&chosen_id, node.is_some());
        self.db
            .read(move |db| db.first(&sql, chat_params(&chat, id, node), next_send))
            .await
    }

    /// Looks at up to `limit` of the chats that have pending sends, beginning behind `after`, and
    /// gives those that are due by `time`. Its cost does not depend on the size of the outbox.
    pub async fn sweep_chats(
        &self,
        scope: Scope,
        after: Option<Chat>,
        time: Millis,
        limit: u32,
    ) -> Result<Sweep> {
        let sweep = move |db: &Connection| {
            let (platform, account, chat_id) = match &after {
                Some(Chat { account, id }) => (account.platform().as_str(), account.name(), &**id),
                None => ("", "", ""),
            };
            let params = (scope.as_str(), platform, account, chat_id, limit);
            let chats = db.all(&sweep_query(db.dialect()), params, |row| {
                let chat = DueChat {
                    chat: chat_at(row, 0)?,
                    priority: priority_at(row, 3)?,
                    unconfirmed: row.get(4)?,
                };
                Ok((chat, Millis(row.get(5)?)))
            })?;
            let resume_after = match chats.last() {
                Some((last, _)) if chats.len() == limit as usize => Some(last.chat.clone()),
                _ => None,
            };
            let mut due = Vec::new();
            for (chat, not_before) in chats {
                if not_before <= time {
                    due.push(chat);
                }
            }
            Ok(Sweep { due, resume_after })
        };
        self.db.read(sweep).await
    }
}

struct NextQueries {
    /// Most chats have one row pending, and then this cheaper query is enough.
    oldest: String,
    best: String,
}

impl NextQueries {
    fn new(is_node: bool) -> Self {
        let has_lease = has_lease(is_node);
        let has_more = has_more();
        let may_be_shown = may_be_shown();
        Self {
            oldest: format!(
                "{SELECT}, {has_more}, CAST({RANK} AS BIGINT) FROM outbox
                 WHERE {has_lease} AND {PENDING_IN_CHAT} AND {may_be_shown} ORDER BY id LIMIT 1"
            ),
            best: send_query(&next_id(), is_node),
        }
    }
}

/// The parameters of a [`send_query`], in which `$5` is `argument`.
fn chat_params(chat: &Chat, argument: i64, node: Option<i64>) -> Vec<Value> {
    let scope = chat.scope();
    let params = (
        scope.as_str(),
        chat.account.platform().as_str(),
        chat.account.name(),
        &chat.id,
        argument,
        node,
    );
    params.values()
}

fn next_send(row: &Row) -> Result<NextSend> {
    Ok(NextSend {
        row: outbox_row(row)?,
        has_more: row.get(COLUMN_COUNT)?,
        priority: priority_at(row, COLUMN_COUNT + 1)?,
    })
}

/// A node finds nothing to send once its lease has ended.
fn has_lease(is_node: bool) -> &'static str {
    if is_node {
        "EXISTS (SELECT 1 FROM nodes WHERE nodes.id = $6 AND expires_at > clock())"
    } else {
        "TRUE"
    }
}

/// A query for the row that the SQL expression `chosen_id` names.
fn send_query(chosen_id: &str, is_node: bool) -> String {
    let has_lease = has_lease(is_node);
    let rank = rank_of_chat();
    let has_more = has_more();
    format!("{SELECT}, {has_more}, {rank} FROM outbox WHERE {has_lease} AND id = {chosen_id}")
}

/// An expression for whether the chat has other rows pending than the row `outbox`.
fn has_more() -> String {
    format!("EXISTS (SELECT 1 FROM outbox other WHERE {PENDING_IN_CHAT} AND other.id != outbox.id)")
}

/// A condition for the row `outbox`: it is not a part of a draft behind one that was refused.
fn may_be_shown() -> String {
    format!(
        "NOT (draft AND EXISTS ({PARTS_OF_DRAFT} AND part.id < outbox.id AND part.state = 'failed'))"
    )
}

/// An expression for the id of a chat's next row. `$5` is the time.
fn next_id() -> String {
    let may_be_shown = may_be_shown();
    let is_due_edit_of_last_part = format!(
        "draft AND receipt IS NOT NULL AND not_before <= $5
         AND NOT EXISTS ({PARTS_OF_DRAFT} AND part.id > outbox.id)"
    );
    let candidates = format!("SELECT id FROM outbox WHERE {PENDING_IN_CHAT} AND {may_be_shown}");
    let oldest = format!("{candidates} AND NOT ({is_due_edit_of_last_part}) ORDER BY id LIMIT 1");
    let stalest_edit = format!("{candidates} AND not_before <= $5 ORDER BY settled_at LIMIT 1");
    format!("coalesce(({oldest}), ({stalest_edit}))")
}

/// An expression for the rank of the chat of the row `outbox`. It looks at further rows only if
/// they can make a difference.
fn rank_of_chat() -> String {
    format!(
        "CAST(CASE WHEN kind = 'webhook' OR {RANK} = 0 THEN {RANK}
                   ELSE (SELECT min(ranked.rank)
                         FROM (SELECT {RANK} AS rank FROM outbox other
                               WHERE other.scope = outbox.scope AND other.platform = outbox.platform
                                 AND other.account = outbox.account
                                 AND other.chat_id = outbox.chat_id AND other.state = 'pending'
                               ORDER BY other.id LIMIT {RANKED_ROWS}) ranked)
              END AS BIGINT)"
    )
}

fn priority_at(row: &Row, column: usize) -> Result<Priority> {
    Ok(match row.get::<i64>(column)? {
        0 => Priority::Answer,
        1 => Priority::Notice,
        _ => Priority::Bulk,
    })
}

/// Steps through the index from each chat's oldest pending row to the next chat's. `$2` to `$4`
/// name the chat to begin behind, and `$5` is the number of steps.
fn sweep_query(dialect: Dialect) -> String {
    let first = first_id_behind(dialect, "$2", "$3", "$4");
    let following = first_id_behind(dialect, "head.platform", "head.account", "head.chat_id");
    let rank = rank_of_chat();
    format!(
        "WITH RECURSIVE heads (head_id, step) AS (
             SELECT {first}, CAST(1 AS BIGINT)
             UNION ALL
             SELECT (SELECT {following} FROM outbox head WHERE head.id = head_id), step + 1
             FROM heads WHERE head_id IS NOT NULL AND step < $5)
         SELECT platform, account, chat_id, {rank}, unconfirmed, not_before
         FROM heads JOIN outbox ON id = head_id ORDER BY step"
    )
}

/// An expression for the oldest pending row of the chat that follows the given one in the index.
/// With a single comparison of all three columns, SQLite would read the given chat's rows too.
fn first_id_behind(dialect: Dialect, platform: &str, account: &str, chat_id: &str) -> String {
    let outbox = dialect.indexed("outbox", "outbox_pending");
    let first_where = |condition: String| {
        format!(
            "(SELECT id FROM {outbox} WHERE scope = $1 AND state = 'pending' AND {condition}
              ORDER BY platform, account, chat_id, id LIMIT 1)"
        )
    };
    let in_account = first_where(format!(
        "platform = {platform} AND account = {account} AND chat_id > {chat_id}"
    ));
    let on_platform = first_where(format!("platform = {platform} AND account > {account}"));
    let elsewhere = first_where(format!("platform > {platform}"));
    format!("coalesce({in_account}, {on_platform}, {elsewhere})")
}
