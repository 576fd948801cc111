//! What the agent reads of Discord's messages, files and threads.

use lanegate_testkit::Fault;
use serde_json::{Value, json};

use crate::discord::{CHANNEL, connected};
use crate::world::World;

/// All that the model was given with the question that has these words.
async fn given(world: &World, words: &str) -> String {
    world.model.asked(words, 1).await["body"]["messages"].to_string()
}

fn reply_to(message: &Value) -> Value {
    json!({ "type": 19, "message_reference": { "message_id": message["id"] } })
}

#[tokio::test]
async fn a_long_paste_is_read_even_after_its_url_has_expired() {
    let (world, _gateway) = connected("").await;
    let discord = &world.discord;
    let dm = discord.dm("7");
    let hold = world.model.hold("first");
    discord.say("7", &dm, "first");
    world.model.asked("first", 1).await;

    let paste = discord.file("message.txt", "text/plain; charset=utf-8", b"line 4711");
    let message = discord.say_with("7", &dm, "", json!({ "attachments": [paste] }));
    world.reaches_lane(&message).await;
    discord.expire_files();
    drop(hold);
    world.delivered(&message).await;
    let request = world.model.requests().pop().unwrap();
    assert!(request.to_string().contains("line 4711"), "{request}");
    discord.called("GET /channels/N/messages/N", 1).await;
}

#[tokio::test]
async fn a_download_that_fails_for_a_moment_is_tried_again() {
    let (world, _gateway) = connected("").await;
    let discord = &world.discord;
    for status in [429, 503] {
        let content = format!("survived {status}");
        let file = discord.file("a.txt", "text/plain", content.as_bytes());
        discord.fail_next_download(status);
        // With the message gone, only a second attempt at the same URL can succeed.
        discord.fail_next(
            "GET /channels/N/messages/N",
            Fault::Refuse(404, "10008".into()),
        );
        let message = discord.say_with("7", &discord.dm("7"), "", json!({ "attachments": [file] }));
        world.delivered(&message).await;
        let request = world.model.requests().pop().unwrap();
        assert!(request.to_string().contains(&content), "{request}");
    }
}

#[tokio::test]
async fn a_quoted_message_that_discord_left_out_is_fetched_with_its_file_but_not_for_a_stranger() {
    let (world, _gateway) = connected("").await;
    let discord = &world.discord;
    let log = discord.file("a.log", "text/plain", b"exit 137");
    let fields = json!({ "attachments": [log], "embeds": [{ "title": "db-3" }] });
    let alert = discord.say_with("5", CHANNEL, "firing", fields);
    let stranger = discord.say_with("6", CHANNEL, "<@9000> what?", reply_to(&alert));
    world.outcome_is(&stranger, "unauthorized").await;
    assert_eq!(discord.downloads(), 0);

    let question = discord.say_with("7", CHANNEL, "<@9000> ask <@8> in <#510>", reply_to(&alert));
    world.delivered(&question).await;
    let request = world.model.requests().pop().unwrap().to_string();
    for words in [
        "Replying to user5",
        "db-3",
        "exit 137",
        "ask @user8 in #channel510",
    ] {
        assert!(request.contains(words), "{words} is not in {request}");
    }
    let fetches = discord.called("GET /channels/N/messages/N", 1).await;
    assert_eq!(fetches.len(), 1);

    discord.forget(&alert);
    discord.say_with("7", CHANNEL, "<@9000> and now?", reply_to(&alert));
    assert!(given(&world, "and now?").await.contains("has been deleted"));
}

#[tokio::test]
async fn a_thread_brings_its_opening_message_and_what_people_with_access_wrote() {
    let (world, _gateway) = connected("discord.allow_roles = [42]").await;
    let discord = &world.discord;
    discord.give_role("5", "42");
    let opening = discord.say("6", CHANNEL, "the printer is on fire");
    let thread = discord.open_thread_for("6", &opening);
    discord.say("8", &thread, "from a user");
    discord.say("6", &thread, "from a stranger");
    discord.say("5", &thread, "from a role");
    discord.say("7", &thread, "<@9000> look into this");
    discord.say("8", &thread, "<@4> afterwards");

    let given = given(&world, "look into this").await;
    let places = ["printer", "from a user", "from a role"].map(|words| given.find(words));
    assert!(places[0].is_some() && places.is_sorted(), "{given}");
    assert!(!given.contains("from a stranger"), "{given}");
    assert!(!given.contains("afterwards"), "{given}");
}

#[tokio::test]
async fn a_long_post_brings_its_title_and_latest_messages_with_few_look_ups_of_roles() {
    let (world, _gateway) = connected("discord.allow_roles = [42]").await;
    let discord = &world.discord;
    let post = discord.write_post("6", "How do I rotate a token?", "it has leaked");
    let thread = post["id"].as_str().unwrap();
    for user in 1000..1120 {
        discord.say(&user.to_string(), thread, "me too");
    }
    discord.say("8", thread, "the latest");
    discord.say("7", thread, "<@9000> any idea?");

    let given = given(&world, "any idea?").await;
    for words in [
        "> How do I rotate a token?",
        "it has leaked",
        "the latest",
        "left out",
    ] {
        assert!(given.contains(words), "{words} is not in {given}");
    }
    assert!(discord.called("GET /guilds/N/members/N", 1).await.len() <= 20);
}

#[tokio::test]
async fn the_agent_is_told_when_a_thread_cannot_be_read() {
    let (world, _gateway) = connected("").await;
    let discord = &world.discord;
    let thread = discord.open_thread(CHANNEL);
    discord.fail_next(
        "GET /channels/N/messages",
        Fault::Refuse(403, "50001".into()),
    );
    discord.say("7", &thread, "<@9000> one");
    assert!(given(&world, "one").await.contains("could not be fetched"));

    discord.deny_history();
    let thread = discord.open_thread_for("8", &discord.say("8", CHANNEL, "hidden"));
    discord.say("7", &thread, "<@9000> two");
    assert!(given(&world, "two").await.contains("could not be fetched"));
}
