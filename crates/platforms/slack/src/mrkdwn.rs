//! Writes mrkdwn, which is Slack's own markup.

use lanegate_adapter::markup::{Dialect, Span, Style, shared_depth, utf16_length};
use lanegate_core::{Chunk, Reply};

/// The limit of a section block. Any chunk may be sent as one, because buttons require blocks.
pub(crate) const MAX_LENGTH: usize = 3000;
/// `chat.update` refuses a text of more bytes than this, whatever its number of characters.
const MAX_BYTES: usize = 4000;

pub(crate) fn render(reply: &Reply) -> Vec<Chunk> {
    let dialect = Dialect {
        max_length: MAX_LENGTH,
        write: &write,
        length,
    };
    dialect.render(reply)
}

/// Converts one chunk of Markdown, however long the result is.
pub(crate) fn from_markdown(markdown: &str) -> String {
    let dialect = Dialect {
        max_length: MAX_LENGTH * 100,
        write: &write,
        length,
    };
    let chunks = dialect.render(&Reply::markdown(markdown));
    let texts: Vec<&str> = chunks.iter().map(Chunk::text).collect();
    texts.join("\n")
}

/// Measures a text so that it is within both of Slack's limits if it is within [`MAX_LENGTH`].
pub(crate) fn length(text: &str) -> usize {
    utf16_length(text).max((text.len() * MAX_LENGTH).div_ceil(MAX_BYTES))
}

/// Escapes Slack's control characters, which also disables `<!channel>` and every other ping.
pub(crate) fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

pub(crate) fn unescape(text: &str) -> String {
    text.replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}

fn write(spans: &[Span]) -> String {
    let mut writer = Writer::default();
    for span in spans {
        writer.write_span(span);
    }
    writer.set_styles(&[]);
    writer.text
}

#[derive(Default)]
struct Writer {
    text: String,
    /// The styles whose closing marks are still to be written, outermost first.
    open: Vec<Style>,
}

impl Writer {
    fn write_span(&mut self, span: &Span) {
        let styles = marked_styles(&span.styles);
        if span
            .styles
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
                self.text.push('\n');
            }
        }
    }

    fn write_text(&mut self, text: &str, styles: &[Style]) {
        if text.is_empty() {
            return;
        }
        // Slack sees a mark only at the edge of a word, and these scripts put no spaces there.
        let kept = shared_depth(&self.open, styles);
        let is_marked = |style: &Style| !mark(style).is_empty();
        let closes = self.open.iter().skip(kept).any(is_marked);
        let opens = styles.iter().skip(kept).any(is_marked);
        let needs_space = (opens && self.text.ends_with(is_east_asian))
            || (closes && text.starts_with(is_east_asian));
        if needs_space {
            self.set_styles(&styles[..kept]);
            self.text.push(' ');
        }
        self.set_styles(styles);
        self.text += &escape(text);
    }

    /// Closes and opens marks, so that exactly the `wanted` styles are open.
    fn set_styles(&mut self, wanted: &[Style]) {
        let kept = shared_depth(&self.open, wanted);
        for style in self.open.drain(kept..).rev() {
            self.text += match style {
                Style::Link(_) => ">",
                Style::CodeBlock(_) if !self.text.ends_with('\n') => "\n```",
                style => mark(&style),
            };
        }
        for style in wanted.iter().skip(kept) {
            match style {
                Style::Link(url) => self.text += &format!("<{}|", escape(url).replace('|', "%7C")),
                Style::CodeBlock(_) => self.text += "```\n",
                style => self.text += mark(style),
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
                // A target that does not begin with a letter could be a ping.
                if url.starts_with(|first: char| first.is_ascii_alphabetic()) {
                    marked.push(style.clone());
                }
                // Slack shows no styles inside a link.
                break;
            }
            _ => marked.push(style.clone()),
        }
    }
    marked
}

fn mark(style: &Style) -> &'static str {
    match style {
        Style::Bold => "*",
        Style::Italic => "_",
        Style::Struck => "~",
        Style::Code => "`",
        Style::CodeBlock(_) => "```",
        Style::Link(_) | Style::Quote => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(markdown: &str) -> String {
        render(&Reply::markdown(markdown))
            .iter()
            .map(Chunk::text)
            .collect()
    }

    #[test]
    fn markdown_becomes_mrkdwn() {
        let cases = [
            ("**a _b_** ~~c~~ `d<e`", "*a _b_* ~c~ `d&lt;e`"),
            ("これは**「大事」**です", "これは *「大事」* です"),
            ("**one\ntwo**", "*one*\n*two*"),
            ("> a\n> **b**\n\nc", "> a\n> *b*\n\nc"),
            (
                "[the **docs**](https://x.org/?a=1&b=|)",
                "<https://x.org/?a=1&amp;b=%7C|the docs>",
            ),
            (
                "x\n```rust\na && b\n\nc\n```\ny",
                "x\n\n```\na &amp;&amp; b\n\nc\n```\n\ny",
            ),
        ];
        for (markdown, mrkdwn) in cases {
            assert_eq!(written(markdown), mrkdwn);
        }
    }

    #[test]
    fn nothing_that_a_model_writes_pings() {
        for markdown in [
            "<!channel>",
            "<@U1> <#C1>",
            "[all](!here)",
            "[you](@U1)",
            "&lt;!everyone&gt;",
            "```\n<!here>\n```",
        ] {
            assert!(!written(markdown).contains('<'), "{}", written(markdown));
        }
    }

    #[test]
    fn fuzzed_markdown_fits_and_pings_nobody() {
        lanegate_test_support::fuzz(lanegate_test_support::MARKDOWN, |text| {
            crate::tags::as_typed(text);
            let replies = [Reply::markdown(text), Reply::plain(text)];
            for chunk in replies.iter().flat_map(render) {
                let written = chunk.text();
                assert!(utf16_length(written) <= MAX_LENGTH && written.len() <= MAX_BYTES);
                assert!(!written.trim().is_empty());
                for ping in ["<!", "<@", "<#"] {
                    assert!(!written.contains(ping), "{written}");
                }
            }
        });
    }
}
