//! The file that `transcript_path` names: a conversation's text, as lines of JSON in Claude Code's form.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use lanegate_core::{Context, Entry, Role};
use lanegate_hooks::Conversation;
use serde_json::json;

const MAX_ENTRIES: usize = 1000;
/// The store has the transcript, so a file is needed only while hooks run.
const KEEP: Duration = Duration::from_secs(24 * 3600);
const WRITES_BETWEEN_SWEEPS: u32 = 200;

static WRITES: AtomicU32 = AtomicU32::new(0);

/// Brings it up to date, unless nothing has been `said` since.
pub(super) async fn write(
    home: &Path,
    conversation: &Conversation,
    said: &[Entry],
    context: &Context,
) -> io::Result<PathBuf> {
    let (folder, id) = (home.join("transcripts"), conversation.session_id.clone());
    let (path, mut written) = (
        folder.join(format!("{id}.jsonl")),
        conversation.written.lock().await,
    );
    if *written == Some(said.len()) {
        return Ok(path);
    }
    let mut entries = context
        .transcript(&id, MAX_ENTRIES)
        .await
        .unwrap_or_default();
    entries.extend_from_slice(said);
    let target = path.clone();
    let save = move || -> io::Result<()> {
        std::fs::create_dir_all(&folder)?;
        let line = |entry: &Entry| {
            let (role, text) = (entry.role().to_string(), entry.content());
            let content = if entry.role() == Role::User {
                json!(text)
            } else {
                json!([{ "type": "text", "text": text }])
            };
            format!(
                "{}\n",
                json!({ "type": role, "sessionId": id, "message": { "role": role, "content": content } })
            )
        };
        // A hook in the background may be reading the last one.
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(String::from_iter(entries.iter().map(line)).as_bytes())?;
        file.persist(target)?;
        if WRITES
            .fetch_add(1, Ordering::Relaxed)
            .is_multiple_of(WRITES_BETWEEN_SWEEPS)
        {
            let is_old = |file: &PathBuf| {
                file.metadata()
                    .and_then(|it| it.modified())
                    .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEEP))
            };
            folder
                .read_dir()?
                .flatten()
                .map(|file| file.path())
                .filter(is_old)
                .for_each(|file| drop(std::fs::remove_file(file)));
        }
        Ok(())
    };
    tokio::task::spawn_blocking(save).await??;
    *written = Some(said.len());
    Ok(path)
}
