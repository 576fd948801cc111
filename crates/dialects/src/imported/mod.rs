//! Other tools' hook files, read in place.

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

/// A hook file or the record of trust cannot be used. The text begins with its path.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FileError(String);
