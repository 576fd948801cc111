//! Finds conversations by their words, people and dates, with the database's own full-text index.
//!
//! No turn writes to that index. It is brought up to date in the background, and before a search.

use std::collections::{BTreeMap, HashMap};

use lanegate_core::{Entry, MessageContext, Platform, SessionId, StoredSource};
use lanegate_util::Millis;

use crate::db::{Connection, Dialect, Json, Params, Row, Word};
use crate::sessions::{self, SessionListing};
use crate::{Person, Result, Sender, Store, people};

/// How many entries one transaction indexes. Turns commit between two of them.
const SLICE: u32 = 200;
/// On PostgreSQL, an entry can become visible after one with a higher id, but not after this many.
const MAX_DISORDER: i64 = 10_000;
/// PostgreSQL refuses a text whose words take more than 1 MB.
const MAX_INDEXED_CHARS: u32 = 200_000;
/// It also refuses a word of 2 KB.
const MAX_WORD_CHARS: usize = 200;

/// What to look for. One entry must match all that is set.
#[derive(Clone, Debug)]
pub struct Search {
    pub words: String,
    pub platform: Option<Platform>,
    pub user_id: Option<String>,
    /// A part of a person's name, in any letter case.
    pub name: Option<String>,
    pub since: Millis,
    /// Entries at this time or later are left out.
    pub until: Millis,
}

/// A session with entries that match.
#[derive(Debug)]
pub struct Found {
    pub listing: SessionListing,
    pub matches: u32,
    pub latest: TimedEntry,
}

#[derive(Debug)]
pub struct TimedEntry {
    pub id: i64,
    pub at: Millis,
    pub entry: Entry,
}

impl Store {
    /// Indexes the entries that are not indexed yet.
    pub async fn update_index(&self) -> Result<()> {
        let locks = self.db.locks(|| ["search".to_owned()]);
        while self
            .db
            .write_locked(locks.clone(), false, index_slice)
            .await?
        {}
        Ok(())
    }

    /// The sessions that match, beginning with the one whose match is the latest.
    pub async fn search(&self, search: Search, limit: u32) -> Result<Vec<Found>> {
        self.update_index().await?;
        self.db.read(move |db| find(db, &search, limit)).await
    }

    /// The latest `limit` of a session's entries, oldest first.
    pub async fn latest_entries(
        &self,
        session_id: SessionId,
        limit: u32,
    ) -> Result<Vec<TimedEntry>> {
        let sql = "SELECT id, at, role, content, context FROM transcript
                   WHERE session_id = $1 ORDER BY id DESC LIMIT $2";
        let read = move |db: &Connection| db.all(sql, (session_id.as_str(), limit), timed_entry);
        let mut entries = self.db.read(read).await?;
        entries.reverse();
        Ok(entries)
    }
}

/// Says whether there may be more to index.
fn index_slice(db: &Connection) -> Result<bool> {
    let ids = match db.dialect() {
        Dialect::Sqlite => index_on_sqlite(db)?,
        Dialect::Postgres => index_on_postgres(db)?,
    };
    if !ids.is_empty() {
        note_names(db, &ids)?;
    }
    Ok(ids.len() == SLICE as usize)
}

fn index_on_sqlite(db: &Connection) -> Result<Vec<i64>> {
    let sql = "SELECT id FROM transcript
               WHERE id > (SELECT coalesce(max(id), 0) FROM transcript_words_docsize)
               ORDER BY id LIMIT $1";
    let ids: Vec<i64> = db.all(sql, [SLICE], |row| row.get(0))?;
    if !ids.is_empty() {
        let sql = "INSERT INTO transcript_words (rowid, content)
                   SELECT id, content FROM transcript
                   WHERE id IN (SELECT value FROM json_each($1)) ORDER BY id";
        db.run(sql, [&ids])?;
    }
    Ok(ids)
}

