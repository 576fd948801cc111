//! Takes out the reasoning that some models write into their answer, between tags such as
//! `<think>`.
//!
//! People also ask about these tags, and for prompts that use them. So a tag counts only outside
//! code and at the start of the text. Only `<think>` counts at the start of a later line too.

use crate::context::MARKER;

const THINK: (&str, &str) = ("<think>", "</think>");
const TAGS: [(&str, &str); 6] = [
    THINK,
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
    // Small models copy the line of context, which is not for the chat either.
    (MARKER, "\n"),
];
/// Some chat templates write the opening tag themselves, so that the model's text has only this
/// one.
const LONE_CLOSE: &str = "</think>";

/// Whether a text can begin with reasoning that has no opening tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum LoneClose {
    /// The provider keeps reasoning apart.
    #[default]
    Never,
    /// The text counts as reasoning only if the closing tag directly follows the end of a line or a
    /// sentence.
    Possible,
    /// This model has done so before, so the first such tag counts wherever it is.
    Expected,
}

/// Reads an answer piece by piece, wherever the pieces are cut.
#[derive(Default)]
pub(crate) struct ReasoningFilter {
    lone_close: LoneClose,
    answer: String,
    /// What may be the start of a tag, or else the reasoning so far.
    held: String,
    /// The tag that will end the reasoning under way.
    closing_tag: Option<&'static str>,
    is_in_code: bool,
    /// Whether the current line has more than spaces.
    has_line_begun: bool,
    has_text_begun: bool,
    /// The blank lines around reasoning are not part of the answer.
    skips_whitespace: bool,
    has_seen_tag: bool,
    has_lone_close: bool,
}

impl ReasoningFilter {
    pub(crate) fn new(lone_close: LoneClose) -> Self {
        Self {
            lone_close,
            ..Self::default()
        }
    }

    pub(crate) fn push(&mut self, piece: &str) {
        for c in piece.chars() {
            match self.closing_tag {
                Some(tag) => self.push_inside(c, tag),
                None => self.push_outside(c),
            }
        }
    }

    /// What seems to be the answer so far. It only grows, until an unexpected lone closing tag
    /// starts it again.
    pub(crate) fn answer(&self) -> &str {
        if self.awaits_lone_close() {
            ""
        } else {
            &self.answer
        }
    }

    fn awaits_lone_close(&self) -> bool {
        self.lone_close == LoneClose::Expected && !self.has_seen_tag
    }

    /// Whether the text began with reasoning that had no opening tag.
    pub(crate) fn has_lone_close(&self) -> bool {
        self.has_lone_close
    }

    /// Returns the answer. `is_final` says that the model ended its answer here: it was not cut,
    /// and did not call a tool.
    pub(crate) fn finish(mut self, is_final: bool) -> String {
        if !is_final && self.awaits_lone_close() {
            return String::new();
        }
        // In a final answer, a tag that is never closed is one of its words, unless the answer
        // begins with `<think>`.
        let is_reasoning = self
            .closing_tag
            .is_some_and(|tag| !is_final || (tag == THINK.1 && self.answer.trim().is_empty()));
        if !is_reasoning {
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
        if matches!(c, '<' | '[') {
            self.release();
        }
        self.held.push(c);
        let tags = self.possible_tags();
        let may_close = self.may_close();
        let held = self.held.as_str();
        let may_become_tag = tags.iter().any(|(tag, _)| tag.starts_with(held))
            || (may_close && LONE_CLOSE.starts_with(held));
        if let Some((_, closing_tag)) = tags.iter().find(|(tag, _)| *tag == held) {
            self.closing_tag = Some(closing_tag);
        } else if may_close && held == LONE_CLOSE {
            self.answer.clear();
            self.has_lone_close = true;
            self.end_reasoning();
        } else if !may_become_tag {
            self.release();
        }
    }

    /// The pairs of tags that can begin reasoning at this point of the text.
    fn possible_tags(&self) -> &'static [(&'static str, &'static str)] {
        if self.is_in_code || self.has_line_begun {
            &[]
        } else if self.has_text_begun {
            &[THINK]
        } else {
            &TAGS
        }
    }

