//! Loads and runs the hook files that `hooks.import` lists. All dialects share this code.
//!
//! A [`HookFile`] is parsed into [`Handler`]s. Each handler, with its [`Site`] and its [`Trust`],
//! becomes an [`Installed`]. [`HookFiles`] holds all of those for one profile.

mod consult;
mod doctor;
mod file;
mod files;
mod group;
mod handler;
mod installed;
mod invoke;
mod registered;
mod scripts;
mod search;
mod site;
mod transcript;
mod tree;
mod trust;

pub use self::file::HookFile;
pub use self::files::HookFiles;
pub use self::handler::{Handler, State};
pub use self::installed::Installed;
pub use self::site::Site;
pub use self::trust::{Trust, TrustFile};

/// A hook file or the trust file cannot be used. The message begins with the file's path.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FileError(String);
