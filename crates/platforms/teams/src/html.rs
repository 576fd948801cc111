//! Turns a message's HTML into the words that people saw.

use html5gum::{StartTag, Token, Tokenizer};

const MENTION: &str = "http://schema.skype.com/Mention";
const REPLY: &str = "http://schema.skype.com/Reply";
const EMOJI: &str = "http://schema.skype.com/Emoji";
/// Elements that are nested deeper are read as plain words.
const MAX_DEPTH: usize = 32;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Body {
    /// In Markdown.
    pub(crate) words: String,
    pub(crate) quoted: Option<Quoted>,
}

/// The message that another one replies to.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Quoted {
    pub(crate) message_id: String,
    pub(crate) author: String,
    pub(crate) author_id: String,
    pub(crate) preview: String,
}

/// An element whose content is changed when it ends.
enum Element {
    Link(String),
    Mention,
    Code,
    CodeBlock,
    Quote,
    Reply(String),
    ReplyAuthor(String),
    Other,
}

#[derive(Default)]
struct Reader {
    text: String,
    /// Each with its tag's name, and the place where its content begins.
    open: Vec<(Vec<u8>, Element, usize)>,
    /// The name and id of the author of the reply that is being read.
    author: (String, String),
    quoted: Option<Quoted>,
}

pub(crate) fn read(html: &str) -> Body {
    let mut reader = Reader::default();
    for Ok(token) in Tokenizer::new(html) {
        match token {
            Token::StartTag(tag) => reader.start(&tag),
            Token::EndTag(tag) => reader.end(&tag.name),
            Token::String(text) => reader.add_text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    while !reader.open.is_empty() {
        reader.close();
    }
    Body {
        words: reader.text.trim().to_owned(),
        quoted: reader.quoted,
    }
}

/// Reads an activity's `text`, in which only mentions and quotations are tags.
pub(crate) fn read_text(text: &str) -> Body {
    let mut words = text
        .replace("<at>", "@")
        .replace("</at>", "")
        .replace("&nbsp;", " ");
    if let Some((before, tag)) = words.split_once("<quoted messageId=")
        && let Some((_, after)) = tag.split_once("/>")
    {
        words = format!("{before}{after}");
    }
    Body {
        words: words.trim().to_owned(),
        quoted: None,
    }
}

impl Reader {
    fn start(&mut self, tag: &StartTag<()>) {
        let attribute = |name: &str| {
            let value = tag.attributes.get(name.as_bytes());
            value
                .map(|value| String::from_utf8_lossy(value).into_owned())
                .unwrap_or_default()
        };
        let item_type = attribute("itemtype");
        let element = match tag.name.as_slice() {
            b"br" => return self.text.push('\n'),
            b"img" if item_type != EMOJI => return,
            b"img" | b"emoji" => return self.text += &attribute("alt"),
            b"td" | b"th" => return self.text += " | ",
            b"p" | b"div" | b"tr" | b"h1" | b"h2" | b"h3" => return self.end_line(),
            b"li" => {
                self.end_line();
                return self.text += "- ";
            }
            b"a" => Element::Link(attribute("href")),
            b"at" => Element::Mention,
            b"span" if item_type == MENTION => Element::Mention,
            b"code" if !self.is_in_code_block() => Element::Code,
            b"pre" => Element::CodeBlock,
            b"blockquote" if item_type == REPLY => Element::Reply(attribute("itemid")),
            b"blockquote" => Element::Quote,
            b"strong" | b"span" if attribute("itemprop") == "mri" => {
                Element::ReplyAuthor(attribute("itemid"))
            }
            b"strong" | b"span" | b"code" => Element::Other,
            _ => return,
        };
        if matches!(element, Element::CodeBlock | Element::Quote) {
            self.end_line();
        }
        if self.open.len() < MAX_DEPTH {
            self.open
                .push((tag.name.to_vec(), element, self.text.len()));
        }
    }

    fn end(&mut self, name: &[u8]) {
        if matches!(name, b"p" | b"div" | b"li" | b"tr" | b"h1" | b"h2" | b"h3") {
            self.end_line();
        }
        if let Some(depth) = self.open.iter().rposition(|(open, ..)| open == name) {
            while self.open.len() > depth {
                self.close();
            }
        }
    }

    fn close(&mut self) {
        let Some((_, element, start)) = self.open.pop() else {
            return;
        };
        let content = self.text.split_off(start);
        self.text += &match element {
            Element::Link(url) if url.starts_with("http") && url != content => {
                format!("[{content}]({url})")
            }
            Element::Mention => format!("@{content}"),
            Element::Code => format!("`{content}`"),
            Element::CodeBlock => format!("```\n{}\n```\n", content.trim_end()),
            Element::Quote => format!("> {}\n", content.trim().replace('\n', "\n> ")),
            Element::ReplyAuthor(id) => {
                self.author = (content.trim().to_owned(), id);
                return;
            }
            Element::Reply(message_id) => {
                let (author, author_id) = std::mem::take(&mut self.author);
                let preview = content.trim().to_owned();
                self.quoted.get_or_insert(Quoted {
                    message_id,
                    author,
                    author_id,
                    preview,
                });
                return;
            }
            Element::Link(_) | Element::Other => content,
        };
    }

    fn add_text(&mut self, text: &str) {
        let is_between_blocks =
            self.text.ends_with('\n') && text.contains('\n') && text.trim().is_empty();
        if !is_between_blocks || self.is_in_code_block() {
            self.text += &text.replace('\u{a0}', " ");
        }
    }

    fn end_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }

    fn is_in_code_block(&self) -> bool {
        self.open
            .iter()
            .any(|(_, element, _)| matches!(element, Element::CodeBlock))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WITH_REPLY: &str = r#"<div>
<blockquote itemscope itemtype="http://schema.skype.com/Reply" itemid="17"><strong itemprop="mri" itemid="8:orgid:ab">Desk</strong><span itemprop="time"></span>
<p itemprop="preview">!approve</p></blockquote>
<p>why?</p></div>"#;

    #[test]
    fn mentions_links_code_and_lists_are_kept() {
        let mention = r#"<span itemtype="http://schema.skype.com/Mention" itemid="0">Bot</span>"#;
        let cases = [
            (
                format!("<p>{mention}&nbsp;a &lt; b</p>\n<p>c<br>d</p>"),
                "@Bot a < b\nc\nd",
            ),
            (
                r#"<a href="https://x.org/?a=1&amp;b">see <b>it</b></a>"#.to_owned(),
                "[see it](https://x.org/?a=1&b)",
            ),
            (
                "run <code>ls</code><pre><code>a\n  b</code></pre>".to_owned(),
                "run `ls`\n```\na\n  b\n```",
            ),
            (
                "<ul><li>a</li><li>b</li></ul><blockquote><p>c</p><p>d</p></blockquote>".to_owned(),
                "- a\n- b\n> c\n> d",
            ),
        ];
        for (html, words) in cases {
            assert_eq!(read(&html).words, words);
        }
    }

    #[test]
    fn a_reply_is_not_among_the_senders_words() {
        let quoted = Quoted {
            message_id: "17".to_owned(),
            author: "Desk".to_owned(),
            author_id: "8:orgid:ab".to_owned(),
            preview: "!approve".to_owned(),
        };
        assert_eq!(
            read(WITH_REPLY),
            Body {
                words: "why?".to_owned(),
                quoted: Some(quoted)
            }
        );
        assert_eq!(
            read_text(r#"<quoted messageId="17"/> <at>Bot</at> a < b"#).words,
            "@Bot a < b"
        );
    }

    #[test]
    fn fuzzed_html_grows_only_so_much() {
        let nested = "<blockquote>a<br>".repeat(100);
        lanegate_test_support::fuzz(
            &[WITH_REPLY, &nested, "<a href=http>é</a><pre><code>"],
            |html| {
                assert!(read(html).words.len() <= (html.len() + 8) * 2 * MAX_DEPTH);
            },
        );
    }
}