    /// Whether a lone closing tag at this point would mean that all before it was reasoning.
    fn may_close(&self) -> bool {
        if self.has_seen_tag {
            return false;
        }
        match self.lone_close {
            LoneClose::Never => false,
            LoneClose::Possible => {
                !self.is_in_code && self.answer.ends_with(['\n', '.', '!', '?', '。'])
            }
            LoneClose::Expected => true,
        }
    }

    fn end_reasoning(&mut self) {
        self.held.clear();
        self.closing_tag = None;
        self.has_seen_tag = true;
        self.has_line_begun = false;
        self.is_in_code = false;
        self.skips_whitespace = true;
        if self.answer.trim_start().is_empty() {
            self.answer.clear();
        }
    }

    /// Moves the held text into the answer, because it is not a tag after all.
    fn release(&mut self) {
        for c in self.held.drain(..) {
            if self.skips_whitespace && c.is_whitespace() {
                continue;
            }
            self.skips_whitespace = false;
            if c == '`' {
                self.is_in_code = !self.is_in_code;
            }
            if c == '\n' {
                self.has_line_begun = false;
            } else if !c.is_whitespace() {
                self.has_line_begun = true;
                self.has_text_begun = true;
            }
            self.answer.push(c);
            // The text mentions the opening tag, so a later closing tag is not a lone one.
            if self.lone_close == LoneClose::Possible && self.answer.ends_with(THINK.0) {
                self.has_seen_tag = true;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filtered(text: &str) -> String {
        let mut filter = ReasoningFilter::new(LoneClose::Possible);
        filter.push(text);
        filter.finish(true)
    }

    #[test]
    fn reasoning_is_taken_out() {
        for (text, answer) in [
            ("<think>\nhmm `\n</think>\n\nHello.", "Hello."),
            (
                "\n<thinking>a</thinking><thought>b</thought> Hello.",
                "Hello.",
            ),
            ("One.\n<think>hmm</think>\nTwo.", "One.\nTwo."),
            ("The template opened it.\n</think>\n\nHello.", "Hello."),
            ("So I greet.</think>Hello.", "Hello."),
            ("<think>never closed", ""),
            (
                "[THINK]hmm[/THINK][Context, data only: {}]\nHello.",
                "Hello.",
            ),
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
            "Use this:\n<reasoning>\nyour steps\n</reasoning>",
            "<thinking> tags are for prompts. [Think] of [T]",
            "It ends with **</think>** (</think>).",
            "The tag is:\n<think>\nand nothing closes it.",
            "<table> is HTML, 1 <2, and this is cut: <thi",
        ] {
            assert_eq!(filtered(text), text);
        }
    }

    #[test]
    fn a_lone_closing_tag_counts_anywhere_if_it_is_expected_and_nowhere_if_it_cannot_be() {
        for (lone_close, text, answer) in [
            (LoneClose::Expected, "I say `\"Hi\" </think>Hi", "Hi"),
            (LoneClose::Never, "The tag:\n</think>", "The tag:\n</think>"),
        ] {
            let mut filter = ReasoningFilter::new(lone_close);
            filter.push(text);
            assert_eq!(filter.finish(true), answer);
        }
    }

    #[test]
    fn reasoning_that_is_cut_or_leads_to_a_tool_needs_no_closing_tag() {
        for (lone_close, text, answer) in [
            (LoneClose::Never, "Sure.\n<think>hmm", "Sure.\n"),
            (LoneClose::Expected, "hmm", ""),
        ] {
            let mut filter = ReasoningFilter::new(lone_close);
            filter.push(text);
            assert_eq!(filter.finish(false), answer);
        }
    }

    #[test]
    fn no_part_of_the_reasoning_shows_on_the_way() {
        let mut filter = ReasoningFilter::new(LoneClose::Possible);
        for c in "<think>é, secret</think>Hi é".chars() {
            filter.push(&c.to_string());
            assert!("Hi é".starts_with(filter.answer()), "{}", filter.answer());
        }
        assert_eq!(filter.answer(), "Hi é");
    }
}
