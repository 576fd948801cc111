//! Bans.

use lanegate_testkit::{FakeDiscord, Script};
use serde_json::json;

use super::{ADMIN, GROUP, WITH_ADMIN};
use crate::parked::on_both_stores;
use crate::reminders::create;
use crate::support::{assert_contains_all, assert_fields, wait_until};
use crate::workspace::UNASKED;
use crate::world::{OTHER, STRANGER, USER, World};

#[tokio::test]
async fn a_ban_outranks_every_allowance_and_lasts_until_it_is_lifted() {
    on_both_stores(async |store| {
        let config = format!("telegram.allow_all = true\ntelegram.admins = [{USER}]\n{store}");
        let (world, gateway) = World::running(&config).await;
        world.delivered(&world.telegram.say(USER, "before")).await;
        world
            .succeeds("users ban Telegram 1001 --reason rude")
            .await;
        let why = world
            .outcome_is(&world.telegram.say(USER, "one"), "unauthorized")
            .await;
        assert_contains_all(&why["stages"].to_string(), &["banned"]);
        gateway.kill().await;

        let _gateway = world.run();
        for text in ["@test_bot two", "/unban@test_bot 1001"] {
            let message = world.say_in(USER, GROUP, text);
            world.outcome_is(&message, "unauthorized").await;
        }
        let bans = world.json(&["users", "bans"]).await;
        assert_fields(
            &bans[0],
            &json!({ "user_id": "1001", "until": null, "reason": "rude" }),
        );

        world.succeeds("users unban telegram 1001").await;
        world.delivered(&world.telegram.say(USER, "after")).await;
        assert_eq!(world.model.questions(), ["before", "after"]);
        assert_eq!(
            world.audited().await,
            [
                "ban by command line about 1001",
                "unban by command line about 1001"
            ]
        );
    })
    .await;
}