fn index_on_postgres(db: &Connection) -> Result<Vec<i64>> {
    let sql = format!(
        "SELECT id, left(content, {MAX_INDEXED_CHARS}) FROM transcript
         WHERE id > (SELECT coalesce(max(id), 0) - {MAX_DISORDER} FROM transcript_words)
           AND (SELECT 1 FROM transcript_words known WHERE known.id = transcript.id) IS NULL
         ORDER BY id LIMIT $1"
    );
    let read = |row: &Row| Ok((row.get(0)?, lexemes(&row.get::<String>(1)?).join(" ")));
    let entries: BTreeMap<i64, String> = db.all(&sql, [SLICE], read)?.into_iter().collect();
    if !entries.is_empty() {
        let sql = "INSERT INTO transcript_words
                   SELECT id, array_to_tsvector(string_to_array(value, ' '))
                   FROM json_each_text($1::json) JOIN transcript ON id = key::bigint
                   FOR KEY SHARE OF transcript";
        db.run(sql, [Json(&entries)])?;
    }
    Ok(entries.into_keys().collect())
}

/// The words of a text as PostgreSQL's index has them. Its own parser is not used, because that
/// depends on the database's locale: under `C`, it knows only ASCII's letter cases and punctuation.
fn lexemes(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(|word| word.to_lowercase().chars().take(MAX_WORD_CHARS).collect())
        .collect()
}

/// Records the names of the people who have written these entries.
fn note_names(db: &Connection, ids: &[i64]) -> Result<()> {
    let list = db.dialect().list("$1");
    let sql = format!(
        "SELECT user_id, at, context, (SELECT source FROM sessions WHERE sessions.id = session_id)
         FROM transcript
         WHERE id IN (SELECT value FROM {list}) AND role = 'user' AND user_id != '' ORDER BY id"
    );
    type Written = (
        String,
        i64,
        Option<Json<MessageContext>>,
        Option<Json<StoredSource>>,
    );
    let mut latest = HashMap::new();
    for written in db.all(&sql, [ids.to_vec()], |row| row.tuple::<Written>())? {
        let (user_id, at, context, Some(Json(StoredSource(source)))) = written else {
            continue;
        };
        let of_session = source
            .user_name()
            .filter(|_| source.user_id() == Some(&user_id));
        let Json(context) = context.unwrap_or(Json(MessageContext::default()));
        if let Some(name) = context.sender.or(of_session.map(str::to_owned)) {
            latest.insert(
                (user_id, source.platform().clone(), name),
                (at, context.handle),
            );
        }
    }
    for ((user_id, platform, name), (at, handle)) in latest {
        let person = Person::new(platform, user_id);
        people::note_name(
            db,
            &Sender {
                person,
                name,
                handle,
            },
            Millis(at),
        )?;
    }
    Ok(())
}

fn find(db: &Connection, search: &Search, limit: u32) -> Result<Vec<Found>> {
    let dialect = db.dialect();
    let position = dialect.position_function();
    let mut conditions = vec![
        "at >= $1 AND at < $2 AND ($3 IS NULL OR user_id = $3)".to_owned(),
        format!("($4 IS NULL OR {})", is_on(dialect, "$4")),
        format!(
            "($5 IS NULL OR EXISTS (SELECT 1 FROM names
                                    WHERE names.user_id = transcript.user_id
                                      AND {position}(folded, $5) > 0 AND {}))",
            is_on(dialect, "names.platform")
        ),
    ];
    let mut params = (
        search.since.0,
        search.until.0,
        &search.user_id,
        search.platform.as_ref().map(Platform::as_str),
        search.name.as_deref().map(str::to_lowercase),
        limit,
    )
        .values();
    if let Some(query) = index_query(dialect, &search.words) {
        params.extend([query].values());
        let (id, condition) = word_match(dialect, &format!("${}", params.len()));
        conditions.push(format!(
            "id IN (SELECT {id} FROM transcript_words WHERE {condition})"
        ));
    }
    for word in unindexed_words(&search.words) {
        params.extend([word].values());
        conditions.push(format!("{position}(content, ${}) > 0", params.len()));
    }
    let conditions = conditions.join(" AND ");
    let sql = format!(
        "SELECT id, at, role, content, context, transcript.session_id, matches
         FROM (SELECT max(id) AS latest, count(*) AS matches FROM transcript WHERE {conditions}
               GROUP BY session_id ORDER BY 1 DESC LIMIT $6) found
         JOIN transcript ON id = latest ORDER BY id DESC"
    );
    let read = |row: &Row| Ok((timed_entry(row)?, row.get::<String>(5)?, row.get(6)?));
    let by_id = format!("{} WHERE id = $1", sessions::SELECT);
    let mut found = Vec::new();
    for (latest, session_id, matches) in db.all(&sql, params, read)? {
        if let Some(listing) = db.first(&by_id, [session_id], sessions::listing)? {
            found.push(Found {
                listing,
                matches,
                latest,
            });
        }
    }
    Ok(found)
}

