//! Which handlers the owner has let run. It is kept in the home folder, which no file tool can reach.

use std::io::Write;
use std::path::{Path, PathBuf};

use lanegate_hooks::text_file;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::FileError;
use super::handler::Definition;
use super::installed::Installed;
use super::scripts::Marks;

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trust {
    #[error("it is trusted")]
    Given,
    #[error("it is not trusted; see `lanegate hooks trust`")]
    Never,
    /// With what has changed.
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
    pub(super) scripts: Marks,
}

impl Grant {
    /// Short enough to type. Any change gives another.
    pub(super) fn id(&self) -> String {
        format!(
            "{:x}",
            Sha256::digest(
                json!([
                    format!("{:?}", (&self.file, &self.project)),
                    self.definition,
                    self.scripts
                ])
                .to_string()
            )
        )
        .chars()
        .take(12)
        .collect()
    }

    /// Whether it is for the same handler, in whatever project.
    fn is_for(&self, other: &Self) -> bool {
        (&self.file, &self.dialect, &self.definition)
            == (&other.file, &other.dialect, &other.definition)
    }
}

#[derive(Serialize, Deserialize)]
pub struct TrustFile {
    version: u32,
    pub(super) trusted: Vec<Grant>,
}

impl TrustFile {
    pub(super) fn path(home: &Path) -> PathBuf {
        home.join("trusted-hooks.json")
    }

    pub fn read(home: &Path) -> Result<Self, FileError> {
        let path = Self::path(home);
        let fault = |cause: String| {
            FileError(format!(
                "{}: {cause}. Remove it, and trust the hooks again",
                path.display()
            ))
        };
        let Some(text) = text_file::read(&path).map_err(fault)? else {
            return Ok(Self {
                version: VERSION,
                trusted: Vec::new(),
            });
        };
        match serde_json::from_str::<Self>(&text).map_err(|error| fault(error.to_string()))? {
            file if file.version > VERSION => {
                Err(fault("a newer release has written it".to_owned()))
            }
            file => Ok(file),
        }
    }

    /// Trusts it as it was when it was loaded, which is what the owner has been shown.
    pub fn trust(&mut self, handler: &Installed) {
        let own = &handler.as_loaded;
        self.trusted
            .retain(|it| !it.is_for(own) || (it.project != own.project && !handler.is_gone));
        self.trusted
            .extend((!handler.is_gone).then(|| handler.as_loaded.clone()));
    }

    /// Says whether it was trusted in any form.
    pub fn revoke(&mut self, Installed { as_loaded, .. }: &Installed) -> bool {
        self.trusted
            .extract_if(.., |it| it.is_for(as_loaded))
            .count()
            > 0
    }

    /// Says how many there were, those of files that are no longer imported too.
    pub fn revoke_all(&mut self) -> usize {
        std::mem::take(&mut self.trusted).len()
    }

    pub fn save(&self, home: &Path) -> Result<(), FileError> {
        let write = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(home)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.as_file().sync_all()?;
            Ok(file.persist(Self::path(home)).map(drop)?)
        };
        write().map_err(|error| {
            FileError(format!(
                "{}: cannot be written: {error}",
                Self::path(home).display()
            ))
        })
    }
}
