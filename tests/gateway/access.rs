//! Who gets in, and what the others learn.

use lanegate::{Gateway, Inbound, Outcome};
use lanegate_testkit::Harness;
use serde_json::json;

use crate::support::Seen;
use crate::world::{OTHER, STRANGER, USER, World};

async fn pair(world: &World) {
    let offer = world.telegram.wait_for("pairing code").await;
    let code = offer.text().rsplit(' ').next().unwrap().to_lowercase();
    assert_eq!(
        world
            .cli(&["pairing", "approve", "Telegram", &code])
            .await
            .code,
        Some(0)
    );
}

#[tokio::test]
async fn an_empty_or_invalid_allowlist_admits_nobody_and_keeps_no_text() {
    let (world, mut gateway) =
        World::running("telegram.allow_users = ['@someone']\ntelegram.unknown_dm = 'ignore'").await;
    world
        .outcome_is(
            &world
                .telegram
                .say(USER, &"a stranger's words ".repeat(1000)),
            "unauthorized",
        )
        .await;
    gateway.logs("`@someone` matches nothing").await;
    gateway.terminate().await;

    assert!(world.model.requests().is_empty() && world.telegram.posted().is_empty());
    assert!(!world.path("lanegate.db-wal").exists());
    assert!(
        !String::from_utf8_lossy(&std::fs::read(world.path("lanegate.db")).unwrap())
            .contains("a stranger's words")
    );
}

#[tokio::test]
async fn a_stranger_gets_one_code_and_pairing_opens_only_dms() {
    let (world, _gateway) = World::running(&format!("telegram.home_chat = {OTHER}")).await;
    let flood: Vec<_> = (0..30)
        .map(|_| world.telegram.say(STRANGER, "let me in"))
        .collect();
    for message in &flood {
        world
            .why(message, "an outcome", |why| {
                why["outcome"] == "unauthorized" || why["outcome"] == "pairing_offered"
            })
            .await;
    }
    assert_eq!(
        world.telegram.wait_for("asks to pair").await.chat_id(),
        OTHER.to_string()
    );
    assert_eq!(
        world.json(&["pairing", "list"]).await["pending"][0]["user_id"],
        "6666"
    );
    assert_eq!(
        world
            .cli(&["pairing", "approve", "telegram", "AAAAAAAA"])
            .await
            .code,
        Some(1)
    );
    pair(&world).await;
    let [offer] = &world.texts_in(STRANGER)[..] else {
        panic!("{:?}", world.texts_in(STRANGER))
    };
    assert!(!offer.contains("lanegate") && !offer.contains(&OTHER.to_string()));

    world
        .outcome_is(&world.telegram.say(STRANGER, "hello"), "replied")
        .await;
    world
        .outcome_is(
            &world
                .telegram
                .say_in_forum(STRANGER, -100, None, "@test_bot hello"),
            "unauthorized",
        )
        .await;
}

#[tokio::test]
async fn a_revoked_users_waiting_message_does_not_run() {
    let (world, _gateway) = World::running("").await;
    world.telegram.say(STRANGER, "hi");
    pair(&world).await;
    let hold = world.model.hold("slow");
    world.telegram.say(STRANGER, "slow");
    let waiting = world.telegram.say(STRANGER, "waiting");
    world
        .why(&waiting, "it to reach the lane", |why| {
            why["stages"].to_string().contains("\"lane\"")
        })
        .await;

    assert_eq!(
        world
            .cli(&["pairing", "revoke", "telegram", "6666"])
            .await
            .code,
        Some(0)
    );
    drop(hold);
    world.outcome_is(&waiting, "unauthorized").await;
}

#[tokio::test]
async fn an_anonymous_admin_is_covered_by_the_chat_and_never_by_the_placeholder() {
    let (world, _gateway) =
        World::running("telegram.allow_chats = [-1]\ntelegram.allow_users = [1087968824]").await;
    for (id, outcome) in [(-1, "replied"), (-2, "unauthorized")] {
        let chat = json!({"id": id, "type": "supergroup", "title": "Team"});
        let fields =
            json!({"chat": chat, "sender_chat": chat, "from": {"id": 1087968824, "is_bot": true}});
        world
            .outcome_is(&world.telegram.say_with(0, "@test_bot hi", fields), outcome)
            .await;
    }
}

#[tokio::test]
async fn allowing_every_chat_opens_groups_and_no_dm() {
    let harness = Harness::with_config(
        Gateway::new(),
        "[adapters.test]\nallow_chats = ['*']\nunknown_dm = 'ignore'",
    )
    .await;
    assert_eq!(
        harness
            .say_from(Harness::group("room", "user"), "hi")
            .await
            .outcome(),
        Outcome::Replied
    );
    assert_eq!(harness.say("hi").await.outcome(), Outcome::Unauthorized);
}

