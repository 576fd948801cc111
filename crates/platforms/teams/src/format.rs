//! Writes the Markdown that Teams shows on every device. That has no headings, lists or tables.

use lanegate_adapter::markup::{self, Dialect, Marks, utf16_length};
use lanegate_core::{Chunk, Reply};

/// A message may have about 100 KB as UTF-16, and a card less. This leaves room for JSON's escapes.
const MAX_LENGTH: usize = 12_000;

/// Markdown joins lines that have no spaces at their ends.
const LINE_BREAK: &str = "  \n";
const MARKS: Marks = Marks::new("**", "*", "~~", link)
    .with_line_break(LINE_BREAK)
    .with_escape(escape);

pub(crate) fn render(reply: &Reply) -> Vec<Chunk> {
    if !reply.is_markdown() {
        // Whether it needs escapes depends on whether it goes into a card.
        return markup::split_source(reply, MAX_LENGTH, str::to_owned);
    }
    let dialect = Dialect {
        max_length: MAX_LENGTH,
        write: &|spans| MARKS.write(spans),
        length: utf16_length,
    };
    dialect.render(reply)
}

/// Markdown that shows a plain text as it is.
pub(crate) fn literal(text: &str) -> String {
    let write_line = |line: &str| {
        let escaped = escape(&line.replace('&', "&amp;"));
        let words = escaped.trim_start_matches(' ');
        let indent = "\u{a0}".repeat(escaped.len() - words.len());
        let begins_block = words.starts_with(['#', '>', '-', '+', '=', '|']);
        format!("{indent}{}{words}", if begins_block { "\\" } else { "" })
    };
    let lines: Vec<_> = text.lines().map(write_line).collect();
    lines.join(LINE_BREAK)
}

/// Teams reads HTML inside Markdown. In an address, a backslash would become a part of the link.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for word in text.split_inclusive(' ') {
        let word = word.replace('<', "&lt;");
        if word.starts_with("https://") || word.starts_with("http://") {
            escaped += &word.replace('[', "%5B");
        } else {
            escaped += &markup::escape(&word);
        }
    }
    escaped
}

fn link(words: &str, url: &str) -> String {
    let url = url
        .replace(' ', "%20")
        .replace('(', "%28")
        .replace(')', "%29")
        .replace('<', "%3C");
    format!("[{}]({url})", words.replace(']', "\\]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headings_become_bold_lines_keep_their_breaks_and_tags_stay_text() {
        let cases = [
            ("# A\n- b\n- *c*", "**A**  \n  \n• b  \n• *c*"),
            (
                "<at>All</at> 2 * 3 `<b>`",
                "&lt;at>All&lt;/at> 2 \\* 3 `<b>`",
            ),
            (
                "[a](https://x.org/b_(c)) https://x.org/d_e",
                "[a](https://x.org/b_%28c%29) https://x.org/d_e",
            ),
        ];
        for (markdown, written) in cases {
            assert_eq!(render(&Reply::markdown(markdown)), [Chunk::new(written)]);
        }
    }

    #[test]
    fn a_plain_text_keeps_its_lines_and_its_marks() {
        assert_eq!(
            literal("rm *.a\n # b && <c>"),
            "rm \\*.a  \n\u{a0}\\# b &amp;&amp; &lt;c>"
        );
    }

    #[test]
    fn fuzzed_markdown_fits() {
        lanegate_test_support::fuzz(lanegate_test_support::MARKDOWN, |text| {
            for chunk in [Reply::markdown(text), Reply::plain(text)]
                .iter()
                .flat_map(render)
            {
                assert!(
                    utf16_length(chunk.text()) <= MAX_LENGTH && !chunk.text().trim().is_empty()
                );
            }
        });
    }
}
