//! The questions of `init`. A person answers them on a terminal, or a script pipes one answer on
//! each line to stdin.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use dialoguer::console::Term;
use dialoguer::{Input, Password};
use lanegate_assembly::console::printable;
use lanegate_assembly::error::{Result, refuse};

const MAX_ANSWER_BYTES: u64 = 4096;
/// It does not quote the answer, which may be a token that was pasted too early.
const WRONG_CHOICE: &str = "That is not one of the choices.";

/// Prints a line on stderr, where the questions are.
pub(super) fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

pub(super) struct Question<'a> {
    pub(super) text: &'a str,
    /// The flag that answers it without asking.
    pub(super) flag: &'a str,
    /// The answer if the person only presses Enter. Without it, an answer is required.
    pub(super) default: Option<String>,
}

#[derive(Clone, Copy)]
enum Expected<'a> {
    Text,
    Secret,
    OneOf(&'a [&'a str]),
}

/// Where the answers come from.
pub(super) enum Asker {
    Terminal(Term),
    Pipe,
    /// Each question gets its default, and fails if it has none.
    Defaults,
}

impl Asker {
    pub(super) fn new(has_flags: bool) -> Self {
        if io::stdin().is_terminal() {
            Self::Terminal(terminal())
        } else if has_flags {
            // A script that gives flags may leave stdin open, and never write to it.
            Self::Defaults
        } else {
            Self::Pipe
        }
    }

    /// Whether anyone is there to answer.
    pub(super) fn is_asking(&self) -> bool {
        !matches!(self, Self::Defaults)
    }

    pub(super) fn ask(&mut self, question: &Question) -> Result<String> {
        self.answer(question, Expected::Text)
    }

    /// Asks without showing what is typed.
    pub(super) fn ask_secret(&mut self, question: &Question) -> Result<String> {
        self.answer(question, Expected::Secret)
    }

    /// Asks until the answer is one of `choices`, and returns it in lower case.
    pub(super) fn choose(&mut self, question: &Question, choices: &[&str]) -> Result<String> {
        loop {
            let answer = self.answer(question, Expected::OneOf(choices))?;
            let answer = answer.to_lowercase();
            if choices.contains(&answer.as_str()) {
                return Ok(answer);
            }
            if !self.is_asking() {
                let choices = choices.join(", ");
                return refuse(format!("{} must be one of {choices}", question.flag));
            }
            say(&format!("  {WRONG_CHOICE}"));
        }
    }

    fn answer(&mut self, question: &Question, expected: Expected) -> Result<String> {
        let text = question.text;
        let prompt = match (expected, question.default.as_deref()) {
            (Expected::Secret, _) => format!("{text} (it is not shown)"),
            (_, None | Some("")) => text.to_owned(),
            (_, Some(default)) => format!("{text} [{default}]"),
        };
        while let Some(line) = self.read(&printable(&prompt), expected)? {
            let answer = unquoted(&line);
            if !answer.is_empty() {
                return Ok(answer.to_owned());
            }
            if question.default.is_some() {
                break;
            }
        }
        match &question.default {
            Some(default) => Ok(default.clone()),
            None => refuse(format!(
                "nothing was saved. Give {}, or run it in a terminal",
                question.flag
            )),
        }
    }

    /// Returns `None` if there are no more answers.
    fn read(&mut self, prompt: &str, expected: Expected) -> io::Result<Option<String>> {
        match self {
            Self::Terminal(terminal) => Ok(Some(read_terminal(terminal, prompt, expected)?)),
            Self::Pipe => {
                let line = read_pipe(prompt)?;
                if line.is_none() {
                    *self = Self::Defaults;
                }
                Ok(line)
            }
            Self::Defaults => Ok(None),
        }
    }
}

/// The person's terminal, even if stderr is redirected.
fn terminal() -> Term {
    if io::stderr().is_terminal() {
        return Term::stderr();
    }
    #[cfg(unix)]
    if let Ok(screen) = std::fs::File::options().write(true).open("/dev/tty") {
        return Term::read_write_pair(io::stdin(), screen);
    }
    Term::stdout()
}

fn read_terminal(terminal: &Term, prompt: &str, expected: Expected) -> io::Result<String> {
    let answer = match expected {
        Expected::Secret => Password::new()
            .with_prompt(prompt)
            .allow_empty_password(true)
            .interact_on(terminal),
        Expected::Text => Input::new()
            .with_prompt(prompt)
            .allow_empty(true)
            .interact_text_on(terminal),
        // An answer that fails this check is wiped from the screen.
        Expected::OneOf(choices) => Input::new()
            .with_prompt(prompt)
            .allow_empty(true)
            .validate_with(|line: &String| {
                let answer = unquoted(line).to_lowercase();
                if answer.is_empty() || choices.contains(&answer.as_str()) {
                    Ok(())
                } else {
                    Err(WRONG_CHOICE)
                }
            })
            .interact_text_on(terminal),
    };
    answer.map_err(io::Error::from)
}

/// Returns `None` at the end of the input.
fn read_pipe(prompt: &str) -> io::Result<Option<String>> {
    let _ = write!(io::stderr(), "{prompt}: ");
    let mut line = String::new();
    let mut input = io::stdin().lock().take(MAX_ANSWER_BYTES);
    let size = input.read_line(&mut line)?;
    say("");
    Ok((size > 0).then_some(line))
}

/// Removes what often surrounds a pasted value: spaces, quotation marks and a byte order mark.
fn unquoted(line: &str) -> &str {
    line.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\"'“”".contains(c))
}
