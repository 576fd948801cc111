//! Opens a hand-off, and sends its card to staff.

use lanegate_core::{ChatType, Entry, Reply, Role, SendKind, SessionSource};
use lanegate_hooks::HookContext;
use lanegate_outbox::Outgoing;
use lanegate_settings::Notice;
use lanegate_store::{Actor, Handoff, Opened, Opening, PostKind, StoreError};
use lanegate_util::{Millis, excerpt};

use crate::staff::new_id;
use crate::{Desk, defuse, name_of};

const MAX_REASON_CHARS: usize = 500;
/// How much of the conversation a card shows.
const TALK_ENTRIES: u32 = 8;
const ENTRY_CHARS: usize = 300;

/// A request for a hand-off.
pub struct Asking<'a> {
    pub source: &'a SessionSource,
    pub reason: &'a str,
    pub by: Actor,
}

/// What has come of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asked {
    Opened,
    Already,
    TooOften,
    /// The sender is not a person, or is writing in the staff's own chat.
    NotHere,
}

impl Desk<'_> {
    /// Opens a hand-off, and tells both sides. The owner's plugins are not held to `per_hour`.
    pub async fn open(&self, cx: &HookContext, asking: Asking<'_>) -> Result<Asked, StoreError> {
        let Asking { source, reason, by } = asking;
        if source.user_id().is_none() || source.is_bot() || self.is_staff_chat(source) {
            return Ok(Asked::NotHere);
        }
        let already = |open: &Handoff| match open.opened_in {
            // The message is being replayed.
            Some(id) if Some(id) == cx.inbox_id => Asked::Opened,
            _ => Asked::Already,
        };
        if let Some(open) = self.store().handoff_for(source).await? {
            return Ok(already(&open));
        }

        let now = Millis::now();
        let secrets = &self.outbox.settings.secrets;
        let handoff = Handoff {
            id: new_id(),
            source: source
                .clone()
                .with_profile(&self.router.profile(source).name),
            key: self.router.session_key(source),
            reason: excerpt(&secrets.redact(reason), MAX_REASON_CHARS),
            opened_at: now,
            opened_in: cx.inbox_id,
            waits_from: Some(now),
            closed_at: None,
        };
        let told = self.notices().say(Notice::HandoffOpened, &[]);
        let mut outgoing = Vec::from_iter(self.thread(&handoff));
        outgoing.push(self.to_staff(&handoff, PostKind::Note, self.card(&handoff).await?));
        outgoing.push(Outgoing::new(SendKind::Notice, told));

        let note = format!(
            "[This conversation was handed to staff.] {}",
            handoff.reason
        );
        let opening = Opening {
            handoff: handoff.clone(),
            per_hour: (!matches!(by, Actor::Plugin(_))).then_some(self.settings.per_hour),
            by,
            remind_at: self.settings.remind_after.map(|wait| now + wait),
            entry: Entry::new(Role::User, note.trim_end()),
            sends: self.prepare(cx, &handoff, outgoing).await,
        };
        Ok(match self.store().open_handoff(opening).await? {
            Opened::Now => {
                self.wake(&handoff);
                Asked::Opened
            }
            Opened::Already(open) => already(&open),
            Opened::TooOften => Asked::TooOften,
        })
    }

    /// What opens the hand-off's own thread, if it can have one.
    fn thread(&self, handoff: &Handoff) -> Option<Outgoing> {
        let chat = &self.settings.chat;
        let adapter = self.outbox.post.adapter(chat.account())?;
        if chat.thread_id().is_some() || adapter.new_threads().is_none() {
            return None;
        }
        let name = name_of(&handoff.source);
        let title = self
            .notices()
            .say(Notice::StaffThread, &[("id", &handoff.id), ("name", &name)]);
        Some(self.to_staff(handoff, PostKind::Thread, title))
    }

    async fn card(&self, handoff: &Handoff) -> Result<Reply, StoreError> {
        let source = &handoff.source;
        let name = name_of(source);
        let mut talk = Vec::new();
        for entry in self
            .store()
            .recent_talk(source, &handoff.key, TALK_ENTRIES)
            .await?
        {
            let speaker = if entry.role() == Role::User {
                &name
            } else {
                "Bot"
            };
            let words = excerpt(own_words(source, &entry), ENTRY_CHARS);
            talk.push(format!("{speaker}: {}", defuse(&words)));
        }
        let reason = match handoff.reason.as_str() {
            "" => self.notices().fill(Notice::StaffNoReason, &[]),
            reason => defuse(reason),
        };
        let card = self.notices().say(
            Notice::StaffCard,
            &[
                ("id", &handoff.id),
                ("name", &name),
                ("user", &source.user_id().unwrap_or_default()),
                ("chat", &place_of(source)),
                ("reason", &reason),
                ("talk", &talk.join("\n")),
            ],
        );
        // A new conversation has no talk to show.
        let text = card.text().replace("\n\n\n\n", "\n\n");
        Ok(self.with_ping(card.with_text(text)))
    }
}

/// In a group, other people's messages may have been merged into an entry. Each then begins with a
/// name in brackets.
fn own_words<'a>(source: &SessionSource, entry: &'a Entry) -> &'a str {
    let may_be_merged = source.chat_type() != ChatType::Dm && entry.role() == Role::User;
    match entry.content().split_once("\n\n[") {
        Some((own, _)) if may_be_merged => own,
        _ => entry.content(),
    }
}

/// Staff must be able to tell whether others will read their answer.
fn place_of(source: &SessionSource) -> String {
    match source.chat_type() {
        ChatType::Dm => format!("a DM on {}", source.account()),
        _ => source.route().to_string(),
    }
}
