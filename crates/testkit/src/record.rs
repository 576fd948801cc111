//! What every stand-in platform keeps of the bot's doings.

use std::collections::HashMap;

use axum::response::Response;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::watch;

use crate::Posted;
use crate::server::{change, patiently, when};

/// What the bot has asked of a stand-in platform, and the faults that await it. Each stand-in derefs to one.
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

/// What a call does instead of succeeding.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fault {
    /// An error with this HTTP status, and Telegram's description or Discord's or Slack's error code.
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

    /// Spoils the next call of a method that no earlier fault is meant for. Methods are named like `sendMessage`,
    /// `chat.postMessage` and `POST /channels/N/messages`.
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

    /// Waits until a method has been called `times` times, and gives the parameters of all its calls.
    pub async fn called(&self, method: &str, times: usize) -> Vec<Value> {
        let find = |log: &Log| {
            let calls = log
                .calls
                .iter()
                .filter(|(name, _)| name.eq_ignore_ascii_case(method));
            Some(Vec::from_iter(
                calls.map(|(_, parameters)| parameters.clone()),
            ))
            .filter(|calls| calls.len() >= times)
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

    /// Gives the name under which [`download`](Self::download) finds it.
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

    /// Says whether there is such a message.
    pub(crate) fn edit(&self, edited: Posted) -> bool {
        change(&self.log, |log| {
            let found = log
                .posted
                .iter_mut()
                .find(|it| (&it.id, &it.chat_id) == (&edited.id, &edited.chat_id));
            found
                .map(|it| {
                    *it = Posted {
                        thread_id: it.thread_id.take(),
                        ..edited
                    }
                })
                .is_some()
        })
    }

    /// Takes one of the bot's messages away, as a moderator may. Says whether there was such a message.
    pub fn remove(&self, message_id: &str) -> bool {
        change(&self.log, |log| {
            log.posted
                .extract_if(.., |posted| posted.id == message_id)
                .count()
                > 0
        })
    }

    pub(crate) fn react(&self, message_id: String, emoji: String) {
        change(&self.log, |log| log.reactions.push((message_id, emoji)));
    }

    /// Notes a call, and gives `answer` unless a fault awaits it.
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
            log.faults
                .iter()
                .position(|(name, _)| name.eq_ignore_ascii_case(method))
                .map(|at| log.faults.remove(at).1)
        });
        match fault {
            None => return answer.await,
            Some(Fault::Stall) => std::future::pending().await,
            Some(Fault::Reset) => {}
            Some(Fault::LoseAnswer) => drop(answer.await),
            Some(fault) => return refusal(fault),
        }
        // Unwinding ends the connection's task, and this way prints nothing.
        std::panic::resume_unwind(Box::new(()))
    }

    async fn append_to_file(&self, method: &str, parameters: &Value) {
        let Some(path) = std::env::var_os("LANEGATE_TESTKIT_CALLS") else {
            return;
        };
        let line = format!(
            "{}\n",
            json!({ "platform": self.platform, "method": method, "parameters": parameters })
        );
        let mut file = tokio::fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)
            .await
            .expect("the file opens");
        file.write_all(line.as_bytes())
            .await
            .and(file.flush().await)
            .expect("the call is written");
    }
}
