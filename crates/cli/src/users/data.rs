//! Exporting and erasing what is stored about one person.

use std::path::{Path, PathBuf};

use lanegate_assembly::Extensions;
use lanegate_assembly::error::{Result, refuse};
use lanegate_store::{Actor, AuditEntry, Footprint, Person, Store};
use serde_json::{Map, Value, json};

use crate::report::Report;

/// All that is known to be about a person.
pub(super) struct Found {
    pub(super) footprint: Footprint,
    tables: Map<String, Value>,
    files: Vec<PathBuf>,
    /// The plugins and keys whose state holds the person's id.
    pub(super) state: Vec<(String, String)>,
}

impl Found {
    pub(super) async fn of(
        extensions: &Extensions,
        store: &Store,
        home: &Path,
        person: Person,
    ) -> Result<Self> {
        let state = store.state_mentioning(person.user_id.clone()).await?;
        let footprint = store.footprint(person.platform, person.user_id).await?;
        let found = Self {
            files: files_of(home, &footprint),
            tables: store.export(footprint.clone()).await?,
            footprint,
            state,
        };
        // The store may still have the people of a platform that has been left out since.
        if found.is_empty() {
            super::require_platform(extensions, &found.footprint.person().platform)?;
        }
        Ok(found)
    }

    fn is_empty(&self) -> bool {
        count_items(&self.tables, &self.files).is_empty() && self.footprint.stored_requests == 0
    }

    pub(super) fn require_any(&self) -> Result<()> {
        if self.is_empty() {
            let Person { platform, user_id } = self.footprint.person();
            return refuse(format!(
                "nothing is stored about {user_id} on {platform}; `lanegate why` shows users' ids"
            ));
        }
        Ok(())
    }

    pub(super) fn export(&self) -> Report {
        let person = self.footprint.person();
        let files: Vec<_> = self
            .files
            .iter()
            .map(|path| path.to_string_lossy())
            .collect();
        Report::json(json!({
            "platform": person.platform,
            "user_id": person.user_id,
            "tables": self.tables,
            "files": files,
            "plugin_state": self.state_json(),
            "waiting_requests": self.footprint.stored_requests,
        }))
    }

    fn state_json(&self) -> Value {
        let pairs = self.state.iter();
        pairs
            .map(|(plugin, key)| json!({ "plugin": plugin, "key": key }))
            .collect()
    }

    pub(super) async fn require_quiet(&self, store: &Store, home: &Path) -> Result<()> {
        if self.footprint.unfinished > 0 && crate::is_gateway_running(store, home).await? {
            return refuse(
                "a message of theirs is under way, and would be written again. \
                 Wait for it, or stop the gateway",
            );
        }
        Ok(())
    }

    pub(super) async fn erase(&self, store: &Store, home: &Path) -> Result<()> {
        // The files go first, because only the rows say whose they are.
        for file in &self.files {
            std::fs::remove_file(file)?;
        }
        store.erase(self.footprint.clone()).await?;
        let platform = self.footprint.person().platform;
        let detail = format!("a person on {platform}");
        store
            .audit(AuditEntry::new("erase", &Actor::CommandLine, None, detail))
            .await?;
        if !store.is_shared() && !Store::clear_log(home)? {
            return refuse(
                "it is erased, but lanegate.db-wal is in use \
                 and may hold the text until the gateway stops",
            );
        }
        Ok(())
    }

    /// Says what has been erased, or would be. `untold` says why some plugins do not know of it.
    pub(super) fn report(&self, is_erased: bool, untold: &[String], as_json: bool) -> Report {
        let mut counts = count_items(&self.tables, &self.files);
        let is_banned = counts.shift_remove("bans").is_some();
        let stored_requests = self.footprint.stored_requests;
        if as_json {
            let object = json!({
                "erased": is_erased,
                "counts": counts,
                "is_banned": is_banned,
                "plugin_state": self.state_json(),
                "plugin_faults": untold,
                "waiting_requests": stored_requests,
            });
            return Report::json(object).failing_if(!untold.is_empty());
        }

        let mut report = Report::line(if is_erased {
            "Erased:"
        } else {
            "This would be erased permanently. To do it, add --yes"
        });
        report.table(
            counts
                .iter()
                .map(|(name, count)| [format!("  {name}"), count.to_string()]),
        );
        if is_banned {
            report.push(
                "Their ban stays, without its reason. To lift it, use `lanegate users unban`.",
            );
        }
        for (plugin, key) in &self.state {
            report.push(format!(
                "Left to the plugin `{plugin}`: its state or timer {key:?} holds that id."
            ));
        }
        if stored_requests > 0 {
            report.push(format!(
                "Not erased: webhook requests that hold that id and wait to be read: \
                 {stored_requests}. Erase again after the gateway has run."
            ));
        }
        for reason in untold {
            report.push(format!(
                "Not erased from plugins: {reason}. Fix that, and erase again."
            ));
        }
        report.failing_if(!untold.is_empty())
    }
}

/// The number of rows in each table, and of files. Counts of zero are left out.
fn count_items(tables: &Map<String, Value>, files: &[PathBuf]) -> Map<String, Value> {
    let mut counts = Map::new();
    for (table, rows) in tables {
        let count = rows.as_array().map_or(0, Vec::len);
        if count > 0 {
            counts.insert(table.clone(), count.into());
        }
    }
    if !files.is_empty() {
        counts.insert("files".to_owned(), files.len().into());
    }
    counts
}

/// The files that a person has sent, and the copies of their transcripts that hooks were given.
fn files_of(home: &Path, footprint: &Footprint) -> Vec<PathBuf> {
    let mut files = Vec::new();
    if let Ok(entries) = home.join("media").read_dir() {
        for entry in entries.flatten() {
            let path = entry.path();
            if let Some(number) = message_number(&path)
                && footprint.messages.binary_search(&number).is_ok()
            {
                files.push(path);
            }
        }
    }
    for id in footprint
        .own_sessions
        .iter()
        .chain(&footprint.shared_sessions)
    {
        let path = home.join("transcripts").join(format!("{id}.jsonl"));
        if path.exists() {
            files.push(path);
        }
    }
    files
}

/// The name of a media file begins with the number of its message and a hyphen.
fn message_number(path: &Path) -> Option<i64> {
    let (number, _) = path.file_name()?.to_str()?.split_once('-')?;
    number.parse().ok()
}
