//! Input without a line editor, from a pipe or a simple terminal.

use std::io::{self, BufRead, Read};

use lanegate_assembly::error::{Result, refuse};
use tokio::sync::mpsc;

use super::{Lines, MAX_LINE_BYTES, Typed};

/// Reads stdin on a thread of its own, because a read cannot be cancelled and would delay the exit.
pub(super) fn read_lines() -> Lines {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        for number in 1.. {
            let Some(line) = read_line(number).transpose() else {
                return;
            };
            if sender.blocking_send(line.map(Typed::Line)).is_err() {
                return;
            }
        }
    });
    receiver
}

/// Returns `None` at the end of the input.
fn read_line(number: u64) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    let mut input = io::stdin().lock().take(MAX_LINE_BYTES + 1);
    let size = input.read_until(b'\n', &mut bytes)?;
    if size == 0 {
        return Ok(None);
    }
    if size as u64 > MAX_LINE_BYTES {
        return refuse(format!("line {number} is over the limit of 1 MiB"));
    }
    match String::from_utf8(bytes) {
        Ok(line) => Ok(Some(line)),
        Err(_) => refuse(format!("line {number} of the input is not UTF-8")),
    }
}
