//! Splits a reply for a platform that reads Markdown itself.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use super::{Dialect, Span, Style, markdown, split, utf16_length};
use crate::{Chunk, Reply};

/// Splits a reply into chunks of at most `max_length` UTF-16 units, for a platform that reads
/// Markdown itself.
///
/// Markdown stays as it is written, except that a code block is closed before a cut and opened
/// again after it. A [plain](Reply::plain) reply goes through `escape`, which must keep the
/// platform from reading Markdown in it.
pub fn split_source(reply: &Reply, max_length: usize, escape: fn(&str) -> String) -> Vec<Chunk> {
    let text = reply.text();
    if reply.is_markdown() && utf16_length(text) <= max_length {
        return vec![Chunk::new(text)];
    }
    let spans = if reply.is_markdown() {
        fences(text)
    } else {
        vec![Span::plain(text)]
    };
    let write = |spans: &[Span]| {
        let written = write(spans);
        if reply.is_markdown() {
            written
        } else {
            escape(&written)
        }
    };
    let dialect = Dialect {
        max_length,
        write: &write,
        length: utf16_length,
    };
    split::split(&spans, &dialect)
}

/// Makes a span of each fenced code block, and a plain span of the source between them.
fn fences(text: &str) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut copied = 0;
    let mut block = None;
    for (event, source) in Parser::new(text).into_offset_iter() {
        match (event, &mut block) {
            (Event::Start(Tag::CodeBlock(ref kind @ CodeBlockKind::Fenced(ref info))), _) => {
                let language = markdown::language(kind);
                // Chats show what follows the language as code.
                let rest = info.strip_prefix(&language).unwrap_or_default().trim();
                let text = if rest.is_empty() {
                    String::new()
                } else {
                    format!("{rest}\n")
                };
                block = Some(Span {
                    text,
                    styles: vec![Style::CodeBlock(language.into())],
                });
            }
            (Event::Text(code), Some(block)) => block.text += &code,
            (Event::End(TagEnd::CodeBlock), Some(_)) => {
                spans.push(Span::plain(
                    text.get(copied..source.start).unwrap_or_default(),
                ));
                spans.extend(block.take());
                copied = source.end;
            }
            _ => {}
        }
    }
    spans.push(Span::plain(text.get(copied..).unwrap_or_default()));
    spans
}

fn write(spans: &[Span]) -> String {
    let mut text = String::new();
    for span in spans {
        match span.styles.first() {
            Some(Style::CodeBlock(language)) => text += &fenced(&span.text, language),
            _ => text += &span.text,
        }
    }
    text
}

/// Puts code in a fence that is longer than any run of backticks in it.
pub(super) fn fenced(code: &str, language: &str) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    let code = code.strip_suffix('\n').unwrap_or(code);
    format!("{fence}{language}\n{code}\n{fence}")
}
