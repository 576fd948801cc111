//! One step of a search: takes some ids from an index, and checks them.

use lanegate_core::Outcome;

use super::{Hit, Span, Table, Walk, hit};
use crate::Result;
use crate::db::{Connection, Dialect, Params, Value};
use crate::people::NAME_COLUMNS;
use crate::search::{index_query, is_on, unindexed_words, word_match, words};

const BATCH: usize = 250;

/// Ids that may match, highest first. No other id down to `reach` can.
struct Candidates {
    ids: Vec<i64>,
    reach: i64,
    have_the_words: bool,
}

impl Candidates {
    fn new(ids: Vec<i64>, span: Span) -> Self {
        Self {
            reach: ids.get(BATCH - 1).copied().unwrap_or(span.from),
            ids,
            have_the_words: false,
        }
    }
}

/// Gives up to `room` hits, and the id below which the search goes on.
pub(super) fn next(db: &Connection, walk: &Walk, room: usize) -> Result<(Vec<Hit>, i64)> {
    let candidates = candidates(db, walk)?;
    let ids = matching(db, walk, &candidates, room)?;
    let below = match ids.last() {
        Some(&last) if ids.len() == room => last,
        _ => candidates.reach,
    };
    let hits = ids.into_iter().map(|id| match walk.table {
        Table::Inbox => hit::of_message(db, id),
        Table::Transcript => hit::of_entry(db, id),
    });
    Ok((hits.collect::<Result<_>>()?, below))
}

/// Asks each index that applies. The one that reaches furthest back is the most selective here.
fn candidates(db: &Connection, walk: &Walk) -> Result<Candidates> {
    let Walk { search, span, .. } = walk;
    let dialect = db.dialect();
    let lookup = |table: &str, id: &str, condition: &str, value: &str| {
        let ids = highest_ids(db, table, id, condition, value, *span)?;
        Result::<_>::Ok(Candidates::new(ids, *span))
    };
    let mut offers = Vec::new();
    if walk.table == Table::Transcript
        && let Some(query) = index_query(dialect, &search.words)
    {
        let (id, condition) = word_match(dialect, "$3");
        offers.push(Candidates {
            have_the_words: true,
            ..lookup("transcript_words", id, &condition, &query)?
        });
    }
    if let Some(user_ids) = &walk.user_ids {
        offers.push(of_people(db, walk, user_ids)?);
    }
    if walk.table == Table::Inbox {
        if let Some(chat_id) = &search.chat_id {
            let inbox = dialect.indexed("inbox", "inbox_by_chat");
            offers.push(lookup(&inbox, "id", "chat_id = $3", chat_id)?);
        }
        match search.outcome {
            // It is so common that an index would only cost each turn a write.
            None | Some(Outcome::Replied) => {}
            Some(Outcome::Pending) => {
                let inbox = dialect.indexed("inbox", "inbox_pending");
                offers.push(lookup(&inbox, "id", "outcome IS NULL", "")?);
            }
            Some(outcome) => {
                let inbox = dialect.indexed("inbox", "inbox_by_outcome");
                let condition = "outcome = $3 AND outcome != 'replied'";
                offers.push(lookup(&inbox, "id", condition, outcome.into())?);
            }
        }
    }
    match offers.into_iter().min_by_key(|offer| offer.reach) {
        Some(best) => Ok(best),
        None => lookup(walk.table.name(), "id", "TRUE", ""),
    }
}

/// `condition` has `value` as `$3`.
fn highest_ids(
    db: &Connection,
    table: &str,
    id: &str,
    condition: &str,
    value: &str,
    span: Span,
) -> Result<Vec<i64>> {
    let sql = format!(
        "SELECT {id} FROM {table} WHERE {condition} AND {id} >= $1 AND {id} < $2
         ORDER BY {id} DESC LIMIT {BATCH}"
    );
    db.all(&sql, (span.from, span.below, value), |row| row.get(0))
}

fn of_people(db: &Connection, walk: &Walk, user_ids: &[String]) -> Result<Candidates> {
    let name = walk.table.name();
    let table = db.dialect().indexed(name, &format!("{name}_by_user"));
    let mut span = walk.span;
    let mut ids = Vec::new();
    for user_id in user_ids {
        ids.extend(highest_ids(
            db,
            &table,
            "id",
            "user_id = $3",
            user_id,
            span,
        )?);
        if ids.len() >= BATCH {
            ids.sort_unstable_by(|a, b| b.cmp(a));
            ids.truncate(BATCH);
            // The other people's older rows cannot get into this batch any more.
            span.from = ids[BATCH - 1];
        }
    }
    ids.sort_unstable_by(|a, b| b.cmp(a));
    Ok(Candidates::new(ids, walk.span))
}

