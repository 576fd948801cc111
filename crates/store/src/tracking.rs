//! Sends whose fate is known only later: those that a platform reports on, and those that wait
//! until someone in their chat acts.

use lanegate_core::host::DeliveryReport;
use lanegate_core::{Account, Delivery};
use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use crate::db::Connection;
use crate::outbox::{SELECT, outbox_row};
use crate::{Chat, DeliveryState, OutboxRow, Result, Store, handoffs};

/// How far a send has got. Reports come in any order, so only a later stage replaces an earlier one.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SendProgress {
    /// It is held until someone in its chat acts.
    Waiting,
    /// The platform has answered its request, and has reported nothing since.
    Accepted,
    Sent,
    /// A message can fail on one of its recipient's devices, and arrive on another.
    Failed,
    Delivered,
    Read,
}

/// What a report has done.
#[derive(Debug)]
pub enum Reported {
    UnknownSend,
    NothingNew,
    /// With the row as it was before.
    Changed(Box<OutboxRow>),
}

impl OutboxRow {
    /// Names this send to its platform. It includes the time, because another gateway that uses the
    /// same bot also numbers its rows from 1. A retry by the owner changes that time.
    pub fn idempotency_key(&self, generation: u32) -> String {
        format!(
            "{:x}-{:x}-{:x}",
            self.id, self.queued_at.0 as u32, generation as u16
        )
    }
}

impl Store {
    pub async fn report_delivery(
        &self,
        account: Account,
        report: DeliveryReport,
    ) -> Result<Reported> {
        let apply = move |db: &Connection| match find(db, &account, &report)? {
            Some(row) => apply(db, row, &report),
            None => Ok(Reported::UnknownSend),
        };
        self.db.write(apply).await
    }

    /// Makes a chat's waiting sends due.
    pub async fn release_waiting(&self, chat: Chat) -> Result<()> {
        self.db.write(move |db| release(db, &chat)).await
    }

    /// What is still known of a message in a chat: all of a tracked send, or the beginning of a
    /// message to the bot.
    pub async fn text_of(&self, chat: Chat, message_id: String) -> Result<Option<String>> {
        let find = move |db: &Connection| {
            let outbox = db.dialect().indexed("outbox", "outbox_tracked");
            let inbox = db.dialect().indexed("inbox", "inbox_by_message");
            let sql = format!(
                "SELECT text FROM {outbox}
                 WHERE receipt = $4 AND progress IS NOT NULL AND text != ''
                   AND platform = $1 AND account = $2 AND chat_id = $3
                 UNION ALL
                 SELECT excerpt FROM {inbox}
                 WHERE message_id = $4 AND excerpt != '' AND outcome != 'skipped'
                   AND platform = $1 AND account = $2 AND chat_id = $3
                 LIMIT 1"
            );
            let platform = chat.account.platform().as_str();
            db.value(&sql, (platform, chat.account.name(), &chat.id, &message_id))
        };
        self.db.read(find).await
    }
}

pub(crate) fn release(db: &Connection, chat: &Chat) -> Result<()> {
    let outbox = db.dialect().indexed("outbox", "outbox_waiting");
    let sql = format!(
        "UPDATE outbox SET state = 'pending', progress = NULL, not_before = 0
         WHERE id IN (SELECT id FROM {outbox}
                      WHERE progress = 'waiting' AND chat_id = $3 AND platform = $1 AND account = $2)
           AND state = 'held'"
    );
    let platform = chat.account.platform().as_str();
    db.run(&sql, (platform, chat.account.name(), &chat.id))
}

/// The tracked send with this receipt.
pub(crate) fn by_receipt(
    db: &Connection,
    account: &Account,
    chat_id: &str,
    receipt: &str,
) -> Result<Option<OutboxRow>> {
    let outbox = db.dialect().indexed("outbox", "outbox_tracked");
    let sql = format!(
        "{SELECT} FROM {outbox}
         WHERE receipt = $4 AND progress IS NOT NULL
           AND platform = $1 AND account = $2 AND chat_id = $3"
    );
    let params = (
        account.platform().as_str(),
        account.name(),
        chat_id,
        receipt,
    );
    db.first(&sql, params, outbox_row)
}

fn find(db: &Connection, account: &Account, report: &DeliveryReport) -> Result<Option<OutboxRow>> {
    let Some(key) = &report.key else {
        return by_receipt(db, account, &report.chat_id, &report.message_id);
    };
    let (id, _) = key.split_once('-').unwrap_or_default();
    let Ok(id) = i64::from_str_radix(id, 16) else {
        return Ok(None);
    };
    let row = db.first(
        &format!("{SELECT} FROM outbox WHERE id = $1"),
        [id],
        outbox_row,
    )?;
    Ok(row.filter(|row| row.route.account() == account && row.idempotency_key(0) == *key))
}

/// The revision rises, so that an attempt which is still under way does not undo this.
fn apply(db: &Connection, row: OutboxRow, report: &DeliveryReport) -> Result<Reported> {
    let (progress, error) = match &report.delivery {
        Delivery::Failed(reason) | Delivery::MustWait(reason) => {
            (SendProgress::Failed, Some(reason))
        }
        Delivery::Delivered => (SendProgress::Delivered, None),
        Delivery::Read => (SendProgress::Read, None),
        _ => (SendProgress::Sent, None),
    };
    if row.state == DeliveryState::Dropped || row.progress >= Some(progress) {
        return Ok(Reported::NothingNew);
    }

    let now = Millis::now().0;
    if let Delivery::MustWait(reason) = &report.delivery {
        // The new time gives it a new key, so that a copy of this report does not find it again.
        let sql = "UPDATE outbox
                   SET state = 'held', progress = 'waiting', receipt = NULL, settled_at = NULL,
                       error = $2, queued_at = queued_at + 1, not_before = $3, revision = revision + 1
                   WHERE id = $1 AND state != 'dropped'";
        db.run(sql, (row.id, reason, now))?;
        return Ok(Reported::Changed(Box::new(row)));
    }

    let sql = "UPDATE outbox
               SET state = $2, progress = $3, receipt = $4, error = $5, revision = revision + 1,
                   settled_at = CASE WHEN state = $2 THEN settled_at ELSE $6 END
               WHERE id = $1 AND state != 'dropped'";
    let state = if error.is_some() { "failed" } else { "sent" };
    let receipt = &report.message_id;
    db.run(
        sql,
        (row.id, state, progress.to_string(), receipt, error, now),
    )?;
    if progress >= SendProgress::Delivered {
        // Only the text is needed from now on, in case someone quotes it.
        let sql = "UPDATE outbox SET extras = NULL, content = NULL,
                                     text = CASE WHEN kind = 'pairing' THEN '' ELSE text END
                   WHERE id = $1";
        db.run(sql, [row.id])?;
    }
    if let Some(part) = &row.extras.handoff {
        handoffs::note_post(db, &Chat::from(&row.route), receipt, part)?;
    }
    Ok(Reported::Changed(Box::new(row)))
}
