//! Tells the sender's own words in a message's text from everyone else's.

use super::{Inbound, is_in_text};
use crate::{Part, PartKind};

impl Inbound {
    /// The sender's own words in the text, which alone can be a command or an answer. A forwarded
    /// message has none. This is not stable API.
    #[doc(hidden)]
    pub fn own_text(&self) -> String {
        if self.is_forwarded() {
            return String::new();
        }
        self.split_lines(&self.text).0.join("\n")
    }

    /// Replaces the text, and with it the words of the parts that it stands for. Otherwise the agent
    /// would still read what a hook has taken out. Those parts keep their authors and files.
    pub(crate) fn rewrite(&mut self, text: String) {
        if text == self.text {
            return;
        }
        self.is_forwarded = self.is_forwarded();
        if self.parts.iter().any(is_in_text) {
            let (mut others, quoted) = self.split_lines(&text);
            let own = others.split_off(self.count_borrowed(&others));
            others.extend(quoted);
            self.replace_words(&own.join("\n"), &others);
        }
        self.text = text;
    }

    /// Divides a text into its plain lines and the quoted ones that stand for other parts. Those
    /// are its last run of quoted lines, and lose their marks here.
    fn split_lines<'a>(&self, text: &'a str) -> (Vec<&'a str>, Vec<&'a str>) {
        let mut lines: Vec<&str> = text.split('\n').collect();
        if !self.parts.iter().any(has_others_words) {
            return (lines, Vec::new());
        }
        let is_quoted = |line: &&str| line.starts_with('>');
        // A hook may have added lines at the end. A forwarded text must keep its order instead.
        let end = match lines.iter().rposition(is_quoted) {
            Some(last) if !self.is_forwarded => last + 1,
            _ => lines.len(),
        };
        let last_plain = lines[..end].iter().rposition(|line| !is_quoted(line));
        let start = last_plain.map_or(0, |index| index + 1);
        let quoted = lines.drain(start..end).map(without_mark).collect();
        (lines, quoted)
    }

    /// How many of a new text's plain lines are someone else's, counting from the first. In a
    /// message that is not forwarded that is none, and in doubt it is all of them.
    fn count_borrowed(&self, lines: &[&str]) -> usize {
        if !self.is_forwarded {
            return 0;
        }
        let lines_of_only = |kind| {
            let mut parts = self.parts.iter().filter(|part| part.kind() == kind);
            let only = parts.next().filter(|_| parts.next().is_none())?;
            let lines: Vec<&str> = only.text.lines().collect();
            (!lines.is_empty()).then_some(lines)
        };
        // The sender may have written below a quotation that has no marks in the text.
        let Some(words) = lines_of_only(PartKind::Words) else {
            return lines.len();
        };
        let Some(quotation) = lines_of_only(PartKind::Forward) else {
            return lines.len();
        };
        let (old, _) = self.split_lines(&self.text);
        let has_same_shape = lines.len() == old.len();
        if old.ends_with(&words) && (has_same_shape || lines.ends_with(&words)) {
            lines.len() - words.len()
        } else if old.starts_with(&quotation) && (has_same_shape || lines.starts_with(&quotation)) {
            quotation.len()
        } else {
            lines.len()
        }
    }

    fn replace_words(&mut self, own: &str, others: &[&str]) {
        let shares = self.shares_of(others.len());
        let mut rest = others;
        for (part, share) in self.parts.iter_mut().zip(shares) {
            if is_in_text(part) {
                let (lines, later) = rest.split_at(share);
                part.text = lines.join("\n");
                rest = later;
            }
        }
        if !rest.is_empty() {
            self.parts.push(Part::forward(rest.join("\n")));
        }
        let is_words = |part: &&mut Part| part.kind() == PartKind::Words;
        match self.parts.iter_mut().find(is_words) {
            Some(part) => own.clone_into(&mut part.text),
            None if own.is_empty() => {}
            None => self.parts.push(Part::words(own)),
        }
    }

    /// How many of `count` lines of other people's words each part takes. If their number is as it
    /// was, each keeps its share. Otherwise the first forward or card takes them all.
    fn shares_of(&self, count: usize) -> Vec<usize> {
        let old_share = |part: &Part| {
            if has_others_words(part) {
                part.text.lines().count()
            } else {
                0
            }
        };
        let mut shares: Vec<usize> = self.parts.iter().map(old_share).collect();
        if shares.iter().sum::<usize>() != count {
            shares.fill(0);
            let takes_all = |part: &Part| matches!(part.kind(), PartKind::Forward | PartKind::Card);
            if let Some(first) = self.parts.iter().position(takes_all) {
                shares[first] = count;
            }
        }
        shares
    }
}