/// The conditions of a query, with their parameters.
struct Conditions {
    clauses: Vec<String>,
    values: Vec<Value>,
}

impl Conditions {
    /// Adds a parameter, and gives its name.
    fn bind(&mut self, text: &str) -> String {
        self.values.extend([text].values());
        format!("${}", self.values.len())
    }
}

/// The highest `room` of the candidates that meet every condition.
fn matching(db: &Connection, walk: &Walk, offer: &Candidates, room: usize) -> Result<Vec<i64>> {
    let Walk { search, table, .. } = walk;
    let dialect = db.dialect();
    let time = table.time_column();
    let mut all = Conditions {
        clauses: vec![
            format!("id IN (SELECT value FROM {})", dialect.list("$1")),
            format!("{time} >= $2 AND {time} < $3"),
        ],
        values: (&offer.ids, search.since.0, search.until.0, room as i64).values(),
    };
    if let Some(who) = &search.who {
        let clause = is_by(dialect, *table, who, &mut all);
        all.clauses.push(clause);
    }

    let mut of_message = Vec::new();
    if let Some(outcome) = search.outcome {
        let outcome = all.bind(outcome.into());
        of_message.push(format!("coalesce(outcome, 'pending') = {outcome}"));
    }
    if let Some(chat_id) = &search.chat_id {
        of_message.push(format!("chat_id = {}", all.bind(chat_id)));
    }
    let mut of_entry = Vec::new();
    if let Some(query) = index_query(dialect, &search.words).filter(|_| !offer.have_the_words) {
        let (id, condition) = word_match(dialect, &all.bind(&query));
        of_entry.push(format!(
            "(SELECT 1 FROM transcript_words
              WHERE {condition} AND transcript_words.{id} = transcript.id) IS NOT NULL"
        ));
    }
    for word in unindexed_words(&search.words) {
        let position = dialect.position_function();
        of_entry.push(format!("{position}(content, {}) > 0", all.bind(word)));
    }

    match table {
        Table::Inbox => {
            all.clauses.extend(of_message);
            if !of_entry.is_empty() {
                let in_excerpt = has_in_excerpt(dialect, &search.words, &mut all);
                let in_entry = has_partner("transcript", &of_entry);
                all.clauses.push(format!("({in_excerpt} OR {in_entry})"));
            }
        }
        Table::Transcript => {
            all.clauses.extend(of_entry);
            if !of_message.is_empty() {
                all.clauses.push(has_partner("inbox", &of_message));
            }
        }
    }
    if *table == Table::Transcript && !search.has_words() {
        let is_pruned = "(SELECT 1 FROM inbox WHERE inbox.id = inbox_id) IS NULL";
        all.clauses.push(format!("role = 'user' AND {is_pruned}"));
    }
    let sql = format!(
        "SELECT id FROM {} WHERE {} ORDER BY id DESC LIMIT $4",
        dialect.not_indexed(table.name()),
        all.clauses.join(" AND ")
    );
    db.all(&sql, all.values, |row| row.get(0))
}

/// The condition that a message's entry, or an entry's message, meets all of `conditions`.
fn has_partner(table: &str, conditions: &[String]) -> String {
    format!(
        "(SELECT 1 FROM {table} WHERE inbox.id = transcript.inbox_id AND {} LIMIT 1) IS NOT NULL",
        conditions.join(" AND ")
    )
}

/// A message that never reached the agent has no entry, so only its excerpt has its words.
fn has_in_excerpt(dialect: Dialect, query: &str, all: &mut Conditions) -> String {
    let position = dialect.position_function();
    let each: Vec<_> = words(query)
        .map(|word| format!("{position}(lower(excerpt), lower({})) > 0", all.bind(word)))
        .collect();
    each.join(" AND ")
}

/// The condition that a row is by or for the person `who`. An id alone is not enough to match a
/// name, because two platforms may use the same id.
fn is_by(dialect: Dialect, table: Table, who: &str, all: &mut Conditions) -> String {
    let position = dialect.position_function();
    let name = table.name();
    let is_same_platform = match table {
        Table::Inbox => "known.platform = inbox.platform".to_owned(),
        Table::Transcript => is_on(dialect, "known.platform"),
    };
    let id = all.bind(who);
    let part = all.bind(&who.to_lowercase());
    let mut ways = vec![format!("user_id = {id}")];
    for (names, folded) in NAME_COLUMNS {
        ways.push(format!(
            "(SELECT 1 FROM {names} known
              WHERE known.user_id = {name}.user_id AND {position}({folded}, {part}) > 0
                AND {is_same_platform} LIMIT 1) IS NOT NULL"
        ));
    }
    format!("({})", ways.join(" OR "))
}
