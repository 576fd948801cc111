//! Pairing: a stranger gets a code, and the owner approves it.
//!
//! The limits are the same as in Hermes. Codes are stored only as salted hashes.

use std::time::Duration;

use lanegate_core::{Account, InboxId, Platform};
use lanegate_util::Millis;
use rand::RngExt;
use sha2::{Digest, Sha256};

use crate::db::{Connection, Row, account_at};
use crate::{Result, Store};

const LOCK: &str = "pairing";
const ALPHABET: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";
const CODE_LENGTH: usize = 8;
pub(crate) const CODE_LIFETIME: Duration = Duration::from_secs(3600);
const REQUEST_GAP: Duration = Duration::from_secs(600);
const MAX_PENDING: usize = 3;
const MAX_FAILURES: u32 = 5;
const LOCKOUT: Duration = Duration::from_secs(3600);

/// What a stranger who asks for access gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Offer {
    Code { code: String, request_id: String },
    AskedRecently,
    TooManyPending,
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
    ) -> Result<Approval> {
        self.db
            .write_locked(vec![LOCK.to_owned()], true, move |db| {
                approve(db, &platform, given.trim(), now)
            })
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
    ) -> Result<usize> {
        let sql = "DELETE FROM paired_users
                   WHERE platform = $1 AND account = coalesce($2, account) AND user_id = $3";
        self.db
            .write(move |db| db.change(sql, (platform.as_str(), account, user)))
            .await
    }

    pub async fn clear_pairing_requests(&self) -> Result<usize> {
        self.db
            .write(|db| db.change("DELETE FROM pairing_requests WHERE NOT approved", ()))
            .await
    }

    pub async fn is_paired(&self, account: Account, user: String) -> Result<bool> {
        let sql =
            "SELECT 1 FROM paired_users WHERE platform = $1 AND account = $2 AND user_id = $3";
        self.db
            .read(move |db| db.exists(sql, (account.platform().as_str(), account.name(), user)))
            .await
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

fn offer(db: &Connection, user: &PairedUser, asked_in: InboxId) -> Result<Offer> {
    if locked_until(db, user.account.platform(), user.at)?.is_some() {
        return Ok(Offer::LockedOut);
    }
    if has_asked_recently(db, user, asked_in)? {
        return Ok(Offer::AskedRecently);
    }
    let mut others = open_requests(db, user.at)?;
    others.retain(|other| other.user.account == user.account && other.user.user_id != user.user_id);
    if others.len() >= MAX_PENDING {
        return Ok(Offer::TooManyPending);
    }
    issue_code(db, user, asked_in)
}

fn has_asked_recently(db: &Connection, user: &PairedUser, asked_in: InboxId) -> Result<bool> {
    let sql = "SELECT 1 FROM pairing_requests
               WHERE platform = $1 AND account = $2 AND user_id = $3
                 AND created_at > $4 AND inbox_id != $5";
    let since = user.at - REQUEST_GAP;
    let params = (
        user.account.platform().as_str(),
        user.account.name(),
        &user.user_id,
        since.0,
        asked_in.get(),
    );
    db.exists(sql, params)
}

/// Replaces the user's request with a new one.
fn issue_code(db: &Connection, user: &PairedUser, asked_in: InboxId) -> Result<Offer> {
    let mut random = rand::rng();
    let code: String = (0..CODE_LENGTH)
        .map(|_| char::from(ALPHABET[random.random_range(..ALPHABET.len())]))
        .collect();
    let salt: [u8; 16] = random.random();
    let request_id = format!("{:016x}", random.random::<u64>());

    let platform = user.account.platform().as_str();
    let account = user.account.name();
    let sql = "DELETE FROM pairing_requests WHERE platform = $1 AND account = $2 AND user_id = $3";
    db.run(sql, (platform, account, &user.user_id))?;
    let sql = "INSERT INTO pairing_requests (platform, account, user_id, user_name, request_id,
                                             inbox_id, salt, hash, created_at)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
    let params = (
        platform,
        account,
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

fn approve(db: &Connection, platform: &Platform, given: &str, now: Millis) -> Result<Approval> {
    let mut requests = open_requests(db, now)?;
    requests.retain(|request| request.user.account.platform() == platform);
    let mut found = requests
        .iter()
        .find(|request| request.request_id.eq_ignore_ascii_case(given));
    if found.is_none() {
        if let Some(until) = locked_until(db, platform, now)? {
            return Ok(Approval::LockedOut { until });
        }
        let code = given.to_ascii_uppercase();
        found = requests
            .iter()
            .find(|request| request.hash == hash(&request.salt, &code));
    }
    let Some(request) = found else {
        return count_failure(db, platform, now);
    };

    let user = PairedUser {
        at: now,
        ..request.user.clone()
    };
    pair(db, &user)?;
    let sql = "UPDATE pairing_requests SET approved = TRUE WHERE request_id = $1";
    db.run(sql, [&request.request_id])?;
    let sql = "UPDATE pairing_lockouts SET failures = 0 WHERE platform = $1";
    db.run(sql, [platform.as_str()])?;
    Ok(Approval::Approved(user))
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
               FROM pairing_requests WHERE NOT approved AND created_at > $1 ORDER BY created_at";
    db.all(sql, [(now - CODE_LIFETIME).0], |row| {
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
