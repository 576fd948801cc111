//! Takes in all the files of one message, within the limits for a message and an account.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use lanegate_core::host::{EndStep, Meter};
use lanegate_core::{Account, Attachment, FetchError, Files, MessageEvent};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::download::{Fetch, NotStored};
use crate::folder::{Folder, SaveError};
use crate::{Transcriber, speech};

const MAX_FILES: usize = 20;
/// A model gets all of a message's files in one request.
const MAX_BYTES_IN_MESSAGE: usize = 50 << 20;
/// Each download is held in memory until it is complete.
const DOWNLOADS_AT_ONCE: usize = 4;

/// Takes in the files of every message.
#[derive(Default)]
pub struct Intake {
    /// By account, so that a slow platform holds up no other.
    permits: Mutex<HashMap<Account, Arc<Semaphore>>>,
    folder: Arc<tokio::sync::Mutex<Folder>>,
}

/// What is needed to take in one message's files.
pub struct Context<'a> {
    /// `None` if the message's adapter cannot download files.
    pub files: Option<&'a dyn Files>,
    pub folder: &'a Path,
    /// The size limit of one file.
    pub max_bytes: usize,
    /// The size limit of the whole folder.
    pub quota_bytes: u64,
    pub transcriber: Option<&'a dyn Transcriber>,
    /// Records the requests for transcriptions.
    pub meter: &'a dyn Meter,
    /// Begins a line for the named stage in the message's `lanegate why`.
    pub step: &'a (dyn Fn(&str) -> EndStep + Sync),
}

/// A message with its files on disk, and with the words of its voice notes.
pub struct Received {
    pub message: MessageEvent,
    /// One entry for each of [`MessageEvent::all_attachments`].
    pub problems: Vec<Option<Problem>>,
}

/// What went wrong with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    TooLarge,
    NotFetched,
    NoRoom,
    NotTranscribed,
}

impl Intake {
    /// Fetches the message's files in order, and then transcribes its voice notes.
    pub async fn receive(&self, mut message: MessageEvent, context: &Context<'_>) -> Received {
        let mut attachments: Vec<_> = message.all_attachments().cloned().collect();
        let mut problems = self.fetch_all(&message, &mut attachments, context).await;
        for (index, attachment) in attachments.iter_mut().enumerate() {
            if attachment.kind() == "voice"
                && attachment.path().is_some()
                && let Some(transcriber) = context.transcriber
            {
                match transcribe(transcriber, attachment, context).await {
                    Some(words) => message = message.with_speech(index, &words),
                    None => problems[index] = Some(Problem::NotTranscribed),
                }
            }
        }
        Received {
            message: message.with_attachments(attachments),
            problems,
        }
    }

    /// Fetches the files again that the message had on disk, and that are gone. They may have
    /// expired while its turn waited, or be on another node.
    pub async fn restore(&self, message: MessageEvent, context: &Context<'_>) -> MessageEvent {
        let Some(files) = context.files else {
            return message;
        };
        let permits = self.permits_of(message.source().account());
        let mut attachments: Vec<_> = message.all_attachments().cloned().collect();
        for (index, attachment) in attachments.iter_mut().enumerate() {
            let Some(path) = attachment.path() else {
                continue;
            };
            if tokio::fs::try_exists(path).await.unwrap_or(false) {
                continue;
            }
            let end_step = (context.step)("media");
            let fetch = Fetch {
                context,
                files,
                permits: &permits,
                folder: &self.folder,
                max_bytes: context.max_bytes,
                prefix: prefix(&message, index),
            };
            match fetch.run(attachment).await {
                Ok(()) => end_step("fetched again", title(attachment)),
                Err(error) => end_step("not fetched", &format!("{}: {error}", title(attachment))),
            }
        }
        message.with_attachments(attachments)
    }

    async fn fetch_all(
        &self,
        message: &MessageEvent,
        attachments: &mut [Attachment],
        context: &Context<'_>,
    ) -> Vec<Option<Problem>> {
        let permits = self.permits_of(message.source().account());
        let mut room = context.max_bytes.max(MAX_BYTES_IN_MESSAGE);
        let mut problems = vec![None; attachments.len()];
        for (index, attachment) in attachments.iter_mut().enumerate() {
            let end_step = (context.step)("media");
            let (Some(files), Some(_)) = (context.files, attachment.reference()) else {
                end_step("no file", title(attachment));
                continue;
            };
            let fetch = Fetch {
                context,
                files,
                permits: &permits,
                folder: &self.folder,
                max_bytes: room.min(context.max_bytes),
                prefix: prefix(message, index),
            };
            let result = if attachment.size() > Some(fetch.max_bytes as u64) {
                Err(FetchError::TooLarge.into())
            } else if index >= MAX_FILES {
                let reason = format!("a message may have at most {MAX_FILES} files");
                Err(FetchError::Failed(reason).into())
            } else {
                fetch.run(attachment).await
            };

            let name = title(attachment);
            if let Err(error) = result {
                end_step("not fetched", &format!("{name}: {error}"));
                problems[index] = Some(match error {
                    NotStored::Fetch(FetchError::TooLarge) => Problem::TooLarge,
                    NotStored::Save(SaveError::OverQuota | SaveError::DiskFull) => {
                        tracing::warn!("a file is refused: {error}");
                        Problem::NoRoom
                    }
                    _ => Problem::NotFetched,
                });
                continue;
            }
            let size = attachment.size().unwrap_or(0);
            let media_type = attachment.media_type();
            room -= size as usize;
            end_step("fetched", &format!("{name}, {size} bytes, {media_type}"));
        }
        problems
    }

    /// Made on first use, because a reload can add an account.
    fn permits_of(&self, account: &Account) -> Arc<Semaphore> {
        let mut permits = self.permits.lock();
        permits
            .entry(account.clone())
            .or_insert_with(|| Arc::new(Semaphore::new(DOWNLOADS_AT_ONCE)))
            .clone()
    }
}

/// Begins the name of a message's file on disk.
fn prefix(message: &MessageEvent, index: usize) -> String {
    format!("{}-{}", message.inbox_id(), index + 1)
}

/// Returns the note's words. Its description tells the agent how that went.
async fn transcribe(
    transcriber: &dyn Transcriber,
    note: &mut Attachment,
    context: &Context<'_>,
) -> Option<String> {
    let end_step = (context.step)("transcription");
    let result = speech::transcribe(transcriber, note, context).await;
    let name = title(note);
    let description = match &result {
        Ok(words) => {
            let length = words.chars().count();
            end_step("transcribed", &format!("{name}, {length} characters"));
            "it has been transcribed"
        }
        Err(error) => {
            end_step("not transcribed", &format!("{name}: {error}"));
            "it could not be transcribed"
        }
    };
    *note = note.clone().with_description(description);
    result.ok()
}

/// What to call an attachment in a notice or in `lanegate why`.
pub fn title(attachment: &Attachment) -> &str {
    attachment.name().unwrap_or(attachment.kind())
}
