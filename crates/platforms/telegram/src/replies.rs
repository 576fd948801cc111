//! Decides which message a send in a group replies to.
//!
//! The first message of an answer replies to its question. The comments under a channel's post need
//! more: they are a thread that only replies get into, so there every send is a reply.

use std::collections::{HashMap, VecDeque};

use lanegate_core::Outbound;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::update::{body_of, message_behind};

const REMEMBERED_MESSAGES: usize = 4096;

/// The ids of a chat and of a message in it.
type Key = (i64, i64);

/// Where the groups' latest messages are. A message that is not known here, as after a restart, is
/// taken to be in a thread, because a needless reply does less harm than a stray comment.
#[derive(Default)]
pub(crate) struct Replies(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// For each message, the first one of its thread, or `None` if it is in none.
    roots: HashMap<Key, Option<i64>>,
    oldest_first: VecDeque<Key>,
}

/// What a send replies to.
#[derive(Clone, Copy)]
pub(crate) struct ReplyTo {
    message_id: i64,
    /// The first message of the thread, which keeps the send there if `message_id` is deleted.
    root: Option<i64>,
}

impl Replies {
    /// Notes where the messages in `updates` are. A pressed button's message is left unknown, so
    /// the answer to a press is always a reply to it.
    pub(crate) fn note(&self, updates: &[Value]) {
        let mut known = self.0.lock();
        for update in updates {
            let message = body_of(update);
            // The update of a reaction does not say where its message is.
            if update["message_reaction"].is_null()
                && let Some(chat @ ..0) = message["chat"]["id"].as_i64()
                && let Some(id) = message["message_id"].as_i64()
            {
                known.insert((chat, id), root_of(message));
            }
        }
    }

    pub(crate) fn reply_for(&self, message: &Outbound) -> Option<ReplyTo> {
        let route = message.route();
        let chat = route.chat_id().parse().ok().filter(|id: &i64| *id < 0)?;
        let message_id = message_behind(message.in_reply_to()?)?;
        let place = self.0.lock().roots.get(&(chat, message_id)).copied();
        let may_be_comment = route.thread_id().is_none() && place != Some(None);
        (message.begins_answer() || may_be_comment).then_some(ReplyTo {
            message_id,
            root: place.flatten().filter(|root| *root != message_id),
        })
    }
}

impl Known {
    fn insert(&mut self, key: Key, root: Option<i64>) {
        if self.roots.insert(key, root).is_none() {
            self.oldest_first.push_back(key);
        }
        if self.oldest_first.len() > REMEMBERED_MESSAGES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.roots.remove(&oldest);
        }
    }
}

impl ReplyTo {
    /// The value for `reply_parameters`. Telegram refuses it only if there is a
    /// [fallback](Self::fallback).
    pub(crate) fn parameters(self) -> Value {
        json!({
            "message_id": self.message_id,
            "allow_sending_without_reply": self.root.is_none(),
        })
    }

    /// What to reply to if the message has been deleted.
    pub(crate) fn fallback(self) -> Option<Self> {
        Some(Self {
            message_id: self.root?,
            root: None,
        })
    }
}

/// Telegram does not tell comments from other chains of replies, so both count as threads.
fn root_of(message: &Value) -> Option<i64> {
    if message["is_automatic_forward"] == true {
        return message["message_id"].as_i64();
    }
    if message["chat"]["is_forum"] == true {
        return None;
    }
    message["message_thread_id"].as_i64()
}
