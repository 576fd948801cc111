//! Writes WhatsApp's markup, in as few messages as possible.

use lanegate_adapter::markup::{Dialect, Marks, Span, utf16_length};
use lanegate_core::{Chunk, Reply};

use crate::send::MAX_LIST_ROWS;

const MAX_LENGTH: usize = 4096;
/// The limit of a message that has buttons.
const MAX_LENGTH_WITH_BUTTONS: usize = 1024;
/// The text of a message that only carries the buttons of the one above it.
const SEE_ABOVE: &str = "👆";
const MONOSPACE: &str = "```";

/// WhatsApp has no way to escape a mark.
const MARKS: Marks = Marks::new("*", "_", "~", link);

pub(crate) fn render(reply: &Reply) -> Vec<Chunk> {
    let write = |spans: &[Span]| {
        if reply.is_markdown() {
            MARKS.write(spans)
        } else {
            write_plain(spans)
        }
    };
    let dialect = Dialect {
        max_length: MAX_LENGTH,
        write: &write,
        length: utf16_length,
    };
    let mut chunks = dialect.render(reply);
    let is_too_long = |last: &Chunk| utf16_length(last.text()) > MAX_LENGTH_WITH_BUTTONS;
    if (1..=MAX_LIST_ROWS).contains(&reply.buttons().len())
        && chunks.last().is_some_and(is_too_long)
    {
        chunks.push(Chunk::new(SEE_ABOVE));
    }
    chunks
}

fn link(words: &str, url: &str) -> String {
    if words == url {
        url.to_owned()
    } else {
        format!("{words} ({url})")
    }
}

/// A line whose marks would vanish goes into monospace, so that a command which is shown for approval
/// loses no character.
fn write_plain(spans: &[Span]) -> String {
    let text: String = spans.iter().map(|span| span.text.as_str()).collect();
    let literal = |line: &str| {
        if ['*', '_', '~', '`']
            .into_iter()
            .any(|mark| has_pair(line, mark))
        {
            format!("{MONOSPACE}{line}{MONOSPACE}")
        } else {
            line.to_owned()
        }
    };
    text.split('\n').map(literal).collect::<Vec<_>>().join("\n")
}

/// Whether the mark begins a word, and comes again later.
fn has_pair(line: &str, mark: char) -> bool {
    let mut pieces = line.split(mark);
    // The last mark opens nothing.
    pieces.next_back();
    pieces.next_back();
    pieces.any(|before| !before.ends_with(char::is_alphanumeric))
}

#[cfg(test)]
mod tests {
    use lanegate_core::Button;

    use super::*;

    fn texts(reply: &Reply) -> Vec<String> {
        render(reply)
            .iter()
            .map(|chunk| chunk.text().to_owned())
            .collect()
    }

    #[test]
    fn markdown_becomes_whatsapps_markup() {
        let cases = [
            ("# Title\n**a _b_** ~~c~~ `d`", "*Title*\n\n*a _b_* ~c~ `d`"),
            (
                "[docs](https://x.org/a) <https://x.org/b>",
                "docs (https://x.org/a) https://x.org/b",
            ),
            (
                "| A | B |\n|---|---|\n| 1 | 2 |",
                "```\nA  B\n-  -\n1  2\n```",
            ),
        ];
        for (markdown, written) in cases {
            assert_eq!(texts(&Reply::markdown(markdown)), [written]);
        }
    }

    #[test]
    fn plain_text_loses_no_mark() {
        let reply = Reply::plain("Use read_file or write_file?\nrm *.a b*\n2 * 3");
        assert_eq!(
            texts(&reply),
            ["Use read_file or write_file?\n```rm *.a b*```\n2 * 3"]
        );
    }

    #[test]
    fn buttons_get_a_message_of_their_own_only_under_a_long_text() {
        let with_button =
            |length| Reply::plain("a".repeat(length)).with_button(Button::new("b", "c"));
        assert_eq!(texts(&with_button(1024)).len(), 1);
        assert_eq!(texts(&with_button(1025))[1], SEE_ABOVE);
    }

    #[test]
    fn fuzzed_markdown_fits() {
        lanegate_test_support::fuzz(lanegate_test_support::MARKDOWN, |text| {
            for chunk in [Reply::markdown(text), Reply::plain(text)]
                .iter()
                .flat_map(texts)
            {
                assert!(utf16_length(&chunk) <= MAX_LENGTH && !chunk.trim().is_empty());
            }
        });
    }
}
