//! The files that a person attaches in the console.

use std::path::{Path, PathBuf};

use lanegate_config::in_users_home;
use lanegate_core::{Attachment, Download, FetchError};
use tokio::io::AsyncReadExt;

/// The attachment for a path as it was typed, or else why there is none.
pub(super) async fn describe(typed: &str, max_bytes: usize) -> Result<Attachment, String> {
    let typed = typed.trim();
    if typed.is_empty() {
        return Err("Name a file, as in /attach notes.txt".to_owned());
    }
    let failed = |reason: &dyn std::fmt::Display| format!("{typed} cannot be attached: {reason}.");
    let path = tokio::fs::canonicalize(path_of(typed)).await;
    let path = path.map_err(|error| failed(&error))?;
    let metadata = tokio::fs::metadata(&path)
        .await
        .map_err(|error| failed(&error))?;
    if !metadata.is_file() {
        return Err(failed(&"it is not a file"));
    }
    if metadata.len() > max_bytes as u64 {
        return Err(failed(&"it is larger than media.max_mib"));
    }
    // The gateway finds the real type in the file's bytes.
    Ok(Attachment::new("document")
        .with_name(&path.file_name().unwrap_or_default().to_string_lossy())
        .with_size(metadata.len())
        .with_reference(path.to_string_lossy()))
}

/// A terminal quotes the path of a file that is dragged into it, and so does completion.
fn path_of(typed: &str) -> PathBuf {
    let path = match shlex::split(typed).as_deref() {
        Some([word]) => word.clone(),
        _ => typed.to_owned(),
    };
    in_users_home(&path).unwrap_or_else(|| path.into())
}

pub(super) async fn read(attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
    let failed = |error: std::io::Error| FetchError::Failed(error.to_string());
    let path = Path::new(attachment.reference().unwrap_or_default());
    let mut file = tokio::fs::File::open(path).await.map_err(failed)?;
    let mut chunk = Vec::with_capacity(64 << 10);
    while file.read_buf(&mut chunk).await.map_err(failed)? > 0 {
        into.push(&chunk)?;
        chunk.clear();
    }
    Ok(())
}
