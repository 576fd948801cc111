//! Turns a reply into chunks that each fit into a message.
//!
//! Most chunks are Telegram's HTML. A chunk with a table stays Markdown, because only a send finds
//! out whether the server takes rich messages. Such a chunk fits into an ordinary message too.

mod html;
mod rich;
#[cfg(test)]
mod tests;

use lanegate_adapter::markup::{Dialect, has_table, utf16_length};
use lanegate_core::{Chunk, Outbound, Reply};

pub(crate) use self::html::without_tags;

/// The most that one message can hold, in UTF-16 units of visible text.
pub(crate) const MAX_LENGTH: usize = 4096;

/// The format of a chunk that is still Markdown. The outbox stores this name.
const MARKDOWN: &str = "markdown";

/// Like [`render`], but each table that fits into one message can be sent as a rich message.
pub(crate) fn render_with_tables(reply: &Reply) -> Vec<Chunk> {
    if !reply.is_markdown() || !has_table(reply.text()) {
        return render(reply, MAX_LENGTH);
    }
    let mut chunks = Vec::new();
    for section in rich::sections(reply.text(), MAX_LENGTH) {
        let ordinary = render(&Reply::markdown(section), MAX_LENGTH);
        if ordinary.len() == 1 && has_table(section) {
            chunks.push(Chunk::new(section).with_format(MARKDOWN));
        } else {
            chunks.extend(ordinary);
        }
    }
    chunks
}

/// A chunk as the HTML of a rich message, if it is meant to be one and is within their limits.
pub(crate) fn rich_html(message: &Outbound) -> Option<String> {
    if message.format() != Some(MARKDOWN) {
        return None;
    }
    rich::write(message.text())
}

/// A chunk as the HTML of an ordinary message.
pub(crate) fn ordinary_html(message: &Outbound) -> String {
    if message.format() != Some(MARKDOWN) {
        return message.text().to_owned();
    }
    let chunks = render(&Reply::markdown(message.text()), MAX_LENGTH);
    let texts: Vec<_> = chunks.iter().map(Chunk::text).collect();
    texts.join("\n")
}

/// Writes a reply as HTML alone.
pub(crate) fn render(reply: &Reply, max_length: usize) -> Vec<Chunk> {
    Dialect {
        max_length,
        write: &html::write,
        length: |html| utf16_length(&without_tags(html)),
    }
    .render(reply)
}
