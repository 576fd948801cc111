//! Webhook requests on their way from the node that answered them to their account's adapter.

use lanegate_core::Account;
use lanegate_core::webhook::Request;
use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use crate::db::{Connection, Json, Row, account_at};
use crate::{Hint, RETENTION, Result, Store};

/// How many requests may wait for one account.
pub const MAX_RELAYED: u32 = 10_000;

/// A stored request.
#[derive(Clone, Debug)]
pub struct Relayed {
    pub id: i64,
    pub request: Request,
    pub received_at: Millis,
    /// How often it has failed and been set aside.
    pub postponed: u32,
}

/// All of a request but its body.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Head {
    is_get: bool,
    headers: Vec<(String, String)>,
    query: Vec<(String, String)>,
}

impl Store {
    /// Stores a request. Returns false, and stores nothing, if [`MAX_RELAYED`] are waiting already.
    pub async fn relay(&self, account: Account, request: Request) -> Result<bool> {
        // The intake lock makes the numbers visible in order.
        let is_stored = self
            .db
            .take_in(move |db| insert(db, &account, &request))
            .await?;
        self.hint(Hint::Relayed);
        Ok(is_stored)
    }

    /// The oldest requests that are due. Those that have been set aside come last.
    pub async fn relayed(&self, account: Account, limit: u32) -> Result<Vec<Relayed>> {
        let sql = "SELECT id, body, binary_body, head, received_at, postponed FROM relayed
                   WHERE platform = $1 AND account = $2 AND not_before <= $3
                   ORDER BY postponed > 0, id LIMIT $4";
        self.db
            .read(move |db| {
                let platform = account.platform().as_str();
                db.all(
                    sql,
                    (platform, account.name(), Millis::now().0, limit),
                    read,
                )
            })
            .await
    }

    /// Sets a request aside, so that later ones come first.
    pub async fn postpone_relayed(&self, id: i64, not_before: Millis) -> Result<()> {
        let sql = "UPDATE relayed SET postponed = postponed + 1, not_before = $1 WHERE id = $2";
        self.db
            .write_unsynced(move |db| db.run(sql, (not_before.0, id)))
            .await
    }

    /// It needs no sync, because a request that is ingested twice only brings copies.
    pub async fn forget_relayed(&self, id: i64) -> Result<()> {
        let sql = "DELETE FROM relayed WHERE id = $1";
        self.db.write_unsynced(move |db| db.run(sql, [id])).await
    }

    /// The accounts that have stored requests.
    pub async fn accounts_with_relayed(&self) -> Result<Vec<Account>> {
        let sql = "SELECT DISTINCT platform, account FROM relayed";
        self.db
            .read(move |db| db.all(sql, (), |row| account_at(row, 0)))
            .await
    }

    /// Deletes the account's requests that are older than [`RETENTION`], and returns how many.
    pub async fn prune_relayed(&self, account: Account, now: Millis) -> Result<usize> {
        let sql = "DELETE FROM relayed WHERE id IN (
                       SELECT id FROM relayed
                       WHERE platform = $1 AND account = $2 AND received_at < $3 LIMIT 100)";
        let sweep = move |db: &Connection| {
            let platform = account.platform().as_str();
            db.change(sql, (platform, account.name(), (now - RETENTION).0))
        };
        let mut total = 0;
        loop {
            match self.db.write_unsynced(sweep.clone()).await? {
                0 => return Ok(total),
                deleted => total += deleted,
            }
        }
    }
}

fn insert(db: &Connection, account: &Account, request: &Request) -> Result<bool> {
    let platform = account.platform().as_str();
    let sql = "SELECT count(*) FROM relayed WHERE platform = $1 AND account = $2";
    let waiting: u32 = db.value(sql, (platform, account.name()))?.unwrap_or(0);
    if waiting >= MAX_RELAYED {
        return Ok(false);
    }

    let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
    let head = Head {
        is_get: request.is_get(),
        headers: request.headers().map(owned).collect(),
        query: request.query_pairs().map(owned).collect(),
    };
    let (text, bytes) = match str::from_utf8(request.body()) {
        Ok(text) => (text, None),
        Err(_) => ("", Some(request.body().to_vec())),
    };
    db.run(
        "INSERT INTO relayed (platform, account, body, binary_body, head, received_at)
         VALUES ($1, $2, $3, $4, $5, $6)",
        (
            platform,
            account.name(),
            text,
            bytes,
            Json(head),
            Millis::now().0,
        ),
    )?;
    Ok(true)
}

