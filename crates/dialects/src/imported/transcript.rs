//! Writes the file that `transcript_path` names: a conversation's text as JSON lines, in Claude
//! Code's format.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use lanegate_core::{Context, Entry, Role, SessionId};
use lanegate_hooks::Conversation;
use serde_json::json;

const MAX_ENTRIES: usize = 1000;
/// Older files are deleted. The store has the transcript, so a file is needed only while hooks run.
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);
const WRITES_BETWEEN_CLEANUPS: u32 = 200;

static WRITES: AtomicU32 = AtomicU32::new(0);

/// Brings the conversation's file up to date, and returns its path. `unstored` holds the entries
/// of the current turn, which the store does not have yet.
pub(super) async fn write(
    home: &Path,
    conversation: &Conversation,
    unstored: &[Entry],
    context: &Context,
) -> io::Result<PathBuf> {
    let session_id = conversation.session_id.clone();
    let folder = home.join("transcripts");
    let path = folder.join(format!("{session_id}.jsonl"));
    let mut written = conversation.written.lock().await;
    if *written == Some(unstored.len()) {
        return Ok(path);
    }
    let mut entries = context
        .transcript(&session_id, MAX_ENTRIES)
        .await
        .unwrap_or_default();
    entries.extend_from_slice(unstored);

    let target = path.clone();
    tokio::task::spawn_blocking(move || {
        let text: String = entries
            .iter()
            .map(|entry| json_line(entry, &session_id))
            .collect();
        save(&folder, &target, &text)
    })
    .await??;
    *written = Some(unstored.len());
    Ok(path)
}

fn json_line(entry: &Entry, session_id: &SessionId) -> String {
    let role = entry.role().to_string();
    let content = if entry.role() == Role::User {
        json!(entry.content())
    } else {
        json!([{ "type": "text", "text": entry.content() }])
    };
    let line = json!({
        "type": role,
        "sessionId": session_id,
        "message": { "role": role, "content": content },
    });
    format!("{line}\n")
}

fn save(folder: &Path, path: &Path, text: &str) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    // Replace the file in one step, because a background hook may be reading it.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;

    let earlier_writes = WRITES.fetch_add(1, Ordering::Relaxed);
    if earlier_writes.is_multiple_of(WRITES_BETWEEN_CLEANUPS) {
        delete_old_files(folder)?;
    }
    Ok(())
}

fn delete_old_files(folder: &Path) -> io::Result<()> {
    for file in folder.read_dir()?.flatten() {
        let path = file.path();
        if age(&path).is_some_and(|age| age > MAX_AGE) {
            // If this fails, the next cleanup tries again.
            let _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}

fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}
