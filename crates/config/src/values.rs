//! The types of the config's values.
//!
//! Each accepts the forms that people commonly write. Each also accepts a string, because that is
//! all that a `${NAME}` can give.

use std::str::FromStr;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use strum::VariantNames;
use url::Url;

const MAX_AMOUNT: f64 = 1e15;
const MAX_DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A string, a whole number or a boolean, as trimmed text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text(toml::Value::deserialize(deserializer)?).map(Self)
    }
}

fn text<E: Error>(value: toml::Value) -> Result<String, E> {
    match value {
        toml::Value::String(text) => Ok(text.trim().to_owned()),
        toml::Value::Integer(number) => Ok(number.to_string()),
        toml::Value::Boolean(flag) => Ok(flag.to_string()),
        toml::Value::Datetime(time) if time.date.is_none() => Ok(time.to_string()),
        other => Err(E::custom(format!(
            "expected a string or a whole number, not this {}",
            other.type_str()
        ))),
    }
}

/// Reads an array. Any other value counts as an array with one item.
fn items<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<toml::Value>, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::Array(items) => Ok(items),
        single => Ok(vec![single]),
    }
}

/// An array, or one string. Commas, semicolons and spaces separate the items.
#[derive(Clone, Debug, Default)]
pub struct List(pub Vec<String>);

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut words = Vec::new();
        for item in items(deserializer)? {
            for piece in text::<D::Error>(item)?
                .split([',', ';', '\n'])
                .map(str::trim)
            {
                // The end of a phone number such as `+49 151…` could be someone else's whole number.
                if piece.starts_with('+') {
                    words.push(piece.to_owned());
                } else {
                    words.extend(piece.split_whitespace().map(str::to_owned));
                }
            }
        }
        Ok(Self(words))
    }
}

/// Tables, in an array or alone. A string stands for a table with that `path`.
pub struct OneOrMore<T>(pub Vec<T>);

impl<T> Default for OneOrMore<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMore<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut tables = Vec::new();
        for mut item in items(deserializer)? {
            if item.is_str() {
                let mut table = toml::Table::new();
                table.insert("path".to_owned(), item);
                item = table.into();
            }
            let table = T::deserialize(item).map_err(|error| D::Error::custom(error.message()))?;
            tables.push(table);
        }
        Ok(Self(tables))
    }
}

/// A command line: an array, or one string that is split as a shell would. No shell runs it.
#[derive(Clone, Debug)]
pub struct Words(pub Vec<String>);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let untrimmed = |item| match item {
            toml::Value::String(word) => Ok(word),
            other => text::<D::Error>(other),
        };
        let words = match toml::Value::deserialize(deserializer)? {
            toml::Value::Array(items) => {
                items.into_iter().map(untrimmed).collect::<Result<_, _>>()?
            }
            line => shlex::split(&text::<D::Error>(line)?)
                .ok_or_else(|| D::Error::custom("a quotation mark is not closed"))?,
        };
        Ok(Self(words))
    }
}

/// A boolean. It may also be written as yes or no, on or off, or 1 or 0.
#[derive(Clone, Copy, Debug)]
pub struct Flag(pub bool);

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Text::deserialize(deserializer)?.0.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(Self(true)),
            "false" | "no" | "off" | "0" => Ok(Self(false)),
            _ => Err(D::Error::custom("expected true or false")),
        }
    }
}

/// A whole number from 1 on.
#[derive(Clone, Copy, Debug)]
pub struct Count(pub u32);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Text::deserialize(deserializer)?.0.parse() {
            Ok(count @ 1..=100_000_000) => Ok(Self(count)),
            _ => Err(D::Error::custom(
                "expected a whole number from 1 to 100000000",
            )),
        }
    }
}

/// A number from 0 on, which may have decimals.
#[derive(Clone, Copy, Debug)]
pub struct Amount(pub f64);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = match toml::Value::deserialize(deserializer)? {
            toml::Value::Float(number) => Some(number),
            other => text::<D::Error>(other)?.parse().ok(),
        };
        match number {
            Some(amount @ 0.0..=MAX_AMOUNT) => Ok(Self(amount)),
            _ => Err(D::Error::custom(
                "expected a number such as 100000 or 2.50, with no unit and no commas",
            )),
        }
    }
}

/// A length of time with its unit, such as `30s`. It cannot be zero.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        span(&Text::deserialize(deserializer)?.0).map(Self)
    }
}

/// A length of time, or `off`.
#[derive(Clone, Copy, Debug, Default)]
pub struct SpanOrOff(pub Option<Duration>);

impl<'de> Deserialize<'de> for SpanOrOff {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Text::deserialize(deserializer)?.0.to_lowercase().as_str() {
            "off" | "false" | "never" => Ok(Self(None)),
            time => span(time).map(|time| Self(Some(time))),
        }
    }
}

fn span<E: Error>(text: &str) -> Result<Duration, E> {
    // The text is put in lower case, because humantime would read "30M" as months.
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(time) if !time.is_zero() && time <= MAX_DURATION => Ok(time),
        _ => Err(E::custom(
            r#"expected a time with its unit, such as "30s", "5m" or "2h", above zero and up to 10 years"#,
        )),
    }
}

/// One of an enum's variants, in any letter case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Choice<T>(pub T);

impl<'de, T: FromStr + VariantNames> Deserialize<'de> for Choice<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Text(word) = Text::deserialize(deserializer)?;
        word.to_lowercase()
            .parse()
            .map(Self)
            .map_err(|_| D::Error::unknown_variant(&word, T::VARIANTS))
    }
}

/// An HTTP or HTTPS URL.
#[derive(Clone, Debug)]
pub struct WebUrl(pub Url);

impl FromStr for WebUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self(url)),
            _ => Err("expected a URL that begins with http:// or https://"),
        }
    }
}

impl<'de> Deserialize<'de> for WebUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer)?
            .0
            .parse()
            .map_err(D::Error::custom)
    }
}
