//! Discord reads Markdown itself, so a reply changes only where Discord would show it wrongly.

use lanegate_adapter::markup::{keep_literals, replace_tables, split_source};
use lanegate_core::{Chunk, Reply};

/// Counted in UTF-16 units, which is never less than Discord counts.
const MAX_LENGTH: usize = 2000;

pub(crate) fn render(reply: &Reply) -> Vec<Chunk> {
    if !reply.is_markdown() {
        return split_source(reply, MAX_LENGTH, escape);
    }
    let kept = unescape_addresses(&keep_literals(reply.text()), reply.text());
    split_source(&Reply::markdown(replace_tables(&kept)), MAX_LENGTH, escape)
}

/// Takes out the backslashes that were added to addresses, since Discord makes them part of a link.
fn unescape_addresses(escaped: &str, original: &str) -> String {
    let mut text = String::new();
    for word in escaped.split_inclusive(char::is_whitespace) {
        match word.split_once("://") {
            Some((scheme, address)) if address.contains('\\') && !original.contains(word) => {
                text += &format!("{scheme}://{}", address.replace('\\', ""));
            }
            _ => text += word,
        }
    }
    text
}

/// Escapes Markdown, so that the text shows as it is written.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for line in text.split_inclusive('\n') {
        // These begin a heading, a quote or a list, but only at the start of a line.
        if line.starts_with(['#', '>', '-']) {
            escaped.push('\\');
        }
        for word in line.split_inclusive(' ') {
            // In a link, a backslash would become part of the address.
            let is_link = word.starts_with("https://") || word.starts_with("http://");
            for character in word.chars() {
                if !is_link && "\\*_~`|[<".contains(character) {
                    escaped.push('\\');
                }
                escaped.push(character);
            }
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_shows_as_written_and_its_links_still_work() {
        let chunks = render(&Reply::plain(
            "# a_b *c* [d](e) <@1>\n> see https://x.org/a_b - ok",
        ));
        let expected = "\\# a\\_b \\*c\\* \\[d](e) \\<@1>\n\\> see https://x.org/a_b - ok";
        assert_eq!(chunks, [Chunk::new(expected)]);
    }

    #[test]
    fn tables_paths_and_local_links_stay_readable() {
        for (written, sent) in [
            (
                "| A | B |\n|---|---|\n| 1 | 2 |",
                "```\nA  B\n-  -\n1  2\n```",
            ),
            ("see pkg/__init__.py", r"see pkg/\_\_init\_\_.py"),
            ("https://x.org/__init__.py", "https://x.org/__init__.py"),
            ("[app](http://localhost/a_b)", "app (http://localhost/a_b)"),
            (r"`grep 'http://a\.b'`", r"`grep 'http://a\.b'`"),
        ] {
            assert_eq!(render(&Reply::markdown(written)), [Chunk::new(sent)]);
        }
    }

    #[test]
    fn escapes_count_towards_the_limit() {
        let chunks = render(&Reply::plain("*".repeat(MAX_LENGTH)));
        assert!(chunks.iter().all(|chunk| chunk.text().len() <= MAX_LENGTH));
        assert_eq!(
            chunks.iter().map(Chunk::text).collect::<String>(),
            "\\*".repeat(MAX_LENGTH)
        );
    }

    #[test]
    fn fuzzed_markdown_fits_and_loses_no_emoji() {
        lanegate_test_support::fuzz(lanegate_test_support::MARKDOWN, |text| {
            for reply in [Reply::markdown(text), Reply::plain(text)] {
                let chunks = render(&reply);
                let texts: Vec<&str> = chunks.iter().map(Chunk::text).collect();
                for chunk in &texts {
                    assert!(chunk.encode_utf16().count() <= MAX_LENGTH);
                    assert!(!chunk.trim().is_empty());
                }
                // A fence's first line is repeated with each part of it.
                assert!(texts.concat().matches('😀').count() >= text.matches('😀').count());
            }
        });
    }
}