fn read(row: &Row) -> Result<Relayed> {
    let text: String = row.get(1)?;
    let bytes: Option<Vec<u8>> = row.get(2)?;
    let Json::<Head>(head) = row.get(3)?;
    let mut request = if head.is_get {
        Request::get()
    } else {
        Request::post(bytes.unwrap_or(text.into_bytes()))
    };
    for (name, value) in head.headers {
        request = request.with_header(&name, value);
    }
    for (name, value) in head.query {
        request = request.with_query(name, value);
    }
    Ok(Relayed {
        id: row.get(0)?,
        request,
        received_at: Millis(row.get(4)?),
        postponed: row.get(5)?,
    })
}

#[cfg(test)]
mod tests {
    use lanegate_core::Platform;

    use super::*;

    #[tokio::test]
    async fn a_request_with_a_persons_id_counts_as_unfinished_and_is_not_erased() {
        for (store, _guard) in crate::tests::back_ends() {
            let pager = Platform::new("pager");
            for (platform, request) in [
                (pager.clone(), Request::post("from ann and bob")),
                (pager.clone(), Request::get().with_query("from", "ann")),
                (pager.clone(), Request::post("from bob")),
                (Platform::TELEGRAM, Request::post("from ann")),
            ] {
                store.relay(platform.into(), request).await.unwrap();
            }
            let footprint = store.footprint(pager.clone(), "ann".into()).await.unwrap();
            assert_eq!(footprint.stored_requests, 2);
            assert_eq!(footprint.unfinished, 2);

            store.erase(footprint).await.unwrap();
            assert_eq!(store.relayed(pager.into(), 10).await.unwrap().len(), 3);
        }
    }

    #[tokio::test]
    async fn old_requests_are_pruned_only_for_the_account_that_is_named() {
        for (store, _guard) in crate::tests::back_ends() {
            let kept = Account::new(Platform::new("pager"), "kept");
            let removed = Account::new(Platform::new("pager"), "removed");
            for account in [&kept, &removed] {
                store.relay(account.clone(), Request::get()).await.unwrap();
            }
            let now = Millis::now();
            assert_eq!(store.prune_relayed(removed.clone(), now).await.unwrap(), 0);

            let later = now + RETENTION * 2;
            store.prune(later).await.unwrap();
            assert_eq!(store.prune_relayed(removed, later).await.unwrap(), 1);
            assert_eq!(store.accounts_with_relayed().await.unwrap(), [kept]);
        }
    }

    #[tokio::test]
    async fn new_requests_come_before_those_that_were_set_aside() {
        for (store, _guard) in crate::tests::back_ends() {
            let account = Account::from(Platform::new("pager"));
            for _ in 0..3 {
                store.relay(account.clone(), Request::get()).await.unwrap();
            }
            store.postpone_relayed(1, Millis(0)).await.unwrap();
            let due = store.relayed(account, 10).await.unwrap();
            let ids: Vec<_> = due.iter().map(|relayed| relayed.id).collect();
            assert_eq!(ids, [2, 3, 1]);
        }
    }

    #[tokio::test]
    async fn requests_come_back_whole_and_one_account_cannot_fill_the_store() {
        for (store, _guard) in crate::tests::back_ends() {
            let account = Account::from(Platform::new("pager"));
            let requests = [
                Request::post([0xff, 0x00]).with_header("x-event", "page"),
                Request::get().with_query("text", "é"),
            ];
            for request in &requests {
                assert!(store.relay(account.clone(), request.clone()).await.unwrap());
            }
            let stored = store.relayed(account.clone(), 10).await.unwrap();
            let stored: Vec<_> = stored.into_iter().map(|row| row.request).collect();
            assert_eq!(stored, requests);

            let fill = "WITH RECURSIVE numbers (n) AS
                        (SELECT 3 UNION ALL SELECT n + 1 FROM numbers WHERE n < $1)
                    INSERT INTO relayed (platform, account, body, received_at)
                    SELECT 'pager', 'default', '', 0 FROM numbers";
            store
                .db
                .write(move |db| db.run(fill, [MAX_RELAYED]))
                .await
                .unwrap();
            assert!(!store.relay(account, Request::get()).await.unwrap());
            let other = Account::new(Platform::new("pager"), "other");
            assert!(store.relay(other.clone(), Request::get()).await.unwrap());

            let due = async || store.relayed(other.clone(), 10).await.unwrap();
            let id = due().await[0].id;
            store.postpone_relayed(id, Millis::FOREVER).await.unwrap();
            assert!(due().await.is_empty());
            store.postpone_relayed(id, Millis(0)).await.unwrap();
            assert_eq!(due().await[0].postponed, 2);
            store.forget_relayed(id).await.unwrap();
            assert!(due().await.is_empty());
        }
    }
}
