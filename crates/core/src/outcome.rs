//! The ways in which a message can end.

use serde::{Deserialize, Serialize};

/// What became of a message.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// It is waiting or running.
    Pending,
    /// The agent answered.
    Replied,
    /// The agent chose silence, or a send hook dropped its answer.
    Withheld,
    /// An admission hook, a button's hook or a layer dealt with it.
    Handled,
    /// It was answered together with an earlier message, under `busy = "collect"` or `"steer"`.
    Merged,
    /// It was a command, and ran.
    Command,
    /// A `pre_gateway_dispatch` hook dropped it.
    Skipped,
    /// It was not addressed to the bot.
    NotMentioned,
    /// Its sender may not do what it asked.
    Unauthorized,
    /// Its sender is unknown, and was given a pairing code.
    PairingOffered,
    /// Its session is paused for a person to answer. It went into the transcript.
    Paused,
    /// `/stop` or `/new` dropped it.
    Cancelled,
    /// A newer message or a crash interrupted its turn.
    Interrupted,
    /// A limit, a pause, a layer or a fail-closed hook refused it.
    Refused,
    /// Something went wrong.
    Failed,
    /// It answered an approval or a question.
    Answered,
    /// It was a reaction, an edit or a deletion, and observers were notified.
    Observed,
    /// It was not a message, but a service event or an update that could not be read.
    Ignored,
}
