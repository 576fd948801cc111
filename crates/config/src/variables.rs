//! The variables that stand for keys when there is no config file. Most have Hermes's names.

use lanegate_adapter::connector::{Descriptor, Key};

use crate::{Environment, Platforms};

/// The policy keys that have a variable on every platform. Its name begins with the platform's, and
/// ends as given here.
const POLICY_VARIABLES: [(&str, &str); 6] = [
    ("allow_users", "ALLOWED_USERS"),
    ("allow_all", "ALLOW_ALL_USERS"),
    ("allow_bots", "ALLOW_BOTS"),
    ("home_chat", "HOME_CHANNEL"),
    ("require_mention", "REQUIRE_MENTION"),
    ("admins", "ADMINS"),
];

/// A variable that is set, and stands for a key.
pub struct Variable {
    pub name: String,
    /// The key with its table, as in `pager.token`.
    pub key: String,
    /// Whether its platform runs without a config file.
    pub is_in_use: bool,
    /// Whether it also counts when a config file leaves the key out.
    pub is_fallback: bool,
}

/// The variable that counts if a table leaves `key` out.
pub fn fallback_variable(key: &Key) -> Option<&'static str> {
    key.variable
        .filter(|_| key.is_required || key.kind.is_secret())
}

/// Every platform's variables that are set.
pub fn set_variables(platforms: &Platforms, environment: &Environment) -> Vec<Variable> {
    let mut variables = Vec::new();
    for descriptor in &platforms.descriptors {
        let is_in_use = is_switched_on(descriptor, environment);
        let mut add = |key: &str, name: &str, is_fallback: bool| {
            if environment.get(name).is_some() {
                variables.push(Variable {
                    name: name.to_owned(),
                    key: format!("{}.{key}", descriptor.name),
                    is_in_use,
                    is_fallback,
                });
            }
        };
        for key in &descriptor.keys {
            if let Some(name) = key.variable {
                add(key.name, name, fallback_variable(key).is_some());
            }
        }
        for (key, name) in &descriptor.policy_variables {
            add(key, name, false);
        }
        for (key, ending) in POLICY_VARIABLES {
            let mut renamed = descriptor.policy_variables.iter();
            if !renamed.any(|(renamed_key, _)| *renamed_key == key) {
                let name = format!("{}_{ending}", descriptor.name.to_uppercase());
                add(key, &name, false);
            }
        }
    }
    variables
}

/// A platform's variables count only if the variable of its main key is set. If it has no main key,
/// the variable of any of its own keys is enough.
fn is_switched_on(descriptor: &Descriptor, environment: &Environment) -> bool {
    let is_set = |key: &Key| {
        key.variable
            .is_some_and(|name| environment.get(name).is_some())
    };
    match descriptor.main_key() {
        Some(key) => is_set(key),
        None => descriptor.keys.iter().any(is_set),
    }
}
