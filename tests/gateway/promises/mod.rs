//! The two promises to users: programs keep working, and stored data opens. `tests/promises` holds what is promised.

mod format_2;
mod stored;
mod surface;

use std::path::PathBuf;

fn promised(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/promises", name]
        .iter()
        .collect()
}
