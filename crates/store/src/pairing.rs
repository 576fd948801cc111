//! Pairing: a stranger gets a code, and the owner approves it.
//!
//! Codes are stored only as salted hashes. The limit is on new askers in an hour, and not on the
//! length of the list, so that strangers who ask again and again take no room from others.

use std::time::Duration;

use lanegate_core::{Account, InboxId, Platform, Route};
use lanegate_util::Millis;
use rand::RngExt;
use sha2::{Digest, Sha256};

use crate::db::{Connection, Row, account_at, route_at};
use crate::{Actor, Commit, Person, Result, Send, Store, audit};

const LOCK: &str = "pairing";
const ALPHABET: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";
const CODE_LENGTH: usize = 8;
const CODE_LIFETIME: Duration = Duration::from_secs(3600);
/// How long a request can be approved by its id, and how long a denial lasts.
pub const REQUEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const REQUEST_GAP: Duration = Duration::from_secs(600);
const HOUR: Duration = Duration::from_secs(3600);
const MAX_NEW_PER_HOUR: u32 = 100;
const MAX_FAILURES: u32 = 5;
const LOCKOUT: Duration = Duration::from_secs(3600);

/// What a stranger who asks for access gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Offer {
    Code { code: String, request_id: String },
    AskedRecently,
    Denied,
    TooManyNew,
    LockedOut,
}

/// The result of the owner's attempt to approve a code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Approval {
    Approved(PairedUser),
    Unknown { tries_left: u32 },
    LockedOut { until: Millis },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PairedUser {
    pub account: Account,
    pub user_id: String,
    pub user_name: Option<String>,
    /// In a request, the time when the user asked. Otherwise the time when the owner approved.
    pub at: Millis,
}

impl PairedUser {
    fn person(&self) -> Person {
        Person::new(self.account.platform().clone(), &self.user_id)
    }
}

/// A decision that its stranger has yet to hear.
#[derive(Clone, Debug)]
pub struct PairingResult {
    pub request_id: String,
    pub is_approved: bool,
    /// Where they have asked.
    pub route: Route,
}

#[derive(Clone, Debug)]
pub struct PairingRequest {
    pub user: PairedUser,
    pub request_id: String,
    salt: Vec<u8>,
    hash: Vec<u8>,
}

impl Store {
    /// Offers a code to a user. A replay of the message `asked_in` gets a new code, because its
    /// first one never reached the outbox.
    pub async fn request_pairing(&self, user: PairedUser, asked_in: InboxId) -> Result<Offer> {
        self.db
            .write_locked(vec![LOCK.to_owned()], true, move |db| {
                offer(db, &user, asked_in)
            })
            .await
    }

    /// Approves the request whose code or request id is `given`. A request id comes from the
    /// owner's own listing, so it works during a lockout too.
    pub async fn approve_pairing(
        &self,
        platform: Platform,
        given: String,
        now: Millis,
        by: Actor,
    ) -> Result<Approval> {
        self.db
            .write_locked(vec![LOCK.to_owned()], true, move |db| {
                approve(db, &platform, given.trim(), now, &by)
            })
            .await
    }

    /// Approves or denies the request with this id. Gives its sender, if it was waiting.
    pub async fn decide_pairing(
        &self,
        request_id: String,
        is_approved: bool,
        by: Actor,
    ) -> Result<Option<PairedUser>> {
        let decide_by_id = move |db: &Connection| {
            let now = Millis::now();
            let requests = open_requests(db, now)?;
            let request = requests.iter().find(|request| request.has_id(&request_id));
            request
                .map(|request| decide(db, request, is_approved, now, &by))
                .transpose()
        };
        self.db
            .write_locked(vec![LOCK.to_owned()], true, decide_by_id)
            .await
    }

    pub async fn untold_pairings(&self) -> Result<Vec<PairingResult>> {
        let sql = "SELECT request_id, approved, inbox.platform, inbox.account, chat_id, thread_id
                   FROM pairing_requests CROSS JOIN inbox
                   WHERE is_untold AND inbox.id = inbox_id ORDER BY created_at LIMIT 100";
        let read = |row: &Row| {
            Ok(PairingResult {
                request_id: row.get(0)?,
                is_approved: row.get(1)?,
                route: route_at(row, 2)?,
            })
        };
        self.db.read(move |db| db.all(sql, (), read)).await
    }

    /// Queues the notice of a decision, unless another node has.
    pub async fn tell_pairing(&self, request_id: String, notices: Vec<Send>) -> Result<bool> {
        let sql =
            "UPDATE pairing_requests SET is_untold = FALSE WHERE is_untold AND request_id = $1";
        let mark = move |db: &Connection| Ok(db.change(sql, [request_id])? > 0);
        self.commit_if(vec![LOCK.to_owned()], mark, Commit::of_sends(notices))
            .await
    }

    /// Stores a pairing that another gateway has approved.
    pub async fn add_pairing(&self, user: PairedUser) -> Result<()> {
        self.db.write(move |db| pair(db, &user)).await
    }

