//! What a turn leaves for later turns, and how they get its pictures back.

use std::collections::HashMap;

use lanegate_core::memory::{Memory, Picture};
use lanegate_core::{Attachment, Entry};
use lanegate_model::{File, MediaKind};
use serde_json::Value;

use super::journal::Position;
use super::work::LAST_STEP;

/// The most of earlier pictures in one request, whatever the budget. Providers limit both.
const MAX_PICTURES: usize = 20;
const MAX_PICTURE_BYTES: u64 = 10 << 20;

/// The pictures among `files`, and the tool calls in `journal`.
pub(super) fn of_turn(files: &[&Attachment], journal: &[Value]) -> Memory {
    let mut memory = Memory::default();
    for file in files {
        if MediaKind::of(file) == Some(MediaKind::Image)
            && let (Some(path), Some(size)) = (file.path(), file.size())
            // JSON cannot hold any other path.
            && path.to_str().is_some()
        {
            memory.pictures.push(Picture {
                path: path.to_owned(),
                media_type: file.media_type().to_owned(),
                size,
            });
        }
    }

    let position = Position::read(journal.to_vec()).unwrap_or_default();
    let unfinished = position.open.map(|step| step.close(None));
    for mut step in position.steps.into_iter().chain(unfinished) {
        // A later turn has steps of its own, and must not be told to call no more tools.
        if let Some(follow_up) = &step.follow_up
            && let Some(rest) = follow_up.strip_suffix(LAST_STEP)
        {
            step.follow_up = Some(rest.trim_end().to_owned()).filter(|rest| !rest.is_empty());
        }
        memory.steps.push(step.into());
    }
    memory
}

/// Reads the history's latest pictures, as far as their files are still here.
pub(super) async fn read_pictures(history: &[Entry]) -> HashMap<Picture, File> {
    let memories = history.iter().filter_map(Entry::memory);
    let newest_first = memories.flat_map(|memory| &memory.pictures).rev();
    let wanted: Vec<_> = newest_first.take(MAX_PICTURES).cloned().collect();
    if wanted.is_empty() {
        return HashMap::new();
    }
    let read = move || {
        let mut room = MAX_PICTURE_BYTES;
        let mut files = HashMap::new();
        for picture in wanted {
            if picture.size <= room
                && let Some(file) = File::read_picture(&picture)
            {
                room -= picture.size;
                files.insert(picture, file);
            }
        }
        files
    };
    tokio::task::spawn_blocking(read).await.unwrap_or_default()
}
