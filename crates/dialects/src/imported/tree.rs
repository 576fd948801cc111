//! Parses JSON or TOML into a tree that keeps what `serde` would lose: line numbers and duplicate
//! keys.

use std::collections::HashSet;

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

/// One key of a table, with its value.
pub(super) struct Field<'a> {
    pub(super) key: &'a str,
    pub(super) node: &'a Node,
    /// Whether the same key appears again later. Only the last one counts.
    pub(super) is_overridden: bool,
}

/// A problem at one line of a file.
pub(super) struct LineError {
    pub(super) line: usize,
    pub(super) message: String,
}

impl LineError {
    pub(super) fn new(line: usize, message: impl Into<String>) -> Self {
        Self {
            line,
            message: message.into(),
        }
    }
}

/// The byte offset of each line break in a text.
struct Lines(Vec<usize>);

impl Lines {
    fn new(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|end| *end < offset)
    }
}

fn json_node(value: ast::Value, lines: &Lines, depth: usize) -> Result<Node, LineError> {
    let line = lines.line_at(value.start());
    if depth > MAX_DEPTH {
        let message = format!("it is nested more than {MAX_DEPTH} levels deep");
        return Err(LineError::new(line, message));
    }
    let kind = match value {
        ast::Value::Object(object) => {
            let mut fields = Vec::new();
            for property in object.properties {
                let node = json_node(property.value, lines, depth + 1)?;
                fields.push((property.name.into_string(), node));
            }
            Kind::Table(fields)
        }
        ast::Value::Array(array) => {
            let mut items = Vec::new();
            for element in array.elements {
                items.push(json_node(element, lines, depth + 1)?);
            }
            Kind::List(items)
        }
        plain => Kind::Plain(plain.into()),
    };
    Ok(Node { line, kind })
}

/// This needs no limit on depth, because the TOML parser has one.
fn toml_node(value: &Spanned<DeValue>, lines: &Lines) -> Node {
    let kind = match value.get_ref() {
        DeValue::Table(table) => {
            let mut fields = Vec::new();
            for (key, value) in table {
                fields.push((key.get_ref().to_string(), toml_node(value, lines)));
            }
            Kind::Table(fields)
        }
        DeValue::Array(items) => {
            Kind::List(items.iter().map(|item| toml_node(item, lines)).collect())
        }
        DeValue::String(text) => Kind::Plain(text.to_string().into()),
        DeValue::Boolean(boolean) => Kind::Plain((*boolean).into()),
        DeValue::Integer(number) => {
            let number = i64::from_str_radix(number.as_str(), number.radix());
            Kind::Plain(number.ok().into())
        }
        DeValue::Float(number) => Kind::Plain(number.as_str().parse::<f64>().ok().into()),
        DeValue::Datetime(time) => Kind::Plain(time.to_string().into()),
    };
    Node {
        line: lines.line_at(value.span().start),
        kind,
    }
}

impl Node {
    /// Parses strict JSON, with comments if they are allowed. An empty text is an empty table.
    pub(super) fn from_json(text: &str, allow_comments: bool) -> Result<Self, LineError> {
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
        let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options)
            .map_err(|error| {
                let message = format!("it is not JSON: {}", error.kind());
                LineError::new(error.line_display(), message)
            })?;
        match parsed.value {
            Some(value) => json_node(value, &Lines::new(text), 0),
            None => Ok(Self {
                line: 1,
                kind: Kind::Table(Vec::new()),
            }),
        }
    }

    pub(super) fn from_toml(text: &str) -> Result<Self, LineError> {
        let lines = Lines::new(text);
        let table = DeTable::parse(text).map_err(|error| {
            let line = lines.line_at(error.span().unwrap_or_default().start);
            LineError::new(line, format!("it is not TOML: {}", error.message()))
        })?;
        let root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
        Ok(toml_node(&root, &lines))
    }

    /// The fields of a table, in order. Any other node has none.
    pub(super) fn fields(&self) -> Vec<Field<'_>> {
        let Kind::Table(entries) = &self.kind else {
            return Vec::new();
        };
        let mut later_keys = HashSet::new();
        let mut fields = Vec::new();
        for (key, node) in entries.iter().rev() {
            let is_overridden = !later_keys.insert(key);
            fields.push(Field {
                key,
                node,
                is_overridden,
            });
        }
        fields.reverse();
        fields
    }

    /// Whether this is a table with the given key, ignoring case.
    pub(super) fn has(&self, key: &str) -> bool {
        let Kind::Table(entries) = &self.kind else {
            return false;
        };
        entries
            .iter()
            .any(|(name, _)| name.eq_ignore_ascii_case(key))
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
