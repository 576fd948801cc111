//! Chats, threads, mentions, cards and where answers go.

use lanegate_testkit::{FakeTeams, Fault};
use serde_json::{Value, json};

use super::{ANN, BEN, DM, GROUP, ON, THREAD, running};
use crate::parked::on_both_stores;
use crate::support::{assert_contains_all, assert_fields, texts};
use crate::world::World;

fn mention(words: &str) -> String {
    format!("{} {words}", FakeTeams::MENTION)
}

#[tokio::test]
async fn outside_a_dm_the_bot_answers_a_mention_and_then_follows_its_thread() {
    let (world, _gateway) = running("").await;
    let teams = &world.teams;
    for chat in [GROUP, THREAD] {
        world
            .outcome_is(&teams.say(ANN, chat, "lunch?"), "not_mentioned")
            .await;
        world
            .delivered(&teams.say(ANN, chat, &mention("hello")))
            .await;
    }
    world
        .outcome_is(&teams.say(ANN, GROUP, "and?"), "not_mentioned")
        .await;
    world.delivered(&teams.say(ANN, THREAD, "and?")).await;
    let sends = teams.called("send", 3).await;
    let places: Vec<_> = sends.iter().map(|send| &send["conversation"]).collect();
    assert_eq!(places, [GROUP, THREAD, THREAD]);
}

#[tokio::test]
async fn a_send_after_a_restart_goes_to_its_own_chats_service_url() {
    on_both_stores(async |store| {
        let (world, gateway) = running(store).await;
        let teams = &world.teams;
        world.delivered(&teams.say(ANN, DM, "hello")).await;
        let abroad = json!({ "text": "hi", "serviceUrl": format!("{}/apac/", teams.url()) });
        world.delivered(&teams.say_with(BEN, "a:8", abroad)).await;
        gateway.kill().await;

        let _gateway = world.run();
        for (count, chat, region) in [(3, DM, "emea"), (4, "a:8", "apac")] {
            world
                .cli(&["send", "--platform", "teams", "--chat", chat, "news"])
                .await;
            let send = teams.called("send", count).await.pop().unwrap();
            assert_fields(&send, &json!({ "conversation": chat, "region": region }));
        }
    })
    .await;
}

#[tokio::test]
async fn a_person_is_known_by_their_object_id_even_if_the_activity_lacks_it() {
    let (world, _gateway) = running("").await;
    let from = |id: &str| json!({ "text": "hello", "from": { "id": id, "name": "Person 7" } });
    let why = world
        .outcome_is(&world.teams.say_with(ANN, DM, from("29:7")), "replied")
        .await;
    assert_eq!(why["user_id"], FakeTeams::object_id(ANN));
    let namesake = world.teams.say_with(ANN, "a:9", from("29:guest"));
    world.outcome_is(&namesake, "pairing_offered").await;
}

#[tokio::test]
async fn links_and_quotations_are_read_from_the_html() {
    let (world, _gateway) = running("").await;
    let html = "<blockquote itemscope itemtype=\"http://schema.skype.com/Reply\" itemid=\"5\">\
                <strong itemprop=\"mri\" itemid=\"8:orgid:x\">Kim</strong>\
                <p itemprop=\"preview\">/new is a command</p></blockquote>\
                <p>see <a href=\"https://example.org/plan\">this</a> &amp; more</p>";
    let attachments = json!([{ "contentType": "text/html", "content": html }]);
    let fields = json!({ "text": "see this & more", "attachments": attachments });
    world
        .outcome_is(&world.teams.say_with(ANN, DM, fields), "replied")
        .await;
    assert_contains_all(
        &world.model.requests()[0].to_string(),
        &[
            "see [this](https://example.org/plan) & more",
            "/new is a command",
        ],
    );
}

