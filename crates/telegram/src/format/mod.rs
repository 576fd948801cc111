//! From a reply to chunks of Telegram's HTML.
//!
//! Markdown is parsed once, into spans of text that each know their styles. The spans are split, and only then
//! written as HTML, so no cut can fall inside a tag, an entity or a code fence.

mod html;
mod markdown;
mod split;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use lanegate_core::Reply;

pub(crate) use self::html::without_tags;

/// In UTF-16 units of visible text.
const MAX_LENGTH: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Style {
    Bold,
    Italic,
    Struck,
    Code,
    /// With its language, which may be empty.
    CodeBlock(Arc<str>),
    Link(Arc<str>),
    Quote,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Span {
    text: String,
    /// Outermost first.
    styles: Vec<Style>,
}

pub(crate) fn render(reply: &Reply) -> Vec<String> {
    let parsed = reply.is_markdown().then(|| markdown::parse(reply.text()));
    // Some Markdown, such as an empty fence, shows as nothing. Then its source is all there is to send.
    let spans = parsed.filter(|spans| !is_blank(spans));
    let spans = spans.unwrap_or_else(|| vec![Span { text: reply.text().to_owned(), styles: Vec::new() }]);
    split::split(&spans, MAX_LENGTH).iter().map(|chunk| html::write(chunk)).collect()
}

fn is_blank(spans: &[Span]) -> bool {
    spans.iter().all(|span| span.text.trim().is_empty())
}
