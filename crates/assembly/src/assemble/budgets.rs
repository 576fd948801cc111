//! `[[budgets]]` and `[prices]`.

use std::collections::HashMap;

use lanegate_budgets::{Budget, Measure, Price, Prices, to_billionths};
use lanegate_config::values::{Amount, List};
use lanegate_config::{Config, ConfigError, did_you_mean, schema};
use lanegate_core::Account;
use lanegate_pipeline::{ADMIN_ROLE, Policy, Profile};

use super::target::configured_platform;
use super::values::{flag, items, non_empty};

/// The store's sums stay far from overflowing.
const MAX_COST: f64 = 1e8;

pub(super) fn prices(config: &Config) -> Result<Prices, ConfigError> {
    let mut prices = Prices::default();
    for (model, table) in &config.file.prices {
        let amount = |written: Option<Amount>| written.map(|amount| amount.0);
        let (input, output) = match (amount(table.input), amount(table.output)) {
            (Some(input), Some(output)) => (input, output),
            (None, None) if flag(table.reported, false) => {
                prices.insert(model, Price::HIGH);
                continue;
            }
            (None, None) if table.request.is_some() => (0.0, 0.0),
            _ => {
                let message = "give both `input` and `output`, or `request`, or `reported = true`";
                return Err(config.fault(&format!("prices.{model}"), message));
            }
        };
        let price = Price {
            input,
            output,
            cache_read: amount(table.cache_read).unwrap_or(input),
            cache_write: amount(table.cache_write).unwrap_or(input),
            request: amount(table.request).unwrap_or(0.0),
        };
        prices.insert(model, price);
    }
    Ok(prices)
}

/// A table with several limits gives one budget for each.
pub(super) fn budgets(
    config: &Config,
    profiles: &[&Profile],
    policies: &HashMap<Account, Policy>,
    prices: &Prices,
) -> Result<Vec<Budget>, ConfigError> {
    let mut budgets: Vec<Budget> = Vec::new();
    for (number, table) in (1..).zip(&config.file.budgets) {
        let key = format!("budgets.{number}");
        let profile = non_empty(&table.profile);
        let covered = covered_profiles(config, &key, profile.as_deref(), profiles)?;
        let platform = non_empty(&table.platform)
            .map(|name| configured_platform(config, &format!("{key}.platform"), &name, policies))
            .transpose()?;

        for (measure, most) in limits(config, &key, table)? {
            let key_of_limit = format!("{key}.{measure}");
            if measure == Measure::Cost {
                require_prices(config, &key_of_limit, &covered, prices)?;
            }
            let budget = Budget {
                per: table.per.0,
                period: table.period.0,
                measure,
                most,
                profile: profile.clone(),
                platform: platform.clone(),
                roles: roles(config, &format!("{key}.roles"), &table.roles)?,
                except_roles: roles(config, &format!("{key}.except_roles"), &table.except_roles)?,
            };
            if budgets.iter().any(|other| other.name() == budget.name()) {
                let message = "an earlier budget limits the same thing; keep one of the two";
                return Err(config.fault(&key_of_limit, message));
            }
            budgets.push(budget);
        }
    }
    Ok(budgets)
}

fn limits(
    config: &Config,
    key: &str,
    table: &schema::Budget,
) -> Result<Vec<(Measure, i64)>, ConfigError> {
    let written = [
        (Measure::Messages, table.messages),
        (Measure::Tokens, table.tokens),
        (Measure::Cost, table.cost),
    ];
    let mut limits = Vec::new();
    for (measure, amount) in written {
        let Some(Amount(amount)) = amount else {
            continue;
        };
        let most = match measure {
            Measure::Cost if amount <= MAX_COST => to_billionths(amount),
            Measure::Messages | Measure::Tokens if amount.fract() == 0.0 => amount as i64,
            _ => 0,
        };
        if most == 0 {
            let message = match measure {
                Measure::Cost => "expected an amount above 0, and up to 100000000",
                _ => "expected a whole number from 1 on",
            };
            return Err(config.fault(&format!("{key}.{measure}"), message));
        }
        limits.push((measure, most));
    }
    if limits.is_empty() {
        return Err(config.fault(key, "give a limit: `messages`, `tokens` or `cost`"));
    }
    Ok(limits)
}

fn covered_profiles<'a>(
    config: &Config,
    key: &str,
    name: Option<&str>,
    profiles: &[&'a Profile],
) -> Result<Vec<&'a Profile>, ConfigError> {
    let mut covered = profiles.to_vec();
    if let Some(name) = name {
        covered.retain(|profile| &*profile.name == name);
        if covered.is_empty() {
            let hint = did_you_mean(name, profiles.iter().map(|profile| &*profile.name));
            let message = format!("there is no profile `{name}`{hint}");
            return Err(config.fault(&format!("{key}.profile"), message));
        }
    }
    Ok(covered)
}

/// A model without a price would be free, and the budget would never be reached.
fn require_prices(
    config: &Config,
    key: &str,
    profiles: &[&Profile],
    prices: &Prices,
) -> Result<(), ConfigError> {
    for profile in profiles {
        let mut models = vec![profile.agent.name()];
        models.extend(profile.agent.fallbacks());
        models.extend(profile.transcriber.as_ref().map(|service| service.name()));
        if let Some(model) = models.into_iter().find(|model| prices.get(model).is_none()) {
            let message = format!(
                "the model `{model}` has no price. Add [prices.\"{model}\"] with `input` and \
                 `output` for a million tokens, or with `reported = true` if its provider reports \
                 each cost"
            );
            return Err(config.fault(key, message));
        }
    }
    Ok(())
}

/// The names are sorted, because they are a part of the budget's name in the store.
fn roles(config: &Config, key: &str, names: &Option<List>) -> Result<Vec<String>, ConfigError> {
    let known = || {
        config
            .file
            .roles
            .keys()
            .map(String::as_str)
            .chain([ADMIN_ROLE])
    };
    let mut roles = Vec::new();
    for name in items(names) {
        if !known().any(|known| known.to_lowercase() == name.to_lowercase()) {
            let hint = did_you_mean(name, known());
            return Err(config.fault(key, format!("there is no role `{name}`{hint}")));
        }
        roles.push(name.to_lowercase());
    }
    roles.sort();
    roles.dedup();
    Ok(roles)
}
