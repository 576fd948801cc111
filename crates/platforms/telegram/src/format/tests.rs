//! Tests of how Markdown is written as HTML and split.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

fn chunks(markdown: &str) -> Vec<String> {
    chunks_within(markdown, MAX_LENGTH)
}

fn chunks_within(markdown: &str, limit: usize) -> Vec<String> {
    render(&Reply::markdown(markdown), limit)
        .iter()
        .map(|chunk| chunk.text().to_owned())
        .collect()
}

/// The length as Telegram counts it.
fn units(html: &str) -> usize {
    without_tags(html).encode_utf16().count()
}

#[test]
fn markdown_becomes_telegrams_html() {
    let cases = [
        (
            "**a** *b* ~~c~~ `d<`",
            "<b>a</b> <i>b</i> <s>c</s> <code>d&lt;</code>",
        ),
        ("# Title\ntext\nmore", "<b>Title</b>\n\ntext\nmore"),
        (
            "<b>x</b> & <script>",
            "&lt;b&gt;x&lt;/b&gt; &amp; &lt;script&gt;",
        ),
        (
            "[a](https://e.org/?x=\"1\"&y)",
            "<a href=\"https://e.org/?x=&quot;1&quot;&amp;y\">a</a>",
        ),
        (
            "[you](tg://user?id=1) [](https://e.org)",
            "you (tg://user?id=1) <a href=\"https://e.org\">https://e.org</a>",
        ),
        (
            "```rust,ignore\nlet a;\n\n  b\n```\nafter",
            "<pre><code class=\"language-rust\">let a;\n\n  b</code></pre>\n\nafter",
        ),
        ("```\"><x\ncode\n```", "<pre>code</pre>"),
        (
            "- a\n  - b\n- [x] c\n\n3. d\n4. e",
            "• a\n  • b\n• ☑ c\n\n3. d\n4. e",
        ),
        ("> a\n>\n> > b\n\nc", "<blockquote>a\n\nb</blockquote>\n\nc"),
        ("|a|b|\n|-|-|\n|1|2|", "<pre>a  b\n-  -\n1  2</pre>"),
        ("**bold `code`**", "<b>bold </b><code>code</code>"),
        ("snake_case_name 2 * 3 * 4", "snake_case_name 2 * 3 * 4"),
        ("```\n```", "```\n```"),
        ("2*3*4", "2*3*4"),
        ("42.", "42. "),
    ];
    for (markdown, html) in cases {
        assert_eq!(chunks(markdown), [html], "{markdown:?}");
    }
}

#[test]
fn plain_text_is_only_escaped() {
    assert_eq!(
        render(&Reply::plain("**a** <b>"), 99),
        [Chunk::new("**a** &lt;b&gt;")]
    );
}

#[test]
fn length_is_counted_in_utf16_and_no_emoji_comes_apart() {
    let lengths: Vec<_> = chunks(&"😀".repeat(5000))
        .iter()
        .map(|chunk| units(chunk))
        .collect();
    assert_eq!(lengths, [4096, 4096, 1808]);

    let family = "👨‍👩‍👧";
    for chunk in chunks(&format!("x{}", family.repeat(1000))) {
        assert!(chunk.ends_with(family));
    }
}

#[test]
fn a_long_code_block_is_reopened_with_its_language_and_cut_between_lines() {
    let lines: Vec<_> = (0..400)
        .map(|n| format!("    if a < {n} && b > {n}: go()"))
        .collect();
    let chunks = chunks(&format!("```python\n{}\n```", lines.join("\n")));
    assert!(chunks.len() > 2);
    for chunk in &chunks {
        assert!(chunk.starts_with("<pre><code class=\"language-python\">"));
        assert!(chunk.ends_with("</code></pre>"));
    }
    let texts: Vec<_> = chunks.iter().map(|chunk| without_tags(chunk)).collect();
    assert_eq!(texts.join("\n"), lines.join("\n"));
}

#[test]
fn a_short_code_block_is_not_cut_for_a_long_paragraph_behind_it() {
    let chunks = chunks(&format!("```\na\nb\n```\n{}", "word ".repeat(1000)));
    assert!(chunks[0].starts_with("<pre>a\nb</pre>\n\nword"));
    assert!(chunks[1].starts_with("word"));
}

#[test]
fn no_chunk_has_more_entities_than_telegram_shows() {
    let entities: Vec<_> = chunks(&"**a** ".repeat(250))
        .iter()
        .map(|chunk| chunk.matches("<b>").count())
        .collect();
    assert_eq!(entities, [100, 100, 50]);
}

#[test]
fn pathological_input_still_advances() {
    for text in [
        "x".repeat(100_000),
        format!("a{}", "\u{301}".repeat(50_000)),
        format!("{} deep", ">".repeat(20_000)),
    ] {
        let chunks = chunks(&text);
        assert!(!chunks.is_empty());
        assert!(chunks.iter().all(|chunk| units(chunk) <= MAX_LENGTH));
    }
}

