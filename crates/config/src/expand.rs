//! `${NAME}` in strings. It is done on parsed values, so a variable's text can never become TOML.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Environment, did_you_mean};

type Fault = (Range<usize>, String);

pub(crate) fn expand(table: &mut DeTable, environment: &Environment) -> Result<(), Fault> {
    table
        .iter_mut()
        .try_for_each(|(_, value)| expand_value(value, environment))
}

fn expand_value(value: &mut Spanned<DeValue>, environment: &Environment) -> Result<(), Fault> {
    let span = value.span();
    match value.get_mut() {
        DeValue::String(text) => {
            *text = expand_text(text, environment)
                .map_err(|message| (span, message))?
                .into()
        }
        DeValue::Array(items) => items
            .iter_mut()
            .try_for_each(|item| expand_value(item, environment))?,
        DeValue::Table(table) => expand(table, environment)?,
        _ => {}
    }
    Ok(())
}

fn expand_text(mut rest: &str, environment: &Environment) -> Result<String, String> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        text += before;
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
            let hint = did_you_mean(
                name,
                environment
                    .names()
                    .filter(|known| strsim::jaro(known, &name.to_uppercase()) > 0.93),
            );
            return Err(format!(
                "${{{name}}} is not set. Set it in the environment, or in .env in the home folder{hint}"
            ));
        }
        text += environment.get(name).unwrap_or_default();
        rest = after;
    }
    Ok(text + rest)
}
