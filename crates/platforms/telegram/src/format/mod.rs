//! Turns a reply into chunks of Telegram's HTML that each fit into a message.

mod html;
#[cfg(test)]
mod tests;

use lanegate_adapter::markup::{Dialect, utf16_length};
use lanegate_core::{Chunk, Reply};

pub(crate) use self::html::without_tags;

/// The most that one message can hold, in UTF-16 units of visible text.
pub(crate) const MAX_LENGTH: usize = 4096;

pub(crate) fn render(reply: &Reply, max_length: usize) -> Vec<Chunk> {
    Dialect {
        max_length,
        write: &html::write,
        length: |html| utf16_length(&without_tags(html)),
    }
    .render(reply)
}
