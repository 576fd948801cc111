//! One session, from its opening to its end. A single loop stores its events, so they keep their order.

mod events;
mod messages;

use std::time::Duration;

use lanegate_core::{AdapterError, Batch, Health, Inbox};
use lanegate_util::Millis;
use serde_json::Value;
use serenity::http::Route;
use serenity::model::id::ChannelId;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::Discord;
use crate::backlog::Backlog;
use crate::directory::Directory;
use crate::interaction::{self, Acknowledgement};
use crate::rest::id;
use crate::socket::{self, Signal};

const READY_DEADLINE: Duration = Duration::from_secs(60);
/// Events that are waiting already share a commit, for at most this long.
const GATHER: Duration = Duration::from_millis(20);
const MAX_ACKNOWLEDGEMENTS: usize = 100;
/// Discord recommends one shard for about 1,000 servers, and insists on more than one from 2,500.
const MAX_RECOMMENDED_SHARDS: u64 = 3;

struct Session<'a> {
    discord: &'a Discord,
    inbox: &'a Inbox,
    me: String,
    directory: Directory,
    backlog: Backlog,
    batch: Batch,
    /// To be sent once the batch is committed.
    acknowledgements: Vec<Acknowledgement>,
    acknowledging: JoinSet<()>,
    opened_at: Millis,
    events_named: u64,
}

pub(crate) async fn run(discord: &Discord, inbox: &Inbox) -> Result<(), AdapterError> {
    let url = socket_url(discord, inbox).await?;
    let opened_at = Millis::now();
    let (_thread, mut signals) = socket::open(url, discord.settings.token.clone())?;
    let too_slow = |_| AdapterError::passing("Discord has not opened the session");
    let ready = timeout(READY_DEADLINE, ready(&mut signals))
        .await
        .map_err(too_slow)??;

    let mut session = Session {
        discord,
        inbox,
        me: id(&ready["user"]["id"]).unwrap_or_default(),
        directory: Directory::new(),
        backlog: Backlog::load(inbox, &ready["guilds"], opened_at.into()).await?,
        batch: Batch::default(),
        acknowledgements: Vec::new(),
        acknowledging: JoinSet::new(),
        opened_at,
        events_named: 0,
    };
    session.commit().await?;
    inbox.report(Health::Connected);
    tracing::info!(
        "{}: signed in as {}",
        discord.account,
        ready["user"]["username"].as_str().unwrap_or_default()
    );
    let menu = async {
        interaction::publish_menu(discord, inbox, id(&ready["application"]["id"])).await;
        Ok(())
    };
    tokio::try_join!(session.follow(signals), menu).map(drop)
}

async fn socket_url(discord: &Discord, inbox: &Inbox) -> Result<String, AdapterError> {
    let gateway = discord.rest.get(Route::GatewayBot).await?;
    let url = gateway["url"]
        .as_str()
        .ok_or_else(|| AdapterError::passing("the answer is not Discord's; check api_url"))?;
    if gateway["shards"].as_u64() > Some(MAX_RECOMMENDED_SHARDS) {
        return Err(AdapterError::fatal(
            "the bot is in too many servers for one connection. Lanegate does not shard",
        ));
    }
    if let Some(wait) = pause_before_session(&gateway["session_start_limit"]) {
        inbox.report(Health::Degraded(format!(
            "the day's sessions are running out, so the next waits {} s",
            wait.as_secs()
        )));
        sleep(wait).await;
    }
    Ok(url.to_owned())
}

/// Discord resets the token of a bot that opens too many sessions in a day. So their second half is spread out.
fn pause_before_session(limit: &Value) -> Option<Duration> {
    let (remaining, reset_after) = (limit["remaining"].as_u64()?, limit["reset_after"].as_u64()?);
    (remaining < limit["total"].as_u64()? / 2)
        .then(|| Duration::from_millis(reset_after / remaining.max(1)))
}

async fn ready(signals: &mut mpsc::Receiver<Signal>) -> Result<Value, AdapterError> {
    loop {
        match signals.recv().await.unwrap_or_else(thread_gone) {
            Signal::Event(mut event) if event["t"] == "READY" => return Ok(event["d"].take()),
            Signal::Ended(error) => return Err(error),
            _ => {}
        }
    }
}

fn thread_gone() -> Signal {
    Signal::Ended(AdapterError::passing("the socket's thread has ended"))
}

impl Session<'_> {
    async fn follow(&mut self, mut signals: mpsc::Receiver<Signal>) -> Result<(), AdapterError> {
        loop {
            tokio::select! {
                biased;
                signal = signals.recv() => self.gather(signal.unwrap_or_else(thread_gone), &mut signals).await?,
                channel = self.backlog.next_due() => self.catch_up(channel, u64::MAX).await?,
            }
            self.commit().await?;
        }
    }

    async fn gather(
        &mut self,
        mut signal: Signal,
        more: &mut mpsc::Receiver<Signal>,
    ) -> Result<(), AdapterError> {
        let began = Instant::now();
        loop {
            match signal {
                Signal::Event(event) => {
                    self.event(event["t"].as_str().unwrap_or_default(), &event["d"])
                        .await?
                }
                Signal::Malformed => self.pass_over(None, "a frame that cannot be read"),
                Signal::Ended(error) => return self.commit().await.and(Err(error)),
            }
            let Some(next) = (began.elapsed() < GATHER)
                .then(|| more.try_recv().ok())
                .flatten()
            else {
                return Ok(());
            };
            signal = next;
        }
    }

    async fn commit(&mut self) -> Result<(), AdapterError> {
        // The bot's own messages and edits come back as events, and should cost no write.
        if self.batch.is_empty() && !self.backlog.is_unmarked() {
            return Ok(());
        }
        self.backlog.mark_time(&mut self.batch);
        self.inbox.accept(std::mem::take(&mut self.batch)).await?;
        while self.acknowledging.try_join_next().is_some() {}
        for acknowledgement in self
            .acknowledgements
            .drain(..)
            .take(MAX_ACKNOWLEDGEMENTS - self.acknowledging.len())
        {
            let rest = self.discord.rest.clone();
            self.acknowledging
                .spawn(async move { acknowledgement.send(&rest).await });
        }
        Ok(())
    }

    /// For events that have no id of their own.
    fn event_name(&mut self) -> String {
        self.events_named += 1;
        format!("{}-{}", self.opened_at.0, self.events_named)
    }

    fn pass_over(&mut self, channel: Option<ChannelId>, reason: &str) {
        let name = self.event_name();
        self.batch
            .pass_over(&name, channel.map(|id| id.to_string()).as_deref(), reason);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_crash_loop_never_uses_up_the_days_sessions() {
        let (mut remaining, mut left_of_day) = (1000, Duration::from_secs(24 * 3600));
        while !left_of_day.is_zero() {
            assert!(remaining > 0);
            let limit = json!({ "total": 1000, "remaining": remaining, "reset_after": left_of_day.as_millis() as u64 });
            left_of_day -= pause_before_session(&limit).unwrap_or_default();
            remaining -= 1;
        }
    }
}
