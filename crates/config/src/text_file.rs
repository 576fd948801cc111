use std::path::Path;

use super::ConfigError;

pub fn read(path: &Path) -> Result<Option<String>, ConfigError> {
    lanegate_hooks::text_file::read(path).map_err(|message| ConfigError {
        place: path.display().to_string(),
        message,
    })
}
