//! Checks that an [`Adapter`](lanegate::Adapter) keeps the gateway's promises.
//!
//! Write a [`StandIn`] for the platform's side, and give [`run`] a way to make one. Each case starts a real gateway
//! on a stand-in of its own, so the adapter is tried as it will be used.
//!
//! ```no_run
//! use lanegate_testkit::FakeDiscord;
//! use lanegate_testkit::conformance::{self, Ability, Trouble};
//!
//! # async fn test() {
//! let report = conformance::run(FakeDiscord::start).await;
//! report.require([Ability::Streaming, Ability::Surviving(Trouble::RateLimit)]);
//! # }
//! ```

mod abilities;
mod basics;
mod report;
mod trial;
mod webhook;

use std::panic::AssertUnwindSafe;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use lanegate::{Change, Gateway, async_trait};

pub use self::report::{Ability, Report};
use self::trial::Trial;
pub use self::webhook::WebhookSender;
use crate::Posted;

const CASES_AT_ONCE: usize = 4;

/// Who acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Person {
    /// The one user whom [`StandIn::config`] lets in.
    Member,
    /// Anyone else.
    Stranger,
}

/// Where it happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// The person's DM with the bot.
    Dm,
    /// One of several threads in a group. On a platform without threads, one of several groups.
    Thread(u8),
}

impl Place {
    /// The thread's number, unless it is a DM.
    pub fn thread(self) -> Option<u8> {
        if let Self::Thread(number) = self {
            Some(number)
        } else {
            None
        }
    }
}

/// What platforms do to bots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trouble {
    /// The next send is told to wait for a second.
    RateLimit,
    /// The next send meets a server that is down.
    Outage,
    /// The next send is refused for good, as in a locked thread.
    Refusal,
    /// The connection that brings messages breaks.
    Disconnection,
    /// The last message is delivered again.
    Redelivery,
    /// Events come that are malformed or of unknown kinds.
    Garbage,
}

/// A platform's side of the wire. What has a default is optional: the cases that need it are reported as untried.
#[async_trait]
pub trait StandIn: Send + Sync + 'static {
    /// The tables of `config.toml` that point the adapter here and let [`Person::Member`] in.
    fn config(&self) -> String;

    /// A gateway with the adapter or its connector added. It is asked for again after each restart.
    fn gateway(&self) -> Gateway;

    /// What sends the platform's requests, if the adapter receives by webhook. The suite then gives
    /// the gateway a listener, and points the sender at it after each start.
    fn webhook(&self) -> Option<&WebhookSender> {
        None
    }

    /// Waits for the bot's first connection, on a platform that keeps nothing from before it.
    async fn connected(&self) {}

    /// Writes to the bot, with a mention where one is needed, and gives the message's id.
    async fn write(&self, person: Person, place: Place, text: &str) -> String;

    /// The bot's messages in a place as they stand, oldest first. A DM is the member's.
    async fn shown(&self, place: Place) -> Vec<Posted>;

    /// How many messages of the bot there are in all, wherever they went.
    async fn count_shown(&self) -> usize;

    /// Causes this once and gives true, or gives false if the platform has no such trouble.
    async fn cause(&self, _trouble: Trouble) -> bool {
        false
    }

    /// Like [`write`](Self::write), with a text file. Says whether the platform has files.
    async fn write_with_file(
        &self,
        _person: Person,
        _place: Place,
        _text: &str,
        _name: &str,
        _content: &[u8],
    ) -> bool {
        false
    }

    /// Presses one of the buttons that [`shown`](Self::shown) gave. It is not called if that gives none.
    async fn press_button(&self, _person: Person, _place: Place, _under: &Posted, _label: &str) {}

    /// Has the member change a message in their DM. An edit's new text is `edited`. Says whether bots are told of this.
    async fn change(&self, _message_id: &str, _change: &Change) -> bool {
        false
    }

    /// Whether the bot has reacted to a message.
    async fn has_reaction(&self, _message_id: &str) -> bool {
        false
    }
}

type Case = for<'a> fn(&'a mut Trial) -> BoxFuture<'a, ()>;

macro_rules! cases {
    ($($module:ident::$name:ident),* $(,)?) => {
        &[$((stringify!($name), |trial| $module::$name(trial).boxed())),*]
    };
}

const CASES: &[(&str, Case)] = cases![
    basics::a_burst_is_answered_once_and_in_order,
    basics::replies_and_notices_stay_in_their_thread,
    basics::a_stranger_reaches_no_agent,
    basics::a_long_reply_arrives_whole,
    basics::a_message_during_downtime_is_answered_once,
    basics::passing_trouble_loses_and_copies_nothing,
    basics::a_refused_send_goes_nowhere_else,
    abilities::a_streamed_answer_ends_as_exactly_its_final_text,
    abilities::files_come_in_under_a_plain_name_and_a_limit,
    abilities::files_and_reactions_go_out_or_are_put_in_words,
    abilities::a_press_is_authorized_like_a_message,
    abilities::changes_are_observed_and_start_no_turn,
];

/// Runs every case, and panics with the names of those that fail.
pub async fn run<S: StandIn>(start: impl AsyncFn() -> S) -> Report {
    let start = &start;
    let run_case = |&(name, case): &(&'static str, Case)| async move {
        let mut trial = Trial::start(Box::new(start().await)).await;
        let has_passed = AssertUnwindSafe(case(&mut trial))
            .catch_unwind()
            .await
            .is_ok();
        ((!has_passed).then_some(name), trial.end().await)
    };
    let results: Vec<_> = stream::iter(CASES)
        .map(run_case)
        .buffered(CASES_AT_ONCE)
        .collect()
        .await;
    let failed: Vec<_> = results.iter().filter_map(|(failed, _)| *failed).collect();
    assert!(
        failed.is_empty(),
        "the adapter failed these cases: {failed:#?}"
    );
    Report {
        untried: results
            .into_iter()
            .flat_map(|(_, untried)| untried)
            .collect(),
    }
}
