//! Downloads one file, and stores it.

use std::path::Path;
use std::time::Duration;

use lanegate_core::{Attachment, Download, FetchError, Files};
use lanegate_util::plain_file_name;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use crate::retries::Retries;
use crate::{Context, media_type, title};

const RETRIES: u32 = 3;
/// For all of a file's attempts together, without the waits between them.
const DEADLINE: Duration = Duration::from_secs(120);

/// The download of one file.
pub(crate) struct Fetch<'a> {
    pub(crate) context: &'a Context<'a>,
    pub(crate) files: &'a dyn Files,
    pub(crate) permits: &'a Semaphore,
    pub(crate) max_bytes: usize,
    /// Begins the stored file's name, and makes it unique.
    pub(crate) prefix: String,
}

impl Fetch<'_> {
    /// Gives the attachment its path, size and real type. Even after an error, it may have gained
    /// a name.
    pub(crate) async fn run(&self, attachment: &mut Attachment) -> Result<(), FetchError> {
        let mut retries = Retries::at_most(RETRIES);
        let mut time_left = DEADLINE;
        loop {
            let error = match self.attempt(attachment, &mut time_left).await {
                Ok(()) => return Ok(()),
                Err(error) => error,
            };
            let FetchError::Transient { retry_after, .. } = &error else {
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
    ) -> Result<(), FetchError> {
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
        let folder = self.context.folder;
        let name = format!("{}-{}", self.prefix, plain_file_name(title(attachment)));
        if let Err(error) = save(folder, &name, &bytes).await {
            return Err(FetchError::Failed(format!("it cannot be stored: {error}")));
        }
        let real_type = media_type::identify(&bytes, attachment.media_type());
        *attachment = attachment
            .clone()
            .with_media_type(real_type)
            .stored_at(folder.join(name), bytes.len());
        Ok(())
    }
}

/// Writes a file that only the owner can read. It is not synced, because a replay fetches it again.
async fn save(folder: &Path, name: &str, bytes: &[u8]) -> std::io::Result<()> {
    let mut folders = tokio::fs::DirBuilder::new();
    let mut options = tokio::fs::OpenOptions::new();
    #[cfg(unix)]
    {
        folders.mode(0o700);
        options.mode(0o600);
    }
    folders.recursive(true).create(folder).await?;
    options.create(true).write(true).truncate(true);
    let mut file = options.open(folder.join(name)).await?;
    file.write_all(bytes).await?;
    file.flush().await
}