    /// Says from how many of the platform's accounts the user was removed.
    pub async fn revoke_pairing(
        &self,
        platform: Platform,
        account: Option<String>,
        user: String,
        by: Actor,
    ) -> Result<usize> {
        let sql = "DELETE FROM paired_users
                   WHERE platform = $1 AND account = coalesce($2, account) AND user_id = $3";
        let revoke = move |db: &Connection| {
            let count = db.change(sql, (platform.as_str(), &account, &user))?;
            if count > 0 {
                let person = Person::new(platform, user);
                let detail = account.unwrap_or_default();
                audit::record_about(db, "pairing_revoked", &by, &person, detail)?;
            }
            Ok(count)
        };
        self.db.write(revoke).await
    }

    pub async fn clear_pairing_requests(&self) -> Result<usize> {
        let sql = "DELETE FROM pairing_requests WHERE NOT approved AND NOT is_denied";
        self.db.write(move |db| db.change(sql, ())).await
    }

    pub async fn is_paired(&self, account: Account, user: String) -> Result<bool> {
        let sql =
            "SELECT 1 FROM paired_users WHERE platform = $1 AND account = $2 AND user_id = $3";
        self.db
            .read(move |db| db.exists(sql, (account.platform().as_str(), account.name(), user)))
            .await
    }

    /// The open requests, oldest first.
    pub async fn pairing_requests(&self) -> Result<Vec<PairingRequest>> {
        self.db.read(|db| open_requests(db, Millis::now())).await
    }

    /// The open requests, and the users who are paired.
    pub async fn pairings(&self) -> Result<(Vec<PairingRequest>, Vec<PairedUser>)> {
        let sql = "SELECT platform, account, user_id, user_name, approved_at FROM paired_users
                   ORDER BY approved_at";
        let list = |db: &Connection| {
            let requests = open_requests(db, Millis::now())?;
            let users = db.all(sql, (), paired_user)?;
            Ok((requests, users))
        };
        self.db.read(list).await
    }
}

impl PairingRequest {
    fn has_id(&self, id: &str) -> bool {
        self.request_id.eq_ignore_ascii_case(id.trim())
    }
}

/// What is known of a user's last request.
struct Earlier {
    request_id: String,
    inbox_id: InboxId,
    asked_at: Millis,
    is_approved: bool,
    is_denied: bool,
}

fn offer(db: &Connection, user: &PairedUser, asked_in: InboxId) -> Result<Offer> {
    let earlier = earlier_request(db, user)?;
    if let Some(earlier) = &earlier {
        let age = user.at.since(earlier.asked_at);
        if earlier.is_denied && age < REQUEST_LIFETIME {
            return Ok(Offer::Denied);
        }
        if age < REQUEST_GAP && earlier.inbox_id != asked_in {
            return Ok(Offer::AskedRecently);
        }
    }
    if locked_until(db, user.account.platform(), user.at)?.is_some() {
        return Ok(Offer::LockedOut);
    }
    if earlier.is_none() && count_new(db, user)? >= MAX_NEW_PER_HOUR {
        return Ok(Offer::TooManyNew);
    }
    // A request that is still open keeps its id, and so its buttons in the home chat.
    let request_id = match earlier {
        Some(earlier) if !earlier.is_approved && !earlier.is_denied => earlier.request_id,
        _ => format!("{:016x}", rand::random::<u64>()),
    };
    issue_code(db, user, asked_in, request_id)
}

fn earlier_request(db: &Connection, user: &PairedUser) -> Result<Option<Earlier>> {
    let sql = "SELECT request_id, inbox_id, created_at, approved, is_denied FROM pairing_requests
               WHERE platform = $1 AND account = $2 AND user_id = $3";
    let account = &user.account;
    let params = (account.platform().as_str(), account.name(), &user.user_id);
    db.first(sql, params, |row| {
        Ok(Earlier {
            request_id: row.get(0)?,
            inbox_id: InboxId::new(row.get(1)?),
            asked_at: Millis(row.get(2)?),
            is_approved: row.get(3)?,
            is_denied: row.get(4)?,
        })
    })
}

/// How many people have asked the account for the first time in the last hour, and are not let in.
fn count_new(db: &Connection, user: &PairedUser) -> Result<u32> {
    let sql = "SELECT count(*) FROM pairing_requests
               WHERE platform = $1 AND account = $2 AND first_asked_at > $3 AND NOT approved";
    let account = &user.account;
    let since = user.at - HOUR;
    let params = (account.platform().as_str(), account.name(), since.0);
    Ok(db.value(sql, params)?.unwrap_or(0))
}

