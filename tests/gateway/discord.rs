//! Conversations on Discord.

use lanegate_testkit::{FakeDiscord, Fault, Script};
use serde_json::json;

use crate::support::{texts, wait_until};
use crate::world::{Process, World};

pub(crate) const CHANNEL: &str = FakeDiscord::CHANNEL;
pub(crate) const CREATE: &str = "POST /channels/N/messages";
const OPEN_THREAD: &str = "POST /channels/N/messages/N/threads";

pub(crate) async fn connected(config: &str) -> (World, Process) {
    let (world, mut gateway) = World::running(&format!("discord.pace = false\n{config}")).await;
    gateway.logs("discord: connected").await;
    (world, gateway)
}

#[tokio::test]
async fn keys_and_routes_follow_hermes_in_dms_channels_threads_and_forums() {
    let (world, _gateway) = connected("discord.auto_thread = false").await;
    let discord = &world.discord;
    let thread = discord.open_thread(CHANNEL);
    let post = discord.open_thread(FakeDiscord::FORUM);
    let places = [
        (discord.dm("7"), "dm:77".to_owned()),
        (CHANNEL.to_owned(), "group:510:7".to_owned()),
        (thread.clone(), format!("thread:{thread}:{thread}")),
        (post.clone(), format!("thread:{post}:{post}")),
    ];
    for (channel, key) in places {
        let message = discord.say("7", &channel, &format!("<@9000> in {channel}."));
        let why = world.outcome_is(&message, "replied").await;
        assert_eq!(why["session_key"], format!("agent:main:discord:{key}"));
        assert_eq!(
            discord.wait_for(&format!("in {channel}.")).await.chat_id(),
            channel
        );
    }
}

#[tokio::test]
async fn a_thread_is_opened_only_for_what_will_be_answered_and_then_needs_no_mention() {
    let (world, _gateway) = connected("").await;
    let discord = &world.discord;
    discord.say("6", CHANNEL, "<@9000> a stranger");
    discord.say("7", CHANNEL, "chatter");
    discord.say("7", CHANNEL, "<@9000> !whoami");
    let elsewhere = discord.say(
        "7",
        &discord.open_thread(CHANNEL),
        "in a thread without the bot",
    );
    let starter = discord.say_with(
        "7",
        CHANNEL,
        "<@&550> by its role",
        json!({ "mention_roles": ["550"] }),
    );
    let thread = starter["id"].as_str().unwrap();
    assert_eq!(discord.wait_for("by its role").await.chat_id(), thread);
    discord.say("8", thread, "me too");
    assert_eq!(discord.wait_for("[user8] me too").await.chat_id(), thread);

    world.outcome_is(&elsewhere, "not_mentioned").await;
    assert_eq!(
        discord.called(OPEN_THREAD, 1).await,
        [json!({ "name": "by its role" })]
    );
    discord.fail_next(OPEN_THREAD, Fault::Refuse(403, "50013".into()));
    discord.say("7", CHANNEL, "<@9000> no permission");
    assert_eq!(discord.wait_for("no permission").await.chat_id(), CHANNEL);
}

#[tokio::test]
async fn a_role_admits_its_members_in_the_server_and_not_in_dms() {
    let (world, gateway) =
        connected("discord.allow_roles = [42]\ndiscord.unknown_dm = 'ignore'").await;
    let discord = &world.discord;
    discord.give_role("6", "42");
    discord.give_role("5", "43");
    world
        .outcome_is(&discord.say("5", CHANNEL, "<@9000> hi"), "unauthorized")
        .await;
    world
        .outcome_is(&discord.say("6", &discord.dm("6"), "hi"), "unauthorized")
        .await;
    world
        .delivered(&discord.say("6", CHANNEL, "<@9000> live"))
        .await;

    gateway.kill().await;
    discord.say("5", CHANNEL, "chatter");
    discord.say("6", CHANNEL, "<@9000> from history");
    let _gateway = world.run();
    discord.wait_for("from history").await;
    assert_eq!(discord.called("GET /guilds/N/members/N", 1).await.len(), 1);
}

