//! Keeps a session open for each shard that Discord asks for.
//!
//! A shard receives the events of some of the bot's servers, and the first shard also receives the
//! DMs. Most bots have only one. When one of several shards loses its session, it alone opens a new
//! one, since each new session uses up some of the day's allowance.

mod budget;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lanegate_core::{AdapterError, Health, Inbox};
use parking_lot::Mutex;
use serde_json::Value;
use serenity::model::id::GuildId;
use tokio::sync::Mutex as AsyncMutex;
use tokio::time::{Instant, sleep, sleep_until};

use self::budget::Plan;
use crate::Discord;
use crate::backlog::Checkpoints;
use crate::gateway::Events;
use crate::message::TIME_SHIFT;
use crate::receive::Session;

/// The time between two sessions that begin in the same bucket.
const IDENTIFY_GAP: Duration = Duration::from_secs(5);
const MIN_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(crate) struct Shard {
    pub(crate) id: usize,
    pub(crate) count: usize,
}

impl Shard {
    /// Whether it receives the events of this server, or those outside servers for `None`.
    pub(crate) fn receives(self, guild: Option<GuildId>) -> bool {
        let key = guild.map_or(0, |guild| guild.get() >> TIME_SHIFT);
        key % self.count as u64 == self.id as u64
    }
}

struct Shards<'a> {
    discord: &'a Discord,
    inbox: &'a Inbox,
    /// Shards queue for it, so that they wait for the day's budget one after another.
    plan: AsyncMutex<Plan>,
    /// When each bucket last began a session. A shard holds its bucket while it identifies.
    buckets: Vec<AsyncMutex<Option<Instant>>>,
    checkpoints: Checkpoints,
    /// The shards that have no session, each with the reason if it has had one.
    closed: Mutex<BTreeMap<usize, Option<String>>>,
}

/// Receives on all shards, until an error that makes it necessary to close them all.
pub(crate) async fn run(discord: &Discord, inbox: &Inbox) -> AdapterError {
    let plan = match Plan::fetch(&discord.rest).await {
        Ok(plan) => plan,
        Err(error) => return error,
    };
    let count = plan.shards;
    let last_identify = *discord.last_identify.lock();
    let buckets = (0..plan.max_concurrency).map(|_| AsyncMutex::new(last_identify));
    let shards = Shards {
        discord,
        inbox,
        buckets: buckets.collect(),
        plan: AsyncMutex::new(plan),
        checkpoints: Checkpoints::new(count),
        closed: Mutex::new((0..count).map(|id| (id, None)).collect()),
    };
    // They are first polled in this order, and the locks are fair. So they begin in order too.
    let mut running = FuturesUnordered::new();
    for id in 0..count {
        running.push(shards.keep_open(Shard { id, count }));
    }
    match running.next().await {
        Some(Err(error)) => error,
        None => AdapterError::passing("Discord has asked for no shard"),
    }
}

impl Shards<'_> {
    async fn keep_open(&self, shard: Shard) -> Result<Infallible, AdapterError> {
        let mut backoff = MIN_BACKOFF;
        loop {
            let started = Instant::now();
            let Err(error) = self.run_session(shard).await;
            if error.retry_after().is_none() {
                // Discord refuses a session when the bot has outgrown its number of shards.
                if let Ok(plan) = Plan::fetch(&self.discord.rest).await {
                    check_count(shard, &plan)?;
                }
                return Err(error);
            }
            // With no other shard to keep open, the gateway's own backoff applies.
            if shard.count == 1 {
                return Err(error);
            }
            self.note_closed(shard, &error);
            if started.elapsed() > 2 * MAX_BACKOFF {
                backoff = MIN_BACKOFF;
            }
            self.prepare_to_reopen(shard, error, &mut backoff).await?;
        }
    }

    /// Waits, and asks Discord again for its plan until it answers.
    async fn prepare_to_reopen(
        &self,
        shard: Shard,
        mut error: AdapterError,
        backoff: &mut Duration,
    ) -> Result<(), AdapterError> {
        loop {
            let Some(least_wait) = error.retry_after() else {
                return Err(error);
            };
            sleep(least_wait.max(*backoff)).await;
            *backoff = MAX_BACKOFF.min(*backoff * 2);
            let mut plan = self.plan.lock().await;
            match Plan::fetch(&self.discord.rest).await {
                Ok(fresh) => {
                    *plan = fresh;
                    return check_count(shard, &plan);
                }
                Err(failure) => error = failure,
            }
        }
    }

    async fn run_session(&self, shard: Shard) -> Result<Infallible, AdapterError> {
        let (events, ready) = self.identify(shard).await?;
        let session =
            Session::open(self.discord, self.inbox, &self.checkpoints, &events, &ready).await?;
        self.note_open(shard);
        session.run(events, &ready).await
    }

    /// Begins a session as soon as Discord allows it. Returns its events and the data of `READY`.
    async fn identify(&self, shard: Shard) -> Result<(Events, Value), AdapterError> {
        let mut bucket = self.buckets[shard.id % self.buckets.len()].lock().await;
        if let Some(last) = *bucket {
            sleep_until(last + IDENTIFY_GAP).await;
        }
        let url = {
            let mut plan = self.plan.lock().await;
            let pause = plan.budget.spend();
            if !pause.is_zero() {
                self.inbox.report(Health::Degraded(format!(
                    "the day's sessions are running out, so the next waits {} s",
                    pause.as_secs()
                )));
                sleep(pause).await;
            }
            plan.url.clone()
        };

        let token = self.discord.settings.token.clone();
        let mut events = Events::open(self.discord.rest.clone(), url, token, shard);
        let ready = events.wait_for_ready().await;
        // The gap counts from the answer, because only then has Discord surely seen the request.
        *bucket = Some(Instant::now());
        *self.discord.last_identify.lock() = *bucket;
        Ok((events, ready?))
    }

    fn note_open(&self, shard: Shard) {
        let mut closed = self.closed.lock();
        closed.remove(&shard.id);
        self.report(&closed, shard.count);
    }

    fn note_closed(&self, shard: Shard, error: &AdapterError) {
        let mut closed = self.closed.lock();
        closed.insert(shard.id, Some(error.to_string()));
        self.report(&closed, shard.count);
    }

    /// The bot is connected only while all its shards are.
    fn report(&self, closed: &BTreeMap<usize, Option<String>>, count: usize) {
        if closed.is_empty() {
            self.inbox.report(Health::Connected);
            return;
        }
        // While the shards begin one by one, the account is still starting, which is no fault.
        for (id, reason) in closed {
            if let Some(reason) = reason {
                let open = count - closed.len();
                self.inbox.report(Health::Degraded(format!(
                    "{open} of {count} shards are connected. Shard {id}: {reason}"
                )));
                return;
            }
        }
    }
}

/// Fails if all shards must be opened anew, because Discord now asks for another number of them.
fn check_count(shard: Shard, plan: &Plan) -> Result<(), AdapterError> {
    if plan.shards == shard.count {
        return Ok(());
    }
    let reason = format!("Discord now asks for {} shards", plan.shards);
    Err(AdapterError::passing(reason))
}
