//! What a run of the suite could and could not test.

use super::Trouble;

/// An optional feature, which a platform, its adapter or its stand-in may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ability {
    /// Editing an answer while it is written.
    Streaming,
    /// Fetching a message's files.
    ReceivingFiles,
    /// Sending a reply's files.
    SendingFiles,
    /// Putting an emoji on a message.
    Reacting,
    /// Showing buttons, and receiving presses.
    Buttons,
    /// Receiving the reactions of users.
    SeeingReactions,
    /// Receiving the edits of users.
    SeeingEdits,
    /// Learning that a user has deleted a message.
    SeeingDeletions,
    /// Recovering from this trouble.
    Surviving(Trouble),
}

/// The result of a run that has passed. It lists the abilities that could not be tested.
#[derive(Debug)]
pub struct Report {
    pub(super) untried: Vec<Ability>,
}

impl Report {
    /// Panics unless the run has tried each of these.
    #[track_caller]
    pub fn require(&self, abilities: impl IntoIterator<Item = Ability>) {
        let missing: Vec<_> = abilities
            .into_iter()
            .filter(|ability| self.untried.contains(ability))
            .collect();
        assert!(
            missing.is_empty(),
            "the adapter or its stand-in lacks {missing:?}"
        );
    }

    /// The abilities that the run has not tried. Later releases may try more, and so list more.
    pub fn untried(&self) -> &[Ability] {
        &self.untried
    }
}
