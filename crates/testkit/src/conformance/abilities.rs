//! What an adapter may do, and what the gateway does in its place.

use lanegate::Change;

use super::trial::{Trial, prose};
use super::{Ability, Person, Place};
use crate::server::change;

const DM: Place = Place::Dm;
const THREAD: Place = Place::Thread(1);

pub(super) async fn a_streamed_answer_ends_as_exactly_its_final_text(trial: &mut Trial) {
    trial.say(THREAD, "stream").await;
    let mut first = None;
    if trial.tried(
        trial.until("the turn", |memory| memory.has_draft).await,
        Ability::Streaming,
    ) {
        change(&trial.bot.0, |memory| memory.draft = "beginning".to_owned());
        first = Some(trial.shows(THREAD, "beginning").await.id);
        change(&trial.bot.0, |memory| {
            memory.draft = prose(600) + "overflow"
        });
        trial.shows(THREAD, "overflow").await;
    }
    // It is shorter than the draft, so some messages must go again.
    let answer = prose(300) + "final";
    change(&trial.bot.0, |memory| memory.answer = Some(answer.clone()));
    trial.shows(THREAD, "final").await;
    trial.settled().await;

    let shown = trial.platform.shown(THREAD).await;
    assert!(
        shown
            .iter()
            .flat_map(|posted| posted.text.split_whitespace())
            .eq(answer.split_whitespace()),
        "the text differs"
    );
    assert!(
        first.is_none_or(|id| shown.first().is_some_and(|posted| posted.id == id)),
        "the draft was not edited in place"
    );
    assert_eq!(trial.platform.count_shown().await, shown.len());
}

pub(super) async fn files_come_in_under_a_plain_name_and_a_limit(trial: &mut Trial) {
    let could = trial
        .platform
        .write_with_file(
            Person::Member,
            THREAD,
            "read",
            "../../config.toml",
            b"words",
        )
        .await;
    if trial.tried(could, Ability::ReceivingFiles) {
        trial.shows(THREAD, "re: read with words in media").await;
        trial
            .platform
            .write_with_file(
                Person::Member,
                THREAD,
                "big",
                "big.txt",
                &vec![b'x'; (1 << 20) + 1],
            )
            .await;
        trial.shows(THREAD, "too large").await;
        trial.exchange(THREAD, "next").await;
    }
}

pub(super) async fn files_and_reactions_go_out_or_are_put_in_words(trial: &mut Trial) {
    let id = trial.exchange(THREAD, "attach").await;
    let shown = trial.platform.shown(THREAD).await;
    let file = shown.iter().find_map(|posted| posted.file());
    if trial.tried(file.is_some(), Ability::SendingFiles) {
        assert_eq!(file, Some(("report.txt", &b"figures"[..])));
    } else {
        trial.shows(THREAD, "could not send the file").await;
    }
    let has_reacted = trial.platform.has_reaction(&id).await;
    assert_ne!(
        trial.tried(has_reacted, Ability::Reacting),
        shown.iter().any(|posted| posted.text.contains('👍'))
    );
}

pub(super) async fn a_press_is_authorized_like_a_message(trial: &mut Trial) {
    trial.say(THREAD, "!choose").await;
    let offer = trial.shows(THREAD, "Which one").await;
    let has_buttons = trial.tried(offer.token_of("Left").is_some(), Ability::Buttons);
    let offer = if has_buttons {
        offer
    } else {
        trial.shows(THREAD, "Left: send").await
    };
    for (person, label) in [
        (Person::Stranger, "Left"),
        (Person::Member, "Right"),
        (Person::Member, "Left"),
    ] {
        if has_buttons {
            trial
                .platform
                .press_button(person, THREAD, &offer, label)
                .await;
        } else {
            let line = offer
                .text
                .lines()
                .find_map(|line| line.strip_prefix(&format!("{label}: send ")));
            trial
                .platform
                .write(person, THREAD, line.expect("the button as text"))
                .await;
        }
        trial.exchange(THREAD, &format!("{person:?} {label}")).await;
    }
    let mut answers = trial.texts(THREAD).await;
    answers.retain(|text| text.starts_with("went") || text.starts_with("That choice"));
    assert_eq!(
        answers,
        [
            "went right",
            "That choice has been made already, or has expired."
        ]
    );
}

pub(super) async fn changes_are_observed_and_start_no_turn(trial: &mut Trial) {
    let id = trial.exchange(DM, "original").await;
    let changes = [
        (Change::ReactionAdded("👍".into()), Ability::SeeingReactions),
        (
            Change::ReactionRemoved("👍".into()),
            Ability::SeeingReactions,
        ),
        (Change::Edited, Ability::SeeingEdits),
        (Change::Deleted, Ability::SeeingDeletions),
    ];
    for (made, ability) in changes {
        let before = trial.bot.0.borrow().changes.len();
        let could = trial.platform.change(&id, &made).await;
        if trial.tried(could, ability) {
            let (seen, text) = trial
                .until("the observer", |memory| memory.changes.get(before).cloned())
                .await;
            assert_eq!(
                (seen.to_string(), text == "edited"),
                (made.to_string(), made == Change::Edited)
            );
        }
    }
    trial.exchange(DM, "next").await;
    assert_eq!(trial.heard(), ["original", "next"]);
}
