//! `plugins.leave_out`: the top level's guards that do not apply in a profile.

use std::collections::BTreeMap;

use lanegate_config::{Config, ConfigError, did_you_mean};
use lanegate_core::DEFAULT_PROFILE;
use lanegate_hooks::{LeftOut, PluginSpec};

use super::Sections;
use super::imports::site;

/// Returns, by profile, the top level's plugins and hook files that it does not inherit.
pub(super) fn left_out(
    config: &Config,
    top: &Sections,
    profiles: &[Sections],
    specs: &[PluginSpec],
) -> Result<BTreeMap<String, LeftOut>, ConfigError> {
    if top.plugins.leave_out.is_some() {
        let message = "this key belongs to a profile, as in profiles.NAME.plugins.leave_out";
        return Err(config.fault("plugins.leave_out", message));
    }
    let names: Vec<_> = specs
        .iter()
        .filter(|spec| spec.profile == DEFAULT_PROFILE)
        .map(|spec| spec.code.name())
        .collect();
    // The full path of each hook file, by the path as it is written.
    let mut files = BTreeMap::new();
    for entry in &top.hooks.import.0 {
        files.insert(entry.path.0.as_str(), site(config, top, entry)?.path);
    }

    let mut by_profile = BTreeMap::new();
    for profile in profiles {
        let mut left_out = LeftOut::default();
        for name in profile.plugins.leave_out.iter().flat_map(|words| &words.0) {
            if let Some(path) = files.get(name.as_str()) {
                left_out.hook_files.push(path.clone());
            } else if names.contains(&name.as_str()) {
                left_out.names.push(name.clone());
            } else {
                let hint = did_you_mean(name, names.iter().chain(files.keys()).copied());
                let message =
                    format!("the top level has no plugin, shell hook or hook file `{name}`{hint}");
                return Err(config.fault(&profile.key("plugins.leave_out"), message));
            }
        }
        // A file that the profile imports itself must not run twice.
        for entry in &profile.hooks.import.0 {
            left_out.hook_files.push(site(config, profile, entry)?.path);
        }
        by_profile.insert(profile.name.to_owned(), left_out);
    }
    Ok(by_profile)
}
