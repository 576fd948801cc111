//! Every reply goes back to the bot, chat and thread that it came from.

use lanegate_testkit::{FakeTelegram, Fault};
use serde_json::json;

use crate::support::said;
use crate::world::{OTHER, USER, World};

#[tokio::test]
async fn replies_typing_and_errors_return_to_their_topic() {
    let (world, _gateway) = World::running("").await;
    let hold = world.model.hold("in topic");
    world
        .telegram
        .say_in_forum(USER, -100, Some(55), "@test_bot in topic");
    let calls = world.telegram.called("sendChatAction", 1).await;
    assert_eq!(calls[0]["message_thread_id"], 55);
    drop(hold);
    let posted = world.telegram.wait_for("in topic").await;
    assert_eq!(posted.thread_id(), Some("55"));

    world
        .telegram
        .say_in_forum(USER, -100, None, "@test_bot in General");
    let general = world.telegram.wait_for("in General").await;
    assert_eq!(general.chat_id(), "-100");
    assert_eq!(general.thread_id(), None);

    world.telegram.say_with(
        USER,
        "/nonsense",
        json!({"message_thread_id": 700, "is_topic_message": true}),
    );
    let error = world.telegram.wait_for("no /nonsense command").await;
    assert_eq!(error.chat_id(), &*USER.to_string());
    assert_eq!(error.thread_id(), Some("700"));
}

#[tokio::test]
async fn a_reply_chain_stays_in_the_groups_session_and_carries_its_quote() {
    let (world, _gateway) = World::running("").await;
    let chat = json!({"id": -200, "type": "supergroup", "title": "Team"});
    let first = world
        .telegram
        .say_with(USER, "@test_bot first", json!({"chat": chat}));
    world.telegram.say_with(
        USER,
        "@test_bot second",
        json!({"chat": chat, "message_thread_id": 42, "reply_to_message": first}),
    );

    assert_eq!(world.telegram.wait_for("second").await.thread_id(), None);
    let messages = &world.model.asked("second", 1).await["body"]["messages"];
    assert_eq!(said(&messages[1]), "first");
    assert_eq!(
        said(&messages[3]),
        "[Replying to User1001:]\n> @test_bot first\nsecond"
    );
}

#[tokio::test]
async fn people_share_a_topic_by_name_and_chatter_is_left_alone() {
    let (world, _gateway) = World::running("").await;
    for text in ["just chatting", "/stop@other_bot", "/weather"] {
        let chatter = world.telegram.say_in_forum(USER, -100, Some(5), text);
        assert!(world.outcome_is(&chatter, "not_mentioned").await["excerpt"].is_null());
    }
    world
        .telegram
        .say_in_forum(USER, -100, Some(5), "@test_bot one");
    world
        .telegram
        .say_in_forum(OTHER, -100, Some(5), "@test_bot two");
    world.telegram.wait_for("two").await;
    assert_eq!(
        said(&world.model.asked("two", 1).await["body"]["messages"][1]),
        "[User1001] one"
    );
    assert_eq!(
        world.texts_in(-100),
        ["re: [User1001] one", "re: [User1002] two"]
    );
}

#[tokio::test]
async fn a_supergroup_keeps_its_groups_access_profile_and_history() {
    let config = "telegram.allow_users = []
        telegram.allow_chats = [-123]
        profiles.team.agent.model = 'team-model'
        routes = [{ platform = 'telegram', chat_id = -123, profile = 'team' }]";
    let (world, gateway) = World::running(config).await;
    let old = json!({"id": -123, "type": "group"});
    let new = json!({"id": -100123, "type": "supergroup"});
    let message = world
        .telegram
        .say_with(USER, "@test_bot before", json!({"chat": old}));
    world.delivered(&message).await;
    world.telegram.say_with(
        USER,
        "",
        json!({"chat": old, "text": null, "migrate_to_chat_id": -100123}),
    );
    world.telegram.say_with(
        USER,
        "",
        json!({"chat": new, "text": null, "migrate_from_chat_id": -123}),
    );
    world.telegram.all_confirmed().await;
    gateway.kill().await;

    let _gateway = world.run();
    world
        .telegram
        .say_with(USER, "@test_bot after", json!({"chat": new}));
    assert_eq!(world.telegram.wait_for("after").await.chat_id(), "-100123");
    let request = world.model.asked("after", 1).await;
    assert_eq!(request["body"]["model"], "team-model");
    assert_eq!(said(&request["body"]["messages"][1]), "before");
}

#[tokio::test]
async fn a_send_that_learns_of_a_move_follows_it() {
    let (world, _gateway) = World::running("").await;
    world
        .telegram
        .fail_next("sendMessage", Fault::Migrated(-100123));
    world.telegram.say_with(
        USER,
        "@test_bot hi",
        json!({"chat": {"id": -123, "type": "group"}}),
    );
    assert_eq!(world.telegram.wait_for("re: hi").await.chat_id(), "-100123");
}

#[tokio::test]
async fn each_account_has_its_own_sessions_and_the_most_specific_route_wins() {
    let support = FakeTelegram::start().await;
    let config = format!(
        "telegram.accounts.support = {{ token = '{}', api_url = '{}/' }}
        profiles = {{ a.agent.model = 'for-account', b.agent.model = 'for-user' }}
        routes = [{{ platform = 'telegram', account = 'support', profile = 'a' }},
                  {{ platform = 'telegram', user_id = {OTHER}, profile = 'b' }}]",
        support.token(),
        support.url()
    );
    let (world, _gateway) = World::running(&config).await;
    for (bot, user, text, model) in [
        (&world.telegram, USER, "one", "test-model"),
        (&support, USER, "two", "for-account"),
        (&support, OTHER, "three", "for-user"),
    ] {
        bot.say(user, text);
        bot.wait_for(text).await;
        let body = world.model.asked(text, 1).await["body"].take();
        assert_eq!(body["model"], json!(model));
        assert_eq!(body["messages"].as_array().unwrap().len(), 2);
    }
    let listing = world.json(&["sessions"]).await;
    assert_eq!(
        listing[1]["session_key"],
        "agent:a:telegram@support:dm:1001"
    );
}
