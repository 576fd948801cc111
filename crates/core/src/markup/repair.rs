//! Rewrites the Markdown that chats would show differently from how its author meant it.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Tag};
use unicode_width::UnicodeWidthChar;

use super::parser;

/// Replaces a range of the source.
pub(super) type Edit = (Range<usize>, String);

/// Makes the edits, which must be in order. One that overlaps an earlier one is left out.
pub(super) fn apply(markdown: &str, edits: Vec<Edit>) -> String {
    let mut edited = String::new();
    let mut copied = 0;
    for (range, text) in edits {
        if let Some(between) = markdown.get(copied..range.start) {
            edited += between;
            edited += &text;
            copied = range.end;
        }
    }
    edited + markdown.get(copied..).unwrap_or_default()
}

/// Keeps what Markdown or a chat would lose.
///
/// The underscores of a name such as `__init__` are escaped. A link to a host without a dot, such
/// as `localhost`, becomes its text and its address, because chats drop such links.
///
/// ```
/// let kept = lanegate_core::markup::keep_literals("[app](http://localhost:3000) in `a`, __b__");
/// assert_eq!(kept, r"app (http://localhost:3000) in `a`, \_\_b\_\_");
/// ```
pub fn keep_literals(markdown: &str) -> String {
    if !markdown.contains("__") && !markdown.contains("://") {
        return markdown.to_owned();
    }
    let mut edits = Vec::new();
    for (event, range) in parser(markdown).into_offset_iter() {
        let source = markdown.get(range.clone()).unwrap_or_default();
        match event {
            Event::Start(Tag::Strong) if is_part_of_name(markdown, &range) => {
                edits.push((range, source.replace('_', r"\_")));
            }
            Event::Start(Tag::Link {
                link_type,
                dest_url,
                ..
            }) if has_dotless_host(&dest_url) => {
                edits.push((range, spell_out(source, link_type, &dest_url)));
            }
            _ => {}
        }
    }
    apply(markdown, edits)
}

/// Whether text between double underscores is a name from a program, and not meant to be bold.
fn is_part_of_name(markdown: &str, range: &Range<usize>) -> bool {
    let source = markdown.get(range.clone()).unwrap_or_default();
    if !source.starts_with("__") || source.contains(char::is_whitespace) {
        return false;
    }
    let is_lowercase_name = source
        .chars()
        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "_/.".contains(c));
    let before = markdown.get(..range.start).unwrap_or_default();
    let after = markdown.get(range.end..).unwrap_or_default();
    let has_extension = after
        .strip_prefix('.')
        .is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    is_lowercase_name || has_extension || before.ends_with(['/', '.']) || after.starts_with('/')
}

fn has_dotless_host(url: &str) -> bool {
    let Some(rest) = url.strip_prefix("http://").or(url.strip_prefix("https://")) else {
        return false;
    };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    !authority.contains('.')
}

fn spell_out(link: &str, link_type: LinkType, url: &str) -> String {
    let address = super::escape(url);
    let inside = link.strip_prefix('[').unwrap_or(link);
    let label = match link_type {
        LinkType::Autolink => "",
        LinkType::Inline => inside.rsplit_once("](").map_or("", |(label, _)| label),
        _ => inside.split(']').next().unwrap_or_default(),
    };
    if label.is_empty() || label == url {
        address
    } else {
        format!("{label} ({address})")
    }
}

/// Lets bold and italic text begin and end at punctuation in Chinese, Japanese and Korean.
///
/// CommonMark wants a space on the other side of such stars, and those languages use none. So this
/// puts a zero-width space between the stars and the punctuation. Use it for a platform that reads
/// CommonMark itself.
pub fn allow_cjk_emphasis(markdown: &str) -> String {
    separate_stars(markdown, '\u{200b}')
}

pub(super) fn separate_stars(markdown: &str, separator: char) -> String {
    if markdown.is_ascii() || !markdown.contains(['*', '~']) {
        return markdown.to_owned();
    }
    let code = code_ranges(markdown);
    let mut edits = Vec::new();
    for run in delimiter_runs(markdown) {
        let next_code = code.partition_point(|range| range.end <= run.start);
        if code
            .get(next_code)
            .is_some_and(|range| range.contains(&run.start))
        {
            continue;
        }
        let before = markdown
            .get(..run.start)
            .and_then(|text| text.chars().next_back());
        let after = markdown.get(run.end..).and_then(|text| text.chars().next());
        let (Some(before), Some(after)) = (before, after) else {
            continue;
        };
        if before == '\\' || !(is_wide(before) || is_wide(after)) {
            continue;
        }
        if is_punctuation(before) && after.is_alphanumeric() {
            edits.push((run.start..run.start, separator.to_string()));
        } else if before.is_alphanumeric() && is_punctuation(after) {
            edits.push((run.end..run.end, separator.to_string()));
        }
    }
    apply(markdown, edits)
}

/// Where the text has code, in order.
fn code_ranges(markdown: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for (event, range) in parser(markdown).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) {
            ranges.push(range);
        }
    }
    ranges
}

/// Where the text has one or more stars or tildes in a row.
fn delimiter_runs(markdown: &str) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (at, _) in markdown.match_indices(['*', '~']) {
        match runs.last_mut() {
            Some(last) if last.end == at => last.end += 1,
            _ => runs.push(at..at + 1),
        }
    }
    // One tilde marks a range, as in "3~5".
    runs.retain(|run| markdown.get(run.clone()) != Some("~"));
    runs
}

fn is_wide(c: char) -> bool {
    c.width() == Some(2)
}

fn is_punctuation(c: char) -> bool {
    !c.is_alphanumeric() && !c.is_whitespace()
}