#[tokio::test]
async fn slash_commands_are_registered_acknowledged_and_answered_in_their_channel() {
    let (world, _gateway) = connected("discord.admins = [7]").await;
    let discord = &world.discord;
    let menu = discord.called("PUT /applications/N/commands", 1).await;
    let commands = menu[0].as_array().unwrap();
    assert!(commands.iter().any(|command| command["name"] == "new"));

    let thread = discord.open_thread(CHANNEL);
    discord.command("6", &thread, "whoami", "");
    discord.command("7", &thread, "pause", "here 2h");
    assert_eq!(
        discord.wait_for("I will listen here").await.chat_id(),
        thread
    );
    let callbacks = discord.called("POST /interactions/N/N/callback", 2).await;
    assert!(
        callbacks
            .iter()
            .all(|callback| callback["data"]["flags"] == 64)
    );
    assert_eq!(discord.posted().len(), 1);
}

#[tokio::test]
async fn a_command_is_acknowledged_while_an_earlier_event_is_stuck() {
    let (world, gateway) = connected("").await;
    let discord = &world.discord;
    discord.fail_next(OPEN_THREAD, Fault::Stall);
    discord.say("8", CHANNEL, "<@9000> slow");
    discord.command("7", &discord.dm("7"), "whoami", "");
    discord.called("POST /interactions/N/N/callback", 1).await;
    assert!(!gateway.log().contains("no thread was opened"));
    assert!(discord.posted().is_empty());
}

#[tokio::test]
async fn an_answer_in_a_channel_is_a_reply_whenever_discord_allows_that() {
    let (world, _gateway) = connected("discord.auto_thread = false").await;
    let discord = &world.discord;
    let ask = async |channel: &str, words: &str| {
        let question = discord.say("7", channel, &format!("<@9000> {words}"));
        world.delivered(&question).await;
        let requests = discord.called(CREATE, 1).await;
        (question, requests.last().unwrap().clone())
    };
    let (question, request) = ask(CHANNEL, "one").await;
    assert_eq!(request["message_reference"]["message_id"], question["id"]);
    assert_eq!(request["allowed_mentions"], json!({ "parse": [] }));
    let (_, request) = ask(&discord.dm("7"), "two").await;
    assert!(request["message_reference"].is_null());

    let hold = world.model.hold("three");
    let question = discord.say("7", CHANNEL, "<@9000> three");
    world.model.asked("three", 1).await;
    discord.forget(&question);
    drop(hold);
    world.delivered(&question).await;

    discord.deny_history();
    let (_, request) = ask(CHANNEL, "four").await;
    assert!(request["message_reference"].is_null());
    assert_eq!(
        texts(discord),
        ["re: one", "re: two", "re: three", "re: four"]
    );
}

#[tokio::test]
async fn a_settled_prompt_loses_its_buttons_and_a_running_tool_is_named_silently() {
    let world = World::with_tools("discord.pace = false").await;
    let mut gateway = world.run();
    gateway.logs("discord: connected").await;
    let discord = &world.discord;
    world.script_command("work", "until [ -e done ]; do sleep 0.1; done");
    let message = discord.say("7", &discord.dm("7"), "work");
    let prompt = discord.wait_for("May I use terminal?").await;
    discord.press("7", &prompt, "Approve once");

    let progress = discord.wait_for("Running terminal").await;
    assert_eq!(progress.request()["flags"], 1 << 12 | 1 << 2);
    std::fs::write(world.path("work/done"), "").unwrap();
    world.delivered(&message).await;
    wait_until("the prompt to lose its buttons", async || {
        discord.posted()[0].token_of("Approve once").is_none()
    })
    .await;
    assert_eq!(discord.posted()[0].id(), prompt.id());
}

#[tokio::test]
async fn a_burst_is_stored_in_the_order_of_its_events() {
    let (world, _gateway) = connected("").await;
    let said: Vec<_> = (0..1000)
        .map(|number| {
            world
                .discord
                .say("7", CHANNEL, &format!("chatter {number}"))
        })
        .collect();
    world
        .outcome_is(said.last().unwrap(), "not_mentioned")
        .await;
    let stored = world.json(&["why", "-n", "1000"]).await;
    let stored = stored.as_array().unwrap();
    let stored_ids: Vec<_> = stored.iter().map(|why| &why["message_id"]).collect();
    let said_ids: Vec<_> = said.iter().map(|message| &message["id"]).collect();
    assert_eq!(stored_ids, said_ids);
}

