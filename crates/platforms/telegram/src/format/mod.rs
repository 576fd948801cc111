//! From a reply to chunks of Telegram's HTML.

mod html;
#[cfg(test)]
mod tests;

use lanegate_core::markup::{Dialect, utf16_length};
use lanegate_core::{Chunk, Reply};

pub(crate) use self::html::without_tags;

/// In UTF-16 units of visible text.
pub(crate) const MAX_LENGTH: usize = 4096;

pub(crate) fn render(reply: &Reply, max_length: usize) -> Vec<Chunk> {
    Dialect {
        max_length,
        write: &html::write,
        length: |html| utf16_length(&without_tags(html)),
    }
    .render(reply)
}