fn issue_code(
    db: &Connection,
    user: &PairedUser,
    asked_in: InboxId,
    request_id: String,
) -> Result<Offer> {
    let mut random = rand::rng();
    let code: String = (0..CODE_LENGTH)
        .map(|_| char::from(ALPHABET[random.random_range(..ALPHABET.len())]))
        .collect();
    let salt: [u8; 16] = random.random();
    let sql = "INSERT INTO pairing_requests (platform, account, user_id, user_name, request_id,
                                             inbox_id, salt, hash, created_at, first_asked_at)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $9)
               ON CONFLICT (platform, account, user_id) DO UPDATE
               SET user_name = $4, request_id = $5, inbox_id = $6, salt = $7, hash = $8,
                   created_at = $9, approved = FALSE, is_denied = FALSE, is_untold = FALSE";
    let params = (
        user.account.platform().as_str(),
        user.account.name(),
        &user.user_id,
        &user.user_name,
        &request_id,
        asked_in.get(),
        salt.to_vec(),
        hash(&salt, &code),
        user.at.0,
    );
    db.run(sql, params)?;
    Ok(Offer::Code { code, request_id })
}

fn approve(
    db: &Connection,
    platform: &Platform,
    given: &str,
    now: Millis,
    by: &Actor,
) -> Result<Approval> {
    let mut requests = open_requests(db, now)?;
    requests.retain(|request| request.user.account.platform() == platform);
    let mut found = requests.iter().find(|request| request.has_id(given));
    if found.is_none() {
        if let Some(until) = locked_until(db, platform, now)? {
            return Ok(Approval::LockedOut { until });
        }
        let code = given.to_ascii_uppercase();
        found = requests.iter().find(|request| {
            now.since(request.user.at) < CODE_LIFETIME && request.hash == hash(&request.salt, &code)
        });
    }
    let Some(request) = found else {
        return count_failure(db, platform, now);
    };
    let sql = "UPDATE pairing_lockouts SET failures = 0 WHERE platform = $1";
    db.run(sql, [platform.as_str()])?;
    decide(db, request, true, now, by).map(Approval::Approved)
}

fn decide(
    db: &Connection,
    request: &PairingRequest,
    is_approved: bool,
    now: Millis,
    by: &Actor,
) -> Result<PairedUser> {
    let user = PairedUser {
        at: now,
        ..request.user.clone()
    };
    let sql = "UPDATE pairing_requests SET approved = $2, is_denied = NOT $2, is_untold = TRUE
               WHERE request_id = $1";
    db.run(sql, (&request.request_id, is_approved))?;
    let action = if is_approved {
        pair(db, &user)?;
        "pairing_approved"
    } else {
        "pairing_denied"
    };
    audit::record_about(db, action, by, &user.person(), user.account.to_string())?;
    Ok(user)
}

/// Counts a wrong code, and begins a lockout if there have been too many.
fn count_failure(db: &Connection, platform: &Platform, now: Millis) -> Result<Approval> {
    let sql = "SELECT failures FROM pairing_lockouts WHERE platform = $1";
    let failures: u32 = db.value(sql, [platform.as_str()])?.unwrap_or(0) + 1;

    let sql = "INSERT INTO pairing_lockouts VALUES ($1, $2, $3)
               ON CONFLICT (platform) DO UPDATE SET failures = $2, locked_until = $3";
    if failures < MAX_FAILURES {
        db.run(sql, (platform.as_str(), failures, 0_i64))?;
        return Ok(Approval::Unknown {
            tries_left: MAX_FAILURES - failures,
        });
    }
    let until = now + LOCKOUT;
    db.run(sql, (platform.as_str(), 0_u32, until.0))?;
    Ok(Approval::LockedOut { until })
}

fn pair(db: &Connection, user: &PairedUser) -> Result<()> {
    let sql = "INSERT INTO paired_users VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (platform, account, user_id)
               DO UPDATE SET user_name = $4, approved_at = $5";
    let params = (
        user.account.platform().as_str(),
        user.account.name(),
        &user.user_id,
        &user.user_name,
        user.at.0,
    );
    db.run(sql, params)
}

fn locked_until(db: &Connection, platform: &Platform, now: Millis) -> Result<Option<Millis>> {
    let sql = "SELECT locked_until FROM pairing_lockouts WHERE platform = $1 AND locked_until > $2";
    Ok(db.value(sql, (platform.as_str(), now.0))?.map(Millis))
}

fn open_requests(db: &Connection, now: Millis) -> Result<Vec<PairingRequest>> {
    let sql = "SELECT platform, account, user_id, user_name, created_at, request_id, salt, hash
               FROM pairing_requests WHERE NOT approved AND NOT is_denied AND created_at > $1
               ORDER BY created_at";
    db.all(sql, [(now - REQUEST_LIFETIME).0], |row| {
        Ok(PairingRequest {
            user: paired_user(row)?,
            request_id: row.get(5)?,
            salt: row.get(6)?,
            hash: row.get(7)?,
        })
    })
}

fn paired_user(row: &Row) -> Result<PairedUser> {
    Ok(PairedUser {
        account: account_at(row, 0)?,
        user_id: row.get(2)?,
        user_name: row.get(3)?,
        at: Millis(row.get(4)?),
    })
}

fn hash(salt: &[u8], code: &str) -> Vec<u8> {
    Sha256::new()
        .chain_update(salt)
        .chain_update(code)
        .finalize()
        .to_vec()
}
