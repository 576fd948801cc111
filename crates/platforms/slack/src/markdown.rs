//! Prepares Markdown for Slack, which draws it itself in streams and in `markdown` blocks.

use std::collections::HashSet;
use std::ops::Range;

use lanegate_adapter::markup::{
    allow_cjk_emphasis, has_table, join_cell_lines, keep_literals, replace_tables, split_source,
    utf16_length,
};
use lanegate_core::{Chunk, Outbound, Reply};
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};

use crate::mrkdwn::{self, MAX_LENGTH};

/// The format of these chunks. A chunk without a format is in mrkdwn.
const FORMAT: &str = "markdown";
/// Slack's limit for the Markdown of one message.
const MAX_MARKDOWN_LENGTH: usize = 12_000;
/// A piece of this length fits a message, however much of it has to be escaped.
const MIN_LENGTH: usize = 100;
const ZERO_WIDTH_SPACE: char = '\u{200b}';
const BROADCASTS: [&str; 3] = ["here", "channel", "everyone"];
/// What follows `<` in code and is certainly no ping.
const HTML_DECLARATIONS: [&str; 4] = ["!--", "!DOCTYPE", "!doctype", "![CDATA["];

pub(crate) fn is_markdown(message: &Outbound) -> bool {
    message.format() == Some(FORMAT)
}

pub(crate) fn render(markdown: &str) -> Vec<Chunk> {
    let source = join_cell_lines(&inline_references(markdown));
    let source = allow_cjk_emphasis(&keep_literals(&source));
    let mut texts = split(&source);
    if texts.windows(2).any(|pair| cuts_table(&pair[0], &pair[1])) {
        texts = split(&replace_tables(&source));
    }
    texts
        .into_iter()
        .map(|text| Chunk::new(text).with_format(FORMAT))
        .collect()
}

/// Rows that are cut off from their header are not drawn as a table.
fn cuts_table(before: &str, after: &str) -> bool {
    let is_row = |line: Option<&str>| line.is_some_and(|line| line.contains('|'));
    is_row(before.lines().next_back()) && is_row(after.lines().next()) && has_table(before)
}

/// Cuts Markdown into texts that ping nobody, and that each fit a message. A message also carries
/// its text in mrkdwn, for notifications, so that must fit too.
fn split(source: &str) -> Vec<String> {
    let mut texts = Vec::new();
    let mut pending = Vec::new();
    push_pieces(&mut pending, source, MAX_LENGTH);
    while let Some((piece, limit)) = pending.pop() {
        let text = disable_pings(&piece);
        let size = size(&text);
        if size <= MAX_LENGTH || limit <= MIN_LENGTH {
            texts.push(text);
        } else {
            let smaller = utf16_length(&piece).min(limit) * MAX_LENGTH / size;
            push_pieces(&mut pending, &piece, smaller.max(MIN_LENGTH));
        }
    }
    texts
}

/// Cuts Markdown at `limit`, and puts the pieces on a stack with the first one on top.
fn push_pieces(stack: &mut Vec<(String, usize)>, markdown: &str, limit: usize) {
    let chunks = split_source(&Reply::markdown(markdown), limit, str::to_owned);
    for chunk in chunks.iter().rev() {
        if !chunk.text().trim().is_empty() {
            stack.push((chunk.text().to_owned(), limit));
        }
    }
}

/// Measures a text so that it is within all limits if it is within [`MAX_LENGTH`].
fn size(text: &str) -> usize {
    let as_markdown = (utf16_length(text) * MAX_LENGTH).div_ceil(MAX_MARKDOWN_LENGTH);
    as_markdown.max(mrkdwn::length(&mrkdwn::from_markdown(text)))
}

fn parse(markdown: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter()
}

/// Writes each link's address beside it, because its definition may end up in another message.
fn inline_references(markdown: &str) -> String {
    let mut inlined = String::new();
    let mut copied = 0;
    for (event, range) in parse(markdown) {
        if let Event::Start(Tag::Link {
            link_type: LinkType::Reference | LinkType::Shortcut,
            dest_url,
            ..
        }) = event
            && let Some(before) = markdown.get(copied..range.start)
            && let Some(link) = markdown.get(range.clone())
        {
            let label = match link.rsplit_once("][") {
                Some((label, _)) => label,
                None => link.trim_end_matches(']'),
            };
            inlined += &format!("{before}{label}]({})", dest_url.replace(' ', "%20"));
            copied = range.end;
        }
    }
    inlined + markdown.get(copied..).unwrap_or_default()
}

