//! Tests of splitting replies into chunks.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

fn texts(chunks: &[Chunk]) -> Vec<&str> {
    chunks.iter().map(Chunk::text).collect()
}

#[test]
fn markdown_that_fits_is_not_touched() {
    let source = "# A\n\n* snake_case\n~~~py\nx";
    assert_eq!(texts(&Reply::markdown(source).split(100)), [source]);
}

#[test]
fn a_fence_is_closed_at_a_cut_and_opened_again_with_its_language() {
    let chunks =
        Reply::markdown("**Code**:\n```py\nline_1()\nline_2()\nline_3()\n```\nDone.").split(36);
    assert_eq!(
        texts(&chunks),
        [
            "**Code**:\n```py\nline_1()\n```",
            "```py\nline_2()\nline_3()\n```\nDone."
        ]
    );
}

#[test]
fn markup_that_leaves_no_room_is_dropped_but_not_its_text() {
    let write = |spans: &[Span]| {
        spans
            .iter()
            .map(|span| "#".repeat(50 * span.styles.len()) + &span.text)
            .collect()
    };
    let chunks = Dialect {
        max_length: 10,
        write: &write,
        length: str::len,
    }
    .render(&"**bold words here**".into());
    assert_eq!(texts(&chunks).concat(), "bold words here");
}

#[test]
fn any_source_splits_into_chunks_that_fit_and_keep_its_words() {
    let pieces = [
        "Ж ",
        "ЖЖЖЖЖЖЖЖЖЖ",
        "\n",
        "\n\n",
        "**",
        "`",
        "\n```py\n",
        "\n```\n",
        "> ",
        "- ",
        "😀",
        "\r\n",
        "<",
    ];
    let words = |text: &str| text.matches(['Ж', '😀']).collect::<String>();
    for seed in 0..2000 {
        let mut random = StdRng::seed_from_u64(seed);
        let source: String = (0..random.random_range(1..150))
            .map(|_| *pieces.choose(&mut random).unwrap())
            .collect();
        let limit = random.random_range(6..120);
        let escaped = split_source(&Reply::plain(&source), limit, |text| {
            text.replace('<', "&lt;")
        });
        for chunks in [Reply::markdown(&source).split(limit), escaped] {
            assert!(
                chunks
                    .iter()
                    .all(|chunk| utf16_length(chunk.text()) <= limit),
                "seed {seed}"
            );
            assert_eq!(
                words(&texts(&chunks).concat()),
                words(&source),
                "seed {seed}"
            );
        }
    }
}
