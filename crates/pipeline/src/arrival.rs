//! What is decided of a message before it is stored: its profile, its lane, and whether it is for the bot.

use lanegate_core::{Addressee, Change, ChatType, Inbound, SessionSource};
use lanegate_store::{Arrival, StoreError};

use crate::Services;
use crate::commands::Invocation;

impl Services {
    /// Works out what the inbox stores beside each message of a batch.
    pub async fn arrivals(&self, messages: Vec<Inbound>) -> Result<Vec<Arrival>, StoreError> {
        let mut arrivals: Vec<Arrival> = Vec::new();
        for message in messages {
            let takes_part = message.addressee() == Addressee::Thread
                && self.takes_part(message.source(), &arrivals).await?;
            arrivals.push(self.gate(message, false, takes_part));
        }
        Ok(arrivals)
    }

    /// Whether a thread has a session, or an allowed sender's message that is about to open one.
    async fn takes_part(
        &self,
        source: &SessionSource,
        batch: &[Arrival],
    ) -> Result<bool, StoreError> {
        let lane = self.session_key(source);
        // In this order, a message that finishes meanwhile has left its session behind.
        let waiting = self.store.waiting_in(lane.clone()).await?;
        let in_batch = batch
            .iter()
            .filter(|it| it.lane == lane && it.addressed && !it.is_command)
            .map(|it| &it.message);
        for message in waiting.iter().chain(in_batch) {
            if message.change().is_none() && self.grant(message.source()).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(self.store.session(lane).await?.is_some())
    }

    /// Like [`arrivals`](Self::arrivals), for a message that no platform sent.
    pub fn arrival(&self, message: Inbound, internal: bool) -> Arrival {
        self.gate(message, internal, false)
    }

    pub async fn would_answer(&self, message: Inbound) -> Result<bool, StoreError> {
        let Some(arrival) = self.arrivals(vec![message]).await?.pop() else {
            return Ok(false);
        };
        let source = arrival.message.source();
        let policy = self.settings.policy(source.account());
        Ok(arrival.addressed
            && !arrival.is_command
            && (!source.is_bot() || policy.admits_bot(source, arrival.message.addressee()))
            && self.grant(source).await?.is_some()
            && !self.is_paused_here(source).await?)
    }

    /// The one gate for all platforms. `takes_part` says that the message is in a thread where the bot has a session.
    fn gate(&self, message: Inbound, internal: bool, takes_part: bool) -> Arrival {
        let (profile, policy) = (
            self.routed_profile(message.source()),
            self.settings.policy(message.source().account()),
        );
        let roles = message
            .source()
            .roles()
            .iter()
            .filter(|role| policy.allow_roles.contains(role));
        let source = message
            .source()
            .clone()
            .with_roles(roles)
            .with_profile(&profile.name);
        let message = message.with_source(source);
        let source = message.source();

        let (lane, is_spoken) = (
            self.key_under(source, profile.key_rules),
            !internal && message.change().is_none() && !message.is_forwarded(),
        );
        let is_command =
            is_spoken && Invocation::parse(self, &profile.name, message.text()).is_some();
        // It passes waiting messages as a command does. A bare "yes" in a group may be meant for a person, though.
        let is_answer = is_spoken && self.is_answer(source, &lane, message.text());
        let is_served = internal || self.serves_chat(source);
        let addressed = match message.addressee() {
            _ if !is_served => false,
            _ if internal || source.chat_type() == ChatType::Dm => true,
            _ if message
                .change()
                .is_some_and(|change| *change != Change::Edited) =>
            {
                true
            }
            Addressee::Bot => true,
            Addressee::Other => false,
            _ if is_command => true,
            _ if self.lists_chat(&policy.listen_only, source) => false,
            _ => {
                takes_part
                    || !policy.require_mention
                    || self.lists_chat(&policy.free_response, source)
            }
        };
        let wanted = is_served
            && (addressed
                || profile.see_unaddressed
                || self.lists_chat(&policy.listen_only, source));
        Arrival {
            lane,
            is_command: (is_command || is_answer) && addressed,
            addressed,
            internal,
            message: if wanted {
                message
            } else {
                message.without_text()
            },
        }
    }
}
