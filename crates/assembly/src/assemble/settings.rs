//! The small tables that apply to the whole gateway: `[limits]`, `[media]` and `[notices]`.

use std::time::Duration;

use lanegate_config::values::{Choice, Text};
use lanegate_config::{Config, ConfigError};
use lanegate_pipeline::{MediaSettings, Notice, Notices, ReminderLimits};

const CONCURRENT_TURNS: u32 = 256;
const REMINDERS_PER_USER: u32 = 50;
const REMINDER_INTERVAL: Duration = Duration::from_secs(300);
const MEDIA_MIB: u32 = 20;
/// There is a limit because a file is held in memory while it is passed on.
const MAX_MEDIA_MIB: u32 = 500;
const MEDIA_QUOTA_MIB: u32 = 2048;
const KEEP_MEDIA: Duration = Duration::from_secs(24 * 3600);

pub(super) fn concurrent_turns(config: &Config) -> usize {
    let written = config.file.limits.concurrent_turns;
    written.map_or(CONCURRENT_TURNS, |count| count.0) as usize
}

pub(super) fn reminders(config: &Config) -> ReminderLimits {
    let limits = &config.file.limits;
    ReminderLimits {
        per_user: limits
            .reminders_per_user
            .map_or(REMINDERS_PER_USER, |count| count.0),
        min_interval: limits
            .reminder_interval
            .map_or(REMINDER_INTERVAL, |span| span.0),
    }
}

pub(super) fn media(config: &Config) -> Result<MediaSettings, ConfigError> {
    let media = &config.file.media;
    let max_mib = media.max_mib.map_or(MEDIA_MIB, |count| count.0);
    if max_mib > MAX_MEDIA_MIB {
        let message = format!("expected at most {MAX_MEDIA_MIB}; the unit is MiB");
        return Err(config.fault("media.max_mib", message));
    }
    let quota_mib = media.quota_mib.map_or(MEDIA_QUOTA_MIB, |count| count.0);
    if quota_mib < max_mib {
        let message = format!("expected at least media.max_mib, which is {max_mib}");
        return Err(config.fault("media.quota_mib", message));
    }
    Ok(MediaSettings {
        folder: config.home.join("media"),
        max_mib: max_mib as usize,
        quota_bytes: u64::from(quota_mib) << 20,
        keep: media.keep.map_or(KEEP_MEDIA, |span| span.0),
    })
}

pub(super) fn notices(config: &Config) -> Result<Notices, ConfigError> {
    let mut notices = Notices::default();
    for (&Choice(notice), Text(text)) in &config.file.notices.text {
        if let Some(problem) = placeholder_problem(notice, text) {
            let name: &str = notice.into();
            return Err(config.fault(&format!("notices.text.{name}"), problem));
        }
        notices.0.insert(notice, text.clone());
    }
    Ok(notices)
}

fn placeholder_problem(notice: Notice, text: &str) -> Option<String> {
    let known: Vec<_> = Notice::placeholders(notice.default_text()).collect();
    if let Some(unknown) = Notice::placeholders(text).find(|name| !known.contains(name)) {
        let known = if known.is_empty() {
            "none".to_owned()
        } else {
            format!("{{{}}}", known.join("}, {"))
        };
        return Some(format!(
            "{{{unknown}}} is not a placeholder of this notice; it has {known}"
        ));
    }
    if notice == Notice::PairingCode && !text.contains("{code}") {
        return Some("it must contain {code}".to_owned());
    }
    None
}
