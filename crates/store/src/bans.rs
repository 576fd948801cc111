//! People who are kept out, whatever else would let them in.

use lanegate_core::Platform;
use lanegate_util::Millis;

use crate::db::{Connection, Row};
use crate::{Actor, Chat, Person, Result, Store, audit, handoffs, turns};

#[derive(Clone, Debug)]
pub struct Ban {
    pub person: Person,
    pub at: Millis,
    /// [`Millis::FOREVER`] if it has no end.
    pub until: Millis,
    pub reason: String,
}

impl Ban {
    /// `None` if it is for good.
    pub fn end(&self) -> Option<Millis> {
        Some(self.until).filter(|until| *until != Millis::FOREVER)
    }
}

/// A condition that holds if the person whom two SQL expressions name is banned at the time `now`.
pub(crate) fn is_banned(platform: &str, user_id: &str, now: &str) -> String {
    // With EXISTS in place of LIMIT, PostgreSQL may read the whole table.
    format!(
        "(SELECT 1 FROM bans
          WHERE bans.platform = {platform} AND bans.user_id = {user_id} AND bans.until > {now}
          LIMIT 1) IS NOT NULL"
    )
}

impl Store {
    /// Stores a ban in place of any earlier one. It also wakes the person's parked turns, so that
    /// they end, and closes their hand-offs and pairing requests.
    pub async fn ban(&self, ban: Ban, by: Actor) -> Result<()> {
        let locks = self.db.locks(|| [handoffs::lock(&ban.person)]);
        self.db
            .write_locked(locks, true, move |db| add(db, &ban, &by))
            .await
    }

    /// Says whether the person was banned.
    pub async fn unban(&self, person: Person, by: Actor) -> Result<bool> {
        let sql = "DELETE FROM bans WHERE platform = $1 AND user_id = $2 AND until > $3";
        let lift = move |db: &Connection| {
            let (platform, user_id) = person.params();
            if db.change(sql, (platform, user_id, Millis::now().0))? == 0 {
                return Ok(false);
            }
            audit::record_about(db, "unban", &by, &person, String::new())?;
            Ok(true)
        };
        self.db.write(lift).await
    }

    pub async fn is_banned(&self, person: Person) -> Result<bool> {
        let sql = "SELECT 1 FROM bans WHERE platform = $1 AND user_id = $2 AND until > $3";
        let find = move |db: &Connection| {
            let (platform, user_id) = person.params();
            db.exists(sql, (platform, user_id, Millis::now().0))
        };
        self.db.read(find).await
    }

    /// The bans that are in force, latest first.
    pub async fn bans(&self, limit: u32) -> Result<Vec<Ban>> {
        let sql = "SELECT platform, user_id, at, until, reason FROM bans WHERE until > $1
                   ORDER BY at DESC LIMIT $2";
        self.db
            .read(move |db| db.all(sql, (Millis::now().0, limit), ban))
            .await
    }

    /// The id of the person who has written a message. It is also found in a thread that was opened
    /// for it, whose chat id is the message's id.
    pub async fn author_of(&self, chat: Chat, message_id: String) -> Result<Option<String>> {
        let find = move |db: &Connection| {
            let inbox = db.dialect().indexed("inbox", "inbox_by_message");
            let sql = format!(
                "SELECT user_id FROM {inbox}
                 WHERE message_id = $1 AND platform = $2 AND account = $3 AND chat_id IN ($4, $1)
                   AND user_id IS NOT NULL AND NOT internal AND dedupe_key NOT LIKE 'change:%'
                 LIMIT 1"
            );
            let platform = chat.account.platform().as_str();
            db.value(&sql, (message_id, platform, chat.account.name(), &chat.id))
        };
        self.db.read(find).await
    }

    /// Whether the person has written lately, or has a ban, a pairing or a transcript.
    pub async fn knows(&self, person: Person) -> Result<bool> {
        let find = move |db: &Connection| {
            let inbox = db.dialect().indexed("inbox", "inbox_by_user");
            let sql = format!(
                "SELECT 1 FROM {inbox} WHERE platform = $1 AND user_id = $2
                 UNION ALL SELECT 1 FROM names WHERE platform = $1 AND user_id = $2
                 UNION ALL SELECT 1 FROM paired_users WHERE platform = $1 AND user_id = $2
                 UNION ALL SELECT 1 FROM bans WHERE platform = $1 AND user_id = $2"
            );
            db.exists(&sql, person.params())
        };
        self.db.read(find).await
    }
}

fn add(db: &Connection, ban: &Ban, by: &Actor) -> Result<()> {
    let person = &ban.person;
    let (platform, user_id) = person.params();
    let sql = "INSERT INTO bans VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (platform, user_id) DO UPDATE SET until = $3, at = $4, reason = $5";
    db.run(sql, (platform, user_id, ban.until.0, ban.at.0, &ban.reason))?;

    let mut detail = match ban.until {
        Millis::FOREVER => "for good".to_owned(),
        until => format!("until {}", humantime::format_rfc3339_seconds(until.into())),
    };
    if !ban.reason.is_empty() {
        detail += &format!(": {}", ban.reason);
    }
    audit::record_about(db, "ban", by, person, detail)?;

    let sql = "DELETE FROM pairing_requests WHERE platform = $1 AND user_id = $2 AND NOT approved";
    db.run(sql, person.params())?;
    handoffs::close_all(db, person, by)?;
    turns::wake_those_of(db, person)
}

/// The person's ban, if it is in force.
pub(crate) fn of_person(db: &Connection, person: &Person) -> Result<Option<Ban>> {
    let sql = "SELECT platform, user_id, at, until, reason FROM bans
               WHERE platform = $1 AND user_id = $2 AND until > $3";
    let (platform, user_id) = person.params();
    db.first(sql, (platform, user_id, Millis::now().0), ban)
}

fn ban(row: &Row) -> Result<Ban> {
    Ok(Ban {
        person: Person::new(Platform::new(&row.get::<String>(0)?), row.get::<String>(1)?),
        at: Millis(row.get(2)?),
        until: Millis(row.get(3)?),
        reason: row.get(4)?,
    })
}
