//! For platforms that read Markdown themselves: the text stays as it is written, and only code fences are mended.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use super::{Dialect, Span, Style, markdown, split, utf16_length};
use crate::{Chunk, Reply};

/// `escape` is applied to a plain reply, so that the platform reads no Markdown in it.
pub fn split_source(reply: &Reply, max_length: usize, escape: fn(&str) -> String) -> Vec<Chunk> {
    let text = reply.text();
    if reply.is_markdown() && utf16_length(text) <= max_length {
        return vec![Chunk::new(text)];
    }
    let write = |spans: &[Span]| {
        if reply.is_markdown() {
            write(spans)
        } else {
            escape(&write(spans))
        }
    };
    let spans = if reply.is_markdown() {
        fences(text)
    } else {
        vec![Span::plain(text)]
    };
    split::split(
        &spans,
        &Dialect {
            max_length,
            write: &write,
            length: utf16_length,
        },
    )
}

fn fences(text: &str) -> Vec<Span> {
    let (mut spans, mut copied, mut block) = (Vec::new(), 0, None);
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
    let written = |span: &Span| match span.styles.first() {
        Some(Style::CodeBlock(language)) => {
            let longest = span
                .text
                .split(|c| c != '`')
                .map(str::len)
                .max()
                .unwrap_or(0);
            let fence = "`".repeat(3.max(longest + 1));
            format!(
                "{fence}{language}\n{}\n{fence}",
                span.text.strip_suffix('\n').unwrap_or(&span.text)
            )
        }
        _ => span.text.clone(),
    };
    spans.iter().map(written).collect()
}
