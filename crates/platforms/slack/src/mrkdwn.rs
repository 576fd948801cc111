//! Slack's own markup, in both directions.

use lanegate_core::markup::{Dialect, Span, Style, shared_depth, utf16_length};
use lanegate_core::{Chunk, Reply};

/// What a section block holds. Any chunk may come to be one, when it gets buttons.
const MAX_LENGTH: usize = 3000;

pub(crate) fn render(reply: &Reply) -> Vec<Chunk> {
    Dialect {
        max_length: MAX_LENGTH,
        write: &write,
        length: utf16_length,
    }
    .render(reply)
}

/// Also defuses `<!channel>` and every other ping.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// The text as its sender typed it. Mentions of people stay as they are, since their ids are all there is.
pub(crate) fn read(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut typed = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let Some((inside, rest)) = piece.split_once('>') else {
            typed.extend(["<", piece]);
            continue;
        };
        let (target, label) = inside.split_once('|').unwrap_or((inside, ""));
        typed += &match (target.chars().next(), label) {
            (Some('@'), _) | (Some('#'), "") => format!("<{target}>"),
            (Some('#'), name) => format!("#{name}"),
            (Some('!'), "") => target.replacen('!', "@", 1),
            (_, "") => target.to_owned(),
            (first, label) if first == Some('!') || target.ends_with(label) => label.to_owned(),
            (_, label) => format!("{label} ({target})"),
        };
        typed += rest;
    }
    typed
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}

fn write(spans: &[Span]) -> String {
    let (mut text, mut open) = (String::new(), Vec::new());
    for span in spans {
        let is_block = span
            .styles
            .iter()
            .any(|style| matches!(style, Style::CodeBlock(_)));
        let (is_quoted, marks) = (
            span.styles.contains(&Style::Quote) && !is_block,
            marks(&span.styles),
        );
        // Emphasis cannot span lines, and each line of a quote needs its sign.
        for line in span.text.split_inclusive(|c| c == '\n' && !is_block) {
            let words = if is_block {
                line
            } else {
                line.trim_end_matches('\n')
            };
            if is_quoted && (text.is_empty() || text.ends_with('\n')) {
                restyle(&mut text, &mut open, &[]);
                text += "> ";
            }
            if !words.is_empty() {
                restyle(&mut text, &mut open, &marks);
                text += &escape(words);
            }
            if words.len() < line.len() {
                restyle(&mut text, &mut open, &[]);
                text.push('\n');
            }
        }
    }
    restyle(&mut text, &mut open, &[]);
    text
}

/// The styles that have an opening and a closing mark. Slack shows none inside a link.
fn marks(styles: &[Style]) -> Vec<Style> {
    let through_link = styles
        .iter()
        .position(|style| matches!(style, Style::Link(_)))
        .map_or(styles.len(), |at| at + 1);
    let is_mark = |style: &&Style| match style {
        // Any other target could be a ping.
        Style::Link(url) => url.starts_with(|c: char| c.is_ascii_alphabetic()),
        style => **style != Style::Quote,
    };
    styles
        .iter()
        .take(through_link)
        .filter(is_mark)
        .cloned()
        .collect()
}

fn restyle(text: &mut String, open: &mut Vec<Style>, wanted: &[Style]) {
    let kept = shared_depth(open, wanted);
    for style in open.drain(kept..).rev() {
        *text += match style {
            Style::Link(_) => ">",
            Style::CodeBlock(_) if !text.ends_with('\n') => "\n```",
            style => mark(&style),
        };
    }
    for style in wanted.iter().skip(kept) {
        match style {
            Style::Link(url) => *text += &format!("<{}|", escape(url).replace('|', "%7C")),
            Style::CodeBlock(_) => *text += "```\n",
            style => *text += mark(style),
        }
        open.push(style.clone());
    }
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
        let sent = "a &lt; b &amp;amp; <http://x.org|x.org> <https://y.org|docs> <#C1|ops> <!here> <@U1> <mailto:a@b.c|a@b.c>";
        assert_eq!(
            read(sent),
            "a < b &amp; x.org docs (https://y.org) #ops @here <@U1> a@b.c"
        );
    }

    #[test]
    fn fuzzed_markdown_fits_and_pings_nobody() {
        lanegate_test_support::fuzz(lanegate_test_support::MARKDOWN, |text| {
            read(text);
            for chunk in [Reply::markdown(text), Reply::plain(text)]
                .iter()
                .flat_map(render)
            {
                assert!(
                    utf16_length(chunk.text()) <= MAX_LENGTH && !chunk.text().trim().is_empty()
                );
                assert!(
                    ["<!", "<@", "<#"]
                        .iter()
                        .all(|ping| !chunk.text().contains(ping)),
                    "{}",
                    chunk.text()
                );
            }
        });
    }
}
