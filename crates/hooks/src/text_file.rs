//! Reading a file that a person has written.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

const MAX_BYTES: u64 = 4 << 20;

/// The text of a file as any editor saves it, or `None` if there is no such file. An error is to follow its path.
pub fn read(path: &Path) -> Result<Option<String>, String> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(format!("cannot be read: {error}")),
        Ok(size) if size as u64 > MAX_BYTES => return Err("is over the limit of 4 MiB".to_owned()),
        Ok(_) => {}
    }
    decode(&bytes).map(Some)
}

pub fn decode(bytes: &[u8]) -> Result<String, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let line = 1 + text
                .chars()
                .take_while(|&c| c != char::REPLACEMENT_CHARACTER)
                .filter(|&c| c == '\n')
                .count();
            Err(format!("line {line} is not UTF-8. Save the file as UTF-8"))
        }
    }
}
