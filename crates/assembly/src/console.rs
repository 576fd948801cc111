//! The terminal as a platform.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use lanegate_core::{
    Account, Adapter, AdapterError, Attachment, ChatType, Download, FetchError, Files, Inbound,
    Inbox, Outbound, Platform, Receipt, SendError, SendKind, SessionSource, async_trait,
};
use lanegate_pipeline::{IdSet, Policy};
use tokio::io::{AsyncWrite, AsyncWriteExt};

const USER: &str = "local";

/// Whoever has the terminal has the home folder too, so that user is an admin.
pub fn policy() -> Policy {
    Policy {
        admins: IdSet::from_iter([USER]),
        ..Policy::default()
    }
}

/// A message with an id that no earlier run of this chat has used.
pub fn message(chat_id: &str, text: &str) -> Inbound {
    let id = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_micros();
    let source = SessionSource::new(Platform::CONSOLE, ChatType::Dm, chat_id).with_user(USER);
    Inbound::new(source, id.to_string(), text)
}

/// Prints replies on stdout, and all else on stderr.
#[derive(Clone)]
pub struct Console {
    /// With `-q`: the one message whose answer may reach stdout.
    pub question_id: Option<String>,
    /// Set when nobody reads the answers any more.
    pub is_closed: Arc<AtomicBool>,
    /// Where the files that the gateway sends are saved.
    pub folder: PathBuf,
}

#[async_trait]
impl Adapter for Console {
    fn account(&self) -> Account {
        Platform::CONSOLE.into()
    }

    /// The `chat` command reads the keyboard itself, since it also decides when to leave.
    async fn receive(&self, _: Inbox) -> Result<(), AdapterError> {
        Ok(())
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let was_asked =
            self.question_id.is_none() || self.question_id.as_deref() == message.in_reply_to();
        let printed = if message.kind() == SendKind::Reply && was_asked {
            let is_terminal = io::stdout().is_terminal();
            print(tokio::io::stdout(), is_terminal, message.text()).await
        } else {
            let is_terminal = io::stderr().is_terminal();
            print(tokio::io::stderr(), is_terminal, message.text()).await
        };
        if printed.is_err() {
            self.is_closed.store(true, Ordering::Relaxed);
        }
        receipt(printed)
    }

    fn files(&self) -> Option<&dyn Files> {
        Some(self)
    }
}

#[async_trait]
impl Files for Console {
    async fn fetch(&self, _: &Attachment, _: &mut Download) -> Result<(), FetchError> {
        Err(FetchError::Failed(
            "only a console on a terminal has attachments".to_owned(),
        ))
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        let show = async {
            let notice = self.save(message, name, content).await?;
            print(tokio::io::stderr(), true, &notice).await
        };
        receipt(show.await)
    }
}

impl Console {
    /// Saves a file that the gateway sends, and returns the line that says where.
    pub async fn save(&self, message: &Outbound, name: &str, content: &[u8]) -> io::Result<String> {
        let path = self.folder.join(format!("sent-{}-{name}", message.id()));
        tokio::fs::create_dir_all(&self.folder).await?;
        tokio::fs::write(&path, content).await?;
        Ok(format!("File: {}", path.display()))
    }
}

fn receipt(written: io::Result<()>) -> Result<Receipt, SendError> {
    match written {
        Ok(()) => Ok(Receipt::default()),
        Err(error) => Err(SendError::Rejected(error.to_string())),
    }
}

async fn print(
    mut stream: impl AsyncWrite + Unpin,
    is_terminal: bool,
    text: &str,
) -> io::Result<()> {
    let text = if is_terminal {
        printable(text)
    } else {
        text.to_owned()
    };
    stream
        .write_all(format!("{}\n", text.trim_end()).as_bytes())
        .await?;
    stream.flush().await
}

/// Removes the characters that could control a terminal or reorder its text.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| match c {
        '\n' | '\t' => false,
        // These change the direction of the text.
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        _ => c.is_control(),
    };
    text.replace(is_unsafe, "")
}
