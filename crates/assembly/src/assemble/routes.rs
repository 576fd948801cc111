//! `[[routes]]`: which chats go to which profile.

use std::collections::HashMap;

use lanegate_config::values::Text;
use lanegate_config::{Config, ConfigError, did_you_mean, schema};
use lanegate_core::{Account, DEFAULT_PROFILE, Platform};
use lanegate_pipeline::{Policy, RouteRule};

use super::values::text;

pub(super) fn routes(
    config: &Config,
    policies: &HashMap<Account, Policy>,
) -> Result<Vec<RouteRule>, ConfigError> {
    let mut rules = Vec::new();
    for (number, route) in (1..).zip(&config.file.routes) {
        check_names(config, policies, number, route)?;
        rules.push(RouteRule {
            platform: Platform::new(&route.platform.0),
            account: text(&route.account),
            guild_id: text(&route.guild_id),
            chat_id: text(&route.chat_id),
            thread_id: text(&route.thread_id),
            user_id: text(&route.user_id),
            profile: route.profile.0.clone(),
        });
    }
    Ok(rules)
}

/// Checks that the platform, the profile and the account that a route names are all configured.
fn check_names(
    config: &Config,
    policies: &HashMap<Account, Policy>,
    number: usize,
    route: &schema::Route,
) -> Result<(), ConfigError> {
    let require = |key: &str, name: &str, known: Vec<&str>| {
        if known.contains(&name) {
            return Ok(());
        }
        let hint = did_you_mean(name, known);
        let message = format!("no {key} `{name}` is configured{hint}");
        Err(config.fault(&format!("routes.{number}.{key}"), message))
    };

    let platform = Platform::new(&route.platform.0);
    let platforms = policies.keys().map(|account| account.platform().as_str());
    require("platform", platform.as_str(), platforms.collect())?;

    let mut profiles: Vec<_> = config.file.profiles.keys().map(String::as_str).collect();
    profiles.push(DEFAULT_PROFILE);
    require("profile", &route.profile.0, profiles)?;

    if let Some(Text(name)) = &route.account {
        let accounts = policies
            .keys()
            .filter(|account| *account.platform() == platform)
            .map(Account::name);
        require("account", name, accounts.collect())?;
    }
    Ok(())
}
