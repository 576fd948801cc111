//! What every adapter must do.

use super::trial::{Trial, prose};
use super::{Ability, Person, Place, Trouble};

const DM: Place = Place::Dm;
const ONE: Place = Place::Thread(1);
const TWO: Place = Place::Thread(2);

pub(super) async fn a_burst_is_answered_once_and_in_order(trial: &mut Trial) {
    let mut said: Vec<_> = (0..15)
        .map(|number| format!("message {number} é😀 & more"))
        .collect();
    for text in &said {
        trial.say(DM, text).await;
    }
    // Had the bot heard its own answers, their turns would come before this one.
    trial.shows(DM, "re: message 14").await;
    trial.exchange(DM, "last").await;
    said.push("last".to_owned());
    assert_eq!(trial.heard(), said);
    assert_eq!(
        trial.texts(DM).await,
        Vec::from_iter(said.iter().map(|text| format!("re: {text}")))
    );
}

pub(super) async fn replies_and_notices_stay_in_their_thread(trial: &mut Trial) {
    trial.exchange(ONE, "first").await;
    trial.exchange(TWO, "second").await;
    trial.say(ONE, "!new").await;
    trial.shows(ONE, "Farewell").await;
    trial.settled().await;
    assert_eq!(trial.texts(TWO).await, ["re: second"]);
    assert_eq!(
        trial.platform.count_shown().await,
        trial.texts(ONE).await.len() + 1
    );
}

pub(super) async fn a_stranger_reaches_no_agent(trial: &mut Trial) {
    trial
        .platform
        .write(Person::Stranger, DM, "let me in")
        .await;
    trial
        .platform
        .write(Person::Stranger, ONE, "let me in")
        .await;
    trial.exchange(ONE, "hello").await;
    assert_eq!(
        (trial.heard(), trial.texts(ONE).await),
        (vec!["hello".to_owned()], vec!["re: hello".to_owned()])
    );
}

pub(super) async fn a_long_reply_arrives_whole(trial: &mut Trial) {
    trial.say(ONE, "long").await;
    trial.shows(ONE, "end").await;
    let shown = trial.texts(ONE).await;
    assert!(
        shown
            .join(" ")
            .split_whitespace()
            .eq((prose(2000) + "end").split_whitespace()),
        "words were lost or changed"
    );
    assert_eq!(trial.platform.count_shown().await, shown.len());
}

pub(super) async fn a_message_during_downtime_is_answered_once(trial: &mut Trial) {
    trial.exchange(DM, "before").await;
    trial.stop().await;
    trial.say(DM, "during").await;
    trial.resume().await;
    trial.exchange(DM, "after").await;
    assert_eq!(
        trial.texts(DM).await,
        ["re: before", "re: during", "re: after"]
    );
}

pub(super) async fn passing_trouble_loses_and_copies_nothing(trial: &mut Trial) {
    let mut expected = vec!["re: calm".to_owned()];
    trial.exchange(DM, "calm").await;
    for trouble in [
        Trouble::Redelivery,
        Trouble::Garbage,
        Trouble::RateLimit,
        Trouble::Outage,
        Trouble::Disconnection,
    ] {
        let could = trial.platform.cause(trouble).await;
        if trial.tried(could, Ability::Surviving(trouble)) {
            trial.say(DM, &format!("in {trouble:?}")).await;
            trial.exchange(DM, &format!("after {trouble:?}")).await;
            expected.extend([
                format!("re: in {trouble:?}"),
                format!("re: after {trouble:?}"),
            ]);
        }
    }
    assert_eq!(trial.texts(DM).await, expected);
}

pub(super) async fn a_refused_send_goes_nowhere_else(trial: &mut Trial) {
    let could = trial.platform.cause(Trouble::Refusal).await;
    if trial.tried(could, Ability::Surviving(Trouble::Refusal)) {
        trial.say(ONE, "refused").await;
        trial.exchange(ONE, "taken").await;
        assert_eq!(trial.platform.count_shown().await, 1);
    }
}
