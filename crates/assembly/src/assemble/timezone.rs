//! Time zones.

use jiff::tz::{self, TimeZone};
use lanegate_config::{Config, ConfigError, did_you_mean};

use super::values::non_empty;

pub(super) fn timezone(config: &Config) -> Result<TimeZone, ConfigError> {
    let Some(name) = non_empty(&config.file.timezone) else {
        // A container often has no time zone of its own.
        return Ok(TimeZone::try_system().unwrap_or(TimeZone::UTC));
    };
    named(config, "timezone", &name)
}

/// The zone that the config names at `key`.
pub(super) fn named(config: &Config, key: &str, name: &str) -> Result<TimeZone, ConfigError> {
    let name = name.replace(' ', "_");
    TimeZone::get(&name).map_err(|_| {
        let hint = suggestion(&name);
        let message = format!(
            r#"`{name}` is not a time zone's name, such as "Europe/Lisbon" or "UTC"{hint}"#
        );
        config.fault(key, message)
    })
}

/// Suggests the zone of a city with this name, or else a zone with a similar name.
fn suggestion(name: &str) -> String {
    let zones: Vec<_> = tz::db().available().map(|zone| zone.to_string()).collect();
    let city = format!("/{}", name.to_lowercase());
    if let Some(zone) = zones
        .iter()
        .find(|zone| zone.to_lowercase().ends_with(&city))
    {
        return format!(". Did you mean `{zone}`?");
    }
    let with_region = zones.iter().filter(|zone| zone.contains('/'));
    did_you_mean(name, with_region.map(String::as_str))
}
