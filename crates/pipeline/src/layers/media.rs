//! Downloads an admitted message's files, and notifies the chat of any that the agent could not
//! read.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{
    Account, Attachment, Download, FetchError, MessageEvent, Outcome, Reply, SendKind,
};
use lanegate_util::plain_file_name;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::request::Job;
use crate::stage::{Decision, Next, Stage};
use crate::{Admitted, Notice, Profile, Response, Services};

const MAX_FILES: usize = 20;
/// A model gets all of a message's files in one request.
const MAX_BYTES_IN_MESSAGE: usize = 50 << 20;
/// Each download is held in memory until it is complete.
const DOWNLOADS_AT_ONCE: usize = 4;
const DEADLINE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct Media {
    /// By account, so that a slow platform holds up no other.
    downloads: Mutex<HashMap<Account, Arc<Semaphore>>>,
}

impl Stage for Media {
    type In = Admitted;
    type Out = Admitted;

    async fn run(&self, mut admitted: Admitted, next: impl Next<Admitted>) -> Decision {
        let job = admitted.request.job.clone();
        let message = admitted.request.message.clone();
        if message.all_attachments().next().is_none() {
            return next.run(admitted).await;
        }
        let results = self.fetch_all(&job, &message).await;
        let attachments = results
            .iter()
            .zip(message.all_attachments())
            .map(|(result, given)| result.as_ref().unwrap_or(given).clone());
        admitted.request.message = message.clone().with_attachments(attachments.collect());

        let response = next.run(admitted).await?;
        // A plugin that handles a message speaks for itself.
        if !matches!(response.outcome, Outcome::Replied | Outcome::Withheld) {
            return Ok(response);
        }
        let settings = &job.services.settings;
        let profile = settings.profile(&job.hook_context.profile);
        let mut lines = Vec::new();
        // The sender did not choose to send a quoted message's files, so those get no notice.
        for (result, given) in results.iter().zip(message.attachments()) {
            let notice = match result {
                Ok(fetched) if was_read(fetched, profile, &response) => continue,
                Ok(_) => Notice::FileUnreadable,
                Err(FetchError::TooLarge) => Notice::FileTooLarge,
                Err(_) => Notice::FileNotFetched,
            };
            lines.push(settings.notices.fill(
                notice,
                &[("name", &title(given)), ("limit", &settings.media.max_mib)],
            ));
        }
        Ok(response.saying(SendKind::Notice, Reply::plain(lines.join("\n"))))
    }
}

impl Media {
    /// Made on first use, because a reload can add an account.
    fn downloads_of(&self, account: &Account) -> Arc<Semaphore> {
        let mut downloads = self.downloads.lock();
        let entry = downloads.entry(account.clone());
        entry
            .or_insert_with(|| Arc::new(Semaphore::new(DOWNLOADS_AT_ONCE)))
            .clone()
    }

    /// Fetches the attachments in order, and returns one result for each.
    async fn fetch_all(
        &self,
        job: &Job,
        message: &MessageEvent,
    ) -> Vec<Result<Attachment, FetchError>> {
        let max_bytes = job.services.settings.media.max_bytes();
        let mut room = max_bytes.max(MAX_BYTES_IN_MESSAGE);
        let mut results = Vec::new();
        for (number, attachment) in (1..).zip(message.all_attachments()) {
            let mut step = job.step("media");
            let limit = room.min(max_bytes);
            let result = self
                .fetch(&job.services, message, attachment, number, limit)
                .await;
            match &result {
                Ok(fetched) if fetched.path().is_some() => {
                    let size = fetched.size().unwrap_or(0);
                    room -= size as usize;
                    step.end_with("fetched", format_args!("{}, {size} bytes", title(fetched)));
                }
                Ok(unfetched) => step.end_with("no file", title(unfetched)),
                Err(error) => step.end_with(
                    "not fetched",
                    format_args!("{}: {error}", title(attachment)),
                ),
            }
            results.push(result);
        }
        results
    }

    /// The attachment with its path, or as it is if there is nothing to fetch.
    async fn fetch(
        &self,
        services: &Services,
        message: &MessageEvent,
        attachment: &Attachment,
        number: usize,
        max_bytes: usize,
    ) -> Result<Attachment, FetchError> {
        let account = message.source().account();
        let adapter = services.post.adapter(account);
        let files = adapter.as_ref().and_then(|adapter| adapter.files());
        let (Some(files), Some(_)) = (files, attachment.reference()) else {
            return Ok(attachment.clone());
        };
        if attachment.size() > Some(max_bytes as u64) {
            return Err(FetchError::TooLarge);
        }
        if number > MAX_FILES {
            return Err(FetchError::Failed(format!(
                "a message may have at most {MAX_FILES} files"
            )));
        }

        let _permit = self.downloads_of(account).acquire_owned().await;
        let mut download = Download::new(max_bytes);
        let too_slow = |_| FetchError::Failed(format!("timed out after {} s", DEADLINE.as_secs()));
        timeout(DEADLINE, files.fetch(attachment, &mut download))
            .await
            .map_err(too_slow)??;
        let name = format!(
            "{}-{number}-{}",
            message.inbox_id(),
            plain_file_name(title(attachment))
        );
        let bytes = download.into_bytes();
        let path = Self::save(&services.settings.media.folder, &name, &bytes)
            .await
            .map_err(|error| FetchError::Failed(format!("it cannot be stored: {error}")))?;
        // Platforms give no type for most source files.
        let is_text = attachment.media_type() == "application/octet-stream"
            && !bytes.contains(&0)
            && str::from_utf8(&bytes).is_ok();
        let typed = if is_text {
            attachment.clone().with_media_type("text/plain")
        } else {
            attachment.clone()
        };
        Ok(typed.stored_at(path, bytes.len()))
    }

    /// Writes a file that only the owner can read. It is not synced, because a replay fetches it
    /// again.
    async fn save(folder: &Path, name: &str, bytes: &[u8]) -> std::io::Result<PathBuf> {
        let mut folders = tokio::fs::DirBuilder::new();
        let mut options = tokio::fs::OpenOptions::new();
        #[cfg(unix)]
        {
            folders.mode(0o700);
            options.mode(0o600);
        }
        folders.recursive(true).create(folder).await?;
        let path = folder.join(name);
        let mut file = options
            .create(true)
            .write(true)
            .truncate(true)
            .open(&path)
            .await?;
        file.write_all(bytes).await?;
        file.flush().await?;
        Ok(path)
    }
}

/// Whether the agent got the attachment, as a description or as a file.
fn was_read(attachment: &Attachment, profile: &Profile, response: &Response) -> bool {
    attachment.description().is_some()
        || (attachment.path().is_some()
            && profile.agent.reads(attachment)
            && !response.has_files_unread)
}

fn title(attachment: &Attachment) -> &str {
    attachment.name().unwrap_or(attachment.kind())
}
