//! `lanegate sessions search`.

use std::path::Path;

use lanegate_assembly::assemble::timezone_of;
use lanegate_assembly::error::{Result, refuse};
use lanegate_core::Platform;
use lanegate_store::{Found, Search, Store, words};
use lanegate_util::excerpt;
use serde_json::{Value, json};

use super::{LISTED, entry_json, to_json};
use crate::dates::Range;
use crate::report::{Report, time};

const MAX_WORDS: usize = 32;
const EXCERPT_CHARS: usize = 80;
/// How many words an excerpt shows before the first one that was looked for.
const WORDS_BEFORE: usize = 4;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Whole words, in any order and letter case. One message must have them all
    words: Vec<String>,
    /// Only what this person wrote, and the answers to them
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// The same, for people with this in their name
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Only on this platform
    #[arg(long, value_name = "NAME")]
    platform: Option<String>,
    #[command(flatten)]
    range: Range,
}

pub(super) async fn search(
    store: &Store,
    home: &Path,
    query: &Args,
    args: &super::Args,
) -> Result<Report> {
    let text = query.words.join(" ");
    match words(&text).count() {
        0 if !query.words.is_empty() => return refuse("a word needs a letter or a digit"),
        count if count > MAX_WORDS => return refuse(format!("give at most {MAX_WORDS} words")),
        _ => {}
    }
    let (since, until) = query.range.in_zone(&timezone_of(home)?)?;
    let trimmed = |value: &Option<String>| value.as_deref().map(|text| text.trim().to_owned());
    let search = Search {
        words: text.clone(),
        platform: query.platform.as_deref().map(Platform::new),
        user_id: trimmed(&query.user),
        name: trimmed(&query.name),
        since,
        until,
    };
    let limit = args.limit.unwrap_or(LISTED);
    let mut found = store.search(search, limit).await?;
    let is_cut = found.len() == limit as usize;
    found.retain(|found| !args.open || found.listing.end_reason.is_none());
    if args.json {
        return Ok(Report::json(
            found.iter().map(found_json).collect::<Value>(),
        ));
    }

    let mut report = Report::default();
    report.listing(
        ["ID", "KEY", "MATCHES", "LATEST", "TEXT"],
        found.iter().map(|found| row(found, &text)),
        "No session matches.",
    );
    if is_cut {
        report.push(format!(
            "There may be more than these {limit}. Use -n for more."
        ));
    }
    Ok(report)
}

fn row(found: &Found, query: &str) -> [String; 5] {
    let session = &found.listing.session;
    [
        session.id.to_string(),
        session.key.to_string(),
        found.matches.to_string(),
        time(found.latest.at),
        around(found.latest.entry.content(), query),
    ]
}

/// The part of a text around the first word of the query.
fn around(text: &str, query: &str) -> String {
    let wanted = words(query).next().unwrap_or_default().to_lowercase();
    let all: Vec<_> = text.split_whitespace().collect();
    let found = all
        .iter()
        .position(|word| word.to_lowercase().contains(&wanted));
    let start = found.unwrap_or(0).saturating_sub(WORDS_BEFORE);
    let shown = excerpt(&all[start..].join(" "), EXCERPT_CHARS);
    if start == 0 {
        shown
    } else {
        format!("…{shown}")
    }
}

fn found_json(found: &Found) -> Value {
    json!({
        "session": to_json(&found.listing),
        "matches": found.matches,
        "latest": entry_json(&found.latest),
    })
}
