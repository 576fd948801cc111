//! A platform that is only two folders. Any program that can write a file can talk to the bot.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lanegate::{
    Account, Adapter, AdapterError, Addressee, Batch, ChatType, Chunk, Health, Inbound, Inbox,
    Outbound, Platform, Receipt, Reply, SendError, SessionSource, async_trait,
};
use serde::Deserialize;
use serde_json::json;
use tokio::fs;

const POLL_GAP: Duration = Duration::from_millis(50);
const MAX_LENGTH: usize = 1000;

/// Inside the given folder, reads `in/*.json` in the order of their names, and writes `out/*.json`.
pub(crate) struct Spool(pub(crate) PathBuf);

/// The content of a file in `in`.
#[derive(Deserialize)]
struct Letter {
    user: String,
    /// The group that it was written in. A letter without a room is a DM.
    room: Option<String>,
    text: String,
}

#[async_trait]
impl Adapter for Spool {
    fn account(&self) -> Account {
        Platform::new("spool").into()
    }

    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        let failed = |error: io::Error| {
            AdapterError::passing(format!("cannot use {}: {error}", self.0.display()))
        };
        loop {
            for path in letters(&self.0.join("in")).await.map_err(failed)? {
                let content = fs::read(&path).await.map_err(failed)?;
                inbox.accept(self.parse(&path, &content)).await?;
                // The file is removed only after the gateway has stored it. After a crash between
                // the two steps it is read again, and the gateway drops the duplicate by its id.
                fs::remove_file(&path).await.map_err(failed)?;
            }
            inbox.report(Health::Connected);
            tokio::time::sleep(POLL_GAP).await;
        }
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        // The id is the same for each attempt, so a retry replaces the file and makes no duplicate.
        let name = format!("{:012}", message.id());
        let letter = json!({ "to": message.route().chat_id(), "text": message.text() });
        match self.write(&name, &letter.to_string()).await {
            Ok(()) => Ok(Receipt::new(name)),
            Err(error) => Err(SendError::NotSent(error.to_string())),
        }
    }

    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        reply.split(MAX_LENGTH)
    }
}

impl Spool {
    /// Makes a message of a file, with the file's name as its id.
    fn parse(&self, path: &Path, content: &[u8]) -> Batch {
        let id = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut batch = Batch::default();
        let Ok(Letter { user, room, text }) = serde_json::from_slice(content) else {
            batch.pass_over(&id, None, "a file that is not JSON with a user and a text");
            return batch;
        };
        let chat = match room {
            Some(room) => SessionSource::new(self.account(), ChatType::Group, room),
            None => SessionSource::new(self.account(), ChatType::Dm, user.clone()),
        };
        let source = chat.with_user(user);
        batch.push(Inbound::new(source, id, text).with_addressee(Addressee::Bot));
        batch
    }

    /// Writes `out/NAME.json` under another name first, so that no reader sees half of it.
    async fn write(&self, name: &str, content: &str) -> io::Result<()> {
        let folder = self.0.join("out");
        let unfinished = folder.join(name);
        fs::create_dir_all(&folder).await?;
        fs::write(&unfinished, content).await?;
        fs::rename(&unfinished, folder.join(format!("{name}.json"))).await
    }
}

/// Lists the JSON files in `folder` by name, and creates the folder if it is missing.
pub(crate) async fn letters(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::create_dir_all(folder).await?;
    let mut entries = fs::read_dir(folder).await?;
    let mut paths = Vec::new();
    while let Some(entry) = entries.next_entry().await? {
        let path = entry.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "json")
        {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}
