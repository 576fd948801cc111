//! The cases for optional abilities, and for what the gateway does when an adapter lacks one.

use lanegate::Change;

use super::trial::{Trial, has_same_words, prose};
use super::{Ability, Person, Place};
use crate::Posted;

const DM: Place = Place::Dm;
const THREAD: Place = Place::Thread(1);

pub(super) async fn a_streamed_answer_ends_as_exactly_its_final_text(trial: &mut Trial) {
    trial.say(THREAD, "stream").await;
    let has_draft = trial.until("the turn", |state| state.has_draft).await;
    let mut draft_id = None;
    if trial.tried(has_draft, Ability::Streaming) {
        trial.bot.set_draft("beginning".to_owned());
        draft_id = Some(trial.wait_for(THREAD, "beginning").await.id);
        trial.bot.set_draft(prose(600) + "overflow");
        trial.wait_for(THREAD, "overflow").await;
    }
    // The answer is shorter than the draft, so some of the draft's messages must be deleted.
    let answer = prose(300) + "final";
    trial.bot.set_answer(answer.clone());
    trial.wait_for(THREAD, "final").await;
    trial.settled().await;

    let texts = trial.texts(THREAD).await;
    assert!(has_same_words(&texts, &answer), "the text differs");
    assert_eq!(trial.platform.count_shown().await, texts.len());
    if let Some(draft_id) = draft_id {
        let shown = trial.platform.shown(THREAD).await;
        assert_eq!(shown[0].id, draft_id, "the draft was not edited in place");
    }
}

pub(super) async fn files_come_in_under_a_plain_name_and_a_limit(trial: &mut Trial) {
    let has_files = trial
        .platform
        .write_with_file(
            Person::Member,
            THREAD,
            "read",
            "../../config.toml",
            b"words",
        )
        .await;
    if !trial.tried(has_files, Ability::ReceivingFiles) {
        return;
    }
    trial.wait_for(THREAD, "re: read with words in media").await;

    let over_the_limit = vec![b'x'; (1 << 20) + 1];
    trial
        .platform
        .write_with_file(Person::Member, THREAD, "big", "big.txt", &over_the_limit)
        .await;
    trial.wait_for(THREAD, "too large").await;
    trial.exchange(THREAD, "next").await;
}

pub(super) async fn files_and_reactions_go_out_or_are_put_in_words(trial: &mut Trial) {
    let id = trial.exchange(THREAD, "attach").await;
    let shown = trial.platform.shown(THREAD).await;
    let file = shown.iter().find_map(|posted| posted.file());
    if trial.tried(file.is_some(), Ability::SendingFiles) {
        assert_eq!(file, Some(("report.txt", &b"figures"[..])));
    } else {
        trial.wait_for(THREAD, "could not send the file").await;
    }

    let has_reacted = trial.platform.has_reaction(&id).await;
    let is_in_text = shown.iter().any(|posted| posted.text.contains('👍'));
    if trial.tried(has_reacted, Ability::Reacting) {
        assert!(!is_in_text, "the reaction was also sent as text");
    } else {
        assert!(is_in_text, "the reaction was lost");
    }
}

pub(super) async fn a_press_is_authorized_like_a_message(trial: &mut Trial) {
    trial.say(THREAD, "!choose").await;
    let mut offer = trial.wait_for(THREAD, "Which one").await;
    let has_buttons = trial.tried(offer.token_of("Left").is_some(), Ability::Buttons);
    if !has_buttons {
        offer = trial.wait_for(THREAD, "Left: send").await;
    }
    for (person, label) in [
        (Person::Stranger, "Left"),
        (Person::Member, "Right"),
        (Person::Member, "Left"),
    ] {
        let platform = &trial.platform;
        if has_buttons {
            platform.press_button(person, THREAD, &offer, label).await;
        } else {
            let command = command_for(&offer, label);
            platform.write(person, THREAD, command).await;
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

/// The command that the gateway offers in place of a button, on a platform that has no buttons.
fn command_for<'a>(offer: &'a Posted, label: &str) -> &'a str {
    let prefix = format!("{label}: send ");
    let mut lines = offer.text.lines();
    let command = lines.find_map(|line| line.strip_prefix(&prefix));
    command.expect("the button is offered as text")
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
    for (change, ability) in changes {
        let index = trial.bot.state.borrow().changes.len();
        let is_supported = trial.platform.change(&id, &change).await;
        if trial.tried(is_supported, ability) {
            let (seen, text) = trial
                .until("the observer", |state| state.changes.get(index).cloned())
                .await;
            assert_eq!(seen.to_string(), change.to_string());
            assert_eq!(text == "edited", change == Change::Edited, "{text:?}");
        }
    }
    trial.exchange(DM, "next").await;
    assert_eq!(trial.received(), ["original", "next"]);
}
