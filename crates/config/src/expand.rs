//! Replaces `${NAME}` in strings.
//!
//! This works on parsed values, so a variable's text can never be read as TOML.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::document::Mistake;
use crate::{Environment, did_you_mean};

/// How similar a variable's name must be for it to be suggested. An environment has many unrelated
/// names, so this is stricter than for keys.
const MIN_SIMILARITY: f64 = 0.93;

pub(crate) fn expand(table: &mut DeTable, environment: &Environment) -> Result<(), Mistake> {
    for (_, value) in table.iter_mut() {
        expand_value(value, environment)?;
    }
    Ok(())
}

fn expand_value(value: &mut Spanned<DeValue>, environment: &Environment) -> Result<(), Mistake> {
    let span = value.span();
    match value.get_mut() {
        DeValue::String(text) => {
            let expanded =
                expand_text(text, environment).map_err(|message| Mistake::new(span, message))?;
            *text = expanded.into();
        }
        DeValue::Array(items) => {
            for item in items.iter_mut() {
                expand_value(item, environment)?;
            }
        }
        DeValue::Table(table) => expand(table, environment)?,
        _ => {}
    }
    Ok(())
}

fn expand_text(mut rest: &str, environment: &Environment) -> Result<String, String> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        text += before;
        // `$${` stands for a literal `${`.
        if before.ends_with('$') {
            text.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after
            .split_once('}')
            .ok_or("a `${` is not closed. For a literal one, write `$${`")?;
        let name = name.trim();
        if !environment.is_set(name) {
            return Err(not_set(name, environment));
        }
        text += environment.get(name).unwrap_or_default();
        rest = after;
    }
    Ok(text + rest)
}

fn not_set(name: &str, environment: &Environment) -> String {
    let wanted = name.to_uppercase();
    let similar = environment
        .names()
        .filter(|known| strsim::jaro(known, &wanted) > MIN_SIMILARITY);
    let hint = did_you_mean(name, similar);
    format!(
        "${{{name}}} is not set. Set it in the environment, or in .env in the home folder{hint}"
    )
}
