//! Discord reads Markdown itself, so a reply is only split.

use lanegate_core::markup::split_source;
use lanegate_core::{Chunk, Reply};

/// Counted in UTF-16 units, which is never less than Discord counts.
const MAX_LENGTH: usize = 2000;

pub(crate) fn render(reply: &Reply) -> Vec<Chunk> {
    split_source(reply, MAX_LENGTH, escape)
}

/// Makes text show as it is written.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for line in text.split_inclusive('\n') {
        for (number, word) in line.split_inclusive(' ').enumerate() {
            // A backslash would become part of the link.
            let is_link = word.starts_with("https://") || word.starts_with("http://");
            for (place, c) in word.chars().enumerate() {
                let opens_block = (number, place) == (0, 0) && "#>-".contains(c);
                escaped
                    .extend((opens_block || (!is_link && "\\*_~`|[<".contains(c))).then_some('\\'));
                escaped.push(c);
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
    fn escapes_count_towards_the_limit() {
        let chunks = render(&Reply::plain("*".repeat(MAX_LENGTH)));
        assert!(chunks.iter().all(|chunk| chunk.text().len() <= MAX_LENGTH));
        assert_eq!(
            chunks.iter().map(Chunk::text).collect::<String>(),
            "\\*".repeat(MAX_LENGTH)
        );
    }

    #[test]
    fn fuzzed_markdown_fits_and_keeps_its_faces() {
        lanegate_test_support::fuzz(lanegate_test_support::MARKDOWN, |text| {
            for chunks in [Reply::markdown(text), Reply::plain(text)]
                .iter()
                .map(render)
            {
                let texts = Vec::from_iter(chunks.iter().map(Chunk::text));
                assert!(
                    texts
                        .iter()
                        .all(|it| it.encode_utf16().count() <= MAX_LENGTH && !it.trim().is_empty())
                );
                // A fence's first line is repeated with each part of it.
                assert!(texts.concat().matches('😀').count() >= text.matches('😀').count());
            }
        });
    }
}
