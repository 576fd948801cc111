//! Writes a markup in which a mark on each side of some words gives them a style.

use super::{Span, Style, shared_depth};

/// A markup like Slack's or WhatsApp's, for a [`Dialect`](super::Dialect). Code is in backticks, and
/// each line of a quote begins with `> `.
///
/// ```
/// use lanegate_core::Reply;
/// use lanegate_core::markup::{Dialect, Marks};
///
/// const MARKS: Marks = Marks::new("*", "_", "~", |text, url| format!("{text} ({url})"));
/// let dialect = Dialect { max_length: 500, write: &|spans| MARKS.write(spans), length: str::len };
/// let chunks = dialect.render(&Reply::markdown("**See** [this](https://example.org)."));
/// assert_eq!(chunks[0].text(), "*See* this (https://example.org).");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Marks {
    bold: &'static str,
    italic: &'static str,
    strikethrough: &'static str,
    line_break: &'static str,
    escape: fn(&str) -> String,
    escape_code: fn(&str) -> String,
    link: fn(&str, &str) -> String,
}

impl Marks {
    /// A markup with these marks, which escapes nothing. `link` writes a link from its escaped
    /// text, which has no styles, and its URL.
    pub const fn new(
        bold: &'static str,
        italic: &'static str,
        strikethrough: &'static str,
        link: fn(&str, &str) -> String,
    ) -> Self {
        Self {
            bold,
            italic,
            strikethrough,
            line_break: "\n",
            escape: str::to_owned,
            escape_code: str::to_owned,
            link,
        }
    }

    /// Sets what ends a line, outside a block of code. The default is `\n`.
    #[must_use]
    pub const fn with_line_break(self, line_break: &'static str) -> Self {
        Self { line_break, ..self }
    }

    /// Sets how ordinary text is kept from being read as markup.
    #[must_use]
    pub const fn with_escape(self, escape: fn(&str) -> String) -> Self {
        Self { escape, ..self }
    }

    /// Sets the same for text in backticks.
    #[must_use]
    pub const fn with_code_escape(self, escape_code: fn(&str) -> String) -> Self {
        Self {
            escape_code,
            ..self
        }
    }

    /// Writes one chunk's spans.
    pub fn write(&self, spans: &[Span]) -> String {
        let mut writer = Writer {
            marks: self,
            text: String::new(),
            open: Vec::new(),
            link_start: 0,
        };
        for span in spans {
            writer.write_span(span);
        }
        writer.set_styles(&[]);
        writer.text
    }

    fn of(&self, style: &Style) -> &'static str {
        match style {
            Style::Bold => self.bold,
            Style::Italic => self.italic,
            Style::Struck => self.strikethrough,
            Style::Code => "`",
            Style::CodeBlock(_) => "```",
            Style::Link(_) | Style::Quote => "",
        }
    }
}

struct Writer<'a> {
    marks: &'a Marks,
    text: String,
    /// The styles whose closing marks are still to be written, outermost first.
    open: Vec<Style>,
    /// Where the text of the open link begins.
    link_start: usize,
}

impl Writer<'_> {
    fn write_span(&mut self, span: &Span) {
        let styles = marked_styles(&span.styles);
        if styles
            .iter()
            .any(|style| matches!(style, Style::CodeBlock(_)))
        {
            self.write_text(&span.text, &styles);
            return;
        }
        // Emphasis cannot span lines, and each line of a quote needs its own sign.
        let is_quoted = span.styles.contains(&Style::Quote);
        for line in span.text.split_inclusive('\n') {
            if is_quoted && (self.text.is_empty() || self.text.ends_with('\n')) {
                self.set_styles(&[]);
                self.text += "> ";
            }
            self.write_text(line.trim_end_matches('\n'), &styles);
            if line.ends_with('\n') {
                self.set_styles(&[]);
                self.text += self.marks.line_break;
            }
        }
    }

    fn write_text(&mut self, text: &str, styles: &[Style]) {
        if text.is_empty() {
            return;
        }
        // A mark counts only at the edge of a word, and these scripts put no spaces there.
        let kept = shared_depth(&self.open, styles);
        let is_marked = |style: &Style| !self.marks.of(style).is_empty();
        let closes = self.open.iter().skip(kept).any(is_marked);
        let opens = styles.iter().skip(kept).any(is_marked);
        let needs_space = (opens && self.text.ends_with(is_east_asian))
            || (closes && text.starts_with(is_east_asian));
        if needs_space {
            self.set_styles(&styles[..kept]);
            self.text.push(' ');
        }
        self.set_styles(styles);
        let is_code = |style: &Style| matches!(style, Style::Code | Style::CodeBlock(_));
        self.text += &if styles.iter().any(is_code) {
            (self.marks.escape_code)(text)
        } else {
            (self.marks.escape)(text)
        };
    }

    /// Closes and opens marks, so that exactly the `wanted` styles are open.
    fn set_styles(&mut self, wanted: &[Style]) {
        let kept = shared_depth(&self.open, wanted);
        for style in self.open.drain(kept..).rev() {
            match &style {
                Style::Link(url) => {
                    let words = self.text.split_off(self.link_start);
                    self.text += &(self.marks.link)(&words, url);
                }
                Style::CodeBlock(_) if !self.text.ends_with('\n') => self.text += "\n```",
                style => self.text += self.marks.of(style),
            }
        }
        for style in wanted.iter().skip(kept) {
            match style {
                Style::Link(_) => self.link_start = self.text.len(),
                Style::CodeBlock(_) => self.text += "```\n",
                style => self.text += self.marks.of(style),
            }
            self.open.push(style.clone());
        }
    }
}

/// Whether it is a letter or a punctuation mark of Chinese, Japanese or Korean.
fn is_east_asian(c: char) -> bool {
    matches!(
        c,
        '\u{2e80}'..='\u{d7ff}' | '\u{f900}'..='\u{faff}' | '\u{ff00}'..='\u{ffef}'
    )
}

/// Those of `styles` that are written with an opening and a closing mark.
fn marked_styles(styles: &[Style]) -> Vec<Style> {
    let mut marked = Vec::new();
    for style in styles {
        match style {
            Style::Quote => {}
            Style::Link(url) => {
                // On some platforms, a target that does not begin with a letter is a ping.
                if url.starts_with(|first: char| first.is_ascii_alphabetic()) {
                    marked.push(style.clone());
                }
                break;
            }
            _ => marked.push(style.clone()),
        }
    }
    marked
}
