//! Writes mrkdwn, which is Slack's own markup.

use lanegate_adapter::markup::{Dialect, Marks, Span, utf16_length};
use lanegate_core::{Chunk, Reply};

/// The limit of a section block. Any chunk may be sent as one, because buttons require blocks.
pub(crate) const MAX_LENGTH: usize = 3000;
/// `chat.update` refuses a text of more bytes than this, whatever its number of characters.
const MAX_BYTES: usize = 4000;

const MARKS: Marks = Marks::new("*", "_", "~", link)
    .with_escape(escape)
    .with_code_escape(escape);

fn link(text: &str, url: &str) -> String {
    format!("<{}|{text}>", escape(url).replace('|', "%7C"))
}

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
    MARKS.write(spans)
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
