//! Lists the people whom the gateway knows, with what the store has on their access and budgets.

use std::collections::BTreeSet;

use lanegate_core::Platform;
use lanegate_util::Millis;

use crate::db::{Connection, Dialect, Row};
use crate::{Ban, Person, Result, Store, Tally, bans, budgets};

/// How many people a part of a name may stand for.
const MAX_NAMED: usize = 200;
/// Each table that has names, with its name in lower case.
pub(crate) const NAME_COLUMNS: [(&str, &str); 3] = [
    ("names", "folded"),
    ("paired_users", "lower(user_name)"),
    ("pairing_requests", "lower(user_name)"),
];

#[derive(Clone, Debug, Default)]
pub struct Name {
    pub name: Option<String>,
    pub handle: Option<String>,
}

/// A person, as they were called when they wrote a message.
#[derive(Debug)]
pub struct Sender {
    pub person: Person,
    pub name: String,
    pub handle: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    #[default]
    Everyone,
    Listed,
    Paired,
    Banned,
}

#[derive(Clone, Debug)]
pub struct PeopleFilter {
    pub group: Group,
    /// A person's id, or a part of their name or handle.
    pub who: Option<String>,
    /// The people whom the config names.
    pub listed: Vec<Person>,
    /// The last person of the page before.
    pub after: Option<Person>,
}

#[derive(Debug)]
pub struct KnownPerson {
    pub person: Person,
    pub name: Name,
    /// The names of the bot accounts on which they are paired.
    pub paired_on: Vec<String>,
    pub ban: Option<Ban>,
    pub tallies: Vec<Tally>,
}

#[derive(Debug)]
pub struct People {
    pub people: Vec<KnownPerson>,
    /// Whether `who` matches more people than were looked at.
    pub is_cut: bool,
}

pub(crate) struct Named {
    pub(crate) ids: Vec<String>,
    pub(crate) is_cut: bool,
}

impl Store {
    /// Up to `limit` people, in the order of their ids.
    pub async fn people(&self, filter: PeopleFilter, limit: u32) -> Result<People> {
        self.db.read(move |db| list(db, &filter, limit)).await
    }
}

fn list(db: &Connection, filter: &PeopleFilter, limit: u32) -> Result<People> {
    let named = filter.who.as_ref().map(|who| ids_named(db, who));
    let named = named.transpose()?;
    let wanted = named.as_ref().map(|named| &named.ids);
    let (platform, user_id) = filter.after.as_ref().map_or(("", ""), Person::params);
    let after = (user_id.to_owned(), platform.to_owned());
    let shows = |group| filter.group == group || filter.group == Group::Everyone;

    let mut found = BTreeSet::new();
    if shows(Group::Listed) {
        for person in &filter.listed {
            let key = (person.user_id.clone(), person.platform.to_string());
            if key > after && wanted.is_none_or(|ids| ids.contains(&person.user_id)) {
                found.insert(key);
            }
        }
    }
    // The tables' pages are merged here, so the database must sort by bytes as Rust does.
    let by_bytes = match db.dialect() {
        Dialect::Sqlite => "",
        Dialect::Postgres => " COLLATE \"C\"",
    };
    let is_wanted = match wanted {
        Some(_) => format!("user_id IN (SELECT value FROM {})", db.dialect().list("$4")),
        None => "TRUE".to_owned(),
    };
    for (group, table, holds) in [
        (Group::Everyone, "names", "TRUE"),
        (Group::Paired, "paired_users", "TRUE"),
        (Group::Banned, "bans", "until > $5"),
    ] {
        if !shows(group) {
            continue;
        }
        let key = format!("user_id{by_bytes}, platform{by_bytes}");
        let sql = format!(
            "SELECT DISTINCT {key} FROM {table}
             WHERE ({key}) > ($1, $2) AND {is_wanted} AND {holds} ORDER BY 1, 2 LIMIT $3"
        );
        let params = (user_id, platform, limit, wanted, Millis::now().0);
        found.extend(db.all(&sql, params, |row| row.tuple())?);
    }

    let mut people = Vec::new();
    for (user_id, platform) in found.into_iter().take(limit as usize) {
        people.push(describe(
            db,
            Person::new(Platform::new(&platform), user_id),
        )?);
    }
    Ok(People {
        people,
        is_cut: named.is_some_and(|named| named.is_cut),
    })
}

fn describe(db: &Connection, person: Person) -> Result<KnownPerson> {
    let sql = "SELECT account FROM paired_users WHERE platform = $1 AND user_id = $2 ORDER BY 1";
    Ok(KnownPerson {
        name: name(db, &person)?,
        paired_on: db.all(sql, person.params(), |row| row.get(0))?,
        ban: bans::of_person(db, &person)?,
        tallies: budgets::of_person(db, &person)?,
        person,
    })
}

pub(crate) fn note_name(db: &Connection, sender: &Sender, at: Millis) -> Result<()> {
    let Sender {
        person,
        name,
        handle,
    } = sender;
    let folded = match handle {
        Some(handle) => format!("{name} @{handle}").to_lowercase(),
        None => name.to_lowercase(),
    };
    let sql = "INSERT INTO names VALUES ($2, $1, $3, $4, $5, $6)
               ON CONFLICT (user_id, platform, name) DO UPDATE
               SET seen_at = $5, handle = coalesce($6, names.handle),
                   folded = CASE WHEN $6 IS NULL THEN names.folded ELSE $4 END";
    let (platform, user_id) = person.params();
    db.run(sql, (platform, user_id, name, folded, at.0, handle))
}

/// The name under which a person has last written, or else asked for access.
pub(crate) fn name(db: &Connection, person: &Person) -> Result<Name> {
    let sql = "SELECT name, handle, seen_at FROM names WHERE platform = $1 AND user_id = $2
               UNION ALL
               SELECT user_name, NULL, 1 FROM paired_users WHERE platform = $1 AND user_id = $2
               UNION ALL
               SELECT user_name, NULL, 0 FROM pairing_requests WHERE platform = $1 AND user_id = $2
               ORDER BY 3 DESC LIMIT 1";
    let read = |row: &Row| {
        Ok(Name {
            name: row.get(0)?,
            handle: row.get(1)?,
        })
    };
    Ok(db.first(sql, person.params(), read)?.unwrap_or_default())
}

/// `who` itself, and the ids of the people who have it in their name or handle.
pub(crate) fn ids_named(db: &Connection, who: &str) -> Result<Named> {
    let position = db.dialect().position_function();
    let mut ids = BTreeSet::from([who.to_owned()]);
    let mut is_cut = false;
    for (table, folded) in NAME_COLUMNS {
        let sql = format!(
            "SELECT user_id FROM {table} WHERE {position}({folded}, $1) > 0 LIMIT {MAX_NAMED}"
        );
        let found: Vec<String> = db.all(&sql, [who.to_lowercase()], |row| row.get(0))?;
        is_cut |= found.len() == MAX_NAMED;
        ids.extend(found);
    }
    Ok(Named {
        ids: ids.into_iter().collect(),
        is_cut,
    })
}