/// Slack reads its own tags, such as `<!here>`, in Markdown too. In prose `<` is escaped. Code would
/// show the escape, so there a zero-width space breaks what could be a ping.
fn disable_pings(markdown: &str) -> String {
    let mut literals = Vec::new();
    let mut false_links = HashSet::new();
    for (event, range) in parse(markdown) {
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => literals.push(range),
            Event::Start(Tag::Link {
                link_type: LinkType::Autolink,
                ..
            }) => literals.push(range),
            Event::Start(Tag::Link { dest_url, .. }) if dest_url.starts_with(['!', '@', '#']) => {
                false_links.insert(range.start);
            }
            Event::Start(Tag::Image { dest_url, .. }) if dest_url.starts_with(['!', '@', '#']) => {
                false_links.insert(range.start + 1);
            }
            _ => {}
        }
    }

    let mut text = String::new();
    for (at, c) in markdown.char_indices() {
        let next_literal = literals.get(literals.partition_point(|range| range.end <= at));
        let is_literal = next_literal.is_some_and(|range| range.contains(&at));
        let rest = markdown.get(at + c.len_utf8()..).unwrap_or_default();
        let starts_with_any = |words: &[&str]| words.iter().any(|word| rest.starts_with(word));
        let could_ping = match c {
            '<' if !is_literal => {
                // Markdown's own escape would now apply to the `&`.
                if ends_with_escape(&text) {
                    text.pop();
                }
                text += "&lt;";
                continue;
            }
            '<' => rest.starts_with(['@', '!']) && !starts_with_any(&HTML_DECLARATIONS),
            '@' if is_broadcast(&text, rest) => true,
            '@' => !ends_inside_address(&text) && (!is_literal || starts_with_any(&BROADCASTS)),
            _ => false,
        };
        if false_links.contains(&at) {
            text.push('\\');
        }
        text.push(c);
        if could_ping {
            text.push(ZERO_WIDTH_SPACE);
        }
    }
    text
}

fn ends_with_escape(text: &str) -> bool {
    (text.len() - text.trim_end_matches('\\').len()) % 2 == 1
}

/// Whether an `@` between these texts begins a word such as `@channel`, outside any address.
fn is_broadcast(before: &str, after: &str) -> bool {
    let is_in_word = |c: char| c.is_ascii_alphanumeric();
    let (word, rest) = after.split_at(after.find(|c| !is_in_word(c)).unwrap_or(after.len()));
    if !BROADCASTS.contains(&word.to_ascii_lowercase().as_str()) {
        return false;
    }
    let is_domain = rest
        .strip_prefix(['.', '-'])
        .is_some_and(|more| more.starts_with(is_in_word));
    let is_email = before.ends_with(is_in_word) && is_domain;
    let ends_url = |c: char| !c.is_ascii_graphic() || "<>()[]\"`|*".contains(c);
    let last_word = before.rsplit(ends_url).next().unwrap_or_default();
    !is_email && !last_word.contains("://")
}

/// Whether an `@` after this text would be part of an email address or a URL.
fn ends_inside_address(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '/' || c == '=')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(markdown: &str) -> Vec<String> {
        let texts = render(markdown).into_iter();
        texts
            .map(|chunk| chunk.text().replace(ZERO_WIDTH_SPACE, "·"))
            .collect()
    }

    #[test]
    fn pings_are_disabled_and_the_rest_is_kept() {
        let table = "| a | b |\n|---|---|\n| 1 | 2 |";
        for (markdown, expected) in [
            ("<!here> <@U1> @here", "&lt;!here> &lt;@·U1> @·here"),
            ("`<!here>` `<@U1>`", "`<·!here>` `<·@U1>`"),
            ("[all](!here)", r"\[all](!here)"),
            (r"a \< b", "a &lt; b"),
            ("`<!DOCTYPE a<b> @test`", "`<!DOCTYPE a<b> @test`"),
            ("a@b.org <https://x.org/@me>", "a@b.org <https://x.org/@me>"),
            (
                "a/@channel b=@Here c@here.",
                "a/@·channel b=@·Here c@·here.",
            ),
            ("`/@everyone`", "`/@·everyone`"),
            ("[a](https://x.org)/@here", "[a](https://x.org)/@·here"),
            (
                "https://x.org/@here a@here.org",
                "https://x.org/@here a@here.org",
            ),
            ("|a<br>b|\n|-|", "|a b|\n|-|"),
            ("**注意：**请", "**注意：·**请"),
            ("pkg/__init__.py", r"pkg/\_\_init\_\_.py"),
            (
                "[a][1]\n\n[1]: https://x.org",
                "[a](https://x.org)\n\n[1]: https://x.org",
            ),
            (table, table),
        ] {
            assert_eq!(written(markdown), [expected]);
        }
    }

    #[test]
    fn a_table_that_needs_several_messages_is_readable_in_each() {
        let table = "| n | name |\n|---|---|\n".to_owned() + &"| 1 | 東京 |\n".repeat(600);
        let texts = written(&table);
        assert!(texts.len() > 1);
        assert!(texts.iter().all(|text| text.starts_with("```")));
        assert_eq!(texts.concat().matches("東京").count(), 600);
    }

    #[test]
    fn fuzzed_markdown_fits_and_pings_nobody() {
        lanegate_test_support::fuzz(lanegate_test_support::MARKDOWN, |markdown| {
            for chunk in render(markdown) {
                let text = chunk.text();
                assert!(size(text) <= MAX_LENGTH);
                assert!(!text.trim().is_empty());
                for ping in ["<!here", "<!channel", "<!everyone", "<!subteam", "<@"] {
                    assert!(!text.contains(ping), "{text}");
                }
            }
        });
    }
}
