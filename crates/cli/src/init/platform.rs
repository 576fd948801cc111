//! The first step of `init`: choosing a platform, and filling in the keys of its connector.

use std::collections::HashMap;

use lanegate_adapter::connector::{Descriptor, Key};
use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::{Result, refuse};
use lanegate_config::PUBLIC_LISTEN;

use super::ask::{Question, say};
use super::{Setup, default_account};
use crate::doctor;

impl<'a> Setup<'a> {
    pub(super) fn set_up_platform(&mut self) -> Result<&'a Descriptor> {
        let descriptor = self.choose_platform()?;
        let given = self.given_values(descriptor)?;
        let is_new = !self.draft.has(descriptor.name);
        for key in &descriptor.keys {
            let value = given.get(key.name).map(String::as_str);
            self.fill(descriptor, key, value, is_new)?;
        }
        self.add_listener_if_needed(descriptor)?;

        if !self.args.offline {
            say("Trying the bot…");
        }
        let account = default_account(descriptor);
        let examine = async |assembly: &Assembly| match assembly.built.get(&account) {
            Some(built) => doctor::examine(&*built.adapter).await,
            None => Vec::new(),
        };
        self.until_it_works(examine, |setup| {
            for key in descriptor.keys.iter().filter(|key| is_asked(key)) {
                setup.ask_key(descriptor, key, true)?;
            }
            Ok(())
        })?;
        Ok(descriptor)
    }

    fn choose_platform(&mut self) -> Result<&'a Descriptor> {
        let platforms = self.extensions.connectors.platforms();
        let all = &platforms.descriptors;
        let Some(first) = all.first() else {
            return refuse("this program has no connector, so there is no platform to set up");
        };
        let name = if let Some(name) = &self.args.platform {
            name.to_lowercase()
        } else if let Some(token) = &self.args.token {
            let owner = all
                .iter()
                .find(|descriptor| (descriptor.recognizes_token)(token.trim()));
            return Ok(owner.unwrap_or(first));
        } else {
            let known = all
                .iter()
                .find(|descriptor| self.is_partly_configured(descriptor));
            let names = platforms.names();
            let question = Question {
                text: &format!("Platform: {}", alternatives(&names)),
                flag: "--platform",
                default: Some(known.unwrap_or(first).name.to_owned()),
            };
            self.asker.choose(&question, &names)?
        };
        Ok(platforms.find(&name).unwrap_or(first))
    }

    /// Whether the config or a variable has one of the platform's required keys already.
    fn is_partly_configured(&self, descriptor: &Descriptor) -> bool {
        let mut required = descriptor.keys.iter().filter(|key| key.is_required);
        required.any(|key| self.draft.has(&path(descriptor, key)) || self.variable(key).is_some())
    }

    fn variable(&self, key: &Key) -> Option<String> {
        self.draft.variable(key.variable?)
    }

    /// The values that flags give, by key.
    fn given_values(&self, descriptor: &Descriptor) -> Result<HashMap<&'static str, String>> {
        let args = &self.args;
        let platform = descriptor.name;
        let mut values = HashMap::new();
        let flags = [
            ("--token", &args.token),
            ("--app-token", &args.app_token),
            ("--api-url", &args.api_url),
        ];
        for (flag, value) in flags {
            let Some(value) = value else { continue };
            let Some(key) = descriptor
                .keys
                .iter()
                .find(|key| flag_for(descriptor, key) == flag)
            else {
                return refuse(format!("{platform} takes no {flag}"));
            };
            values.insert(key.name, value.trim().to_owned());
        }
        for assignment in &args.set {
            // The error does not quote it, because it may be a secret that lacks its key.
            let Some((name, value)) = assignment.split_once('=') else {
                return refuse("write --set as KEY=VALUE");
            };
            let Some(key) = descriptor.find_key(name.trim()) else {
                let names: Vec<_> = descriptor.keys.iter().map(|key| key.name).collect();
                return refuse(format!(
                    "for {platform}, --set takes {}",
                    alternatives(&names)
                ));
            };
            values.insert(key.name, value.trim().to_owned());
        }
        Ok(values)
    }

    /// Sets a key from its flag, or else from its variable, or else by asking.
    fn fill(
        &mut self,
        descriptor: &Descriptor,
        key: &Key,
        given: Option<&str>,
        is_new_table: bool,
    ) -> Result<()> {
        let path = path(descriptor, key);
        if given.is_none() && self.draft.has(&path) {
            return Ok(());
        }
        // An existing table has worked without the variables of its optional keys, so they are not
        // added to it.
        if (is_new_table || is_asked(key))
            && let Some(name) = key.variable
            && let Some(value) = self.variable(key)
            && given.is_none_or(|given| given == value)
        {
            return self.draft.set_secret(&path, name, &value);
        }
        match given {
            Some(value) => self.set_key(descriptor, key, value),
            None if is_asked(key) => self.ask_key(descriptor, key, !key.is_required),
            None => Ok(()),
        }
    }

    /// A blank answer, where one is allowed, changes nothing.
    fn ask_key(&mut self, descriptor: &Descriptor, key: &Key, may_be_blank: bool) -> Result<()> {
        let question = Question {
            text: key.question.unwrap_or(key.name),
            flag: &flag_for(descriptor, key),
            default: may_be_blank.then(String::new),
        };
        let answer = if key.kind.is_secret() {
            self.asker.ask_secret(&question)?
        } else {
            self.asker.ask(&question)?
        };
        if answer.is_empty() {
            return Ok(());
        }
        self.set_key(descriptor, key, &answer)
    }

    fn set_key(&mut self, descriptor: &Descriptor, key: &Key, value: &str) -> Result<()> {
        let path = path(descriptor, key);
        if !key.kind.is_secret() {
            return self.draft.set(&path, value);
        }
        let default_variable = path.replace('.', "_").to_uppercase();
        self.draft
            .set_secret(&path, key.variable.unwrap_or(&default_variable), value)
    }

    fn add_listener_if_needed(&mut self, descriptor: &Descriptor) -> Result<()> {
        let asks_for_one = |key: &Key| key.needs_listener && self.draft.has(&path(descriptor, key));
        let is_needed = descriptor.needs_listener || descriptor.keys.iter().any(asks_for_one);
        if is_needed && !self.draft.has("http.listen") && !self.draft.has("http.public_listen") {
            say(&format!(
                "The gateway will take webhooks on {PUBLIC_LISTEN}."
            ));
            self.draft.set("http.public_listen", PUBLIC_LISTEN)?;
        }
        Ok(())
    }
}

fn is_asked(key: &Key) -> bool {
    key.is_required || key.question.is_some()
}

fn path(descriptor: &Descriptor, key: &Key) -> String {
    format!("{}.{}", descriptor.name, key.name)
}

/// The flag that gives a key's value. `--token` is for the first secret that is asked for.
fn flag_for(descriptor: &Descriptor, key: &Key) -> String {
    let token = descriptor
        .keys
        .iter()
        .find(|key| key.kind.is_secret() && is_asked(key));
    match key.name {
        name if token.is_some_and(|token| token.name == name) => "--token".to_owned(),
        "app_token" => "--app-token".to_owned(),
        "api_url" => "--api-url".to_owned(),
        name => format!("--set {name}=VALUE"),
    }
}

/// Joins names as in "a, b or c".
fn alternatives(names: &[&str]) -> String {
    match names {
        [] => "nothing".to_owned(),
        [only] => (*only).to_owned(),
        [others @ .., last] => format!("{} or {last}", others.join(", ")),
    }
}
