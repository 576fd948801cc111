//! Writes and reads mrkdwn, which is Slack's own markup.

use lanegate_adapter::markup::{Dialect, Span, Style, shared_depth, utf16_length};
use lanegate_core::{Chunk, Reply};

/// The limit of a section block. Any chunk may be sent as one, because buttons require blocks.
const MAX_LENGTH: usize = 3000;

pub(crate) fn render(reply: &Reply) -> Vec<Chunk> {
    let dialect = Dialect {
        max_length: MAX_LENGTH,
        write: &write,
        length: utf16_length,
    };
    dialect.render(reply)
}

/// Escapes Slack's control characters, which also disables `<!channel>` and every other ping.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// Returns a text as its sender typed it.
pub(crate) fn read(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut typed = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('>') {
            Some((tag, rest)) => {
                typed += &read_tag(tag);
                typed += rest;
            }
            None => {
                typed.push('<');
                typed += piece;
            }
        }
    }
    typed
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}

/// Reads what stands between `<` and `>`: a mention or a link, and perhaps `|` and a label.
fn read_tag(tag: &str) -> String {
    let (target, label) = tag.split_once('|').unwrap_or((tag, ""));
    match (target.chars().next(), label) {
        // A person's mention stays as it is, because the id is all that it reliably has.
        (Some('@'), _) | (Some('#'), "") => format!("<{target}>"),
        (Some('#'), channel) => format!("#{channel}"),
        (Some('!'), "") => target.replacen('!', "@", 1),
        (Some('!'), label) => label.to_owned(),
        (_, "") => target.to_owned(),
        (_, label) if target.ends_with(label) => label.to_owned(),
        (_, label) => format!("{label} ({target})"),
    }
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
        if !text.is_empty() {
            self.set_styles(styles);
            self.text += &escape(text);
        }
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
    fn what_people_type_is_given_back() {
        let sent = "a &lt; b &amp;amp; <http://x.org|x.org> <https://y.org|docs> <#C1|ops> \
            <!here> <@U1> <mailto:a@b.c|a@b.c>";
        assert_eq!(
            read(sent),
            "a < b &amp; x.org docs (https://y.org) #ops @here <@U1> a@b.c"
        );
    }

    #[test]
    fn fuzzed_markdown_fits_and_pings_nobody() {
        lanegate_test_support::fuzz(lanegate_test_support::MARKDOWN, |text| {
            read(text);
            let replies = [Reply::markdown(text), Reply::plain(text)];
            for chunk in replies.iter().flat_map(render) {
                let written = chunk.text();
                assert!(utf16_length(written) <= MAX_LENGTH);
                assert!(!written.trim().is_empty());
                for ping in ["<!", "<@", "<#"] {
                    assert!(!written.contains(ping), "{written}");
                }
            }
        });
    }
}
