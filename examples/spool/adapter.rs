//! A platform that is two folders. Anything that can write a file can talk to the bot.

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

const POLL: Duration = Duration::from_millis(50);
const MAX_LENGTH: usize = 1000;

/// Reads `in/*.json` in the order of their names, and writes `out/*.json`.
pub(crate) struct Spool(pub(crate) PathBuf);

#[derive(Deserialize)]
struct Letter {
    user: String,
    /// Without one, it is a DM.
    room: Option<String>,
    text: String,
}

#[async_trait]
impl Adapter for Spool {
    fn account(&self) -> Account {
        Platform::new("spool").into()
    }

    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        let failing = |error: io::Error| {
            AdapterError::passing(format!("cannot use {}: {error}", self.0.display()))
        };
        loop {
            for path in letters(&self.0.join("in")).await.map_err(failing)? {
                inbox
                    .accept(self.read(&path, &fs::read(&path).await.map_err(failing)?))
                    .await?;
                // This is the acknowledgement. After a crash just before it, the gateway knows the copy by its id.
                fs::remove_file(&path).await.map_err(failing)?;
            }
            inbox.report(Health::Connected);
            tokio::time::sleep(POLL).await;
        }
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let (name, letter) = (
            format!("{:012}", message.id()),
            json!({ "to": message.route().chat_id(), "text": message.text() }),
        );
        let (folder, unsent) = (self.0.join("out"), |error: io::Error| {
            SendError::NotSent(error.to_string())
        });
        // A reader never sees half a file, and a second attempt replaces the first.
        fs::create_dir_all(&folder).await.map_err(unsent)?;
        fs::write(folder.join(&name), letter.to_string())
            .await
            .map_err(unsent)?;
        fs::rename(folder.join(&name), folder.join(format!("{name}.json")))
            .await
            .map_err(unsent)?;
        Ok(Receipt::new(name))
    }

    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        reply.split(MAX_LENGTH)
    }
}

impl Spool {
    fn read(&self, path: &Path, content: &[u8]) -> Batch {
        let (id, mut batch) = (
            path.file_stem().unwrap_or_default().to_string_lossy(),
            Batch::default(),
        );
        match serde_json::from_slice(content) {
            Ok(Letter { user, room, text }) => {
                let (chat_type, chat) =
                    room.map_or((ChatType::Dm, user.clone()), |room| (ChatType::Group, room));
                let source = SessionSource::new(self.account(), chat_type, chat).with_user(user);
                batch.push(Inbound::new(source, id, text).with_addressee(Addressee::Bot));
            }
            Err(_) => batch.pass_over(&id, None, "a file that is not JSON with a user and a text"),
        }
        batch
    }
}

pub(crate) async fn letters(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::create_dir_all(folder).await?;
    let (mut entries, mut paths) = (fs::read_dir(folder).await?, Vec::new());
    while let Some(entry) = entries.next_entry().await? {
        paths.extend(
            Some(entry.path()).filter(|path| path.extension().is_some_and(|it| it == "json")),
        );
    }
    paths.sort();
    Ok(paths)
}