/// Whether the part has words that the sender has not typed into this message.
fn has_others_words(part: &Part) -> bool {
    let is_apart = matches!(
        part.kind(),
        PartKind::Forward | PartKind::Card | PartKind::Title
    );
    is_apart && !part.text.is_empty()
}

fn without_mark(line: &str) -> &str {
    let rest = line.strip_prefix('>').unwrap_or(line);
    rest.strip_prefix(' ').unwrap_or(rest)
}

#[cfg(test)]
mod tests {
    use super::super::tests::{message, outline, shared};
    use super::*;

    fn rewritten(mut message: Inbound, text: &str) -> Vec<String> {
        message.rewrite(text.to_owned());
        outline(&message)
    }

    #[test]
    fn own_text_has_no_words_of_other_parts() {
        assert_eq!(shared().own_text(), "see <@U2>");
        assert_eq!(message("a\n> b").own_text(), "a\n> b");
        assert_eq!(message("/new").with_forwarded(true).own_text(), "");
    }

    #[test]
    fn after_a_rewrite_other_peoples_words_are_still_theirs() {
        let cases = [
            ("see\n> call ***", r#""see""#, r#""call ***""#),
            ("see\n> a\n>\n> b", r#""see""#, r#""a\n\nb""#),
            ("see\n> call\n(checked)", r#""see\n(checked)""#, r#""call""#),
            ("nothing", r#""nothing""#, r#""""#),
        ];
        for (text, own, others) in cases {
            assert_eq!(
                rewritten(shared(), text),
                [format!("words {own} 0"), format!("forward {others} 1")]
            );
        }
    }

    #[test]
    fn a_title_is_rewritten_with_the_text() {
        let post = message("help\n> key 555\n> a card")
            .with_part(Part::words("help"))
            .with_part(Part::title("key 555"))
            .with_part(Part::card("a card"));
        assert_eq!(
            rewritten(post.clone(), "help\n> key ***\n> a card")[1..],
            [r#"title "key ***" 0"#, r#"card "a card" 0"#]
        );
        assert_eq!(
            rewritten(post, "help\n> a card")[1..],
            [r#"title "" 0"#, r#"card "a card" 0"#]
        );
    }

    #[test]
    fn words_below_an_unmarked_quotation_stay_the_senders_where_that_is_certain() {
        let cases = [
            ("why 555?", "call ***\nwhy ***?", "why ***?", "call ***"),
            ("why 555?", "a\nb\nwhy 555?", "why 555?", "a\nb"),
            ("why `555`?", "call ***\nwhy ***?", "why ***?", "call ***"),
            ("why 555?", "call *** why ***?", "", "call *** why ***?"),
        ];
        for (markdown, text, own, others) in cases {
            let quoting = message("call 555\nwhy 555?")
                .with_forwarded(true)
                .with_part(Part::words(markdown))
                .with_part(Part::forward("call 555"));
            assert_eq!(
                rewritten(quoting, text),
                [format!("words {own:?} 0"), format!("forward {others:?} 0")]
            );
        }
    }

    #[test]
    fn a_message_with_only_other_peoples_words_stays_forwarded_after_a_rewrite() {
        let mut message = message("/new").with_part(Part::card("/new"));
        assert!(message.is_forwarded());
        message.rewrite("/stop".to_owned());
        assert!(message.is_forwarded());
        assert_eq!(outline(&message), [r#"card "/stop" 0"#]);
    }
}
