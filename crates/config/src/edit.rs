//! Adding to `config.toml` without touching what stands in it.

use serde_json::Value;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike};

/// Not a webhook's URL, which may hold a secret.
const NAMING_KEYS: &str =
    "path event matcher command name platform account guild_id chat_id thread_id user_id";

/// Makes any that are missing. `None` if something else stands in the way.
pub fn table<'a>(document: &'a mut DocumentMut, path: &[String]) -> Option<&'a mut dyn TableLike> {
    path.iter().try_fold(
        document.as_table_mut() as &mut dyn TableLike,
        |table, key| {
            if !table.contains_key(key) {
                let mut new = Table::new();
                new.set_implicit(true);
                table.insert(key, new.into());
            }
            table.get_mut(key)?.as_table_like_mut()
        },
    )
}

pub fn find<'a>(document: &'a DocumentMut, path: &[String]) -> Option<&'a Item> {
    path.iter()
        .try_fold(document.as_item(), |item, key| item.get(key))
}

pub fn append(document: &mut DocumentMut, path: &[String], entry: &Value) -> Option<()> {
    let (key, above) = path.split_last()?;
    let (table, entry) = (table(document, above)?, to_toml(entry));
    if !table.contains_key(key) {
        table.insert(
            key,
            if entry.is_inline_table() && key != "import" {
                ArrayOfTables::new().into()
            } else {
                Array::new().into()
            },
        );
    }
    match (table.get_mut(key)?, entry) {
        (Item::ArrayOfTables(tables), toml_edit::Value::InlineTable(entry)) => {
            tables.push(entry.into_table())
        }
        (Item::Value(toml_edit::Value::Array(list)), entry) => {
            // One on each line, if the list is ours or has them so.
            let is_tall = list.is_empty() || list.to_string().contains('\n');
            list.push_formatted(entry.decorated(if is_tall { "\n    " } else { " " }, ""));
            if list.len() == 1 {
                list.set_trailing_comma(true);
                list.set_trailing("\n");
            }
        }
        (Item::Value(single), entry) => {
            *single = Array::from_iter([single.clone().decorated("", ""), entry]).into()
        }
        _ => return None,
    }
    Some(())
}

pub fn to_toml(value: &Value) -> toml_edit::Value {
    match value {
        Value::Array(items) => Array::from_iter(items.iter().map(to_toml)).into(),
        Value::Object(fields) => InlineTable::from_iter(
            fields
                .iter()
                .filter(|(_, it)| !it.is_null())
                .map(|(key, it)| (key, to_toml(it))),
        )
        .into(),
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        text => text.as_str().unwrap_or_default().into(),
    }
}

pub fn entry_name(entry: &Value) -> String {
    entry_names(&to_toml(entry).into()).concat()
}

/// Each entry of a list by the text that tells it from the others.
pub fn entry_names(list: &Item) -> Vec<String> {
    let of_table = |table: &dyn TableLike| {
        let text = |item: &Item| {
            item.as_str()
                .map_or_else(|| item.to_string().trim().to_owned(), str::to_owned)
        };
        Vec::from_iter(
            NAMING_KEYS
                .split(' ')
                .filter_map(|key| Some(format!("{key}={}", text(table.get(key)?)))),
        )
        .join(" ")
    };
    let of_value = |value: &toml_edit::Value| {
        value.as_inline_table().map_or_else(
            || value.as_str().unwrap_or_default().to_owned(),
            |table| of_table(table),
        )
    };
    match list {
        Item::ArrayOfTables(tables) => tables.iter().map(|table| of_table(table)).collect(),
        Item::Value(toml_edit::Value::Array(values)) => values.iter().map(of_value).collect(),
        other => other.as_value().map(of_value).into_iter().collect(),
    }
}