fn is_balanced(html: &str) -> bool {
    let mut open = Vec::new();
    for piece in html.split('<').skip(1) {
        let tag = piece.split(['>', ' ']).next().unwrap();
        if let Some(name) = tag.strip_prefix('/') {
            if open.pop() != Some(name) {
                return false;
            }
        } else {
            open.push(tag);
        }
    }
    open.is_empty()
}

/// What people see of the chunks, without white space.
fn visible_characters(chunks: &[String]) -> String {
    let mut text: String = chunks.iter().map(|chunk| without_tags(chunk)).collect();
    text.retain(|c| !c.is_whitespace());
    text
}

#[test]
fn any_markdown_splits_into_valid_chunks_that_keep_its_text() {
    let pieces = [
        "word ",
        "longerword",
        " ",
        "\n",
        "\n\n",
        "**",
        "*",
        "_",
        "~~",
        "`",
        "```",
        "```py\n",
        "\n```\n",
        "> ",
        "- ",
        "1. ",
        "# ",
        "<",
        ">",
        "&",
        "&amp;",
        "<b>",
        "[a](https://e.org)",
        "[",
        "](",
        "|",
        "\n|-|-|\n",
        "😀",
        "e\u{301}",
        "🇩🇪",
        "汉字",
        "\r\n",
        "\t",
        "\\",
    ];
    for seed in 0..2000 {
        let mut random = StdRng::seed_from_u64(seed);
        let source: String = (0..random.random_range(1..150))
            .map(|_| *pieces.choose(&mut random).unwrap())
            .collect();
        let limit = random.random_range(4..120);
        let chunks = chunks_within(&source, limit);
        for chunk in &chunks {
            assert!(
                units(chunk) <= limit && is_balanced(chunk),
                "seed {seed}: {chunk:?}"
            );
            assert!(
                !without_tags(chunk).trim().is_empty(),
                "seed {seed}: a blank chunk"
            );
        }
        let whole = chunks_within(&source, 100_000);
        assert_eq!(
            visible_characters(&chunks),
            visible_characters(&whole),
            "seed {seed}"
        );
    }
}

#[test]
fn fuzzed_markdown_fits_and_closes_its_tags() {
    lanegate_test_support::fuzz(lanegate_test_support::MARKDOWN, |text| {
        for html in chunks(text) {
            assert!(units(&html) <= MAX_LENGTH);
            assert!(!without_tags(&html).trim().is_empty());
            assert_eq!(
                html.matches('<').count(),
                2 * html.matches("</").count(),
                "{html}"
            );
        }
    });
}

#[test]
fn a_rich_message_obeys_nothing_but_markdown() {
    let markdown = "# Plans\n$5 or $6 <u>x</u>\nin pkg/__init__.py ![](https://e.org/a.png) \
        [you](tg://user?id=1)\n\n|a|b|\n|-|-:|\n|**1**<br>2|`<`|";
    let expected = "<h1>Plans</h1><p>$5 or $6 &lt;u&gt;x&lt;/u&gt;<br>in pkg/__init__.py \
        <a href=\"https://e.org/a.png\">https://e.org/a.png</a> you (tg://user?id=1)</p>\
        <table bordered><tr><th>a</th><th align=\"right\">b</th></tr>\
        <tr><td><b>1</b><br>2</td><td align=\"right\"><code>&lt;</code></td></tr></table>";
    assert_eq!(rich::write(markdown).unwrap(), expected);

    let too_wide = format!("{}\n{}", "|a".repeat(21), "|-".repeat(21));
    let too_long = format!("|a|\n|-|\n{}", "|1|\n".repeat(500));
    assert_eq!(rich::write(&too_wide), None);
    assert_eq!(rich::write(&too_long), None);
}

#[test]
fn only_a_table_that_also_fits_an_ordinary_message_stays_markdown() {
    let formats = |text: String| -> Vec<_> {
        let chunks = render_with_tables(&Reply::markdown(text));
        chunks.iter().map(Chunk::format).collect()
    };
    let table = "|a|b|\n|-|-|\n|1|2|\n";
    let words = "word ".repeat(1000);
    assert_eq!(formats("**no** table".to_owned()), [None]);
    assert_eq!(formats(format!("a\n\n{table}\nb")), [Some(MARKDOWN)]);
    assert_eq!(
        formats(format!("{words}\n\n{table}")),
        [None, None, Some(MARKDOWN)]
    );
    let long_table = format!("{table}{}", "|a cell|another cell|\n".repeat(300));
    assert_eq!(formats(long_table), [None, None]);
}

#[test]
fn fuzzed_markdown_is_cut_into_sections_without_loss() {
    lanegate_test_support::fuzz(lanegate_test_support::MARKDOWN, |text| {
        assert_eq!(rich::sections(text, 20).concat(), text);
        if let Some(html) = rich::write(text) {
            let html = html.replace("<br>", "").replace("<hr/>", "");
            assert_eq!(html.matches('<').count(), 2 * html.matches("</").count());
        }
    });
}
