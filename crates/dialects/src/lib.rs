//! Runs the hook files of other tools, such as Claude Code, Codex and Cursor, without converting
//! them. Not stable API.
//!
//! A [`Dialect`] translates between one tool's format and the neutral events of `lanegate-hooks`.
//! Reading a file, matching, trust and running a handler are shared by all dialects. A profile's
//! [`HookFiles`] are what the registry consults.

mod dialect;
#[cfg(test)]
mod fuzzing;
mod imported;

pub use dialect::{DIALECTS, Dialect};
pub use imported::{
    FileError, Handler, HookFile, HookFiles, Installed, Site, State, Trust, TrustFile,
};
