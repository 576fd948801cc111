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

/// Renders with `<..>` around bold text, and a link's address in braces.
fn shown(markdown: &str) -> String {
    let write = |spans: &[Span]| {
        let mut text = String::new();
        for span in spans {
            text += &match span.styles.last() {
                Some(Style::Bold) => format!("<{}>", span.text),
                Some(Style::Link(url)) => format!("{}{{{url}}}", span.text),
                _ => span.text.clone(),
            };
        }
        text
    };
    let dialect = Dialect {
        max_length: 1000,
        write: &write,
        length: str::len,
    };
    texts(&dialect.render(&markdown.into())).concat()
}

#[test]
fn bold_begins_and_ends_beside_cjk_punctuation() {
    assert_eq!(shown("**注意：**请先备份。"), "<注意：>请先备份。");
    assert_eq!(
        shown("**「甲」**和**「乙」**です"),
        "<「甲」>和<「乙」>です"
    );
    assert_eq!(shown("**중요(필수)**입니다"), "<중요(필수)>입니다");
    assert_eq!(
        shown("注意：**重要**。3~5天，7~9天"),
        "注意：<重要>。3~5天，7~9天"
    );
    assert_eq!(allow_cjk_emphasis("`注：**意`"), "`注：**意`");
}

#[test]
fn names_with_underscores_survive() {
    for text in [
        "see pkg/__init__.py and __main__.py",
        "call __repr__ or x.__len__()",
        "in __MACOSX__/a and src/__tests__/__snapshots__/b",
    ] {
        assert_eq!(shown(text), text);
    }
    assert_eq!(
        shown("__Very bold__ and __Note__."),
        "<Very bold> and <Note>."
    );
    assert_eq!(keep_literals("`__init__`"), "`__init__`");
}

#[test]
fn a_link_that_chats_would_drop_shows_its_address() {
    assert_eq!(
        shown("[the **app**](http://localhost:3000/a_b_c.d), <http://db/x>"),
        "the <app> (http://localhost:3000/a_b_c.d), http://db/x"
    );
    assert_eq!(shown("[a](http://127.0.0.1/)"), "a{http://127.0.0.1/}");
}

#[test]
fn a_narrow_table_is_aligned_by_the_width_of_its_characters() {
    let table = "Prices:\n\n| 名前 | n |\n|---|--:|\n| **a** | 10 |\n| b \\| c |\n\nDone.";
    assert_eq!(
        replace_tables(table),
        "Prices:\n\n```\n名前    n\n-----  --\na      10\nb | c\n```\n\nDone."
    );
    assert_eq!(
        replace_tables("> |a|b|\n> |-|-|\n> |1|2|"),
        "> ```\n> a  b\n> -  -\n> 1  2\n> ```"
    );
}

#[test]
fn a_table_that_is_wide_or_has_links_becomes_a_list() {
    let table = "| Name | Page |\n|---|---|\n| A | [docs](https://a.example) |\n| B | |";
    assert_eq!(
        shown(table),
        "• <Name>: A\n  • <Page>: docs{https://a.example}\n• <Name>: B"
    );
    let wide = format!("| Name | Note |\n|---|---|\n| A | {} |", "x".repeat(60));
    assert!(replace_tables(&wide).starts_with("- **Name**: A\n  - **Note**: xxx"));
}

#[test]
fn a_line_break_in_a_cell_becomes_a_space() {
    assert_eq!(
        replace_tables("x<br>y\n\n|a<br>b|`<br>`|\n|-|-|\n|1<BR />2|3|"),
        "x<br>y\n\n```\na b  <br>\n---  ----\n1 2  3\n```"
    );
    let with_link = replace_tables("|a|\n|-|\n|[b](https://b.example)<br/>c|");
    assert_eq!(with_link, "- **a**: [b](https://b.example) c");
}

#[test]
fn the_words_after_a_huge_table_with_short_rows_are_kept() {
    let head = format!("{}|\n{}|\n", "|a".repeat(200), "|-".repeat(200));
    let markdown = format!("{head}{}\nThe end.", "|b|\n".repeat(1400));
    let spans = markdown::parse(&markdown);
    assert!(spans.last().unwrap().text.ends_with("The end."));
    assert!(!has_table(&markdown));
}
