//! Turns a [`Reply`] into chunks that are written in a platform's own markup and fit its messages.
//!
//! Use it in [`Adapter::render`](crate::Adapter::render). If the platform reads Markdown itself,
//! call [`split_source`] or [`Reply::split`], after whichever of [`keep_literals`],
//! [`allow_cjk_emphasis`] and [`replace_tables`] it needs. Otherwise describe its markup in a
//! [`Dialect`], which does all three.
//!
//! Markdown is parsed once, into [`Span`]s of text that each know their styles. The spans are split
//! first and written afterwards, so no cut can fall inside a tag, an entity or a code fence.
//! Headings become bold text, and lists become plain lines.
//!
//! ```
//! use lanegate_core::Reply;
//! use lanegate_core::markup::{Dialect, Span, Style};
//!
//! /// Writes a markup that has only `[b]` for bold.
//! fn write(spans: &[Span]) -> String {
//!     let mut text = String::new();
//!     for span in spans {
//!         if span.styles.contains(&Style::Bold) {
//!             text += &format!("[b]{}[/b]", span.text);
//!         } else {
//!             text += &span.text;
//!         }
//!     }
//!     text
//! }
//!
//! let dialect = Dialect { max_length: 500, write: &write, length: str::len };
//! let chunks = dialect.render(&Reply::markdown("The build is **green**."));
//! assert_eq!(chunks[0].text(), "The build is [b]green[/b].");
//! ```

mod markdown;
mod marks;
mod repair;
mod source;
mod split;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use pulldown_cmark::{Options, Parser};

pub use self::marks::Marks;
pub use self::repair::{allow_cjk_emphasis, keep_literals};
pub use self::source::split_source;
pub use self::table::{has_table, join_cell_lines, replace_tables};
use crate::{Chunk, Reply};

/// The parser drops the rest of a text once it has filled in this many cells that rows have left out.
const MAX_CELLS: usize = 1 << 18;

/// A parser for a reply. If its tables could have too many cells, they are read as plain lines.
fn parser(markdown: &str) -> Parser<'_> {
    let mut options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    options.set(Options::ENABLE_TABLES, !may_have_too_many_cells(markdown));
    Parser::new_ext(markdown, options)
}

fn may_have_too_many_cells(markdown: &str) -> bool {
    let mut columns = 0;
    let mut cells = 0;
    for line in markdown.lines() {
        // A blank line ends any table.
        columns = match line.trim() {
            "" => 0,
            line => columns.max(line.matches('|').count()),
        };
        cells += columns;
    }
    cells >= MAX_CELLS / 2
}

/// A way to show text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Style {
    /// Bold text. Headings are bold too.
    Bold,
    /// Italic text.
    Italic,
    /// Text with a line through it.
    Struck,
    /// Code within a line.
    Code,
    /// A block of code, with the name of its language. The name may be empty.
    CodeBlock(Arc<str>),
    /// A link to this URL, which starts with `http://` or `https://`.
    Link(Arc<str>),
    /// A quoted block.
    Quote,
}

/// A piece of text that has the same styles throughout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The text. It is not escaped.
    pub text: String,
    /// Its styles, outermost first. No kind of style appears twice.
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

/// A platform's markup, and the size of its messages. The [module](self) has an example.
pub struct Dialect<'a> {
    /// The greatest [`length`](Self::length) that one message may have.
    pub max_length: usize,
    /// Writes one chunk's spans in the platform's markup. It must escape their text, and close
    /// every style that it opens. It may be called several times for one chunk.
    pub write: &'a dyn Fn(&[Span]) -> String,
    /// Measures what [`write`](Self::write) returned, in the way that the platform counts.
    pub length: fn(&str) -> usize,
}

impl Dialect<'_> {
    /// Writes a reply's text as chunks that each fit one message. A blank text gives no chunk.
    ///
    /// Cuts fall between paragraphs, lines or words where they can. If the markup alone is too long
    /// for a message, that chunk is written without styles.
    pub fn render(&self, reply: &Reply) -> Vec<Chunk> {
        let mut spans = Vec::new();
        if reply.is_markdown() {
            spans = markdown::parse(reply.text());
        }
        // A plain reply is sent as it is. So is Markdown that shows as nothing, such as an empty
        // code block.
        if is_blank(&spans) {
            spans = vec![Span::plain(reply.text())];
        }
        split::split(&spans, self)
    }
}

/// How many of their outer styles two neighbouring spans have in common. In a markup with nested
/// tags, those tags stay open, and only the rest are closed and opened.
pub fn shared_depth(before: &[Style], after: &[Style]) -> usize {
    before
        .iter()
        .zip(after)
        .take_while(|(before, after)| before == after)
        .count()
}

/// The length of a text in UTF-16 code units, which is how most platforms count.
pub fn utf16_length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Escapes the characters that could style a piece of Markdown within a line.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if "\\*_~`[<".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

fn is_blank(spans: &[Span]) -> bool {
    spans.iter().all(|span| span.text.trim().is_empty())
}

/// Whether the whole text is a quotation: each line that is not empty starts with `>`, or the text
/// starts with `>>>`. Use it for [`Inbound::with_forwarded`](crate::Inbound::with_forwarded).
pub fn is_quotation(text: &str) -> bool {
    let text = text.trim();
    let is_quoted = |line: &str| line.is_empty() || line.starts_with('>');
    text.starts_with(">>>") || (!text.is_empty() && text.lines().all(is_quoted))
}
