//! The things that an import can add to the home folder.

use std::path::PathBuf;

use lanegate_config::edit;
use lanegate_store::PairedUser;
use lanegate_util::Secrets;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// A config that has this key in a table does not load. Its value says what the owner must decide.
pub(crate) const UNSETTLED: &str = "unsettled";

/// Keys of one table, with their values.
pub(crate) type Keys = Vec<(&'static str, Value)>;

/// One thing to add. It is added whole, or not at all.
pub(crate) enum Item {
    /// The path of a table, and keys for it. They are set only if the table has none of them yet. A
    /// key that is null takes part in that check, but is not written.
    Keys(Vec<String>, Keys),
    /// The path of a list, and one more entry for it.
    Entry(Vec<String>, Value),
    /// A name and a value for `.env`.
    Variable(String, String),
    /// A folder to copy, and its new path inside the home folder.
    Folder(PathBuf, PathBuf),
    /// A path inside the home folder, and the text of a new file there.
    File(PathBuf, String),
    Pairing(PairedUser),
    Bot(Bot),
}

/// A bot together with its access rules, so that the rules are never applied to another bot.
pub(crate) struct Bot {
    pub(crate) table: Vec<String>,
    /// The first one identifies the bot.
    pub(crate) tokens: Vec<Token>,
    pub(crate) keys: Keys,
    /// Its route and its pairings.
    pub(crate) dependents: Vec<Item>,
}

/// The value of one of a bot's required keys. It goes into `.env`, and the config refers to it.
pub(crate) struct Token {
    pub(crate) key: &'static str,
    pub(crate) variable: String,
    pub(crate) value: String,
}

// Names and marks are stored in `imported.json`. If their form changed, an item that was imported
// earlier would be taken for a new or a changed one.
impl Item {
    /// Identifies the item in the report and in the record. It contains no secret.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Keys(table, keys) => {
                let written: Vec<_> = keys
                    .iter()
                    .filter(|(_, value)| !value.is_null())
                    .map(|(key, _)| *key)
                    .collect();
                let mut path = table.clone();
                path.push(written.join(", "));
                path.join(".")
            }
            Self::Entry(list, entry) => {
                let name = Secrets::default().redact_likely(&edit::entry_name(entry));
                format!("{}: {name}", list.join("."))
            }
            Self::Variable(name, _) => format!(".env: {name}"),
            Self::Folder(_, to) | Self::File(to, _) => to.display().to_string(),
            Self::Pairing(user) => format!("pairing: {} {}", user.account, user.user_id),
            Self::Bot(bot) => format!("{}: its token, and who may use it", bot.table.join(".")),
        }
    }

    /// A short hash of the item's content, by which a later run sees that the source has changed.
    pub(crate) fn mark(&self) -> String {
        let content = match self {
            Self::Keys(_, keys) => json!(keys),
            Self::Entry(_, entry) => entry.clone(),
            Self::Variable(_, value) | Self::File(_, value) => json!(value),
            Self::Bot(bot) => {
                let tokens: Vec<_> = bot
                    .tokens
                    .iter()
                    .map(|token| json!([token.key, token.variable, token.value]))
                    .collect();
                json!([tokens, bot.keys])
            }
            Self::Folder(..) | Self::Pairing(_) => return String::new(),
        };
        let hash = hex::encode(Sha256::digest(content.to_string()));
        hash.chars().take(8).collect()
    }
}

/// Escapes `${`, so that the config does not read any of the text as a variable.
pub(crate) fn literal(text: &str) -> Value {
    text.replace("${", "$${").into()
}

/// Escapes every text in a table as [`literal`] does. Returns null for anything but a table.
pub(crate) fn literal_table(table: &Value) -> Value {
    let escaped = table.to_string().replace("${", "$${");
    serde_json::from_str(&escaped)
        .map(Value::Object)
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_marks_keep_their_stored_form() {
        let keys = Item::Keys(
            vec!["agent".into()],
            vec![("model", json!("m")), ("api", Value::Null)],
        );
        assert_eq!(keys.name(), "agent.model");
        assert_eq!(keys.mark(), "022fecf7");

        let route = json!({ "platform": "pager", "chat_id": "7", "profile": "p" });
        let entry = Item::Entry(vec!["routes".into()], route);
        assert_eq!(entry.name(), "routes: platform=pager chat_id=7");
        assert_eq!(entry.mark(), "9ae61438");

        let bot = Item::Bot(Bot {
            table: vec!["pager".into()],
            tokens: vec![Token {
                key: "token",
                variable: "PAGER_TOKEN".into(),
                value: "t".into(),
            }],
            keys: vec![("allow_all", json!(false))],
            dependents: Vec::new(),
        });
        assert_eq!(bot.name(), "pager: its token, and who may use it");
        assert_eq!(bot.mark(), "98cedf82");
    }
}
