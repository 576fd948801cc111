//! The cases that every adapter must pass.

use super::trial::{Trial, has_same_words, prose};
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
    // If the bot received its own answers, their turns would come before that of "last".
    trial.wait_for(DM, "re: message 14").await;
    trial.exchange(DM, "last").await;
    said.push("last".to_owned());
    assert_eq!(trial.received(), said);
    let answers: Vec<_> = said.iter().map(|text| format!("re: {text}")).collect();
    assert_eq!(trial.texts(DM).await, answers);
}

pub(super) async fn replies_and_notices_stay_in_their_thread(trial: &mut Trial) {
    trial.exchange(ONE, "first").await;
    trial.exchange(TWO, "second").await;
    trial.say(ONE, "!new").await;
    trial.wait_for(ONE, "Farewell").await;
    trial.settled().await;
    assert_eq!(trial.texts(TWO).await, ["re: second"]);
    assert_eq!(
        trial.platform.count_shown().await,
        trial.texts(ONE).await.len() + 1
    );
}

pub(super) async fn a_stranger_reaches_no_agent(trial: &mut Trial) {
    for place in [DM, ONE] {
        trial
            .platform
            .write(Person::Stranger, place, "let me in")
            .await;
    }
    trial.exchange(ONE, "hello").await;
    assert_eq!(trial.received(), ["hello"]);
    assert_eq!(trial.texts(ONE).await, ["re: hello"]);
}

pub(super) async fn a_long_reply_arrives_whole(trial: &mut Trial) {
    trial.say(ONE, "long").await;
    trial.wait_for(ONE, "end").await;
    let shown = trial.texts(ONE).await;
    assert!(
        has_same_words(&shown, &(prose(2000) + "end")),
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

pub(super) async fn transient_trouble_loses_and_duplicates_nothing(trial: &mut Trial) {
    let mut expected = vec!["re: calm".to_owned()];
    trial.exchange(DM, "calm").await;
    for trouble in [
        Trouble::Redelivery,
        Trouble::Garbage,
        Trouble::RateLimit,
        Trouble::Outage,
        Trouble::Disconnection,
    ] {
        let is_supported = trial.platform.cause(trouble).await;
        if trial.tried(is_supported, Ability::Surviving(trouble)) {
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
    let is_supported = trial.platform.cause(Trouble::Refusal).await;
    if trial.tried(is_supported, Ability::Surviving(Trouble::Refusal)) {
        trial.say(ONE, "refused").await;
        trial.exchange(ONE, "taken").await;
        assert_eq!(trial.platform.count_shown().await, 1);
    }
}
