//! `[[schedules]]`: prompts and texts that run at set times.

use std::collections::{BTreeMap, HashMap};

use jiff::tz::TimeZone;
use lanegate_config::schema::{self, Missed};
use lanegate_config::values::Text;
use lanegate_config::{Config, ConfigError, Platforms};
use lanegate_core::{Account, RunKind, StoredSource};
use lanegate_pipeline::Policy;
use lanegate_schedules::{Rule, Schedule};

use super::target::{Target, check_ids};
use super::timezone;
use super::values::{check_plain_name, non_empty};

pub(super) fn schedules(
    config: &Config,
    platforms: &Platforms,
    policies: &HashMap<Account, Policy>,
    default_zone: &TimeZone,
) -> Result<BTreeMap<String, Schedule>, ConfigError> {
    let mut schedules = BTreeMap::new();
    for (number, table) in (1..).zip(&config.file.schedules) {
        let key = format!("schedules.{number}");
        let Text(name) = &table.name;
        check_plain_name(config, &format!("{key}.name"), name)?;
        if schedules.contains_key(name) {
            return Err(config.fault(&format!("{key}.name"), "another schedule has this name"));
        }
        let target = Target {
            platform: &table.platform,
            account: &table.account,
            guild_id: &table.guild_id,
            chat_id: &table.chat_id,
            thread_id: &table.thread_id,
        };
        let source = target.source(config, &key, platforms, policies)?;
        check_ids(config, &key, platforms, &source)?;
        let zone = match non_empty(&table.timezone) {
            Some(zone) => timezone::named(config, &format!("{key}.timezone"), &zone)?,
            None => default_zone.clone(),
        };
        let (kind, text) = match (non_empty(&table.prompt), non_empty(&table.text)) {
            (Some(prompt), None) => (RunKind::Prompt, prompt),
            (None, Some(text)) => (RunKind::Text, text),
            _ => {
                let message = "give either `prompt`, for the agent, or `text`, to send as it is";
                return Err(config.fault(&key, message));
            }
        };
        let schedule = Schedule {
            rule: rule(config, &key, table)?,
            timezone: zone.iana_name().map(str::to_owned),
            source: StoredSource(source),
            kind,
            text,
            skips_missed: table.missed.0 == Missed::Skip,
        };
        schedules.insert(name.clone(), schedule);
    }
    Ok(schedules)
}

fn rule(config: &Config, key: &str, table: &schema::Schedule) -> Result<Rule, ConfigError> {
    let (name, rule) = match (non_empty(&table.cron), table.every) {
        (Some(line), None) => ("cron", Rule::cron(&line)),
        (None, Some(interval)) => ("every", Rule::every(interval.0)),
        _ => {
            let message = r#"give either `cron`, such as "0 9 * * *", or `every`, such as "2h""#;
            return Err(config.fault(key, message));
        }
    };
    rule.map_err(|error| config.fault(&format!("{key}.{name}"), error.to_string()))
}
