//! Values, in the forms that people write them and that variables can hold.

use std::str::FromStr;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use strum::VariantNames;
use url::Url;

const MAX_DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A string, a whole number or a truth value, as trimmed text.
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
        toml::Value::Boolean(truth) => Ok(truth.to_string()),
        other => Err(E::custom(format!(
            "expected a string or a whole number, not this {}",
            other.type_str()
        ))),
    }
}

/// An array, or one string with commas.
#[derive(Clone, Debug, Default)]
pub struct List(pub Vec<String>);

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = match toml::Value::deserialize(deserializer)? {
            toml::Value::Array(items) => items,
            single => vec![single],
        };
        let texts = items
            .into_iter()
            .map(text)
            .collect::<Result<Vec<_>, D::Error>>()?;
        let words = texts
            .iter()
            .flat_map(|text| text.split(|c: char| matches!(c, ',' | ';') || c.is_whitespace()));
        Ok(Self(
            words
                .filter(|word| !word.is_empty())
                .map(str::to_owned)
                .collect(),
        ))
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
        let items = match toml::Value::deserialize(deserializer)? {
            toml::Value::Array(items) => items,
            single => vec![single],
        };
        let as_table = |item: toml::Value| {
            if item.is_str() {
                toml::Table::from_iter([("path".to_owned(), item)]).into()
            } else {
                item
            }
        };
        let read = |item| {
            T::deserialize(as_table(item)).map_err(|error| D::Error::custom(error.message()))
        };
        items
            .into_iter()
            .map(read)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

/// A command line: an array, or one string that is split as a shell would. No shell runs it.
#[derive(Clone, Debug)]
pub struct Words(pub Vec<String>);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let exact = |item| {
            if let toml::Value::String(word) = item {
                Ok(word)
            } else {
                text(item)
            }
        };
        match toml::Value::deserialize(deserializer)? {
            toml::Value::Array(items) => items
                .into_iter()
                .map(exact)
                .collect::<Result<_, _>>()
                .map(Self),
            line => shlex::split(&text::<D::Error>(line)?)
                .map(Self)
                .ok_or_else(|| D::Error::custom("a quotation mark is not closed")),
        }
    }
}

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
        let count = Text::deserialize(deserializer)?
            .0
            .parse()
            .ok()
            .filter(|count| (1..=100_000_000).contains(count));
        count
            .map(Self)
            .ok_or_else(|| D::Error::custom("expected a whole number from 1 to 100000000"))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        span(&Text::deserialize(deserializer)?.0).map(Self)
    }
}

/// A time, or `off`.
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
    // Lower case first: humantime would read "30M" as months.
    let time = humantime::parse_duration(&text.to_lowercase())
        .ok()
        .filter(|time| !time.is_zero() && *time <= MAX_DURATION);
    time.ok_or_else(|| {
        E::custom(r#"expected a time with its unit, such as "30s", "5m" or "2h", up to 10 years"#)
    })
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

#[derive(Clone, Debug)]
pub struct WebUrl(pub Url);

impl FromStr for WebUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self)
            .ok_or("expected a URL that begins with http:// or https://")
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
