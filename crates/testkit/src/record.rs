//! The record of the bot's calls and messages that every stand-in platform keeps.

use std::collections::HashMap;

use axum::response::Response;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::watch;

use crate::Posted;
use crate::server::{change, patiently, when};

/// What the bot has asked of a stand-in platform, and the faults planned for its next calls. Each
/// stand-in dereferences to its record.
///
/// If `LANEGATE_TESTKIT_CALLS` names a file, every call is appended to it as a line of JSON.
pub struct Record {
    platform: &'static str,
    pub(crate) log: watch::Sender<Log>,
}

#[derive(Default)]
pub(crate) struct Log {
    calls: Vec<(String, Value)>,
    faults: Vec<(String, Fault)>,
    pub(crate) posted: Vec<Posted>,
    /// Message ids and emoji.
    pub(crate) reactions: Vec<(String, String)>,
    /// What people have sent, by the path that serves it.
    pub(crate) files: HashMap<String, Vec<u8>>,
    downloads: usize,
}

impl Log {
    /// Removes and returns the first fault that is planned for this method.
    fn take_fault(&mut self, method: &str) -> Option<Fault> {
        let index = self
            .faults
            .iter()
            .position(|(name, _)| name.eq_ignore_ascii_case(method))?;
        let (_, fault) = self.faults.remove(index);
        Some(fault)
    }
}

/// What a call does instead of succeeding.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fault {
    /// An error with this HTTP status, and Telegram's description or another platform's error code.
    Refuse(u16, String),
    /// A 429 with this many seconds.
    RetryAfter(u32),
    /// Telegram's error for a group that has become this supergroup.
    Migrated(i64),
    /// No effect and no answer, as on a half-open connection.
    Stall,
    /// No effect, and the connection breaks.
    Reset,
    /// The call takes effect, and then the connection breaks.
    LoseAnswer,
}

impl Record {
    pub(crate) fn new(platform: &'static str) -> Self {
        Self {
            platform,
            log: watch::Sender::default(),
        }
    }

    /// Makes the next call of a method fail. Several faults for one method apply in order, one to a
    /// call.
    ///
    /// Methods are named like `sendMessage`, `chat.postMessage` and `POST /channels/N/messages`.
    /// [`FakeWhatsApp`](crate::FakeWhatsApp) and [`FakeTeams`](crate::FakeTeams) list theirs.
    pub fn fail_next(&self, method: &str, fault: Fault) {
        change(&self.log, |log| log.faults.push((method.to_owned(), fault)));
    }

    /// The bot's messages as they stand, oldest first.
    pub fn posted(&self) -> Vec<Posted> {
        self.log.borrow().posted.clone()
    }

    /// Waits for a message from the bot that contains `text`.
    pub async fn wait_for(&self, text: &str) -> Posted {
        let find = |log: &Log| {
            log.posted
                .iter()
                .find(|posted| posted.text.contains(text))
                .cloned()
        };
        patiently(
            &format!("a message with {text:?} on {}", self.platform),
            when(&self.log, find),
        )
        .await
    }

    /// Waits until a method has been called `times` times, and returns the parameters of all its
    /// calls.
    pub async fn called(&self, method: &str, times: usize) -> Vec<Value> {
        let find = |log: &Log| {
            let calls: Vec<_> = log
                .calls
                .iter()
                .filter(|(name, _)| name.eq_ignore_ascii_case(method))
                .map(|(_, parameters)| parameters.clone())
                .collect();
            (calls.len() >= times).then_some(calls)
        };
        patiently(&format!("{times} calls of {method}"), when(&self.log, find)).await
    }

    /// The bot's reactions to a message.
    pub fn reactions_to(&self, message_id: &str) -> Vec<String> {
        self.log
            .borrow()
            .reactions
            .iter()
            .filter(|(id, _)| id == message_id)
            .map(|(_, emoji)| emoji.clone())
            .collect()
    }

    /// How many files the bot has downloaded.
    pub fn downloads(&self) -> usize {
        self.log.borrow().downloads
    }

    /// Stores a file, and returns the name under which [`download`](Self::download) finds it.
    pub(crate) fn host(&self, content: &[u8]) -> String {
        change(&self.log, |log| {
            let name = format!("f{}", log.files.len());
            log.files.insert(name.clone(), content.to_vec());
            name
        })
    }

    pub(crate) fn download(&self, name: &str) -> Option<Vec<u8>> {
        change(&self.log, |log| {
            log.downloads += 1;
            log.files.get(name).cloned()
        })
    }

    pub(crate) fn post(&self, posted: Posted) {
        change(&self.log, |log| log.posted.push(posted));
    }

    /// Replaces a message. Returns whether there was one with that id in that chat.
    pub(crate) fn edit(&self, mut edited: Posted) -> bool {
        change(&self.log, |log| {
            let found = log
                .posted
                .iter_mut()
                .find(|posted| posted.id == edited.id && posted.chat_id == edited.chat_id);
            let Some(original) = found else {
                return false;
            };
            // A request to edit does not name the thread.
            edited.thread_id = original.thread_id.take();
            *original = edited;
            true
        })
    }

    /// Deletes one of the bot's messages, as a moderator may. Returns whether there was one.
    pub fn remove(&self, message_id: &str) -> bool {
        change(&self.log, |log| {
            let count = log.posted.len();
            log.posted.retain(|posted| posted.id != message_id);
            log.posted.len() < count
        })
    }

    pub(crate) fn react(&self, message_id: String, emoji: String) {
        change(&self.log, |log| log.reactions.push((message_id, emoji)));
    }

    /// Records a call, and responds with `answer` unless a fault is planned for it.
    pub(crate) async fn serve(
        &self,
        method: &str,
        parameters: &Value,
        refusal: fn(Fault) -> Response,
        answer: impl Future<Output = Response>,
    ) -> Response {
        self.append_to_file(method, parameters).await;
        let fault = change(&self.log, |log| {
            log.calls.push((method.to_owned(), parameters.clone()));
            log.take_fault(method)
        });
        match fault {
            None => return answer.await,
            Some(Fault::Stall) => std::future::pending().await,
            Some(Fault::Reset) => {}
            Some(Fault::LoseAnswer) => {
                answer.await;
            }
            Some(fault) => return refusal(fault),
        }
        // Unwinding ends the connection's task. Unlike `panic!`, this prints nothing.
        std::panic::resume_unwind(Box::new(()))
    }

    async fn append_to_file(&self, method: &str, parameters: &Value) {
        let Some(path) = std::env::var_os("LANEGATE_TESTKIT_CALLS") else {
            return;
        };
        let call = json!({ "platform": self.platform, "method": method, "parameters": parameters });
        let line = format!("{call}\n");
        let mut file = tokio::fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)
            .await
            .expect("the file opens");
        file.write_all(line.as_bytes())
            .await
            .expect("the call is written");
        file.flush().await.expect("the file is flushed");
    }
}
