//! Records which handlers the owner has allowed to run.
//!
//! The record is in the gateway's home directory, which the agent's file tools cannot reach.

use std::io::Write;
use std::path::{Path, PathBuf};

use lanegate_hooks::text_file;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::FileError;
use super::handler::Definition;
use super::installed::Installed;
use super::scripts::Fingerprints;

const VERSION: u32 = 1;
const ID_LENGTH: usize = 12;

/// Whether a handler is trusted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trust {
    #[error("it is trusted")]
    Given,
    #[error("it is not trusted; see `lanegate hooks trust`")]
    Never,
    /// It was trusted, but something has changed since. The text names what.
    #[error("{0} has changed since it was trusted; see `lanegate hooks trust`")]
    Withdrawn(String),
}

/// A handler as it was when it was trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Grant {
    pub(super) file: PathBuf,
    pub(super) dialect: String,
    pub(super) project: PathBuf,
    pub(super) definition: Definition,
    pub(super) scripts: Fingerprints,
}

impl Grant {
    /// A hash that is short enough to type. Any change to the handler gives a different one.
    pub(super) fn id(&self) -> String {
        // The `Debug` form also works for paths that are not UTF-8, which JSON cannot hold.
        let paths = format!("{:?}", (&self.file, &self.project));
        let hashed = json!([paths, self.definition, self.scripts]).to_string();
        let hex = hex::encode(Sha256::digest(hashed));
        hex.chars().take(ID_LENGTH).collect()
    }

    /// Whether both grants are for the same handler, in any project.
    fn is_same_handler(&self, other: &Self) -> bool {
        self.file == other.file
            && self.dialect == other.dialect
            && self.definition == other.definition
    }
}

/// The contents of `trusted-hooks.json`.
#[derive(Serialize, Deserialize)]
pub struct TrustFile {
    version: u32,
    pub(super) trusted: Vec<Grant>,
}

impl TrustFile {
    pub(super) fn path(home: &Path) -> PathBuf {
        home.join("trusted-hooks.json")
    }

    /// Reads the trust file in `home`. If there is none, nothing is trusted.
    pub fn read(home: &Path) -> Result<Self, FileError> {
        let path = Self::path(home);
        let unusable = |cause: String| {
            FileError(format!(
                "{}: {cause}. Remove it, and trust the hooks again",
                path.display()
            ))
        };
        let Some(text) = text_file::read(&path).map_err(unusable)? else {
            return Ok(Self {
                version: VERSION,
                trusted: Vec::new(),
            });
        };
        let file: Self =
            serde_json::from_str(&text).map_err(|error| unusable(error.to_string()))?;
        if file.version > VERSION {
            return Err(unusable("a newer release has written it".to_owned()));
        }
        Ok(file)
    }

    /// Trusts a handler as it was when it was loaded, which is what the owner was shown. For a
    /// handler that has gone from its file, this accepts the removal.
    pub fn trust(&mut self, handler: &Installed) {
        if handler.is_gone {
            self.revoke(handler);
            return;
        }
        let new = &handler.as_loaded;
        self.trusted
            .retain(|old| !(old.is_same_handler(new) && old.project == new.project));
        self.trusted.push(new.clone());
    }

    /// Revokes trust in a handler, for every project. Returns whether there was any to revoke.
    pub fn revoke(&mut self, handler: &Installed) -> bool {
        let count_before = self.trusted.len();
        self.trusted
            .retain(|grant| !grant.is_same_handler(&handler.as_loaded));
        self.trusted.len() < count_before
    }

    /// Revokes all trust, even for files that are no longer imported. Returns how many handlers
    /// were trusted.
    pub fn revoke_all(&mut self) -> usize {
        std::mem::take(&mut self.trusted).len()
    }

    /// Replaces the trust file in `home` in one step.
    pub fn save(&self, home: &Path) -> Result<(), FileError> {
        let path = Self::path(home);
        let write = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(home)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        write()
            .map_err(|error| FileError(format!("{}: cannot be written: {error}", path.display())))
    }
}