#[tokio::test]
async fn neither_a_new_message_nor_an_edit_pings() {
    let (world, _gateway) = connected("").await;
    world.model.script(
        "repeat",
        Script::Pieces(vec!["@everyone ".into(), "and <@8>".into()]),
    );
    let hold = world.model.hold("and <@8>");
    world.discord.say("7", &world.discord.dm("7"), "repeat");
    let created = world.discord.wait_for("@everyone").await;
    drop(hold);
    let edited = world.discord.wait_for("and <@8>").await;
    assert_eq!(created.id(), edited.id());
    for posted in [created, edited] {
        assert_eq!(posted.request()["allowed_mentions"], json!({ "parse": [] }));
    }
}

#[tokio::test]
async fn a_resend_makes_no_copy() {
    let (world, _gateway) = connected("").await;
    for _ in 0..2 {
        world.discord.fail_next(CREATE, Fault::LoseAnswer);
    }
    world
        .delivered(&world.discord.say("7", &world.discord.dm("7"), "once"))
        .await;
    assert_eq!(world.discord.called(CREATE, 3).await.len(), 3);
    assert_eq!(texts(&world.discord), ["re: once"]);
}

#[tokio::test]
async fn a_429_holds_its_own_channel_and_is_not_tried_again_early() {
    let (world, _gateway) = connected("").await;
    let discord = &world.discord;
    discord.fail_next(CREATE, Fault::RetryAfter(1000));
    discord.say("7", &discord.dm("7"), "limited");
    world.explains("rate-limited").await;
    discord.say("8", &discord.dm("8"), "free");
    discord.wait_for("re: free").await;
    assert_eq!(discord.called(CREATE, 2).await.len(), 2);
}

#[tokio::test]
async fn a_deleted_thread_and_a_blocked_bot_are_recorded_and_nothing_goes_elsewhere() {
    let (world, _gateway) = connected("").await;
    let discord = &world.discord;
    let hold = world.model.hold("doomed");
    let thread = discord.open_thread(CHANNEL);
    discord.say("7", &thread, "<@9000> doomed");
    world.model.asked("doomed", 1).await;
    discord.delete_channel(&thread);
    drop(hold);
    world
        .explains("has been deleted (Discord error 10003)")
        .await;

    discord.fail_next(CREATE, Fault::Refuse(403, "50007".into()));
    discord.say("7", &discord.dm("7"), "hi");
    discord.send_frame(r#"{"op": 0, "t": "MESSAGE_CREATE", "d": {"content": "CANARY-words"#);
    discord.dispatch("NEW_KIND", json!({ "content": "CANARY-words" }));
    discord.dispatch("GUILD_DELETE", json!({ "id": "500" }));
    for words in [
        "has blocked the bot",
        "a frame that cannot be read",
        "kind NEW_KIND",
        "removed from a server",
    ] {
        world.explains(words).await;
    }
    assert!(discord.posted().is_empty());
    let records = world.json(&["why", "-n", "50"]).await.to_string();
    assert!(!records.contains("CANARY"), "{records}");
}

#[tokio::test]
async fn two_bots_cannot_keep_each_other_talking() {
    let author =
        json!({ "author": { "id": "8", "username": "other", "discriminator": "0", "bot": true } });
    let (world, gateway) = connected("discord.auto_thread = false").await;
    let say = || {
        world
            .discord
            .say_with("8", CHANNEL, "<@9000> your turn", author.clone())
    };
    world.outcome_is(&say(), "unauthorized").await;
    gateway.terminate().await;

    world.configure("discord.auto_thread = false\ndiscord.allow_bots = 'mentions'");
    let _gateway = world.run();
    for _ in 0..20 {
        world.delivered(&say()).await;
    }
    world.outcome_is(&say(), "refused").await;
    assert_eq!(texts(&world.discord), ["re: your turn"; 20]);
}
