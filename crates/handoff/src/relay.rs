//! Passes what is said in a hand-off to the other side.

use lanegate_core::{ChatType, Entry, File, Reply, Role, SendKind, SessionSource};
use lanegate_hooks::HookContext;
use lanegate_outbox::Outgoing;
use lanegate_settings::Notice;
use lanegate_store::{Handoff, HandoffLine, Origin, PostKind, Speaker, StoreError, persistently};
use lanegate_util::{Millis, fail_point};

use crate::defuse::{defuse, defuse_mentions};
use crate::{Desk, name_of};

/// One person must not hold up the staff's chat for all others.
const MAX_UNSENT: u32 = 50;

/// A message from either side, with the files that could be fetched.
pub struct Said {
    pub origin: Origin,
    pub text: String,
    pub files: Vec<File>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relayed {
    Done,
    Closed,
    /// Too many of the person's messages have yet to reach staff.
    TooMany,
    /// A send hook has dropped the staff's answer.
    Dropped,
}

impl Desk<'_> {
    /// Passes a person's message to staff, and adds `entry` to the transcript.
    pub async fn relay(
        &self,
        cx: &HookContext,
        handoff: &Handoff,
        source: &SessionSource,
        said: Said,
        entry: Option<Entry>,
    ) -> Result<Relayed, StoreError> {
        let staff = (&self.settings.chat).into();
        if self
            .store()
            .unsent_relays(handoff.id.clone(), staff)
            .await?
            >= MAX_UNSENT
        {
            return Ok(Relayed::TooMany);
        }
        let words = self.notices().say(
            Notice::StaffRelay,
            &[
                ("id", &handoff.id),
                ("name", &name_of(source)),
                ("text", &defuse(&said.text)),
            ],
        );
        let reply = said.files.into_iter().fold(words, Reply::with_file);
        let outgoing = self.to_staff(handoff, PostKind::Relay, reply);
        let line = HandoffLine {
            handoff: handoff.clone(),
            origin: said.origin,
            speaker: Speaker::Person {
                source: Box::new(source.clone()),
                remind_at: self.settings.remind_after.map(|wait| Millis::now() + wait),
            },
            entry,
            sends: self.prepare(cx, handoff, vec![outgoing]).await,
        };
        self.add(line).await
    }

    /// Passes the staff's answer to the person.
    pub async fn answer(
        &self,
        cx: &HookContext,
        handoff: &Handoff,
        said: Said,
    ) -> Result<Relayed, StoreError> {
        let mut note = format!("[A member of staff wrote:] {}", said.text);
        for file in &said.files {
            note += &format!("\n[File: {}]", file.name());
        }
        let for_staff = self.notices().say(
            Notice::StaffAnswered,
            &[("id", &handoff.id), ("text", &defuse(&said.text))],
        );
        let text = match handoff.source.chat_type() {
            // There is nobody else to ping.
            ChatType::Dm => said.text,
            _ => defuse_mentions(&said.text),
        };
        let words = self.notices().say(Notice::HandoffReply, &[("text", &text)]);
        // Turning the notice off must not turn the answer off.
        let words = if words.is_blank() {
            Reply::plain(text)
        } else {
            words
        };
        let reply = said.files.into_iter().fold(words, Reply::with_file);
        let outgoing = Outgoing::new(SendKind::Reply, reply);
        let mut sends = self.prepare(cx, handoff, vec![outgoing]).await;
        if sends.is_empty() {
            return Ok(Relayed::Dropped);
        }
        // Otherwise the staff in the chat would answer a second time.
        if let Origin::Request(_) = said.origin {
            let copy = self.to_staff(handoff, PostKind::Note, for_staff);
            sends.extend(self.prepare(cx, handoff, vec![copy]).await);
        }
        let line = HandoffLine {
            handoff: handoff.clone(),
            origin: said.origin,
            speaker: Speaker::Staff,
            entry: Some(Entry::new(Role::Assistant, note)),
            sends,
        };
        self.add(line).await
    }

    async fn add(&self, line: HandoffLine) -> Result<Relayed, StoreError> {
        if !persistently(|| self.store().add_to_handoff(line.clone())).await? {
            return Ok(Relayed::Closed);
        }
        fail_point("after_relay");
        self.wake(&line.handoff);
        Ok(Relayed::Done)
    }
}