#[tokio::test]
async fn a_ban_for_a_time_ends_by_itself_and_a_banned_stranger_gets_no_code() {
    on_both_stores(async |store| {
        let (world, _gateway) = World::running(store).await;
        world.succeeds("users ban telegram 6666").await;
        let message = world.telegram.say(STRANGER, "let me in");
        world.outcome_is(&message, "unauthorized").await;

        world.succeeds("users ban telegram 1001 --for 1s").await;
        wait_until("the ban to end", async || {
            world
                .json(&["users", "bans"])
                .await
                .as_array()
                .unwrap()
                .len()
                == 1
        })
        .await;
        world.delivered(&world.telegram.say(USER, "back")).await;
        assert_eq!(world.texts_in(STRANGER), [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn an_admins_reply_bans_and_nobody_elses_does() {
    on_both_stores(async |store| {
        let (world, _gateway) = World::running(&format!("{WITH_ADMIN}\n{store}")).await;
        let spam = world.say_in(USER, GROUP, "buy now");
        let attempt = world.reply_to(OTHER, &spam, "/ban@test_bot");
        world.delivered(&attempt).await;
        let mistyped = world.reply_to(ADMIN, &spam, "/ban 2hh");
        world.delivered(&mistyped).await;
        world
            .outcome_is(&world.reply_to(ADMIN, &spam, "/ban spam 2h"), "refused")
            .await;
        assert_eq!(world.json(&["users", "bans"]).await, json!([]));

        world
            .delivered(&world.reply_to(ADMIN, &spam, "/ban 2H spam"))
            .await;
        let bans = world.json(&["users", "bans"]).await;
        assert_fields(&bans[0], &json!({ "user_id": "1001", "reason": "spam" }));
        assert!(bans[0]["until"].is_string());
        world
            .outcome_is(&world.telegram.say(USER, "hi"), "unauthorized")
            .await;

        world
            .delivered(&world.reply_to(ADMIN, &mistyped, "/ban"))
            .await;
        world
            .delivered(&world.say_in(ADMIN, GROUP, "/unban 1001"))
            .await;
        let shown = world.texts_in(GROUP);
        assert_eq!(shown[0], "Only an admin may use /ban.");
        assert!(shown[1].starts_with("Reply to someone's message"));
        assert!(shown[3].starts_with("User1001 (id 1001) is banned until 2"));
        assert_eq!(
            shown[4..],
            [
                "An admin's ban is set and lifted only from the command line.",
                "1001 is no longer banned."
            ]
        );
        assert_eq!(world.audited().await[0], "ban by telegram 1003 about 1001");
    })
    .await;
}

#[tokio::test]
async fn a_mention_names_whom_to_ban_on_discord_and_a_thread_does_on_slack() {
    let (world, _gateway) = World::running("discord.admins = [8]\nslack.admins = ['U8']").await;
    world.discord.identified(1).await;
    world
        .delivered(&world.discord.say("7", &world.discord.dm("7"), "hi"))
        .await;
    let ban = format!("<@{}> !ban <@7> 1d", FakeDiscord::BOT);
    world
        .delivered(&world.discord.say("8", FakeDiscord::CHANNEL, &ban))
        .await;

    let spam = world.slack.say("U7", "C1", None, "<@UBOT> buy now");
    world.delivered(&spam).await;
    let out_of_place = world
        .slack
        .say("U8", "C1", spam["ts"].as_str(), "!ban 2h <@U9>");
    world.outcome_is(&out_of_place, "refused").await;
    world
        .delivered(
            &world
                .slack
                .say("U8", "C1", spam["ts"].as_str(), "<@UBOT> !ban"),
        )
        .await;
    assert_eq!(
        world.audited().await,
        ["ban by discord 8 about 7", "ban by slack U8 about U7"]
    );
}

#[tokio::test]
async fn a_ban_reaches_waiting_messages_and_the_running_turns_next_tool() {
    on_both_stores(async |store| {
        let world = World::with_tools(&format!("{UNASKED}\n{store}")).await;
        let _gateway = world.run();
        let hold = world.model.hold("go on");
        let running = world.begin_command("touch ran");
        world.model.asked("go on", 1).await;
        let waiting = world.telegram.say(USER, "and this");
        world.reaches_lane(&waiting).await;

        world.succeeds("users ban telegram 1001").await;
        drop(hold);
        world.outcome_is(&running, "unauthorized").await;
        world.outcome_is(&waiting, "unauthorized").await;
        assert!(!world.path("work/ran").exists());
        assert_eq!(world.model.questions(), ["go on"]);
    })
    .await;
}

#[tokio::test]
async fn a_ban_ends_a_parked_turn_whose_buttons_then_do_nothing() {
    on_both_stores(async |store| {
        let world = World::with_tools(&format!("{WITH_ADMIN}\n{store}")).await;
        let _gateway = world.run();
        world.script_command("go on", "touch ran");
        let message = world.say_in(USER, GROUP, "@test_bot go on");
        let prompt = world.prompt(1).await;
        world.parked(&message, 1).await;

        world.succeeds("users ban telegram 1001").await;
        world.outcome_is(&message, "unauthorized").await;
        world.telegram.press(ADMIN, &prompt, "Approve once");
        world.delivered(&world.telegram.say(ADMIN, "later")).await;
        assert!(!world.path("work/ran").exists());
        assert_eq!(world.model.requests().len(), 2);
    })
    .await;
}

#[tokio::test]
async fn a_banned_persons_reminder_reaches_neither_the_model_nor_the_chat() {
    on_both_stores(async |store| {
        let (world, gateway) = World::running(&format!("agent.tools = ['cronjob']\n{store}")).await;
        let call = Script::call("cronjob", create("0 9 * * *", "Water the plants."));
        world.model.script("remind me", call);
        world
            .delivered(&world.telegram.say(USER, "remind me"))
            .await;
        let id = world.json(&["schedules"]).await[0]["name"].clone();

        world.succeeds("users ban telegram 1001").await;
        for runs in 1..=4 {
            wait_until("the run to be refused", async || {
                world.cli(&["schedules", "run", id.as_str().unwrap()]).await;
                let recent = world.json(&["why"]).await.to_string();
                recent.matches("is banned").count() >= runs
            })
            .await;
        }
        wait_until("the reminder to stay active", async || {
            world.json(&["schedules"]).await[0]["state"] == "waiting"
        })
        .await;
        gateway.terminate().await;
        assert_eq!(world.model.requests().len(), 2);
        assert_eq!(world.texts_in(USER).len(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_ban_that_could_match_nobody_is_refused() {
    let (world, _gateway) = World::running("").await;
    world.delivered(&world.telegram.say(USER, "hi")).await;
    let cases = [
        ("ban telgram 1", "Did you mean `telegram`"),
        ("ban telegram @someone", "matches nobody"),
        ("ban telegram *", "name one person"),
        ("ban telegram 1 --for 5", "a time with its unit"),
        ("unban telegram 1", "is not banned"),
    ];
    for (line, reason) in cases {
        let args: Vec<_> = ["users"].into_iter().chain(line.split(' ')).collect();
        let output = world.cli(&args).await;
        assert_eq!(output.code, Some(1), "{line}");
        assert_contains_all(&output.err, &[reason]);
    }
    assert_eq!(world.audited().await, [""; 0]);
}

#[tokio::test]
async fn another_bots_admin_cannot_be_banned_from_the_chat() {
    let world = World::new("").await;
    let second = lanegate_testkit::FakeTelegram::start().await;
    world.configure(&format!(
        "{WITH_ADMIN}\ntelegram.accounts.second = {{ token = '{}', api_url = '{}', admins = [{USER}] }}",
        second.token(),
        second.url()
    ));
    let _gateway = world.run();
    world.delivered(&world.telegram.say(USER, "hi")).await;
    world
        .outcome_is(&world.telegram.say(ADMIN, "/ban 1001"), "refused")
        .await;
    world.shown_in(ADMIN, "only from the command line").await;
}
