//! Takes out the reasoning that some models write into their answer, between tags such as `<think>`.
//!
//! People also ask about these tags. So one counts only outside code, and an opening one only at the start of a line.

const TAGS: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
];
/// Some chat templates write the opening tag themselves, so that the model's text has only this one.
const LONE_CLOSE: &str = "</think>";

/// Reads an answer piece by piece, wherever the pieces are cut.
#[derive(Default)]
pub(super) struct ReasoningFilter {
    answer: String,
    /// What may be the start of a tag, or else the reasoning so far.
    held: String,
    /// The tag that will end the reasoning under way.
    closing_tag: Option<&'static str>,
    is_in_code: bool,
    /// Whether the current line has more than spaces.
    has_line_begun: bool,
    /// The blank lines around reasoning are not part of the answer.
    skips_whitespace: bool,
    has_seen_tag: bool,
    has_lone_close: bool,
}

impl ReasoningFilter {
    pub(super) fn push(&mut self, piece: &str) {
        for c in piece.chars() {
            match self.closing_tag {
                Some(tag) => self.push_inside(c, tag),
                None => self.push_outside(c),
            }
        }
    }

    /// What is known to be the answer so far. It only grows, until a lone closing tag starts it again.
    pub(super) fn answer(&self) -> &str {
        &self.answer
    }

    /// Whether the text began with reasoning that had no opening tag.
    pub(super) fn has_lone_close(&self) -> bool {
        self.has_lone_close
    }

    pub(super) fn finish(mut self) -> String {
        // A tag that is never closed was reasoning if it began the text, and is a word of the answer otherwise.
        if self.closing_tag.is_none() || !self.answer.trim().is_empty() {
            self.answer.push_str(&self.held);
        }
        self.answer
    }

    fn push_inside(&mut self, c: char, closing_tag: &str) {
        self.held.push(c);
        if self.held.ends_with(closing_tag) {
            self.end_reasoning();
        }
    }

    fn push_outside(&mut self, c: char) {
        if c == '<' {
            self.release();
        }
        self.held.push(c);
        let may_open = !self.is_in_code && !self.has_line_begun;
        let may_close = !self.is_in_code && !self.has_seen_tag && !self.answer.ends_with([' ', '"', '\'']);
        let held = self.held.as_str();
        let may_become_tag = (may_open && TAGS.iter().any(|(tag, _)| tag.starts_with(held)))
            || (may_close && LONE_CLOSE.starts_with(held));
        if may_open && let Some((_, closing_tag)) = TAGS.iter().find(|(tag, _)| *tag == held) {
            self.closing_tag = Some(closing_tag);
        } else if may_close && held == LONE_CLOSE {
            self.answer.clear();
            self.has_lone_close = true;
            self.end_reasoning();
        } else if !may_become_tag {
            self.release();
        }
    }

    fn end_reasoning(&mut self) {
        self.held.clear();
        self.closing_tag = None;
        self.has_seen_tag = true;
        self.has_line_begun = false;
        self.skips_whitespace = true;
        if self.answer.trim_start().is_empty() {
            self.answer.clear();
        }
    }

    /// What was held is no tag after all.
    fn release(&mut self) {
        for c in self.held.drain(..) {
            if self.skips_whitespace && c.is_whitespace() {
                continue;
            }
            self.skips_whitespace = false;
            self.is_in_code ^= c == '`';
            self.has_line_begun = c != '\n' && (self.has_line_begun || !c.is_whitespace());
            self.answer.push(c);
            self.has_seen_tag |= c == '>' && self.answer.ends_with("<think>");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filtered(text: &str) -> String {
        let mut filter = ReasoningFilter::default();
        filter.push(text);
        filter.finish()
    }

    #[test]
    fn reasoning_is_taken_out() {
        for (text, answer) in [
            ("<think>\nhmm `\n</think>\n\nHello.", "Hello."),
            ("\n<thinking>a</thinking><thought>b</thought> Hello.", "Hello."),
            ("One.\n<think>hmm</think>\nTwo.", "One.\nTwo."),
            ("The template opened it.\n</think>\n\nHello.", "Hello."),
            ("So I greet.</think>Hello.", "Hello."),
            ("<think>cut before its end", ""),
        ] {
            assert_eq!(filtered(text), answer, "{text}");
        }
    }

    #[test]
    fn an_answer_about_the_tags_stays_whole() {
        for text in [
            "Wrap it in <think> and </think>.",
            "It writes <think>this</think> first.",
            "End it with </think>, or with \"</think>\".",
            "```\n<think>\nan example\n</think>\n```",
            "`</think>` ends it.",
            "The tag is:\n<think>\nand nothing closes it.",
            "<table> is HTML, 1 <2, and this is cut: <thi",
        ] {
            assert_eq!(filtered(text), text);
        }
    }

    #[test]
    fn no_part_of_the_reasoning_shows_on_the_way() {
        let mut filter = ReasoningFilter::default();
        for c in "<think>é, secret</think>Hi é".chars() {
            filter.push(&c.to_string());
            assert!("Hi é".starts_with(filter.answer()), "{}", filter.answer());
        }
        assert_eq!(filter.answer(), "Hi é");
    }
}
