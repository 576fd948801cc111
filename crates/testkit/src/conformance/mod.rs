//! Checks that an [`Adapter`](lanegate::Adapter) keeps the gateway's promises.
//!
//! Write a [`StandIn`] that plays the platform, and give [`run`] a way to make one. Each case
//! starts a real gateway with a stand-in of its own, so the adapter is tested as it will be used.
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

/// Who writes a message or presses a button.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Person {
    /// The one user whom [`StandIn::config`] lets in.
    Member,
    /// Anyone else.
    Stranger,
}

/// The chat that a message is in.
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
        match self {
            Self::Dm => None,
            Self::Thread(number) => Some(number),
        }
    }
}

/// A problem that a platform can cause for a bot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trouble {
    /// The next send gets a rate limit of one second.
    RateLimit,
    /// The next send finds the server down.
    Outage,
    /// The next send is refused permanently, as in a locked thread.
    Refusal,
    /// The connection that brings messages breaks.
    Disconnection,
    /// The last message is delivered again.
    Redelivery,
    /// The bot receives events that are malformed or of unknown kinds.
    Garbage,
}

/// Plays a platform and its users for the adapter under test.
///
/// The methods with a default are optional. Without them, the [`Report`] lists the abilities that
/// need them as untried.
#[async_trait]
pub trait StandIn: Send + Sync + 'static {
    /// The tables of `config.toml` that point the adapter here and let [`Person::Member`] in.
    fn config(&self) -> String;

    /// A gateway with the adapter or its connector added. It is called again for each restart.
    fn gateway(&self) -> Gateway;

    /// What sends the platform's requests, if the adapter receives by webhook. The suite then gives
    /// the gateway a listener, and points the sender at it after each start.
    fn webhook(&self) -> Option<&WebhookSender> {
        None
    }

    /// Waits for the bot's first connection. It is needed if the platform drops earlier messages.
    async fn connected(&self) {}

    /// Writes to the bot, with a mention where one is needed, and returns the message's id.
    async fn write(&self, person: Person, place: Place, text: &str) -> String;

    /// The bot's messages in a place, after any edits, oldest first. The DM is the member's.
    async fn shown(&self, place: Place) -> Vec<Posted>;

    /// How many messages the bot has in all chats together.
    async fn count_shown(&self) -> usize;

    /// Causes the trouble once. Returns false if the platform has no such trouble.
    async fn cause(&self, _trouble: Trouble) -> bool {
        false
    }

    /// Like [`write`](Self::write), with a text file. Returns false if the platform has no files.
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

    /// Presses a button under a message from [`shown`](Self::shown). It is called only if that
    /// message has buttons.
    async fn press_button(&self, _person: Person, _place: Place, _under: &Posted, _label: &str) {}

    /// Makes the member change a message in their DM. An edit's new text is `edited`. Returns false
    /// if the platform does not notify bots of such a change.
    async fn change(&self, _message_id: &str, _change: &Change) -> bool {
        false
    }

    /// Whether the bot has reacted to a message.
    async fn has_reaction(&self, _message_id: &str) -> bool {
        false
    }
}

type Case = for<'a> fn(&'a mut Trial) -> BoxFuture<'a, ()>;

/// Pairs each case with its name.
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
    basics::transient_trouble_loses_and_duplicates_nothing,
    basics::a_refused_send_goes_nowhere_else,
    abilities::a_streamed_answer_ends_as_exactly_its_final_text,
    abilities::files_come_in_under_a_plain_name_and_a_limit,
    abilities::files_and_reactions_go_out_or_are_put_in_words,
    abilities::a_press_is_authorized_like_a_message,
    abilities::changes_are_observed_and_start_no_turn,
];

struct CaseResult {
    name: &'static str,
    has_passed: bool,
    untried: Vec<Ability>,
}

/// Runs every case, and panics with the names of those that fail.
pub async fn run<S: StandIn>(start: impl AsyncFn() -> S) -> Report {
    let start = &start;
    let run_case = |&(name, case): &(&'static str, Case)| async move {
        let mut trial = Trial::start(Box::new(start().await)).await;
        let result = AssertUnwindSafe(case(&mut trial)).catch_unwind().await;
        CaseResult {
            name,
            has_passed: result.is_ok(),
            untried: trial.end().await,
        }
    };
    let mut results = stream::iter(CASES).map(run_case).buffered(CASES_AT_ONCE);
    let mut failed = Vec::new();
    let mut untried = Vec::new();
    while let Some(result) = results.next().await {
        if !result.has_passed {
            failed.push(result.name);
        }
        untried.extend(result.untried);
    }
    assert!(
        failed.is_empty(),
        "the adapter failed these cases: {failed:#?}"
    );
    Report { untried }
}
