//! Time zones.

use std::path::Path;

use jiff::tz::{self, TimeZone};
use lanegate_config::{Config, ConfigError, did_you_mean};

use super::values::non_empty;

/// The zone of a home's config, even if the rest of that is broken.
pub fn timezone_of(home: &Path) -> Result<TimeZone, ConfigError> {
    match Config::load_table(home, "timezone")? {
        Some(config) => timezone(&config),
        None => Ok(of_system()),
    }
}

/// A container often has no time zone of its own.
fn of_system() -> TimeZone {
    TimeZone::try_system().unwrap_or(TimeZone::UTC)
}

pub(super) fn timezone(config: &Config) -> Result<TimeZone, ConfigError> {
    let Some(name) = non_empty(&config.file.timezone) else {
        return Ok(of_system());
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
