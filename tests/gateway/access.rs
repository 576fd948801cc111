//! Who gets in, and what the others learn.

use lanegate::{Gateway, Inbound, Outcome};
use lanegate_testkit::Harness;
use serde_json::json;

use crate::support::Seen;
use crate::world::{OTHER, STRANGER, USER, World};

async fn pair(world: &World) {
    let offer = world.telegram.wait_for("pairing code").await;
    let code = offer.text().rsplit(' ').next().unwrap().to_lowercase();
    let output = world.cli(&["pairing", "approve", "Telegram", &code]).await;
    assert_eq!(output.code, Some(0));
}

#[tokio::test]
async fn an_empty_or_invalid_allowlist_admits_nobody_and_keeps_no_text() {
    let (world, mut gateway) =
        World::running("telegram.allow_users = ['@someone']\ntelegram.unknown_dm = 'ignore'").await;
    let message = world
        .telegram
        .say(USER, &"a stranger's words ".repeat(1000));
    world.outcome_is(&message, "unauthorized").await;
    gateway.logs("`@someone` matches nothing").await;
    gateway.terminate().await;

    assert!(world.model.requests().is_empty());
    assert!(world.telegram.posted().is_empty());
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
    let posted = world.telegram.wait_for("asks to pair").await;
    assert_eq!(posted.chat_id(), OTHER.to_string());
    let listing = world.json(&["pairing", "list"]).await;
    assert_eq!(listing["pending"][0]["user_id"], "6666");
    let output = world
        .cli(&["pairing", "approve", "telegram", "AAAAAAAA"])
        .await;
    assert_eq!(output.code, Some(1));
    pair(&world).await;
    let [offer] = &world.texts_in(STRANGER)[..] else {
        panic!("{:?}", world.texts_in(STRANGER))
    };
    assert!(!offer.contains("lanegate"));
    assert!(!offer.contains(&OTHER.to_string()));

    let sent = world.telegram.say(STRANGER, "hello");
    world.outcome_is(&sent, "replied").await;
    let sent = world
        .telegram
        .say_in_forum(STRANGER, -100, None, "@test_bot hello");
    world.outcome_is(&sent, "unauthorized").await;
}

#[tokio::test]
async fn a_revoked_users_waiting_message_does_not_run() {
    let (world, _gateway) = World::running("").await;
    world.telegram.say(STRANGER, "hi");
    pair(&world).await;
    let hold = world.model.hold("slow");
    world.telegram.say(STRANGER, "slow");
    let waiting = world.telegram.say(STRANGER, "waiting");
    world.reaches_lane(&waiting).await;

    let output = world.cli(&["pairing", "revoke", "telegram", "6666"]).await;
    assert_eq!(output.code, Some(0));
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
        let message = world.telegram.say_with(0, "@test_bot hi", fields);
        world.outcome_is(&message, outcome).await;
    }
}

#[tokio::test]
async fn allowing_every_chat_opens_groups_and_no_dm() {
    let harness = Harness::with_config(
        Gateway::new(),
        "[adapters.test]\nallow_chats = ['*']\nunknown_dm = 'ignore'",
    )
    .await;
    let exchange = harness.say_from(Harness::group("room", "user"), "hi").await;
    assert_eq!(exchange.outcome(), Outcome::Replied);
    assert_eq!(harness.say("hi").await.outcome(), Outcome::Unauthorized);
}

#[tokio::test]
async fn bots_are_cut_off_after_twenty_messages_and_get_no_notices() {
    let harness = Harness::with_config(
        Gateway::new(),
        "[adapters.test]\nallow_all = true\nallow_bots = 'mentions'",
    )
    .await;
    let bot = Harness::group("room", "other_bot").with_bot(true);
    let exchange = harness.say_from(bot.clone(), "/nonsense").await;
    assert!(exchange.sent().is_empty());
    for _ in 0..19 {
        let exchange = harness.say_from(bot.clone(), "ping").await;
        assert_eq!(exchange.outcome(), Outcome::Replied);
    }
    let cut_off = harness.say_from(bot, "ping").await;
    assert_eq!(cut_off.outcome(), Outcome::Refused);
    assert_eq!(cut_off.sent().len(), 0);
    let exchange = harness
        .say_from(Harness::group("room", "person"), "hi")
        .await;
    assert_eq!(exchange.outcome(), Outcome::Replied);
}

#[tokio::test]
async fn commands_follow_roles() {
    let config =
        "[adapters.test]\nallow_all = true\nadmins = ['admin']\nuser_commands = ['/Status']";
    let harness = Harness::with_config(Gateway::new(), config).await;
    let exchange = harness.say("/new").await;
    assert_eq!(exchange.texts(), ["Only an admin may use /new."]);
    assert!(harness.say("!status").await.texts()[0].contains("Agent: echo"));
    assert!(harness.say("/whoami").await.texts()[0].contains("Role: user"));
    assert_eq!(harness.say("/help").await.texts()[0].lines().count(), 6);
    let exchange = harness.say_from(Harness::dm("admin"), "/reset").await;
    assert_eq!(exchange.texts(), ["Started a new conversation."]);
}

#[tokio::test]
async fn a_pause_outlasts_a_restart_and_pause_here_covers_every_member() {
    let seen = Seen::default();
    let admin = Harness::group("room", "admin");
    let gateway = || Gateway::new().agent(seen.clone());
    let harness = Harness::start(gateway()).await;
    harness.post(admin.clone(), "/pause").await;
    let exchange = harness.say_from(admin.clone(), "right behind it").await;
    assert_eq!(exchange.outcome(), Outcome::Refused);
    let harness = harness.restart(gateway()).await;
    let exchange = harness.say("hi").await;
    assert_eq!(
        exchange.texts(),
        ["I am paused for now. Please try again later."]
    );

    harness.say_from(admin.clone(), "/pause off").await;
    harness.say_from(admin.clone(), "/pause here 1h").await;
    let unanswered = harness
        .say_from(Harness::group("room", "member"), "anyone?")
        .await;
    assert_eq!(unanswered.outcome(), Outcome::Paused);
    assert_eq!(unanswered.sent().len(), 0);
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
        "telegram.only_chats = [-100, -200]
         telegram.ignore_chats = [-200]
         telegram.admins = [{USER}]"
    );
    let (world, _gateway) = World::running(&config).await;
    for (chat, text, outcome) in [
        (-100, "@test_bot hi", "replied"),
        (-200, "@test_bot hi", "not_mentioned"),
        (-300, "@test_bot hi", "not_mentioned"),
        (-300, "/status", "not_mentioned"),
    ] {
        let message = world.telegram.say_in_forum(USER, chat, None, text);
        world.outcome_is(&message, outcome).await;
    }
    let message = world.telegram.say(USER, "hi");
    world.outcome_is(&message, "replied").await;

    assert!(!world.cli(&["check"]).await.out.contains("open to everyone"));
    for open in ["telegram.allow_all = true", "telegram.allow_users = ['*']"] {
        world.configure(open);
        let output = world.cli(&["check"]).await;
        assert!(output.out.contains("telegram is open to everyone"));
    }
}
