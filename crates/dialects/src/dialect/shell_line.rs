//! The simple commands in a line of shell, found without running it.

use std::iter::Peekable;
use std::str::Chars;

const MAX_DEPTH: usize = 32;
const KEYWORDS: [&str; 11] = [
    "if", "then", "else", "elif", "fi", "while", "until", "do", "done", "!", "{",
];
const WRAPPERS: [&str; 9] = [
    "command", "env", "exec", "nice", "nohup", "sudo", "time", "timeout", "xargs",
];
const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];

pub(crate) struct Line {
    /// Each without quotes, redirections and leading assignments. Those in substitutions and after `sh -c` are among them.
    pub(crate) commands: Vec<Vec<String>>,
    /// The files after `<`.
    pub(crate) inputs: Vec<String>,
    /// False if it could run others as well.
    pub(crate) is_certain: bool,
}

pub(crate) fn split(text: &str) -> Line {
    let mut line = Line {
        commands: Vec::new(),
        inputs: Vec::new(),
        is_certain: true,
    };
    // These have rules of their own for quotes and comments.
    let has_more_than_name = |rest: &str| {
        !rest
            .trim_start_matches(|c: char| c.is_alphanumeric() || c == '_')
            .starts_with('}')
    };
    line.is_certain = !text.contains("$'") && !text.split("${").skip(1).any(has_more_than_name);
    line.read(&mut text.chars().peekable(), None, 0);
    line
}

/// Without `sudo`, `timeout 5` and the like.
pub(crate) fn without_wrappers(mut words: &[String]) -> &[String] {
    while let [first, rest @ ..] = words
        && WRAPPERS.contains(&program_name(first))
    {
        let is_its_own = |word: &&String| {
            word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || is_assignment(word)
        };
        words = &rest[rest.iter().take_while(is_its_own).count()..];
    }
    words
}

pub(crate) fn program_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

#[derive(Default)]
struct Command {
    words: Vec<String>,
    word: Option<String>,
    redirection: Option<char>,
    inputs: Vec<String>,
}

impl Command {
    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        let is_prefix =
            self.words.is_empty() && (KEYWORDS.contains(&word.as_str()) || is_assignment(&word));
        match self.redirection.take() {
            Some('<') => self.inputs.push(word),
            None if !is_prefix => self.words.push(word),
            _ => {}
        }
    }
}

impl Line {
    fn read(&mut self, chars: &mut Peekable<Chars>, closer: Option<char>, depth: usize) {
        if depth > MAX_DEPTH {
            self.is_certain = false;
            return chars.for_each(drop);
        }
        let (mut command, mut is_quoted) = (Command::default(), false);
        while let Some(c) = chars.next() {
            match c {
                _ if Some(c) == closer && !is_quoted => return self.end(&mut command, depth),
                '\\' => chars
                    .next()
                    .filter(|c| *c != '\n')
                    .into_iter()
                    .for_each(|c| command.word.get_or_insert_default().push(c)),
                '"' => {
                    is_quoted = !is_quoted;
                    command.word.get_or_insert_default();
                }
                '`' | '$' if c == '`' || chars.next_if_eq(&'(').is_some() => {
                    self.read(chars, Some(if c == '`' { '`' } else { ')' }), depth + 1);
                    command.word.get_or_insert_default().push_str("$(…)");
                }
                _ if is_quoted => command.word.get_or_insert_default().push(c),
                '\'' => {
                    command
                        .word
                        .get_or_insert_default()
                        .extend(std::iter::from_fn(|| chars.next_if(|c| *c != '\'')));
                    self.is_certain &= chars.next().is_some();
                }
                '#' if command.word.is_none() => while chars.next_if(|c| *c != '\n').is_some() {},
                '(' => self.read(chars, Some(')'), depth + 1),
                '<' | '>' => {
                    command
                        .word
                        .take_if(|word| word.chars().all(|c| c.is_ascii_digit()));
                    command.end_word();
                    // A here-document's lines may be anything.
                    self.is_certain &= !(c == '<' && chars.peek() == Some(&'<'));
                    chars.next_if(|c| matches!(c, '&' | '|'));
                    command.redirection = (chars.peek() != Some(&'(')).then_some(c);
                }
                ';' | '&' | '|' | '\n' | ')' => self.end(&mut command, depth),
                ' ' | '\t' => command.end_word(),
                _ => command.word.get_or_insert_default().push(c),
            }
        }
        self.is_certain &= closer.is_none() && !is_quoted;
        self.end(&mut command, depth);
    }

    fn end(&mut self, command: &mut Command, depth: usize) {
        command.end_word();
        let Command { words, inputs, .. } = std::mem::take(command);
        self.inputs.extend(inputs);
        if let [program, arguments @ ..] = without_wrappers(&words) {
            self.is_certain &= !program.contains('$')
                && !["eval", "function", "coproc"].contains(&program.as_str());
            let mut from_flag = arguments
                .iter()
                .skip_while(|word| !(word.starts_with('-') && word.ends_with('c')));
            if let Some(inner) = from_flag
                .nth(1)
                .filter(|_| SHELLS.contains(&program_name(program)))
            {
                self.read(&mut inner.chars().peekable(), None, depth + 1);
            }
        }
        self.commands
            .extend(Some(words).filter(|words| !words.is_empty()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_each_command() {
        for (text, expected, is_certain) in [
            ("a 'b c' d\\ e 2>&1 >> log | f; # g", "a,b c,d e f", true),
            ("if X=1 a; then (b && c) fi", "a b c", true),
            ("a \"x $(b \"y\") `c`\" <(d)", "b,y c d a,x $(…) $(…)", true),
            ("sudo bash -lc 'a; b'", "a b sudo,bash,-lc,a; b", true),
            ("a <<END\nb\nEND", "a b END", false),
            ("a \"b", "a,b", false),
            ("a b\u{a0}#; c", "a,b\u{a0}# c", true),
            ("a ${x:- #}; b", "a,${x:-", false),
            ("function f { a; }", "function,f,{,a }", false),
        ] {
            let line = split(text);
            let found = Vec::from_iter(line.commands.iter().map(|words| words.join(","))).join(" ");
            assert_eq!(
                (found.as_str(), line.is_certain),
                (expected, is_certain),
                "{text}"
            );
        }
        assert!(!split(&"$(".repeat(100_000)).is_certain);
    }
}