#[tokio::test]
async fn bots_are_cut_off_after_twenty_messages_and_hear_no_notices() {
    let harness = Harness::with_config(
        Gateway::new(),
        "[adapters.test]\nallow_all = true\nallow_bots = 'mentions'",
    )
    .await;
    let bot = Harness::group("room", "other_bot").with_bot(true);
    assert!(
        harness
            .say_from(bot.clone(), "/nonsense")
            .await
            .sent()
            .is_empty()
    );
    for _ in 0..19 {
        assert_eq!(
            harness.say_from(bot.clone(), "ping").await.outcome(),
            Outcome::Replied
        );
    }
    let cut_off = harness.say_from(bot, "ping").await;
    assert_eq!(
        (cut_off.outcome(), cut_off.sent().len()),
        (Outcome::Refused, 0)
    );
    assert_eq!(
        harness
            .say_from(Harness::group("room", "person"), "hi")
            .await
            .outcome(),
        Outcome::Replied
    );
}

#[tokio::test]
async fn commands_follow_roles() {
    let config =
        "[adapters.test]\nallow_all = true\nadmins = ['admin']\nuser_commands = ['/Status']";
    let harness = Harness::with_config(Gateway::new(), config).await;
    assert_eq!(
        harness.say("/new").await.texts(),
        ["Only an admin may use /new."]
    );
    assert!(harness.say("!status").await.texts()[0].contains("Agent: echo"));
    assert!(harness.say("/whoami").await.texts()[0].contains("Role: user"));
    assert_eq!(harness.say("/help").await.texts()[0].lines().count(), 6);
    assert_eq!(
        harness
            .say_from(Harness::dm("admin"), "/reset")
            .await
            .texts(),
        ["Started a new conversation."]
    );
}

#[tokio::test]
async fn a_pause_outlasts_a_restart_and_pause_here_covers_every_member() {
    let (seen, admin) = (Seen::default(), Harness::group("room", "admin"));
    let gateway = || Gateway::new().agent(seen.clone());
    let harness = Harness::start(gateway()).await;
    harness.post(admin.clone(), "/pause").await;
    assert_eq!(
        harness
            .say_from(admin.clone(), "right behind it")
            .await
            .outcome(),
        Outcome::Refused
    );
    let harness = harness.restart(gateway()).await;
    assert_eq!(
        harness.say("hi").await.texts(),
        ["I am paused for now. Please try again later."]
    );

    harness.say_from(admin.clone(), "/pause off").await;
    harness.say_from(admin.clone(), "/pause here 1h").await;
    let unanswered = harness
        .say_from(Harness::group("room", "member"), "anyone?")
        .await;
    assert_eq!(
        (unanswered.outcome(), unanswered.sent().len()),
        (Outcome::Paused, 0)
    );
    assert_eq!(harness.say("elsewhere").await.outcome(), Outcome::Replied);

    harness.say_from(admin, "/pause here off").await;
    harness
        .say_from(Harness::group("room", "member"), "again")
        .await;
    assert_eq!(seen.all("history: ").last().unwrap(), "anyone?");
}

#[tokio::test]
async fn free_response_answers_chatter_and_listen_only_remembers_it() {
    let seen = Seen::default();
    let config =
        "[adapters.test]\nallow_all = true\nfree_response = ['free']\nlisten_only = ['quiet']";
    let harness = Harness::with_config(Gateway::new().agent(seen.clone()), config).await;
    for (chat, outcome, history) in [
        ("free", Outcome::Replied, "chatter|re: chatter"),
        ("quiet", Outcome::NotMentioned, "chatter"),
        ("plain", Outcome::NotMentioned, ""),
    ] {
        let chatter = harness
            .accept(Inbound::new(Harness::group(chat, "user"), "c1", "chatter"))
            .await;
        assert_eq!(harness.exchange(&chatter).await.outcome(), outcome);
        harness
            .say_from(Harness::group(chat, "user"), "now you")
            .await;
        assert_eq!(seen.all("history: ").last().unwrap(), history);
    }
}

#[tokio::test]
async fn only_chats_and_ignore_chats_confine_a_bot_also_for_admins_and_check_names_an_open_one() {
    let config = format!(
        "telegram.only_chats = [-100, -200]\ntelegram.ignore_chats = [-200]\ntelegram.admins = [{USER}]"
    );
    let (world, _gateway) = World::running(&config).await;
    for (chat, text, outcome) in [
        (-100, "@test_bot hi", "replied"),
        (-200, "@test_bot hi", "not_mentioned"),
        (-300, "@test_bot hi", "not_mentioned"),
        (-300, "/status", "not_mentioned"),
    ] {
        world
            .outcome_is(
                &world.telegram.say_in_forum(USER, chat, None, text),
                outcome,
            )
            .await;
    }
    world
        .outcome_is(&world.telegram.say(USER, "hi"), "replied")
        .await;

    assert!(!world.cli(&["check"]).await.out.contains("open to everyone"));
    for open in ["telegram.allow_all = true", "telegram.allow_users = ['*']"] {
        world.configure(open);
        assert!(
            world
                .cli(&["check"])
                .await
                .out
                .contains("telegram is open to everyone")
        );
    }
}
