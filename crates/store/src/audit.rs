//! The audit log: who has decided what, and about whom.
//!
//! An entry is written in the transaction that stores its decision, and is never deleted.

use std::fmt;

use lanegate_core::{Platform, SessionSource};
use lanegate_util::Millis;

use crate::db::{Connection, Row};
use crate::{Person, Result, Store};

/// Who has made a decision.
#[derive(Clone, Debug)]
pub enum Actor {
    Person(Person),
    Plugin(String),
    Agent,
    CommandLine,
    Dashboard,
    /// A chat that has spoken as itself, as an anonymous admin does.
    Anonymous,
}

impl Actor {
    pub fn sender_of(source: &SessionSource) -> Self {
        Person::of(source).map_or(Self::Anonymous, Self::Person)
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(person) => person.fmt(f),
            Self::Plugin(name) => write!(f, "plugin {name}"),
            Self::Agent => f.write_str("agent"),
            Self::CommandLine => f.write_str("command line"),
            Self::Dashboard => f.write_str("dashboard"),
            Self::Anonymous => f.write_str("anonymous"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct AuditEntry {
    pub at: Millis,
    pub action: String,
    pub actor: String,
    /// The person whom it concerns.
    pub subject: Option<Person>,
    pub detail: String,
}

impl AuditEntry {
    pub fn new(action: &str, actor: &Actor, subject: Option<Person>, detail: String) -> Self {
        Self {
            at: Millis::now(),
            action: action.to_owned(),
            actor: actor.to_string(),
            subject,
            detail,
        }
    }
}

/// Which entries to list. Every field that is set must match.
#[derive(Clone, Debug)]
pub struct AuditFilter {
    /// The id of the actor or of the subject.
    pub user_id: Option<String>,
    /// The start of the action's name.
    pub action: Option<String>,
    pub since: Millis,
    /// Entries at this time or later are left out.
    pub until: Millis,
}

impl Store {
    pub async fn audit(&self, entry: AuditEntry) -> Result<()> {
        self.db.write(move |db| record(db, &entry)).await
    }

    /// The latest `limit` entries that match, oldest first.
    pub async fn audit_log(&self, filter: AuditFilter, limit: u32) -> Result<Vec<AuditEntry>> {
        let latest = self.audit_page(filter, i64::MAX, limit).await?;
        Ok(latest.into_iter().rev().map(|(_, entry)| entry).collect())
    }

    /// The entries that match and have an id below `before`, with their ids, latest first.
    pub async fn audit_page(
        &self,
        filter: AuditFilter,
        before: i64,
        limit: u32,
    ) -> Result<Vec<(i64, AuditEntry)>> {
        let find = move |db: &Connection| {
            let position = db.dialect().position_function();
            let sql = format!(
                "SELECT at, action, actor, platform, user_id, detail, id FROM audit
                 WHERE id < $6 AND at >= $1 AND at < $5
                   AND ($2 IS NULL OR {position}(action, $2) = 1)
                   AND ($3 IS NULL OR user_id = $3
                        OR substr(actor, {position}(actor, ' ') + 1) = $3)
                 ORDER BY id DESC LIMIT $4"
            );
            let params = (
                filter.since.0,
                filter.action,
                filter.user_id,
                limit,
                filter.until.0,
                before,
            );
            db.all(&sql, params, |row| Ok((row.get(6)?, entry(row)?)))
        };
        self.db.read(find).await
    }
}

pub(crate) fn record(db: &Connection, entry: &AuditEntry) -> Result<()> {
    let sql = "INSERT INTO audit (at, action, actor, platform, user_id, detail)
               VALUES ($1, $2, $3, $4, $5, $6)";
    let (platform, user_id) = entry.subject.as_ref().map(Person::params).unzip();
    let params = (
        entry.at.0,
        &entry.action,
        &entry.actor,
        platform,
        user_id,
        &entry.detail,
    );
    db.run(sql, params)
}

/// Records a decision about a person.
pub(crate) fn record_about(
    db: &Connection,
    action: &str,
    actor: &Actor,
    person: &Person,
    detail: String,
) -> Result<()> {
    let entry = AuditEntry::new(action, actor, Some(person.clone()), detail);
    record(db, &entry)
}

/// Takes a person out of the log. That something was decided, and when, stays.
pub(crate) fn forget(db: &Connection, person: &Person) -> Result<()> {
    let sql = "UPDATE audit SET user_id = '(erased)', detail = ''
               WHERE platform = $1 AND user_id = $2";
    db.run(sql, person.params())?;
    let sql = "UPDATE audit SET actor = '(erased)' WHERE actor = $1";
    db.run(sql, [person.to_string()])
}

fn entry(row: &Row) -> Result<AuditEntry> {
    let platform: Option<String> = row.get(3)?;
    let user_id: Option<String> = row.get(4)?;
    Ok(AuditEntry {
        at: Millis(row.get(0)?),
        action: row.get(1)?,
        actor: row.get(2)?,
        subject: platform
            .zip(user_id)
            .map(|(platform, id)| Person::new(Platform::new(&platform), id)),
        detail: row.get(5)?,
    })
}
