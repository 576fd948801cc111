//! The patterns with which a hook chooses the tools or commands that it runs for.

use fancy_regex::{Regex, RegexBuilder};

const MAX_BACKTRACKS: usize = 100_000;

#[derive(Clone, Debug)]
pub enum Matcher {
    All,
    OneOf(Vec<String>),
    Pattern(Regex),
}

impl Matcher {
    /// Matches these names and no others.
    pub fn exactly<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names = names.into_iter().map(|name| name.trim().to_owned());
        Self::OneOf(names.collect())
    }

    /// A regular expression that may match any part of a text. It supports lookahead and
    /// lookbehind, as JavaScript and Python do.
    pub fn anywhere(pattern: &str) -> Result<Self, String> {
        let regex = RegexBuilder::new(pattern)
            .backtrack_limit(MAX_BACKTRACKS)
            .build()
            .map_err(|error| format!("its matcher is not a valid regular expression: {error}"))?;
        Ok(Self::Pattern(regex))
    }

    /// A regular expression that must match the whole text.
    pub fn whole(pattern: &str) -> Result<Self, String> {
        Self::anywhere(&format!("^(?:{pattern})$"))
    }

    pub fn matches(&self, subject: &str) -> bool {
        match self {
            Self::All => true,
            Self::OneOf(names) => names.iter().any(|name| name == subject),
            // A text that hits the backtracking limit counts as a match, so that it cannot get past
            // a guard.
            Self::Pattern(pattern) => pattern.is_match(subject).unwrap_or(true),
        }
    }
}

/// Turns a text in which `*` stands for anything into a regular expression.
pub fn wildcards(text: &str) -> String {
    let literals: Vec<_> = text.split('*').map(fancy_regex::escape).collect();
    literals.join("(?s:.*)")
}
