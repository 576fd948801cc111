//! Fetches an admitted message's files, and tells the chat of any that the agent did not get to read.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lanegate_core::{
    Account, Attachment, Download, FetchError, MessageEvent, Outcome, Reply, SendKind,
};
use lanegate_util::plain_file_name;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::stage::{Decision, Next, Stage};
use crate::{Admitted, Notice, Services, Settings};

const MAX_FILES: usize = 20;
/// A model gets all of a message's files in one request.
const MAX_BYTES_IN_MESSAGE: usize = 50 << 20;
/// Each is held in memory until it is whole.
const DOWNLOADS_AT_ONCE: usize = 4;
const DEADLINE: Duration = Duration::from_secs(120);

pub(crate) struct Media {
    /// By account, so that a slow platform holds up no other.
    downloads: HashMap<Account, Semaphore>,
}

impl Stage for Media {
    type In = Admitted;
    type Out = Admitted;

    async fn run(&self, mut admitted: Admitted, next: impl Next<Admitted>) -> Decision {
        let (job, message) = (
            admitted.request.job.clone(),
            admitted.request.message.clone(),
        );
        if message.attachments().is_empty() {
            return next.run(admitted).await;
        }
        let max_bytes = job.services.settings.media.max_bytes();
        let (mut results, mut room) = (Vec::new(), max_bytes.max(MAX_BYTES_IN_MESSAGE));
        for (number, attachment) in (1..).zip(message.attachments()) {
            let mut step = job.step("media");
            let result = self
                .fetch(
                    &job.services,
                    &message,
                    attachment,
                    number,
                    room.min(max_bytes),
                )
                .await;
            room -= result
                .as_ref()
                .ok()
                .filter(|it| it.path().is_some())
                .and_then(Attachment::size)
                .unwrap_or(0) as usize;
            match &result {
                Ok(it) if it.path().is_some() => step.end_with(
                    "fetched",
                    format_args!("{}, {} bytes", title(it), it.size().unwrap_or(0)),
                ),
                Ok(it) => step.end_with("no file", title(it)),
                Err(error) => step.end_with(
                    "not fetched",
                    format_args!("{}: {error}", title(attachment)),
                ),
            }
            results.push(result);
        }
        let attachments = results
            .iter()
            .zip(message.attachments())
            .map(|(result, given)| result.as_ref().unwrap_or(given).clone());
        admitted.request.message = message.clone().with_attachments(attachments.collect());

        let response = next.run(admitted).await?;
        // A plugin that handles a message speaks for itself.
        if !matches!(response.outcome, Outcome::Replied | Outcome::Withheld) {
            return Ok(response);
        }
        let settings = &job.services.settings;
        let agent = &settings.profile(&job.occasion.profile).agent;
        let unread = results
            .iter()
            .zip(message.attachments())
            .filter_map(|(result, given)| {
                let notice = match result {
                    Ok(it) if it.description().is_some() => return None,
                    Ok(it)
                        if it.path().is_some() && agent.reads(it) && !response.has_files_unread =>
                    {
                        return None;
                    }
                    Ok(_) => Notice::FileUnreadable,
                    Err(FetchError::TooLarge) => Notice::FileTooLarge,
                    Err(_) => Notice::FileNotFetched,
                };
                Some(settings.notices.fill(
                    notice,
                    &[("name", &title(given)), ("limit", &settings.media.max_mib)],
                ))
            });
        let lines: Vec<_> = unread.collect();
        Ok(response.saying(SendKind::Notice, Reply::plain(lines.join("\n"))))
    }
}

impl Media {
    pub(crate) fn new(settings: &Settings) -> Self {
        let accounts = settings.policies.keys();
        let downloads = accounts
            .map(|account| (account.clone(), Semaphore::new(DOWNLOADS_AT_ONCE)))
            .collect();
        Self { downloads }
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
        let files = services
            .post
            .adapter(account)
            .and_then(|adapter| adapter.files());
        let (Some(files), Some(downloads), Some(_)) =
            (files, self.downloads.get(account), attachment.reference())
        else {
            return Ok(attachment.clone());
        };
        if attachment.size() > Some(max_bytes as u64) {
            return Err(FetchError::TooLarge);
        }
        if number > MAX_FILES {
            return Err(FetchError::Failed(format!(
                "a message may have {MAX_FILES} files"
            )));
        }

        let (_permit, mut download) = (downloads.acquire().await, Download::new(max_bytes));
        let too_slow = |_| FetchError::Failed(format!("it took over {} s", DEADLINE.as_secs()));
        timeout(DEADLINE, files.fetch(attachment, &mut download))
            .await
            .map_err(too_slow)??;
        let (name, bytes) = (
            format!(
                "{}-{number}-{}",
                message.inbox_id(),
                plain_file_name(title(attachment))
            ),
            download.into_bytes(),
        );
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

    /// It needs no sync, because a replay fetches it again.
    async fn save(folder: &Path, name: &str, bytes: &[u8]) -> std::io::Result<PathBuf> {
        let (mut folders, mut options) =
            (tokio::fs::DirBuilder::new(), tokio::fs::OpenOptions::new());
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
        file.flush().await.map(|()| path)
    }
}

fn title(attachment: &Attachment) -> &str {
    attachment.name().unwrap_or(attachment.kind())
}
