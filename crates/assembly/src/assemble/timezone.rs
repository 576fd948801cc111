//! The top-level `timezone`.

use jiff::tz::{self, TimeZone};
use lanegate_config::{Config, ConfigError, did_you_mean};

pub(super) fn timezone(config: &Config) -> Result<TimeZone, ConfigError> {
    let Some(name) = config
        .file
        .timezone
        .as_ref()
        .map(|text| &text.0)
        .filter(|name| !name.is_empty())
    else {
        // A container often has none.
        return Ok(TimeZone::try_system().unwrap_or(TimeZone::UTC));
    };
    let name = name.replace(' ', "_");
    TimeZone::get(&name).map_err(|_| {
        let known = Vec::from_iter(tz::db().available().map(|zone| zone.to_string()));
        let city = format!("/{}", name.to_lowercase());
        let hint = match known
            .iter()
            .find(|zone| zone.to_lowercase().ends_with(&city))
        {
            Some(zone) => format!(". Did you mean `{zone}`?"),
            None => did_you_mean(
                &name,
                known
                    .iter()
                    .map(String::as_str)
                    .filter(|zone| zone.contains('/')),
            ),
        };
        config.fault(
            "timezone",
            format!(
                r#"`{name}` is not a time zone's name, such as "Europe/Lisbon" or "UTC"{hint}"#
            ),
        )
    })
}
