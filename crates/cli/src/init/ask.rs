//! Questions on stderr, and answers from stdin.

use std::io::{BufRead, IsTerminal, Read, Write, stdin};

use lanegate_assembly::console::printable;
use lanegate_assembly::error::{Result, refuse};

const MAX_ANSWER_BYTES: u64 = 4096;

pub(super) fn say(text: &str) {
    let _ = std::io::stderr().write_all(printable(text).as_bytes());
}

pub(super) struct Asker {
    is_asking: bool,
}

#[derive(Clone)]
pub(super) struct Question<'a> {
    pub(super) text: &'a str,
    /// What answers it in a script.
    pub(super) flag: &'a str,
    /// What Enter stands for.
    pub(super) usual: Option<String>,
}

impl Asker {
    /// A script that gives flags may leave stdin open, and never write to it.
    pub(super) fn new(has_flags: bool) -> Self {
        Self {
            is_asking: stdin().is_terminal() || !has_flags,
        }
    }

    pub(super) fn is_asking(&self) -> bool {
        self.is_asking
    }

    pub(super) fn ask(&mut self, question: Question) -> Result<String> {
        let shown = question
            .usual
            .as_ref()
            .filter(|it| !it.is_empty())
            .map(|usual| format!(" [{usual}]"));
        self.answer(question, &shown.unwrap_or_default(), read_line)
    }

    /// The wrong answer is not quoted, because it may be a token that was pasted too early.
    pub(super) fn choose(&mut self, question: Question, choices: &[&str]) -> Result<String> {
        loop {
            let answer = self.ask(question.clone())?.to_lowercase();
            match (choices.contains(&answer.as_str()), self.is_asking) {
                (true, _) => return Ok(answer),
                (false, true) => say("  That is none of them.\n"),
                (false, false) => {
                    return refuse(format!(
                        "{} is one of {}",
                        question.flag,
                        choices.join(", ")
                    ));
                }
            }
        }
    }

    pub(super) fn ask_secret(&mut self, question: Question) -> Result<String> {
        let read = || {
            if stdin().is_terminal() {
                rpassword::read_password().map(Some)
            } else {
                read_line()
            }
        };
        self.answer(question, " (it is not shown)", read)
    }

    fn answer(
        &mut self,
        Question { text, flag, usual }: Question,
        aside: &str,
        read: fn() -> std::io::Result<Option<String>>,
    ) -> Result<String> {
        while self.is_asking {
            say(&format!("{text}{aside}: "));
            let line = read()?;
            say(if stdin().is_terminal() && line.is_some() {
                ""
            } else {
                "\n"
            });
            self.is_asking = line.is_some();
            if line.is_none() && stdin().is_terminal() {
                return refuse("nothing was saved");
            }
            match line
                .unwrap_or_default()
                .trim_matches(|c: char| c.is_whitespace() || "\u{feff}\"'“”".contains(c))
            {
                "" if usual.is_some() => break,
                "" => {}
                given => return Ok(given.to_owned()),
            }
        }
        usual.map_or_else(
            || {
                refuse(format!(
                    "nothing was saved. Give {flag}, or run it in a terminal"
                ))
            },
            Ok,
        )
    }
}

/// `None` at the end of the input.
fn read_line() -> std::io::Result<Option<String>> {
    let mut line = String::new();
    Ok((stdin().lock().take(MAX_ANSWER_BYTES).read_line(&mut line)? > 0).then_some(line))
}
