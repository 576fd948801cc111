//! Writes a message's content: its Markdown as the plain text, and HTML beside that.

use lanegate_adapter::markup::split_source;
use lanegate_core::{Button, Chunk, Reply};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, html};
use serde_json::{Value, json};

use crate::buttons;

const MAX_LENGTH: usize = 6000;
/// An event may have 65,536 bytes. Encryption adds a third, and an edit some more.
const MAX_CONTENT_BYTES: usize = 40_000;
const LINK_SCHEMES: [&str; 4] = ["https:", "http:", "mailto:", "matrix:"];

pub(crate) fn render(reply: &Reply) -> Vec<Chunk> {
    split_source(reply, MAX_LENGTH, str::to_owned)
}

pub(crate) fn content(text: &str, is_plain: bool, buttons: &[Button]) -> Value {
    // With an empty `m.mentions`, no name in the text pings anyone, and nor does `@room`.
    let mut content = json!({ "msgtype": "m.text", "body": text, "m.mentions": {} });
    let legend = buttons::legend(buttons);
    if !buttons.is_empty() {
        content["body"] = format!("{text}\n\n{legend}").into();
        content[buttons::KEY] = buttons::describe(buttons);
    }
    if is_plain {
        return content;
    }

    let mut with_html = content.clone();
    with_html["format"] = "org.matrix.custom.html".into();
    with_html["formatted_body"] = (to_html(text) + &paragraph(&legend)).into();
    if with_html.to_string().len() <= MAX_CONTENT_BYTES {
        with_html
    } else {
        content
    }
}

/// The model's own HTML stays text. Apps show only the homeserver's pictures, so one becomes a link.
fn to_html(markdown: &str) -> String {
    let mut are_links_kept = Vec::new();
    let convert = |event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::Paragraph)),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::Paragraph)),
        Event::SoftBreak => Some(Event::HardBreak),
        Event::Start(
            Tag::Link {
                link_type,
                dest_url,
                title,
                id,
            }
            | Tag::Image {
                link_type,
                dest_url,
                title,
                id,
            },
        ) => {
            let is_kept = LINK_SCHEMES
                .iter()
                .any(|scheme| dest_url.starts_with(scheme));
            are_links_kept.push(is_kept);
            is_kept.then_some(Event::Start(Tag::Link {
                link_type,
                dest_url,
                title,
                id,
            }))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            are_links_kept.pop()?.then_some(Event::End(TagEnd::Link))
        }
        other => Some(other),
    };
    let events = Parser::new_ext(
        markdown,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH,
    );
    let mut written = String::new();
    html::push_html(&mut written, events.filter_map(convert));
    written.trim_end().to_owned()
}

/// Plain lines as HTML.
fn paragraph(lines: &str) -> String {
    let mut written = String::new();
    if !lines.is_empty() {
        let events = [
            Event::Start(Tag::Paragraph),
            Event::Text(lines.into()),
            Event::End(TagEnd::Paragraph),
        ];
        html::push_html(&mut written, events.into_iter());
    }
    written.trim_end().replace('\n', "<br>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_drawn_and_the_models_html_is_text() {
        let cases = [
            (
                "<img src=x> **a**",
                "<p>&lt;img src=x&gt; <strong>a</strong></p>",
            ),
            (
                "[a](javascript:b) ![c](https://x.org/d)",
                "<p>a <a href=\"https://x.org/d\">c</a></p>",
            ),
            (
                "| a |\n|---|\n| 1 |",
                "<table><thead><tr><th>a</th></tr></thead><tbody>\n<tr><td>1</td></tr>\n</tbody></table>",
            ),
        ];
        for (markdown, html) in cases {
            assert_eq!(content(markdown, false, &[])["formatted_body"], html);
        }
        assert!(content("*a*", true, &[])["formatted_body"].is_null());
    }

    #[test]
    fn no_chunk_is_too_large_for_an_event() {
        let fits = |text: &str| {
            for chunk in render(&Reply::markdown(text)) {
                assert!(content(chunk.text(), false, &[]).to_string().len() <= MAX_CONTENT_BYTES);
            }
        };
        for piece in ["語", "\u{1}", "&", "*a* ", "|a|b|\n|-|-|\n\n"] {
            fits(&piece.repeat(10_000));
        }
        lanegate_test_support::fuzz(lanegate_test_support::MARKDOWN, fits);
    }
}
