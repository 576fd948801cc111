//! Stores the events of one session. A single loop handles them all, so they keep their order.

mod events;
mod messages;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lanegate_core::{AdapterError, Batch, Health, Inbox};
use serde_json::Value;
use serenity::model::id::ChannelId;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::Discord;
use crate::backlog::Backlog;
use crate::directory::Directory;
use crate::gateway::{self, Event, Events};
use crate::interaction::{self, Acknowledgement};
use crate::json::id;

const READY_TIMEOUT: Duration = Duration::from_secs(60);
/// Events that are already waiting are added to one commit for this long at most.
const MAX_BATCH_TIME: Duration = Duration::from_millis(20);
const MAX_ACKNOWLEDGEMENTS_IN_FLIGHT: usize = 100;

struct Session<'a> {
    discord: &'a Discord,
    inbox: &'a Inbox,
    /// The bot's user id.
    me: String,
    directory: Directory,
    backlog: Backlog,
    /// What the next commit stores.
    batch: Batch,
    /// These are sent once the batch is committed.
    acknowledgements: Vec<Acknowledgement>,
    acknowledgements_in_flight: JoinSet<()>,
    opened_at: SystemTime,
    generated_ids: u64,
}

/// Opens a session, and stores its events until it ends.
pub(crate) async fn run(discord: &Discord, inbox: &Inbox) -> Result<(), AdapterError> {
    let url = gateway::wait_for_session(&discord.rest, inbox).await?;
    let opened_at = SystemTime::now();
    let mut events = Events::open(
        discord.rest.http.clone(),
        url,
        discord.settings.token.clone(),
    );
    let Ok(ready) = timeout(READY_TIMEOUT, wait_for_ready(&mut events)).await else {
        return Err(AdapterError::passing("Discord has not opened the session"));
    };
    let ready = ready?;

    let mut session = Session {
        discord,
        inbox,
        me: id(&ready["user"]["id"]).unwrap_or_default(),
        directory: Directory::new(),
        backlog: Backlog::load(inbox, &ready["guilds"], opened_at).await?,
        batch: Batch::default(),
        acknowledgements: Vec::new(),
        acknowledgements_in_flight: JoinSet::new(),
        opened_at,
        generated_ids: 0,
    };
    session.commit().await?;
    inbox.report(Health::Connected);
    let name = ready["user"]["username"].as_str().unwrap_or_default();
    tracing::info!("{}: signed in as {name}", discord.account);

    let register_commands = async {
        if let Some(application) = id(&ready["application"]["id"]) {
            interaction::register_commands(discord, inbox, application).await;
        }
        Ok(())
    };
    tokio::try_join!(session.run(events), register_commands)?;
    Ok(())
}

/// Returns the data of the `READY` event.
async fn wait_for_ready(events: &mut Events) -> Result<Value, AdapterError> {
    loop {
        match events.next().await {
            Event::Dispatch { name, data } if name == "READY" => return Ok(data),
            Event::Ended(error) => return Err(error),
            _ => {}
        }
    }
}

impl Session<'_> {
    /// Handles events, and catches up on history whenever no event is waiting.
    async fn run(&mut self, mut events: Events) -> Result<(), AdapterError> {
        loop {
            tokio::select! {
                biased;
                first = events.next() => self.handle_waiting(first, &mut events).await?,
                channel = self.backlog.next_due() => self.catch_up(channel, u64::MAX).await?,
            }
            self.commit().await?;
        }
    }

    /// Handles `first` and the events that are waiting behind it, so that they share a commit.
    async fn handle_waiting(
        &mut self,
        first: Event,
        events: &mut Events,
    ) -> Result<(), AdapterError> {
        let deadline = Instant::now() + MAX_BATCH_TIME;
        self.handle(first).await?;
        while Instant::now() < deadline
            && let Some(event) = events.try_next()
        {
            self.handle(event).await?;
        }
        Ok(())
    }

    async fn handle(&mut self, event: Event) -> Result<(), AdapterError> {
        match event {
            Event::Dispatch { name, data } => self.dispatch(&name, &data).await?,
            Event::Malformed => self.pass_over(None, "a frame that cannot be read"),
            Event::Ended(error) => {
                self.commit().await?;
                return Err(error);
            }
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<(), AdapterError> {
        // The bot's own messages and edits come back as events, and should cost no write.
        if self.batch.is_empty() && !self.backlog.needs_first_checkpoint() {
            return Ok(());
        }
        self.backlog.checkpoint(&mut self.batch);
        self.inbox.accept(std::mem::take(&mut self.batch)).await?;
        self.send_acknowledgements();
        Ok(())
    }

    /// Those over the limit are dropped. Their interactions are stored, and are still answered.
    fn send_acknowledgements(&mut self) {
        let in_flight = &mut self.acknowledgements_in_flight;
        // Finished tasks count towards the length until they are joined.
        while in_flight.try_join_next().is_some() {}
        let room = MAX_ACKNOWLEDGEMENTS_IN_FLIGHT - in_flight.len();
        for acknowledgement in self.acknowledgements.drain(..).take(room) {
            let rest = self.discord.rest.clone();
            in_flight.spawn(async move { acknowledgement.send(&rest).await });
        }
    }

    /// Makes a unique id for an event that has none.
    fn generate_id(&mut self) -> String {
        self.generated_ids += 1;
        let opened_at = self
            .opened_at
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        format!("{}-{}", opened_at.as_millis(), self.generated_ids)
    }

    /// Records an ignored event, for `lanegate why`.
    fn pass_over(&mut self, channel: Option<ChannelId>, reason: &str) {
        let event_id = self.generate_id();
        let chat_id = channel.map(|channel| channel.to_string());
        self.batch.pass_over(&event_id, chat_id.as_deref(), reason);
    }
}
