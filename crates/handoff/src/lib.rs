//! Hands conversations to staff, relays what both sides say, and hands them back. Not stable API.
//!
//! Everything is a method of [`Desk`]. Each change is stored together with the messages that tell
//! of it, so a crash neither loses nor repeats any.

mod close;
mod defuse;
mod follow_up;
mod open;
mod relay;
mod staff;

use lanegate_core::{Reply, SendKind, SessionSource};
use lanegate_hooks::HookContext;
use lanegate_outbox::{Outbox, Outgoing};
use lanegate_settings::{HandoffSettings, Notices, Router};
use lanegate_store::{Handoff, HandoffPart, PostKind, Send, Store};
use lanegate_util::excerpt;

use self::defuse::defuse;
pub use self::open::{Asked, Asking};
pub use self::relay::{Relayed, Said};
pub use self::staff::{Near, split_id};

const MAX_NAME_CHARS: usize = 64;

/// The staff's side of the gateway, under one config.
pub struct Desk<'a> {
    pub settings: &'a HandoffSettings,
    pub outbox: Outbox<'a>,
    pub router: Router<'a>,
}

impl Desk<'_> {
    fn store(&self) -> &Store {
        self.outbox.store
    }

    fn notices(&self) -> &Notices {
        &self.outbox.settings.notices
    }

    /// A message for the staff's chat, or for the hand-off's thread there.
    fn to_staff(&self, handoff: &Handoff, kind: PostKind, reply: Reply) -> Outgoing {
        let part = HandoffPart {
            id: handoff.id.clone(),
            kind,
        };
        Outgoing {
            elsewhere: Some(self.settings.chat.clone()),
            handoff: Some(part),
            ..Outgoing::new(SendKind::Notice, reply)
        }
    }

    fn with_ping(&self, reply: Reply) -> Reply {
        self.settings.ping.iter().fold(reply, Reply::with_mention)
    }

    /// Runs the send hooks of the person's profile. A message goes to them unless it says otherwise.
    async fn prepare(
        &self,
        cx: &HookContext,
        handoff: &Handoff,
        outgoing: Vec<Outgoing>,
    ) -> Vec<Send> {
        let cx = HookContext {
            profile: self.router.profile(&handoff.source).name.clone(),
            ..cx.clone()
        };
        self.outbox
            .prepare(&cx, &handoff.source.route(), outgoing)
            .await
    }

    /// Starts the delivery of what has been stored for both sides.
    fn wake(&self, handoff: &Handoff) {
        self.outbox.post.wake(&self.settings.chat);
        self.outbox.post.wake(&handoff.source.route());
    }
}

/// What staff see a person as.
fn name_of(source: &SessionSource) -> String {
    let name = source.user_name().or(source.user_id()).unwrap_or_default();
    defuse(&excerpt(name, MAX_NAME_CHARS))
}
