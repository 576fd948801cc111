//! Works out which hand-off a message in the staff's chat is about. An answer must never reach the
//! wrong person, so where that is in doubt, there is no result.

use std::time::Duration;

use lanegate_core::{Addressee, ChatType, MessageEvent, SessionSource};
use lanegate_store::{AuditFilter, Chat, Handoff, PostKind, StoreError};
use lanegate_util::Millis;
use rand::RngExt;

use crate::Desk;

/// Without vowels, an id is not a word that someone might use as a tag.
const ID_LETTERS: &[u8] = b"bcdfghjkmnpqrstvwxz";
const ID_LENGTH: usize = 6;
/// Staff may still be writing to someone whose hand-off was closed this recently.
const LATELY: Duration = Duration::from_secs(600);

/// How a message of the staff's belongs to a hand-off.
pub enum Near {
    /// It replies to one of the person's messages.
    Relay(Handoff),
    /// It replies to the card, or to another notice.
    Note(Handoff),
    /// It is only in the hand-off's thread.
    Thread(Handoff),
}

impl Near {
    pub fn into_handoff(self) -> Handoff {
        let (Self::Relay(handoff) | Self::Note(handoff) | Self::Thread(handoff)) = self;
        handoff
    }
}

pub(crate) fn new_id() -> String {
    let mut random = rand::rng();
    (0..ID_LENGTH)
        .map(|_| char::from(ID_LETTERS[random.random_range(..ID_LETTERS.len())]))
        .collect()
}

/// Takes a leading `#ID` off a text. Any word of about that length counts, so that an answer with a
/// mistyped id does not go to whoever else is near.
pub fn split_id(text: &str) -> (Option<String>, &str) {
    // Platforms escape a `#` that might begin a heading.
    let Some(tagged) = text.trim_start_matches('\\').strip_prefix('#') else {
        return (None, text);
    };
    let (id, rest) = tagged
        .split_once(|c: char| !c.is_alphanumeric())
        .unwrap_or((tagged, ""));
    if id.matches(char::is_alphabetic).count().abs_diff(ID_LENGTH) > 2 {
        return (None, text);
    }
    (Some(id.to_lowercase()), rest.trim_start())
}

impl Desk<'_> {
    pub fn is_staff_chat(&self, source: &SessionSource) -> bool {
        let chat = &self.settings.chat;
        source.account() == chat.account()
            && self
                .router
                .moves
                .is_known_as(source, |id| id == chat.chat_id())
            && (chat.thread_id().is_none() || chat.thread_id() == source.thread_id())
    }

    /// The hand-off, open or closed, that a message in the staff's chat replies to or is written in.
    pub async fn near(&self, message: &MessageEvent) -> Result<Option<Near>, StoreError> {
        let source = message.source();
        let post = |id: &str| {
            self.store()
                .handoff_of_post(self.chat_of_posts(source), id.to_owned())
        };
        if let Some(quote) = message.quote() {
            match post(quote.message_id()).await? {
                Some((handoff, PostKind::Relay)) => return Ok(Some(Near::Relay(handoff))),
                Some((handoff, _)) => return Ok(Some(Near::Note(handoff))),
                None => {}
            }
            // After a crash, a message may have arrived whose id was never stored. But the agent may
            // begin an answer with an id too, so a reply to such a message does not go back.
            let is_bots = quote.author_id().is_none()
                && (message.addressee() == Addressee::Bot || source.chat_type() == ChatType::Dm);
            if is_bots
                && let (Some(id), _) = split_id(quote.text())
                && let Some(handoff) = self.store().handoff(id).await?
            {
                return Ok(Some(Near::Note(handoff)));
            }
        }
        let Some(thread) = source.thread_id() else {
            return Ok(None);
        };
        // Staff may have begun a thread of their own on one of the bot's messages.
        Ok(post(thread)
            .await?
            .map(|(handoff, _)| Near::Thread(handoff)))
    }

    /// The hand-off that a command is about: the one with `id`, or the one that it is
    /// [near](Self::near), or else the only one that there is.
    pub async fn meant(
        &self,
        message: &MessageEvent,
        id: Option<String>,
    ) -> Result<Option<Handoff>, StoreError> {
        if let Some(id) = id {
            return self.store().handoff(id).await;
        }
        if let Some(near) = self.near(message).await? {
            return Ok(Some(near.into_handoff()));
        }
        // It may be about a hand-off that has been erased, or is too old to be known.
        let thread = message.source().thread_id();
        let is_in_other_thread = thread.is_some_and(|thread| thread != message.message_id())
            && thread != self.settings.chat.thread_id();
        if message.quote().is_some() || is_in_other_thread || self.has_erased_lately().await? {
            return Ok(None);
        }
        let mut recent = self.store().handoffs(Millis::now() - LATELY, 2).await?;
        Ok(recent.pop().filter(|_| recent.is_empty()))
    }

    async fn has_erased_lately(&self) -> Result<bool, StoreError> {
        let filter = AuditFilter {
            user_id: None,
            action: Some("erase".to_owned()),
            since: Millis::now() - LATELY,
            until: Millis::FOREVER,
        };
        Ok(!self.store().audit_log(filter, 1).await?.is_empty())
    }

    /// The chat under which the bot's messages are recorded. For a thread that is a chat of its
    /// own, that is its parent, unless the config names the thread itself.
    fn chat_of_posts(&self, source: &SessionSource) -> Chat {
        let parent = source
            .parent_chat_id()
            .filter(|_| source.chat_id() != self.settings.chat.chat_id());
        Chat {
            account: source.account().clone(),
            id: parent.unwrap_or(source.chat_id()).to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn about_six_letters_behind_a_hash_are_an_id() {
        assert_eq!(
            split_id("#BCDFGH: hello"),
            (Some("bcdfgh".to_owned()), "hello")
        );
        assert_eq!(split_id("#bcdfgh"), (Some("bcdfgh".to_owned()), ""));
        assert_eq!(split_id("#bcdfg. hi"), (Some("bcdfg".to_owned()), "hi"));
        for text in ["#123456 is your order", "#1 it is", "bcdfgh", ""] {
            assert_eq!(split_id(text), (None, text));
        }
    }
}
