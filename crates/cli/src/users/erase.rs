//! Erases a person from the plugins, and then from the store.

use std::path::Path;

use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::assemble;
use lanegate_assembly::error::Result;
use lanegate_config::Config;
use lanegate_core::{SessionId, UserErase};
use lanegate_pipeline::Profile;
use lanegate_store::{Footprint, Person, Store};

use super::data::Found;
use crate::report::Report;
use crate::{offline, on_store};

pub(super) fn erase(
    extensions: Extensions,
    home: &Path,
    person: Person,
    as_json: bool,
) -> Result<Report> {
    let (mut found, event) = on_store(home, async |store| {
        let found = Found::of(&extensions, store, home, person.clone()).await?;
        found.require_quiet(store, home).await?;
        let event = event_for(store, &found.footprint).await?;
        Ok((found, event))
    })?;

    // The plugins come first, because they may look the person's sessions up. Their failure must
    // not keep the rest from being erased.
    let untold = match tell_plugins(extensions, home, &event) {
        Ok(Told::Nobody) => {
            found.require_any()?;
            Vec::new()
        }
        Ok(Told::AllBut(failed)) => failed,
        Err(error) => vec![error.to_string()],
    };
    on_store(home, async |store| {
        found.erase(store, home).await?;
        found.state = store.state_mentioning(person.user_id).await?;
        Ok(found.report(true, &untold, as_json))
    })
}

enum Told {
    /// No plugin has the hook.
    Nobody,
    /// With a sentence for each plugin that has failed.
    AllBut(Vec<String>),
}

fn tell_plugins(extensions: Extensions, home: &Path, event: &UserErase) -> Result<Told> {
    // Without plugins, the config need not be whole, and its variables need not be set.
    let has_table = |name| !matches!(Config::load_table(home, name), Ok(None));
    let may_have_plugins = !extensions.plugins.is_empty()
        || ["plugins", "hooks", "profiles"]
            .into_iter()
            .any(|name| has_table(name) || home.join(name).exists());
    if !may_have_plugins {
        return Ok(Told::Nobody);
    }

    let assembly = assemble(extensions, home)?;
    let store = assembly.storage.open()?;
    offline::with_store(assembly, store, async |runtime| {
        let services = runtime.services();
        let failed = services.hooks.erase_user(event).await;
        let has_hook = |profile: &Profile| {
            services
                .hooks
                .any(&profile.name, |hooks| !hooks.on_user_erase.is_empty())
        };
        if failed.is_empty() && !services.settings.all_profiles().any(has_hook) {
            return Ok(Told::Nobody);
        }
        let reasons = failed
            .iter()
            .map(|name| format!("`{name}` has failed; see `lanegate hooks doctor`"));
        Ok(Told::AllBut(reasons.collect()))
    })
}

async fn event_for(store: &Store, footprint: &Footprint) -> Result<UserErase> {
    let mut keys = Vec::new();
    for id in &footprint.own_sessions {
        keys.extend(
            store
                .find_session(id.clone())
                .await?
                .map(|found| found.session.key),
        );
    }
    keys.sort();
    keys.dedup();
    let ids = footprint.own_sessions.iter().map(SessionId::new).collect();
    let person = footprint.person();
    Ok(UserErase::new(person.platform, person.user_id, ids, keys))
}
