//! Cutting spans into chunks that fit a message.

use unicode_segmentation::UnicodeSegmentation;

use super::{Dialect, Span, Style, is_blank, shared_depth};
use crate::Chunk;

/// Telegram ignores a message's entities past the hundredth, and refuses one whose links are too long in all.
const MAX_ENTITIES: usize = 100;
const MAX_LINK_BYTES: usize = 8192;

/// A place between two characters: a span, and the length in bytes of its text before that.
type Position = (usize, usize);

/// Places to cut, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Seam {
    Word,
    Line,
    Paragraph,
}

/// Chunks that the dialect's messages hold. They have all the text, but for line breaks at a cut and chunks that
/// would be blank, which platforms refuse.
pub(super) fn split(spans: &[Span], dialect: &Dialect) -> Vec<Chunk> {
    let (mut chunks, mut start) = (Vec::new(), (0, 0));
    while start.0 < spans.len() {
        let (end, written) = fit(spans, start, dialect);
        chunks.extend(written.map(Chunk::new));
        start = end;
    }
    chunks
}

/// Markup and escapes can count towards the limit, so the text's share shrinks until the written chunk fits.
fn fit(spans: &[Span], start: Position, dialect: &Dialect) -> (Position, Option<String>) {
    let (mut limit, mut is_styled) = (dialect.max_length.max(1), true);
    loop {
        let end = cut(spans, start, limit);
        let mut chunk = between(spans, start, end);
        trim_line_breaks(&mut chunk);
        if is_blank(&chunk) {
            return (end, None);
        }
        chunk
            .iter_mut()
            .filter(|_| !is_styled)
            .for_each(|span| span.styles.clear());
        let written = (dialect.write)(&chunk);
        match ((dialect.length)(&written), limit) {
            (length, 2..) if length > dialect.max_length => {
                limit = (limit * dialect.max_length / length).max(1)
            }
            // The markup alone, such as a long link, leaves no room.
            (length, _) if length > dialect.max_length && is_styled => {
                (limit, is_styled) = (dialect.max_length.max(1), false)
            }
            _ => return (end, Some(written)),
        }
    }
}

/// Where the chunk from `start` ends: in its second half at a paragraph, else a line, else a word; or where it is full.
fn cut(spans: &[Span], start: Position, limit: usize) -> Position {
    let (mut length, mut entities, mut link_bytes) = (0, 0, 0);
    let mut best: Option<(Seam, Position)> = None;
    let (mut open, mut after_line): (&[Style], _) = (&[], false);

    for (index, span) in spans.iter().enumerate().skip(start.0) {
        let from = if index == start.0 { start.1 } else { 0 };
        for style in span.styles.iter().skip(shared_depth(open, &span.styles)) {
            entities += 1;
            link_bytes += if let Style::Link(url) = style {
                url.len()
            } else {
                0
            };
        }
        if index > start.0 && (entities > MAX_ENTITIES || link_bytes > MAX_LINK_BYTES) {
            return best.map_or((index, 0), |(_, position)| position);
        }
        open = &span.styles;

        let is_code = matches!(span.styles.last(), Some(Style::CodeBlock(_)));
        let (mut offset, mut code_line) = (from, None);
        for piece in pieces(tail(span, from), limit) {
            length += piece.encode_utf16().count();
            if length > limit && (index, offset) != start {
                // A line of code is better moved to the next chunk whole than cut in two, however short that leaves this.
                return best
                    .max(code_line)
                    .map_or((index, offset), |(_, position)| position);
            }
            offset += piece.len();
            let seam = match piece {
                "\n" | "\r\n" if after_line => Some(Seam::Paragraph),
                "\n" | "\r\n" => Some(Seam::Line),
                " " => Some(Seam::Word),
                _ => None,
            };
            after_line = seam >= Some(Seam::Line);
            if length >= limit / 2 {
                best = best.max(seam.map(|seam| (seam, (index, offset))));
            } else if is_code && after_line {
                code_line = Some((Seam::Line, (index, offset)));
            }
        }
    }
    (spans.len(), 0)
}

/// What a reader sees as one character, such as a flag or a letter with its accents. A heap of accents that is
/// longer than a message comes apart.
fn pieces(text: &str, limit: usize) -> impl Iterator<Item = &str> {
    // Looking no further than a message can reach keeps such a heap from being scanned again for every chunk.
    let text = text
        .split_at(text.ceil_char_boundary(limit.saturating_mul(4) + 8))
        .0;
    text.graphemes(true).flat_map(move |whole| {
        let too_long = whole.len() > limit && whole.encode_utf16().count() > limit;
        whole.split_inclusive(move |_| too_long)
    })
}

fn tail(span: &Span, from: usize) -> &str {
    span.text.get(from..).unwrap_or_default()
}

fn between(spans: &[Span], start: Position, end: Position) -> Vec<Span> {
    let covered = spans
        .iter()
        .enumerate()
        .take(end.0 + 1)
        .skip(start.0)
        .map(|(index, span)| {
            let from = if index == start.0 { start.1 } else { 0 };
            let to = if index == end.0 {
                end.1
            } else {
                span.text.len()
            };
            Span {
                text: span.text.get(from..to).unwrap_or_default().to_owned(),
                styles: span.styles.clone(),
            }
        });
    covered.filter(|span| !span.text.is_empty()).collect()
}

fn trim_line_breaks(chunk: &mut Vec<Span>) {
    let is_break = |span: &Span| span.text.chars().all(|c| c == '\n');
    while chunk.pop_if(|last| is_break(last)).is_some() {}
    chunk.drain(..chunk.iter().take_while(|span| is_break(span)).count());
    if let Some(last) = chunk.last_mut() {
        last.text.truncate(last.text.trim_end_matches('\n').len());
    }
    if let Some(first) = chunk.first_mut() {
        first.text = first.text.trim_start_matches('\n').to_owned();
    }
}
