//! Cutting spans into chunks that fit a message.

use unicode_segmentation::UnicodeSegmentation;

use super::{Dialect, Span, Style, is_blank, shared_depth};
use crate::Chunk;

/// Telegram ignores a message's entities past the hundredth, and refuses one whose links are too
/// long in all.
const MAX_ENTITIES: usize = 100;
const MAX_LINK_BYTES: usize = 8192;

/// A place between two characters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// The index of a span.
    span: usize,
    /// The number of bytes of that span's text before the place.
    offset: usize,
}

impl Position {
    fn new(span: usize, offset: usize) -> Self {
        Self { span, offset }
    }
}

/// Places to cut, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Boundary {
    Word,
    Line,
    Paragraph,
}

/// Splits spans into chunks that fit the dialect's messages. All the text is kept, except for line
/// breaks at a cut, and for blank chunks, which platforms refuse.
pub(super) fn split(spans: &[Span], dialect: &Dialect) -> Vec<Chunk> {
    let mut chunks = Vec::new();
    let mut start = Position::new(0, 0);
    while start.span < spans.len() {
        let (end, written) = fit(spans, start, dialect);
        if let Some(text) = written {
            chunks.push(Chunk::new(text));
        }
        start = end;
    }
    chunks
}

/// Writes the chunk that begins at `start`, unless it is blank, and returns where it ends. Markup
/// and escapes can count towards the limit, so it takes less text until the written chunk fits.
fn fit(spans: &[Span], start: Position, dialect: &Dialect) -> (Position, Option<String>) {
    let mut limit = dialect.max_length.max(1);
    let mut is_styled = true;
    loop {
        let end = cut(spans, start, limit);
        let mut chunk = between(spans, start, end);
        trim_line_breaks(&mut chunk);
        if is_blank(&chunk) {
            return (end, None);
        }
        if !is_styled {
            for span in &mut chunk {
                span.styles.clear();
            }
        }
        let written = (dialect.write)(&chunk);
        let length = (dialect.length)(&written);
        let is_too_long = length > dialect.max_length;
        if is_too_long && limit > 1 {
            limit = (limit * dialect.max_length / length).max(1);
        } else if is_too_long && is_styled {
            // The markup alone, such as a long link, leaves no room. Start again without it.
            limit = dialect.max_length.max(1);
            is_styled = false;
        } else {
            return (end, Some(written));
        }
    }
}

/// Finds the end of the chunk that begins at `start`. It prefers the end of a paragraph in the
/// chunk's second half, then of a line, then of a word. Otherwise it cuts where the chunk is full.
fn cut(spans: &[Span], start: Position, limit: usize) -> Position {
    let mut length = 0;
    let mut entities = 0;
    let mut link_bytes = 0;
    let mut best: Option<(Boundary, Position)> = None;
    let mut open_styles: &[Style] = &[];
    let mut after_line = false;

    for (index, span) in spans.iter().enumerate().skip(start.span) {
        for style in span
            .styles
            .iter()
            .skip(shared_depth(open_styles, &span.styles))
        {
            entities += 1;
            if let Style::Link(url) = style {
                link_bytes += url.len();
            }
        }
        if index > start.span && (entities > MAX_ENTITIES || link_bytes > MAX_LINK_BYTES) {
            return best.map_or(Position::new(index, 0), |(_, position)| position);
        }
        open_styles = &span.styles;

        let is_code = matches!(span.styles.last(), Some(Style::CodeBlock(_)));
        let mut here = start.max(Position::new(index, 0));
        let text = tail(span, here.offset);
        // Only code is ever cut in a chunk's first half, so other text there is merely counted.
        if !is_code && length + text.len() < limit / 2 {
            length += text.encode_utf16().count();
            after_line = text.chars().next_back().map_or(after_line, |c| c == '\n');
            continue;
        }
        let mut code_line = None;
        for piece in pieces(text, limit) {
            length += piece.encode_utf16().count();
            if length > limit && here != start {
                // A line of code moves to the next chunk whole, even if that leaves this one short.
                return best.max(code_line).map_or(here, |(_, position)| position);
            }
            here.offset += piece.len();
            let boundary = match piece {
                "\n" | "\r\n" if after_line => Some(Boundary::Paragraph),
                "\n" | "\r\n" => Some(Boundary::Line),
                " " => Some(Boundary::Word),
                _ => None,
            };
            after_line = matches!(boundary, Some(Boundary::Line | Boundary::Paragraph));
            if length >= limit / 2 {
                best = best.max(boundary.map(|boundary| (boundary, here)));
            } else if is_code && after_line {
                code_line = Some((Boundary::Line, here));
            }
        }
    }
    Position::new(spans.len(), 0)
}

/// Splits text into graphemes: what a reader sees as one character, such as a flag or a letter with
/// its accents. A grapheme that is longer than a message is split further.
fn pieces(text: &str, limit: usize) -> impl Iterator<Item = &str> {
    // Look no further than a message can reach, or a huge grapheme would be scanned again for every
    // chunk.
    let end = text.ceil_char_boundary(limit.saturating_mul(4) + 8);
    let (text, _) = text.split_at(end);
    text.graphemes(true).flat_map(move |whole| {
        let too_long = whole.len() > limit && whole.encode_utf16().count() > limit;
        // This yields each `char` if it is too long, and otherwise the whole grapheme.
        whole.split_inclusive(move |_| too_long)
    })
}

fn tail(span: &Span, from: usize) -> &str {
    span.text.get(from..).unwrap_or_default()
}

fn between(spans: &[Span], start: Position, end: Position) -> Vec<Span> {
    let mut covered = Vec::new();
    for (index, span) in spans.iter().enumerate().take(end.span + 1).skip(start.span) {
        let from = if index == start.span { start.offset } else { 0 };
        let to = if index == end.span {
            end.offset
        } else {
            span.text.len()
        };
        let text = span.text.get(from..to).unwrap_or_default();
        if !text.is_empty() {
            covered.push(Span {
                text: text.to_owned(),
                styles: span.styles.clone(),
            });
        }
    }
    covered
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
