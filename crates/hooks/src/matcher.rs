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
    pub fn exactly<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self::OneOf(
            names
                .into_iter()
                .map(|name| name.trim().to_owned())
                .collect(),
        )
    }

    /// A regular expression that may match any part. It can look around, as JavaScript's and Python's can.
    pub fn anywhere(pattern: &str) -> Result<Self, String> {
        let built = RegexBuilder::new(pattern)
            .backtrack_limit(MAX_BACKTRACKS)
            .build();
        built
            .map(Self::Pattern)
            .map_err(|error| format!("its matcher is no regular expression: {error}"))
    }

    pub fn whole(pattern: &str) -> Result<Self, String> {
        Self::anywhere(&format!("^(?:{pattern})$"))
    }

    pub fn matches(&self, subject: &str) -> bool {
        match self {
            Self::All => true,
            Self::OneOf(names) => names.iter().any(|name| name == subject),
            // Text that is too hard for a pattern must not get past a guard.
            Self::Pattern(pattern) => pattern.is_match(subject).unwrap_or(true),
        }
    }
}

/// A regular expression for text in which `*` stands for anything.
pub fn wildcards(text: &str) -> String {
    Vec::from_iter(text.split('*').map(fancy_regex::escape)).join("(?s:.*)")
}
