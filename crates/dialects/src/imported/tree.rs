//! JSON or TOML as it is written: in order, with lines, and with keys that stand twice.

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const MAX_DEPTH: usize = 64;

pub(super) struct Node {
    pub(super) line: usize,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Table(Vec<(String, Node)>),
    List(Vec<Node>),
    Plain(Value),
}

/// A line, and what is wrong there.
type Fault = (usize, String);

struct Lines(Vec<usize>);

impl Lines {
    fn new(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    fn at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|end| *end < offset)
    }

    fn of_json(&self, value: ast::Value, depth: usize) -> Result<Node, Fault> {
        let (line, inner) = (self.at(value.start()), |value| {
            self.of_json(value, depth + 1)
        });
        let kind = match value {
            _ if depth > MAX_DEPTH => {
                return Err((line, format!("it is nested over {MAX_DEPTH} deep")));
            }
            ast::Value::Object(object) => {
                let fields = object
                    .properties
                    .into_iter()
                    .map(|it| Ok((it.name.into_string(), inner(it.value)?)));
                Kind::Table(fields.collect::<Result<_, Fault>>()?)
            }
            ast::Value::Array(array) => Kind::List(
                array
                    .elements
                    .into_iter()
                    .map(inner)
                    .collect::<Result<_, _>>()?,
            ),
            plain => Kind::Plain(plain.into()),
        };
        Ok(Node { line, kind })
    }

    /// The parser bounds the depth.
    fn of_toml(&self, value: &Spanned<DeValue>) -> Node {
        let kind = match value.get_ref() {
            DeValue::Table(table) => Kind::Table(
                table
                    .iter()
                    .map(|(key, value)| (key.get_ref().to_string(), self.of_toml(value)))
                    .collect(),
            ),
            DeValue::Array(items) => {
                Kind::List(items.iter().map(|item| self.of_toml(item)).collect())
            }
            DeValue::String(text) => Kind::Plain(text.to_string().into()),
            DeValue::Boolean(truth) => Kind::Plain((*truth).into()),
            DeValue::Integer(number) => Kind::Plain(
                i64::from_str_radix(number.as_str(), number.radix())
                    .ok()
                    .into(),
            ),
            DeValue::Float(number) => Kind::Plain(number.as_str().parse::<f64>().ok().into()),
            DeValue::Datetime(time) => Kind::Plain(time.to_string().into()),
        };
        Node {
            line: self.at(value.span().start),
            kind,
        }
    }
}

impl Node {
    pub(super) fn from_json(text: &str, allow_comments: bool) -> Result<Self, Fault> {
        let options = ParseOptions {
            allow_comments,
            allow_loose_object_property_names: false,
            allow_trailing_commas: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options);
        let value = parsed
            .map_err(|error| {
                (
                    error.line_display(),
                    format!("it is not JSON: {}", error.kind()),
                )
            })?
            .value;
        value.map_or(
            Ok(Self {
                line: 1,
                kind: Kind::Table(Vec::new()),
            }),
            |value| Lines::new(text).of_json(value, 0),
        )
    }

    pub(super) fn from_toml(text: &str) -> Result<Self, Fault> {
        let lines = Lines::new(text);
        let fault = |error: toml::de::Error| {
            (
                lines.at(error.span().unwrap_or_default().start),
                format!("it is not TOML: {}", error.message()),
            )
        };
        Ok(lines.of_toml(&Spanned::new(
            0..0,
            DeValue::Table(DeTable::parse(text).map_err(fault)?.into_inner()),
        )))
    }

    /// Each key with its value, and whether it counts: of two that are the same, the later does.
    pub(super) fn fields(&self) -> Vec<(&str, &Self, bool)> {
        let Kind::Table(fields) = &self.kind else {
            return Vec::new();
        };
        let mut seen = std::collections::HashSet::new();
        let mut marked = Vec::from_iter(
            fields
                .iter()
                .rev()
                .map(|(key, node)| (key.as_str(), node, seen.insert(key))),
        );
        marked.reverse();
        marked
    }

    pub(super) fn has(&self, key: &str) -> bool {
        matches!(&self.kind, Kind::Table(fields) if fields.iter().any(|(its, _)| its.eq_ignore_ascii_case(key)))
    }

    pub(super) fn value(&self) -> Value {
        match &self.kind {
            Kind::Table(fields) => fields
                .iter()
                .map(|(key, node)| (key, node.value()))
                .collect(),
            Kind::List(items) => items.iter().map(Self::value).collect(),
            Kind::Plain(value) => value.clone(),
        }
    }
}
