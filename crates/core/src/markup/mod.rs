//! From a reply to chunks in a platform's own markup.
//!
//! Markdown is parsed once, into spans of text that each know their styles. The spans are split, and only then
//! written by the platform, so no cut can fall inside a tag, an entity or a code fence.

mod markdown;
mod source;
mod split;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use self::source::split_source;
use crate::{Chunk, Reply};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Style {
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
pub struct Span {
    pub text: String,
    /// Outermost first.
    pub styles: Vec<Style>,
}

impl Span {
    fn plain(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            styles: Vec::new(),
        }
    }
}

/// How a platform writes spans, and how much of that one message holds.
pub struct Dialect<'a> {
    pub max_length: usize,
    pub write: &'a dyn Fn(&[Span]) -> String,
    /// The length that the platform counts for what `write` gave.
    pub length: fn(&str) -> usize,
}

impl Dialect<'_> {
    pub fn render(&self, reply: &Reply) -> Vec<Chunk> {
        let parsed = reply.is_markdown().then(|| markdown::parse(reply.text()));
        // Some Markdown, such as an empty fence, shows as nothing. Then its source is all there is to send.
        split::split(
            &parsed
                .filter(|spans| !is_blank(spans))
                .unwrap_or_else(|| vec![Span::plain(reply.text())]),
            self,
        )
    }
}

/// How many outer styles two neighbours have in common.
pub fn shared_depth(before: &[Style], after: &[Style]) -> usize {
    before
        .iter()
        .zip(after)
        .take_while(|(before, after)| before == after)
        .count()
}

pub fn utf16_length(text: &str) -> usize {
    text.encode_utf16().count()
}

fn is_blank(spans: &[Span]) -> bool {
    spans.iter().all(|span| span.text.trim().is_empty())
}

/// Whether a text is nothing but a quotation, as Markdown, Discord and Slack write one.
pub fn is_quotation(text: &str) -> bool {
    let text = text.trim();
    text.starts_with(">>>")
        || (!text.is_empty()
            && text
                .lines()
                .all(|line| line.is_empty() || line.starts_with('>')))
}
