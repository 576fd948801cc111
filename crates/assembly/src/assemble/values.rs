//! Reads and checks the kinds of value that appear in many tables of the config.

use std::path::PathBuf;

use lanegate_config::values::{Flag, List, Text};
use lanegate_config::{Config, ConfigError, in_users_home};
use lanegate_core::DEFAULT_PROFILE;

pub(super) fn flag(value: Option<Flag>, default: bool) -> bool {
    value.map_or(default, |flag| flag.0)
}

pub(super) fn text(value: &Option<Text>) -> Option<String> {
    value.as_ref().map(|text| text.0.clone())
}

/// The text of a key for which an empty value means the same as no value.
pub(super) fn non_empty(value: &Option<Text>) -> Option<String> {
    text(value).filter(|text| !text.is_empty())
}

/// The items of a list. A list that is not written has none.
pub(super) fn items(list: &Option<List>) -> &[String] {
    list.as_ref().map_or(&[], |list| &list.0)
}

/// Resolves a path as it is written in the config. A relative one starts at the home folder.
pub(super) fn resolve_path(config: &Config, written: &str) -> PathBuf {
    in_users_home(written).unwrap_or_else(|| config.home.join(written))
}

/// Returns the canonical path of a directory that the config names at `key`.
pub(super) fn existing_directory(
    config: &Config,
    key: &str,
    written: &str,
) -> Result<PathBuf, ConfigError> {
    let path = resolve_path(config, written);
    match path.canonicalize() {
        Ok(directory) if directory.is_dir() => Ok(directory),
        _ => {
            let message = format!("{} is not a directory; make it first", path.display());
            Err(config.fault(key, message))
        }
    }
}

/// Checks the name of a profile, an account or an alert source. Such names go into session keys and
/// folder names, so they must be plain.
pub(super) fn check_name(config: &Config, key: &str, name: &str) -> Result<(), ConfigError> {
    if name == DEFAULT_PROFILE {
        return Err(config.fault(
            key,
            "`default` stands for the keys above; choose another name",
        ));
    }
    check_plain_name(config, key, name)
}

pub(super) fn check_plain_name(config: &Config, key: &str, name: &str) -> Result<(), ConfigError> {
    let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    if name.is_empty() || !name.chars().all(is_allowed) {
        return Err(config.fault(key, "a name may hold only letters, digits, _ and -"));
    }
    Ok(())
}

/// Refuses a table in which `lanegate import` has left a decision to the owner.
pub(super) fn refuse_unsettled(
    config: &Config,
    table: &str,
    reason: &Option<Text>,
) -> Result<(), ConfigError> {
    let Some(Text(reason)) = reason else {
        return Ok(());
    };
    let message = format!("{reason}. Delete this key once that is settled");
    Err(config.fault(&format!("{table}.unsettled"), message))
}

/// Says what is wrong with a token or a key, if no service would accept it as it is written.
pub(super) fn misspelt_secret(secret: &str) -> Option<&'static str> {
    let is_variable_name = |name: &str| {
        name.chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    if secret.strip_prefix('$').is_some_and(is_variable_name) {
        Some("a variable needs braces, as in ${NAME}")
    } else if secret.starts_with(['"', '\'']) {
        Some("it begins with a quotation mark. Use one pair of them")
    } else if !secret.chars().all(|c| c.is_ascii_graphic()) {
        Some("it holds a space or an unusual character. Copy it again")
    } else {
        None
    }
}

/// The error for a config that needs a Cargo feature which is off.
#[cfg(not(all(feature = "acp", feature = "mcp")))]
pub(super) fn not_built(config: &Config, feature: &str) -> ConfigError {
    let message = format!("this program was built without lanegate's `{feature}` feature");
    config.fault(feature, message)
}
