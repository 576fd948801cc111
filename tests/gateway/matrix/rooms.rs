//! Invitations, threads, approvals, and what can happen to a room.

use lanegate_testkit::Script;
use serde_json::json;

use super::people::{People, text};
use super::{Synapse, connected, running};
use crate::support::{assert_contains_all, wait_until};
use crate::world::World;

#[tokio::test]
async fn only_what_follows_the_first_start_and_an_allowed_persons_invitation_is_answered() {
    let Some(server) = Synapse::start().await else {
        return;
    };
    let people = People::on(&server).await;
    let ann = &people.ann;
    let early = people.invite(ann, true, false).await;
    people.say(&early, "before the start").await;
    let world = World::new(&people.config()).await;
    let gateway = connected(&world).await;
    people.ask(&early, "after the start").await;
    assert_eq!(people.texts(&early).await, ["re: after the start"]);
    gateway.terminate().await;

    let strangers = people.invite(&people.stranger, true, false).await;
    let room = text(&people.call(ann, "POST", "createRoom", json!({})).await["room_id"]);
    let call = async |words: String| people.say(&room, &format!("{}: {words}", people.bot)).await;
    call("before the invitation".into()).await;
    people
        .call(
            ann,
            "POST",
            &format!("rooms/{room}/invite"),
            json!({ "user_id": people.bot }),
        )
        .await;
    for number in 0..8 {
        call(format!("number {number}")).await;
    }
    let chatter = people.say(&room, "a room of two is no DM").await;

    let _gateway = world.run();
    people.bot_is(&people.stranger, &strangers, "leave").await;
    world.explains("an invitation is declined").await;
    world.outcome_is(&chatter, "not_mentioned").await;
    for number in 0..8 {
        people.reads(&room, &format!("number {number}")).await;
    }
    assert_eq!(people.texts(&room).await.len(), 8);
}

#[tokio::test]
async fn a_mention_opens_a_thread_with_tables_replies_and_approvals() {
    let Some(server) = Synapse::start().await else {
        return;
    };
    let (people, world, _gateway) = running(&server, "").await;
    let room = people.group(true).await;
    let table = "| size |\n|---|\n| large @room |";
    world.model.script("sizes", Script::Answer(table.into()));
    let root = text(&people.say(&room, &format!("{}: sizes", people.bot)).await["id"]);
    let answer = people.reads(&room, "large").await;
    let content = &answer["content"];
    assert_eq!(
        (&content["m.relates_to"]["event_id"], &content["m.mentions"]),
        (&json!(root), &json!({}))
    );
    assert_contains_all(&text(&content["formatted_body"]), &["<td>large @room</td>"]);

    // In its own thread, the bot needs no mention.
    let in_thread = async |words: &str, replied_to: Option<&serde_json::Value>| {
        let mut content = people.words(words, Some(&root));
        content["m.mentions"] = json!({});
        if let Some(message) = replied_to {
            content["m.relates_to"]["m.in_reply_to"] = json!({ "event_id": message["event_id"] });
        }
        json!({ "id": people.send(&people.ann, &room, "m.room.message", content).await })
    };
    in_thread("why that?", Some(&answer)).await;
    world.model.asked("why that?", 1).await;
    assert_contains_all(&world.model.questions().pop().unwrap(), &["large @room"]);

    for (word, is_by_reaction) in [("first", true), ("second", false)] {
        world.script_command(word, &format!("echo {word} >> ran"));
        let message = in_thread(word, None).await;
        let prompt = people.reads(&room, &format!("echo {word}")).await;
        let id = text(&prompt["event_id"]);
        people
            .react(&people.stranger, &room, &id, "2\u{fe0f}\u{20e3}")
            .await;
        if is_by_reaction {
            people
                .react(&people.ann, &room, &id, "1\u{fe0f}\u{20e3}")
                .await;
        } else {
            in_thread("approve once", Some(&prompt)).await;
        }
        world.outcome_is(&message, "replied").await;
    }
    assert_eq!(world.read("work/ran"), "first\nsecond\n");
}

#[tokio::test]
async fn a_third_member_an_upgrade_and_a_kick_each_have_an_outcome() {
    let Some(server) = Synapse::start().await else {
        return;
    };
    let (people, world, _gateway) = running(&server, "").await;
    let ann = &people.ann;
    let shared = people.dm(false).await;
    people.add_stranger(&shared).await;
    world
        .outcome_is(
            &people.say(&shared, "no longer a DM").await,
            "not_mentioned",
        )
        .await;
    people
        .call(
            ann,
            "POST",
            &format!("rooms/{shared}/kick"),
            json!({ "user_id": people.bot }),
        )
        .await;
    world.explains("has removed the bot from the room").await;
    world
        .cli(&["send", "--platform", "matrix", "--chat", &shared, "anyone?"])
        .await;
    assert_contains_all(
        &world.outbox_has(1, "failed").await.to_string(),
        &["M_FORBIDDEN"],
    );

    let old = people.dm(false).await;
    people.ask(&old, "remember the ferry").await;
    let upgrade = people
        .call(
            ann,
            "POST",
            &format!("rooms/{old}/upgrade"),
            json!({ "new_version": "11" }),
        )
        .await;
    let new = text(&upgrade["replacement_room"]);
    world.explains("needs an invitation to the new one").await;
    people
        .call(
            ann,
            "POST",
            &format!("rooms/{new}/invite"),
            json!({ "user_id": people.bot }),
        )
        .await;
    people.ask(&new, "and now?").await;
    assert_contains_all(
        &world.model.asked("and now?", 1).await.to_string(),
        &["remember the ferry"],
    );
}

#[tokio::test]
async fn an_answer_beyond_the_size_of_an_event_and_the_real_rate_arrives_whole() {
    let Some(server) =
        Synapse::with(json!({ "rc_message": { "per_second": 1, "burst_count": 3 } })).await
    else {
        return;
    };
    let (people, world, _gateway) = running(&server, "").await;
    let room = people.dm(true).await;
    world
        .model
        .script("long", Script::Answer("語".repeat(40_000) + " end"));
    let message = people.say(&room, "long").await;
    world.delivered(&message).await;
    assert_eq!(
        people.texts(&room).await.concat().matches('語').count(),
        40_000
    );

    let room = people.dm(true).await;
    world.script_command("tidy up", "touch tidy");
    people.say(&room, "tidy up").await;
    let prompt = people.reads(&room, "Deny").await;
    let choices = text(&prompt["content"]["body"]).matches('\u{20e3}').count();
    assert!(choices >= 3, "{prompt}");
    wait_until("a reaction for each choice", async || {
        let events = people.events(&room).await;
        events
            .iter()
            .filter(|event| event["type"] == "m.reaction")
            .count()
            == choices
    })
    .await;
}
