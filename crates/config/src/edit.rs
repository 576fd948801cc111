//! Adds to `config.toml`, and keeps its existing keys, comments and layout.

use serde_json::Value;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike};

/// The keys that identify an entry of a list. A webhook's URL is not one of them, because it may
/// contain a secret.
const NAMING_KEYS: [&str; 11] = [
    "path",
    "event",
    "matcher",
    "command",
    "name",
    "platform",
    "account",
    "guild_id",
    "chat_id",
    "thread_id",
    "user_id",
];

/// Returns the table at `path`, and creates any missing table on the way. Returns `None` if a key
/// on the way holds something other than a table.
pub fn table<'a>(document: &'a mut DocumentMut, path: &[String]) -> Option<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in path {
        if !table.contains_key(key) {
            let mut new = Table::new();
            new.set_implicit(true);
            table.insert(key, new.into());
        }
        table = table.get_mut(key)?.as_table_like_mut()?;
    }
    Some(table)
}

/// Returns the item at `path`, if there is one.
pub fn find<'a>(document: &'a DocumentMut, path: &[String]) -> Option<&'a Item> {
    let mut item = document.as_item();
    for key in path {
        item = item.get(key)?;
    }
    Some(item)
}

/// Adds `entry` to the list at `path`. A missing list is created, and a single value becomes a
/// list. Returns `None` if what is at `path` cannot take the entry.
pub fn append(document: &mut DocumentMut, path: &[String], entry: &Value) -> Option<()> {
    let (key, parent) = path.split_last()?;
    let table = table(document, parent)?;
    let entry = to_toml(entry);
    if !table.contains_key(key) {
        // `hooks.import` mixes tables and strings, so it must be a plain array.
        let list = if entry.is_inline_table() && key != "import" {
            ArrayOfTables::new().into()
        } else {
            Array::new().into()
        };
        table.insert(key, list);
    }
    match (table.get_mut(key)?, entry) {
        (Item::ArrayOfTables(tables), toml_edit::Value::InlineTable(entry)) => {
            tables.push(entry.into_table());
        }
        (Item::Value(toml_edit::Value::Array(list)), entry) => push_in_style(list, entry),
        (Item::Value(single), entry) => {
            let first = single.clone().decorated("", "");
            *single = [first, entry].into_iter().collect::<Array>().into();
        }
        _ => return None,
    }
    Some(())
}

/// Puts the entry on a line of its own, unless the list's other entries all share one line.
fn push_in_style(list: &mut Array, entry: toml_edit::Value) {
    let is_multiline = list.is_empty() || list.to_string().contains('\n');
    let prefix = if is_multiline { "\n    " } else { " " };
    list.push_formatted(entry.decorated(prefix, ""));
    if list.len() == 1 {
        list.set_trailing_comma(true);
        list.set_trailing("\n");
    }
}

/// Converts JSON to TOML, which has no null. A field that is null is left out, and any other null
/// becomes an empty string.
pub fn to_toml(value: &Value) -> toml_edit::Value {
    match value {
        Value::Array(items) => items.iter().map(to_toml).collect::<Array>().into(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, to_toml(value)))
            .collect::<InlineTable>()
            .into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Null => "".into(),
    }
}

/// Returns the name that [`entry_names`] would give `entry` once it is in a list.
pub fn entry_name(entry: &Value) -> String {
    entry_names(&to_toml(entry).into()).concat()
}

/// Returns a name for each entry of a list. A string is its own name, and a table is named by the
/// keys that identify it, as in `event=pre_tool_call command=guard`.
pub fn entry_names(list: &Item) -> Vec<String> {
    match list {
        Item::ArrayOfTables(tables) => tables.iter().map(|table| table_name(table)).collect(),
        Item::Value(toml_edit::Value::Array(values)) => values.iter().map(value_name).collect(),
        Item::Value(single) => vec![value_name(single)],
        Item::Table(_) | Item::None => Vec::new(),
    }
}

fn value_name(value: &toml_edit::Value) -> String {
    match value.as_inline_table() {
        Some(table) => table_name(table),
        None => value.as_str().unwrap_or_default().to_owned(),
    }
}

fn table_name(table: &dyn TableLike) -> String {
    let mut parts = Vec::new();
    for key in NAMING_KEYS {
        let Some(item) = table.get(key) else {
            continue;
        };
        parts.push(match item.as_str() {
            Some(text) => format!("{key}={text}"),
            None => format!("{key}={}", item.to_string().trim()),
        });
    }
    parts.join(" ")
}
