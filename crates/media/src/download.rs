//! Downloads one file, and stores it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{Attachment, Download, FetchError, Files};
use lanegate_util::plain_file_name;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use crate::folder::{Folder, SaveError};
use crate::retries::Retries;
use crate::{Context, media_type, title};

const RETRIES: u32 = 3;
/// For all of a file's attempts together, without the waits between them.
const DEADLINE: Duration = Duration::from_secs(120);

/// Why a file is not on disk.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotStored {
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error(transparent)]
    Save(#[from] SaveError),
}

/// The download of one file.
pub(crate) struct Fetch<'a> {
    pub(crate) context: &'a Context<'a>,
    pub(crate) files: &'a dyn Files,
    pub(crate) permits: &'a Semaphore,
    pub(crate) folder: &'a Arc<Mutex<Folder>>,
    pub(crate) max_bytes: usize,
    /// Begins the stored file's name, and makes it unique.
    pub(crate) prefix: String,
}

impl Fetch<'_> {
    /// Gives the attachment its path, size and real type. Even after an error, it may have gained
    /// a name.
    pub(crate) async fn run(&self, attachment: &mut Attachment) -> Result<(), NotStored> {
        let mut retries = Retries::at_most(RETRIES);
        let mut time_left = DEADLINE;
        loop {
            let error = match self.attempt(attachment, &mut time_left).await {
                Ok(()) => return Ok(()),
                Err(error) => error,
            };
            let NotStored::Fetch(FetchError::Transient { retry_after, .. }) = &error else {
                return Err(error);
            };
            let Some(wait) = retries.next_wait(*retry_after) else {
                return Err(error);
            };
            let end_step = (self.context.step)("media");
            end_step(
                "retried",
                &format!("{}, after {wait:?}: {error}", title(attachment)),
            );
            sleep(wait).await;
        }
    }

    /// Holds a permit for as long as the file is in memory.
    async fn attempt(
        &self,
        attachment: &mut Attachment,
        time_left: &mut Duration,
    ) -> Result<(), NotStored> {
        let _permit = self.permits.acquire().await;
        let mut download = Download::new(self.max_bytes);
        let began = Instant::now();
        let result = timeout(*time_left, self.files.fetch(attachment, &mut download)).await;
        *time_left = time_left.saturating_sub(began.elapsed());
        if let Some(name) = download.name() {
            *attachment = attachment.clone().with_name(name);
        }
        let too_slow = |_| FetchError::Failed(format!("timed out after {} s", DEADLINE.as_secs()));
        result.map_err(too_slow)??;

        let bytes = download.into_bytes();
        let size = bytes.len();
        let real_type = media_type::identify(&bytes, attachment.media_type()).to_owned();
        let name = format!("{}-{}", self.prefix, plain_file_name(title(attachment)));
        let path = self.context.folder.join(name);
        self.save(path.clone(), bytes).await?;
        *attachment = attachment
            .clone()
            .with_media_type(&real_type)
            .stored_at(path, size);
        Ok(())
    }

    /// Files are saved one at a time, so that two cannot count on the same room.
    async fn save(&self, path: PathBuf, bytes: Vec<u8>) -> Result<(), SaveError> {
        let quota = self.context.quota_bytes;
        let mut folder = self.folder.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || folder.save(&path, &bytes, quota))
            .await
            .map_err(std::io::Error::from)?
    }
}