/// The condition that an entry's session is on the platform which an SQL expression names.
pub(crate) fn is_on(dialect: Dialect, platform: &str) -> String {
    let position = dialect.position_function();
    // A key has the form agent:PROFILE:PLATFORM:..., with @ACCOUNT behind the platform if it has one.
    format!(
        "{position}(replace((SELECT key FROM sessions WHERE sessions.id = session_id), '@', ':'),
                    ':' || {platform} || ':') > 0"
    )
}

/// The id column of `transcript_words`, and the condition that its row matches the parameter
/// `query`, which holds an [`index_query`].
pub(crate) fn word_match(dialect: Dialect, query: &str) -> (&'static str, String) {
    match dialect {
        Dialect::Sqlite => ("rowid", format!("transcript_words MATCH {query}")),
        Dialect::Postgres => ("id", format!("words @@ {query}::tsquery")),
    }
}

/// Asks the index for all the words of `query` that it can find, if there are any.
pub(crate) fn index_query(dialect: Dialect, query: &str) -> Option<String> {
    let indexed = words(query).filter(|word| !word.chars().any(is_written_without_spaces));
    let (terms, and): (Vec<_>, _) = match dialect {
        Dialect::Sqlite => (indexed.map(|word| format!("\"{word}\"")).collect(), " "),
        Dialect::Postgres => (indexed.flat_map(lexemes).collect(), " & "),
    };
    (!terms.is_empty()).then(|| terms.join(and))
}

/// The words of `query` that must be looked for in the text itself.
pub(crate) fn unindexed_words(query: &str) -> impl Iterator<Item = &str> {
    words(query).filter(|word| word.chars().any(is_written_without_spaces))
}

/// Splits a query as the index splits a text. No word then holds any of a query language's syntax.
pub fn words(query: &str) -> impl Iterator<Item = &str> {
    query
        .split(|c: char| c.is_whitespace() || c.is_ascii_punctuation() || c.is_control())
        .filter(|word| word.chars().any(char::is_alphanumeric))
}

/// The index takes a whole sentence in such a script for one word, so it cannot be used for them.
fn is_written_without_spaces(c: char) -> bool {
    // Thai and Lao, Burmese, Khmer, and the scripts of Chinese and Japanese.
    matches!(
        c,
        '\u{e00}'..='\u{eff}'
            | '\u{1000}'..='\u{109f}'
            | '\u{1780}'..='\u{17ff}'
            | '\u{3040}'..='\u{9fff}'
    )
}

fn timed_entry(row: &Row) -> Result<TimedEntry> {
    let context: Option<Json<MessageContext>> = row.get(4)?;
    let entry = Entry::new(row.get::<Word<_>>(2)?.0, row.get::<String>(3)?);
    Ok(TimedEntry {
        id: row.get(0)?,
        at: Millis(row.get(1)?),
        entry: entry.with_context(context.map(|Json(context)| context)),
    })
}
