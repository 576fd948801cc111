//! Hand-offs in chats that have threads, on either side.

use lanegate_testkit::{FakeDiscord, Fault, Script};
use serde_json::json;

use super::{DESK, STAFF};
use crate::parked::on_both_stores;
use crate::support::{assert_contains_all, eventually};
use crate::world::{OTHER, USER, World};

#[tokio::test]
async fn each_hand_off_gets_a_topic_in_which_only_a_reply_goes_back() {
    on_both_stores(async |store| {
        let (world, _gateway) = World::running(&format!("{DESK}\n{store}")).await;
        let staff_say = |topic, text| world.telegram.say_in_forum(OTHER, STAFF, topic, text);
        world
            .outcome_is(&staff_say(None, "good morning"), "not_mentioned")
            .await;
        world.telegram.say(USER, "/human");
        world.telegram.say(USER, "help me");
        let relayed = world.shown_in(STAFF, "help me").await;
        let topic = relayed.thread_id().map(|id| id.parse().unwrap());
        assert!(topic.is_some());
        let created = world.telegram.called("createForumTopic", 1).await;
        assert!(created[0]["name"].as_str().unwrap().ends_with(" User1001"));
        assert_eq!(
            world.shown_in(STAFF, "Hand-off #").await.thread_id(),
            relayed.thread_id()
        );

        for aside in ["what a bore", "@test_bot what a bore"] {
            world
                .outcome_is(&staff_say(topic, aside), "not_mentioned")
                .await;
        }
        staff_say(topic, "!reply gladly");
        world.shown_in(USER, "gladly").await;
        assert_eq!(world.texts_in(USER)[1..], ["Staff: gladly"]);
        assert_eq!(world.model.requests().len(), 0);
    })
    .await;
}

#[tokio::test]
async fn the_card_arrives_even_if_its_thread_cannot_be_opened() {
    let (world, _gateway) = World::running(DESK).await;
    world
        .telegram
        .fail_next("createForumTopic", Fault::LoseAnswer);
    world.telegram.say(USER, "/human");
    assert_eq!(world.shown_in(STAFF, "Hand-off #").await.thread_id(), None);
}

#[tokio::test]
async fn staff_on_discord_get_a_thread_a_ping_and_text_that_pings_nobody() {
    let config = "discord.allow_users = [8]\n\
                  handoff = { platform = 'discord', chat_id = 510, ping = ['&77', 8] }";
    let (world, _gateway) = World::running(config).await;
    world.discord.identified(1).await;
    world.telegram.say(USER, "/human");
    world.telegram.say(USER, "@everyone <@8> help me");
    let relayed = world.discord.wait_for("help me").await;
    let thread = relayed.chat_id();
    assert_ne!(thread, FakeDiscord::CHANNEL);
    assert_eq!(relayed.request()["allowed_mentions"]["parse"], json!([]));
    assert!(!relayed.text().contains("@everyone"));
    let ping = world.discord.wait_for("<@&77> <@8>").await;
    assert_eq!(
        ping.request()["allowed_mentions"],
        json!({ "users": ["8"], "roles": ["77"] })
    );
    assert_eq!(ping.chat_id(), thread);

    world
        .outcome_is(
            &world.discord.say("8", thread, "what a bore"),
            "not_mentioned",
        )
        .await;
    world.discord.say("8", thread, "!reply gladly");
    world.discord.say("8", thread, "!handback");
    world.shown_in(USER, "the bot again").await;
    assert_eq!(
        world.texts_in(USER)[1..],
        ["Staff: gladly", "You are talking to the bot again."]
    );
}

#[tokio::test]
async fn staff_on_slack_get_a_thread_and_a_slack_dm_is_relayed_from_any_thread() {
    on_both_stores(async |store| {
        let desk = "handoff = { platform = 'slack', chat_id = 'C9', ping = ['S1'] }";
        let config = format!("slack.allow_users = ['U7', 'U8']\n{desk}\n{store}");
        let (world, _gateway) = World::running(&config).await;
        world.slack.opened(1).await;
        let earlier = world.slack.say("U7", "D7", None, "an earlier thread");
        world.delivered(&earlier).await;
        world.slack.say("U7", "D7", None, "!human");
        world.slack.say("U7", "D7", None, "at the top <!channel>");
        let last = world
            .slack
            .say("U7", "D7", earlier["ts"].as_str(), "in the thread");
        world.outcome_is(&last, "paused").await;

        let relayed = world.slack.wait_for("at the top").await;
        let thread = relayed.thread_id();
        assert_eq!(relayed.chat_id(), "C9");
        assert!(thread.is_some() && !relayed.request().to_string().contains("<!channel>"));
        assert_eq!(
            world.slack.wait_for("<!subteam^S1>").await.thread_id(),
            thread
        );

        world
            .outcome_is(
                &world.slack.say("U8", "C9", thread, "what a bore"),
                "not_mentioned",
            )
            .await;
        world.slack.say("U8", "C9", thread, "!reply gladly");
        let answer = world.slack.wait_for("Staff: gladly").await;
        assert_eq!(
            (answer.chat_id(), answer.thread_id()),
            ("D7", earlier["ts"].as_str())
        );

        world.slack.say("U8", "C9", thread, "!handback");
        world.slack.wait_for("the bot again").await;
        world
            .slack
            .say("U7", "D7", earlier["ts"].as_str(), "thanks");
        let request = eventually("a turn", async || world.model.requests().get(1).cloned()).await;
        assert_contains_all(&request.to_string(), &["gladly"]);
    })
    .await;
}

#[tokio::test]
async fn the_card_has_nothing_of_what_others_wrote_in_the_thread() {
    let (world, _gateway) =
        World::running(&format!("slack.allow_users = ['U7', 'U8']\n{DESK}")).await;
    world.slack.opened(1).await;
    let root = world.slack.say("U8", "C1", None, "of the other");
    let thread = root["ts"].as_str();
    world.model.script("my own", Script::Answer("Yes.".into()));
    world
        .delivered(&world.slack.say("U7", "C1", thread, "<@UBOT> my own"))
        .await;
    assert_contains_all(&world.conversation().concat(), &["of the other"]);
    world.slack.say("U7", "C1", thread, "<@UBOT> !human");
    let card = world.shown_in(STAFF, "Hand-off #").await;
    let text = card.text();
    assert!(
        text.contains("my own") && !text.contains("of the other"),
        "{text}"
    );
}
