//! Reading a file that a person has written.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

const MAX_BYTES: u64 = 4 << 20;

/// Reads a text file, or returns `None` if there is no such file. An error is worded to follow the
/// file's path.
pub fn read(path: &Path) -> Result<Option<String>, String> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(format!("cannot be read: {error}")),
        Ok(size) if size as u64 > MAX_BYTES => return Err("is over the limit of 4 MiB".to_owned()),
        Ok(_) => {}
    }
    decode(&bytes).map(|text| Some(without_lone_crs(&text)))
}

/// Some editors end a line with a CR alone, which neither `str::lines` nor TOML takes for an end.
fn without_lone_crs(text: &str) -> String {
    let lines: Vec<_> = text
        .split("\r\n")
        .map(|line| line.replace('\r', "\n"))
        .collect();
    lines.join("\r\n")
}

/// Decodes UTF-8, or UTF-16 with a byte order mark, as editors save them.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    if !had_errors {
        return Ok(text.into_owned());
    }
    let valid_start = text
        .split(char::REPLACEMENT_CHARACTER)
        .next()
        .unwrap_or_default();
    let line = 1 + valid_start.matches('\n').count();
    Err(format!("line {line} is not UTF-8. Save the file as UTF-8"))
}
