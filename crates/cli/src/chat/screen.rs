//! The console's adapter on a terminal. It prints above the line that is being typed.

use std::io::{self, Write};
use std::sync::OnceLock;

use anstyle::Style;
use lanegate_assembly::console::{Console, printable};
use lanegate_core::{
    Account, Adapter, AdapterError, Attachment, Download, FetchError, Files, Inbox, LocalTerminal,
    Outbound, Receipt, Secret, SendError, SendKind, SessionId, SessionKey, async_trait,
};
use lanegate_store::Store;
use parking_lot::Mutex;
use rustyline::ExternalPrinter;
use tokio::sync::oneshot;

use super::{attach, markdown};

const DIM: Style = Style::new().dimmed();

pub(super) struct Screen {
    console: Console,
    store: Store,
    has_styles: bool,
    /// Set while the line editor runs.
    printer: Mutex<Option<Box<dyn ExternalPrinter + Send>>>,
    session_key: OnceLock<SessionKey>,
    /// The conversation that the last line belongs to.
    session_id: Mutex<Option<SessionId>>,
    /// Set from a request for a password until the person ends the line, even if the request has
    /// ended before. So a password that comes too late cannot become a message.
    password: Mutex<Option<oneshot::Sender<Option<Secret>>>>,
}

impl Screen {
    pub(super) fn new(console: Console, store: Store) -> Self {
        Self {
            console,
            store,
            has_styles: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            printer: Mutex::default(),
            session_key: OnceLock::new(),
            session_id: Mutex::default(),
            password: Mutex::default(),
        }
    }

    /// From now on, a rule marks the start of each later conversation under this key.
    pub(super) async fn follow(&self, key: SessionKey) {
        let _ = self.session_key.set(key);
        self.is_new_session().await;
    }

    pub(super) fn set_printer(&self, printer: Option<Box<dyn ExternalPrinter + Send>>) {
        *self.printer.lock() = printer;
    }

    pub(super) fn wants_password(&self) -> bool {
        self.password.lock().is_some()
    }

    /// Ends a request for a password with the line that was typed. An empty one declines.
    pub(super) fn give_password(&self, line: String) {
        let Some(request) = self.password.lock().take() else {
            return;
        };
        let password = (!line.is_empty()).then(|| Secret::new(line));
        if request.send(password).is_err() {
            self.show_notice("The password is no longer needed, so that line was discarded.");
        }
    }

    /// Shows the gateway's own words, apart from the agent's.
    pub(super) fn show_notice(&self, text: &str) {
        let dim = if self.has_styles { DIM } else { Style::new() };
        let mut shown = String::new();
        for line in printable(text).trim_end().lines() {
            shown += &format!("{dim}· {line}{dim:#}\n");
        }
        self.print(shown);
    }

    fn print(&self, text: String) {
        // The editor takes one text at a time, and a stopped terminal takes none.
        tokio::task::block_in_place(|| match &mut *self.printer.lock() {
            Some(printer) => drop(printer.print(text)),
            None => drop(io::stdout().write_all(text.as_bytes())),
        });
    }

    async fn is_new_session(&self) -> bool {
        let Some(key) = self.session_key.get() else {
            return false;
        };
        let Ok(Some(session)) = self.store.session(key.clone()).await else {
            return false;
        };
        let earlier = self.session_id.lock().replace(session.id.clone());
        earlier.is_some_and(|earlier| earlier != session.id)
    }
}

/// Changes the mark with which the gateway's own lines begin, so that the agent cannot forge one.
fn unlike_notices(reply: &str) -> String {
    reply.trim_end().replace("· ", "∙ ")
}

#[async_trait]
impl Adapter for Screen {
    fn account(&self) -> Account {
        self.console.account()
    }

    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        self.console.receive(inbox).await
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        if self.is_new_session().await {
            self.print(format!("\n{}\n", "─".repeat(40)));
        }
        let text = printable(message.text());
        let text = if message.is_plain() {
            text
        } else {
            markdown::render(&text, self.has_styles && message.kind() == SendKind::Reply)
        };
        match message.kind() {
            SendKind::Reply => self.print(format!("{}\n\n", unlike_notices(&text))),
            _ => self.show_notice(&text),
        }
        Ok(Receipt::default())
    }

    fn files(&self) -> Option<&dyn Files> {
        Some(self)
    }

    fn local_terminal(&self) -> Option<&dyn LocalTerminal> {
        Some(self)
    }
}

#[async_trait]
impl Files for Screen {
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        attach::read(attachment, into).await
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        let saved = self.console.save(message, name, content).await;
        self.show_notice(&saved.map_err(|error| SendError::Rejected(error.to_string()))?);
        Ok(Receipt::default())
    }
}

#[async_trait]
impl LocalTerminal for Screen {
    fn show_tool(&self, summary: &str) {
        self.show_notice(&format!("Running {summary}"));
    }

    async fn ask_password(&self, prompt: &str) -> Option<Secret> {
        if self.printer.lock().is_none() {
            return None;
        }
        let (sender, receiver) = oneshot::channel();
        *self.password.lock() = Some(sender);
        self.show_notice(&format!(
            "{prompt}\nType it below, where it is hidden. Ctrl-U clears the line, and an empty line declines."
        ));
        receiver.await.ok().flatten()
    }
}
