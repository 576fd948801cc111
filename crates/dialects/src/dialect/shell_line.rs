//! Finds the simple commands in a line of shell, without running it.
//!
//! This is not a full shell parser. It reports when a line uses syntax that it cannot follow.

use std::iter::Peekable;
use std::str::Chars;

const MAX_DEPTH: usize = 32;
/// Words that can come before a command, and are not part of it.
const KEYWORDS: [&str; 11] = [
    "if", "then", "else", "elif", "fi", "while", "until", "do", "done", "!", "{",
];
/// Programs that run the command in their arguments.
const WRAPPERS: [&str; 9] = [
    "command", "env", "exec", "nice", "nohup", "sudo", "time", "timeout", "xargs",
];
const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];
/// Built-in commands that run code that this parser does not look into.
const OPAQUE_COMMANDS: [&str; 3] = ["eval", "function", "coproc"];
/// Takes the place of a command substitution in a word.
const SUBSTITUTION: &str = "$(…)";

pub(crate) struct Line {
    /// The words of each command, without quotes, redirections and leading assignments. Commands
    /// inside substitutions and after `sh -c` are included.
    pub(crate) commands: Vec<Vec<String>>,
    /// The files that are redirected to stdin with `<`.
    pub(crate) inputs: Vec<String>,
    /// False if the line could run commands that are not in `commands`.
    pub(crate) is_certain: bool,
}

pub(crate) fn split(text: &str) -> Line {
    let mut line = Line {
        commands: Vec::new(),
        inputs: Vec::new(),
        is_certain: !has_special_quoting(text),
    };
    line.read(&mut text.chars().peekable(), None, 0);
    line
}

/// Whether the text has `$'…'`, or a `${…}` with more than a name in it. Both have their own rules
/// for quotes and comments.
fn has_special_quoting(text: &str) -> bool {
    let has_more_than_name = |after_brace: &str| {
        let after_name = after_brace.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        !after_name.starts_with('}')
    };
    text.contains("$'") || text.split("${").skip(1).any(has_more_than_name)
}

/// Removes leading wrappers, such as `sudo` and `timeout 5`, from a command.
pub(crate) fn without_wrappers(mut words: &[String]) -> &[String] {
    while let [first, rest @ ..] = words
        && WRAPPERS.contains(&program_name(first))
    {
        let skipped = rest
            .iter()
            .take_while(|word| is_wrapper_argument(word))
            .count();
        words = &rest[skipped..];
    }
    words
}

fn is_wrapper_argument(word: &str) -> bool {
    word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || is_assignment(word)
}

/// The last part of a program's path.
pub(crate) fn program_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// The line that a command such as `sh -c LINE` or `bash -lc LINE` runs.
fn inline_script<'a>(program: &str, arguments: &'a [String]) -> Option<&'a String> {
    if !SHELLS.contains(&program_name(program)) {
        return None;
    }
    let flag = arguments
        .iter()
        .position(|word| word.starts_with('-') && word.ends_with('c'))?;
    arguments.get(flag + 1)
}

/// The command that is being read.
#[derive(Default)]
struct Command {
    words: Vec<String>,
    /// The unfinished word. It is `None` between words, and empty after `""`.
    word: Option<String>,
    /// The `<` or `>` that the next word belongs to.
    redirection: Option<char>,
    inputs: Vec<String>,
}

impl Command {
    /// The unfinished word. This starts one if there is none.
    fn word(&mut self) -> &mut String {
        self.word.get_or_insert_default()
    }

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
    /// Reads commands up to the character `closer`, or to the end of the text.
    fn read(&mut self, chars: &mut Peekable<Chars>, closer: Option<char>, depth: usize) {
        if depth > MAX_DEPTH {
            self.is_certain = false;
            // Skip the rest of the text, so that the outer calls end too.
            while chars.next().is_some() {}
            return;
        }
        let mut command = Command::default();
        let mut in_double_quotes = false;
        while let Some(c) = chars.next() {
            if Some(c) == closer && !in_double_quotes {
                self.end_command(&mut command, depth);
                return;
            }
            match c {
                '\\' => {
                    if let Some(escaped) = chars.next()
                        && escaped != '\n'
                    {
                        command.word().push(escaped);
                    }
                }
                '"' => {
                    in_double_quotes = !in_double_quotes;
                    // Quotes make a word even if nothing is between them.
                    command.word();
                }
                '`' => {
                    self.read(chars, Some('`'), depth + 1);
                    command.word().push_str(SUBSTITUTION);
                }
                '$' if chars.peek() == Some(&'(') => {
                    chars.next();
                    self.read(chars, Some(')'), depth + 1);
                    command.word().push_str(SUBSTITUTION);
                }
                _ if in_double_quotes => command.word().push(c),
                '\'' => self.read_single_quoted(chars, command.word()),
                '#' if command.word.is_none() => skip_comment(chars),
                '(' => self.read(chars, Some(')'), depth + 1),
                '<' | '>' => self.read_redirection(c, chars, &mut command),
                ';' | '&' | '|' | '\n' | ')' => self.end_command(&mut command, depth),
                ' ' | '\t' => command.end_word(),
                _ => command.word().push(c),
            }
        }
        if closer.is_some() || in_double_quotes {
            self.is_certain = false;
        }
        self.end_command(&mut command, depth);
    }

    fn read_single_quoted(&mut self, chars: &mut Peekable<Chars>, word: &mut String) {
        for c in chars {
            if c == '\'' {
                return;
            }
            word.push(c);
        }
        self.is_certain = false;
    }

    fn read_redirection(&mut self, sign: char, chars: &mut Peekable<Chars>, command: &mut Command) {
        // A number right before the sign is a file descriptor, as in `2>`.
        command
            .word
            .take_if(|word| word.chars().all(|c| c.is_ascii_digit()));
        command.end_word();
        // The lines of a here-document can be anything.
        if sign == '<' && chars.peek() == Some(&'<') {
            self.is_certain = false;
        }
        chars.next_if(|c| matches!(c, '&' | '|'));
        let is_process_substitution = chars.peek() == Some(&'(');
        command.redirection = if is_process_substitution {
            None
        } else {
            Some(sign)
        };
    }

    fn end_command(&mut self, command: &mut Command, depth: usize) {
        command.end_word();
        let Command { words, inputs, .. } = std::mem::take(command);
        self.inputs.extend(inputs);
        if let [program, arguments @ ..] = without_wrappers(&words) {
            if program.contains('$') || OPAQUE_COMMANDS.contains(&program.as_str()) {
                self.is_certain = false;
            }
            if let Some(script) = inline_script(program, arguments) {
                self.read(&mut script.chars().peekable(), None, depth + 1);
            }
        }
        if !words.is_empty() {
            self.commands.push(words);
        }
    }
}

fn skip_comment(chars: &mut Peekable<Chars>) {
    while chars.next_if(|c| *c != '\n').is_some() {}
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
            let commands: Vec<_> = line.commands.iter().map(|words| words.join(",")).collect();
            assert_eq!(commands.join(" "), expected, "{text}");
            assert_eq!(line.is_certain, is_certain, "{text}");
        }
        assert!(!split(&"$(".repeat(100_000)).is_certain);
    }
}
