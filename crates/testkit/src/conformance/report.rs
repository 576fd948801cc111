use super::Trouble;

/// What a platform, its adapter or its stand-in may lack.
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
    /// Showing buttons, and hearing presses.
    Buttons,
    /// Hearing of reactions.
    SeeingReactions,
    /// Hearing of edits.
    SeeingEdits,
    /// Hearing of deletions.
    SeeingDeletions,
    /// Getting over this.
    Surviving(Trouble),
}

/// What a run that has passed could not try.
#[derive(Debug)]
pub struct Report {
    pub(super) untried: Vec<Ability>,
}

impl Report {
    /// Panics unless the run has tried each of these.
    #[track_caller]
    pub fn require(&self, abilities: impl IntoIterator<Item = Ability>) {
        let missing = Vec::from_iter(abilities.into_iter().filter(|it| self.untried.contains(it)));
        assert!(
            missing.is_empty(),
            "the adapter or its stand-in lacks {missing:?}"
        );
    }

    /// All that it has not tried. Later releases may try more, and so list more.
    pub fn untried(&self) -> &[Ability] {
        &self.untried
    }
}
