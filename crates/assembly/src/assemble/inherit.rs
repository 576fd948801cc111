//! `plugins.leave_out`: the top level's guards that a profile does without.

use std::collections::BTreeMap;

use lanegate_config::{ConfigError, did_you_mean};
use lanegate_core::DEFAULT_PROFILE;
use lanegate_hooks::{LeftOut, PluginSpec};

use super::{Assembler, Sections};

impl Assembler<'_> {
    pub(super) fn left_out(
        &self,
        top: &Sections,
        profiles: &[Sections],
        specs: &[PluginSpec],
    ) -> Result<BTreeMap<String, LeftOut>, ConfigError> {
        if top.plugins.leave_out.is_some() {
            return Err(self.config.fault(
                "plugins.leave_out",
                "this key belongs to a profile, as in profiles.NAME.plugins.leave_out",
            ));
        }
        let names = Vec::from_iter(
            specs
                .iter()
                .filter(|spec| spec.profile == DEFAULT_PROFILE)
                .map(|spec| spec.code.name()),
        );
        let mut files = BTreeMap::new();
        for entry in &top.hooks.import.0 {
            files.insert(
                entry.path.0.as_str(),
                self.site(top, "hooks.import", entry)?.path,
            );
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
                    let problem = format!(
                        "the top level has no plugin, shell hook or hook file `{name}`{hint}"
                    );
                    return Err(self
                        .config
                        .fault(&format!("{}plugins.leave_out", profile.prefix), problem));
                }
            }
            // A file that the profile imports itself must not run twice.
            for entry in &profile.hooks.import.0 {
                left_out
                    .hook_files
                    .push(self.site(profile, "hooks.import", entry)?.path);
            }
            by_profile.insert(profile.name.to_owned(), left_out);
        }
        Ok(by_profile)
    }
}