#[tokio::test]
async fn a_card_holds_only_a_token_which_works_in_no_other_chat() {
    let world = World::with_tools(ON).await;
    let _gateway = world.run();
    let teams = &world.teams;
    world.script_command("work", "echo ran >> count");
    let message = teams.say(ANN, DM, "work");
    let card = teams.wait_for("May I use terminal?").await;
    let data: Value = serde_json::from_str(card.token_of("Approve once").unwrap()).unwrap();
    assert_eq!(
        Vec::from_iter(data.as_object().unwrap().keys()),
        ["lanegate"]
    );

    world
        .delivered(&teams.say_with(BEN, "a:8", json!({ "value": data })))
        .await;
    world
        .delivered(&teams.say_with(ANN, GROUP, json!({ "value": data })))
        .await;
    assert!(!world.path("work/count").exists());
    teams.press(ANN, &card, "Approve once");
    world.outcome_is(&message, "replied").await;
    assert_eq!(world.read("work/count"), "ran\n");
}

#[tokio::test]
async fn other_activities_are_recorded_and_start_no_turn() {
    let (world, _gateway) = running("").await;
    for kind in [
        "conversationUpdate",
        "installationUpdate",
        "invoke",
        "hologram",
    ] {
        world
            .teams
            .say_with(ANN, DM, json!({ "type": kind, "text": "hello" }));
        world
            .explains(&format!("an activity of the type `{kind}`"))
            .await;
    }
    assert!(world.model.requests().is_empty());
}

#[tokio::test]
async fn a_blocked_bot_gives_up_and_a_throttled_one_stops_typing() {
    let (world, _gateway) = running("").await;
    let teams = &world.teams;
    teams.fail_next(
        "send",
        Fault::Refuse(403, "ConversationBlockedByUser".into()),
    );
    teams.say(ANN, DM, "one");
    let failed = world.outbox_has(1, "failed").await;
    assert_contains_all(&failed["error"].to_string(), &["ConversationBlockedByUser"]);

    teams.fail_next("send", Fault::RetryAfter(1));
    world.delivered(&teams.say(ANN, DM, "two")).await;
    let typed = teams.called("typing", 0).await.len();
    world.delivered(&teams.say(BEN, "a:8", "three")).await;
    assert_eq!(teams.called("typing", 0).await.len(), typed);
    assert_eq!(texts(teams), ["re: two", "re: three"]);
}

#[tokio::test]
async fn staff_in_a_channel_get_a_thread_and_a_ping_and_answer_a_person_on_whatsapp() {
    let (world, _gateway) = running(&format!(
        "whatsapp.pace = false
         handoff = {{ platform = 'teams', chat_id = '{}', ping = ['{}'] }}",
        FakeTeams::CHANNEL,
        FakeTeams::object_id(BEN),
    ))
    .await;
    let (teams, whatsapp) = (&world.teams, &world.whatsapp);
    whatsapp.say("497", "/human my parcel is late");
    let card = teams.wait_for("my parcel is late").await;
    let ping = teams.wait_for("<at>Person 8</at>").await;
    assert_eq!(ping.request()["entities"][0]["mentioned"]["id"], "29:8");
    whatsapp.say("497", "it was due on Monday");
    let relayed = teams.wait_for("it was due on Monday").await;
    let thread = card.thread_id().unwrap();
    assert_eq!(relayed.thread_id(), Some(thread));

    let thread = format!("{};messageid={thread}", FakeTeams::CHANNEL);
    teams.say(BEN, &thread, "an aside");
    teams.say(BEN, &thread, "!reply it comes today");
    whatsapp.wait_for("it comes today").await;
    teams.say(BEN, &thread, "!handback");
    whatsapp.wait_for("You are talking to the bot again.").await;
    assert!(!texts(whatsapp).concat().contains("an aside"));
}

#[tokio::test]
async fn a_schedule_reaches_a_thread_in_which_nobody_has_written() {
    let place = format!("chat_id = '{}', thread_id = '42'", FakeTeams::CHANNEL);
    let (world, _gateway) = running(&format!(
        "schedules = [{{ name = 'tip', platform = 'teams', {place}, every = '1year', text = 'A tip' }}]"
    ))
    .await;
    world.request_run("tip").await;
    let send = world.teams.called("send", 1).await.remove(0);
    assert_fields(&send, &json!({ "conversation": THREAD, "region": "teams" }));
}
