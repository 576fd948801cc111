//! Reads the text files that people write.

use std::path::Path;

use super::ConfigError;

/// Returns the text of a file, or `None` if it does not exist. An error names the file.
pub fn read(path: &Path) -> Result<Option<String>, ConfigError> {
    lanegate_hooks::text_file::read(path).map_err(|message| ConfigError {
        place: path.display().to_string(),
        message,
    })
}
