//! SIGKILL, SIGTERM, a full disk, and messages that kill the process.

use lanegate_testkit::Fault;
use serde_json::json;

use crate::embedded::seen;
use crate::listener::{Api, LISTENING};
use crate::parked::on_both_stores;
use crate::support::wait_until;
use crate::world::{OTHER, Process, USER, World};

async fn agent_began(world: &World, prompt: &str) {
    wait_until("the turn to begin", async || {
        seen(world).contains(&format!("agent {prompt}"))
    })
    .await;
}

#[tokio::test]
async fn sigkill_loses_nothing_that_was_running_queued_or_not_yet_fetched() {
    let (world, gateway) = World::running("").await;
    let hold = world.model.hold("1");
    for text in ["1", "2", "3"] {
        world.telegram.say(USER, text);
    }
    world.model.asked("1", 1).await;
    world.telegram.all_confirmed().await;
    gateway.kill().await;
    drop(hold);

    world.telegram.say(USER, "4");
    let _gateway = world.run();
    world.telegram.wait_for("re: 4").await;
    assert_eq!(world.texts_in(USER), ["re: 1", "re: 2", "re: 3", "re: 4"]);
}

#[tokio::test]
async fn a_notice_that_was_committed_reaches_its_topic_after_sigkill_once() {
    let world = World::embedding().await;
    let gateway = world.run();
    let message = world
        .telegram
        .say_in_forum(USER, -100, Some(12), "@test_bot hi");
    world.delivered(&message).await;
    world.telegram.fail_next("sendMessage", Fault::Stall);
    let new = world
        .telegram
        .say_in_forum(USER, -100, Some(12), "/new@test_bot");
    world.telegram.called("sendMessage", 2).await;
    gateway.kill().await;

    // Telegram hands the command over again, as it does when the kill comes before the
    // confirmation.
    world.telegram.push(json!({ "message": new }));
    let _gateway = world.run();
    let posted = world.telegram.wait_for("Tally 1").await;
    assert_eq!(posted.thread_id(), Some("12"));
    let message = world
        .telegram
        .say_in_forum(USER, -100, Some(12), "@test_bot again");
    world.delivered(&message).await;
    assert_eq!(
        world.texts_in(-100)[1..3],
        ["Tally 1", "Started a new conversation."]
    );
    assert_eq!(world.texts_in(-100).len(), 4);
    let count = seen(&world)
        .iter()
        .filter(|line| line.starts_with("finalize"))
        .count();
    assert_eq!(count, 1);
}

#[tokio::test]
async fn a_replay_reuses_stored_verdicts() {
    let world = World::embedding().await;
    let gateway = world.run();
    let message = world.telegram.say(USER, "hang on the old one");
    agent_began(&world, "hang on the new one").await;
    world
        .why(&message, "the turn to show", |why| {
            why["stages"].to_string().contains("\"agent\"")
        })
        .await;
    gateway.kill().await;

    let _gateway = world.run();
    world.telegram.wait_for("re: hang on the new one").await;
    let runs = [
        "dispatch hang on the old one",
        "admit hang on the new one as number 1",
        "agent hang on the new one",
    ];
    assert_eq!(seen(&world), [runs[0], runs[1], runs[2], runs[2]]);
}

#[tokio::test]
async fn a_turn_with_side_effects_is_not_run_again_and_its_chat_is_notified() {
    let world = World::embedding().await;
    let gateway = world.run();
    let message = world.telegram.say(USER, "hang in a deploy");
    agent_began(&world, "hang in a deploy").await;
    gateway.kill().await;

    let _gateway = world.run();
    world
        .telegram
        .wait_for("A restart interrupted my work")
        .await;
    world.outcome_is(&message, "interrupted").await;
    let count = seen(&world)
        .iter()
        .filter(|line| line.starts_with("agent"))
        .count();
    assert_eq!(count, 1);
}

#[tokio::test]
async fn a_message_that_keeps_killing_the_process_is_set_aside_and_bystanders_are_not() {
    let world = World::embedding().await;
    let [before, poison, behind] = [(OTHER, "before"), (USER, "poison"), (USER, "behind")]
        .map(|(user, text)| world.telegram.say(user, text));
    for _ in 0..4 {
        assert_eq!(world.run().exit_code().await, Some(70));
    }
    let _gateway = world.run();
    let why = world.outcome_is(&poison, "failed").await;
    assert_eq!(why["excerpt"], "poison");
    world.delivered(&before).await;
    world.delivered(&behind).await;
    assert_eq!(
        world.texts_in(USER),
        [
            "I could not process your message, and have set it aside.",
            "re: behind"
        ]
    );
    assert_eq!(world.texts_in(OTHER).last().unwrap(), "re: before");
}

#[tokio::test]
async fn a_message_that_was_set_aside_keeps_its_text_and_can_be_retried_once() {
    on_both_stores(async |store| {
        let world = World::new(&format!("plugins.enabled = ['bug']\n{store}")).await;
        let bug = r#"
def die(**_):
    if not os.path.exists("mended"):
        os.kill(int(open("gateway.pid").read()), 9)
        time.sleep(60)
def register(ctx):
    ctx.register_hook("pre_gateway_dispatch", die)
"#;
        world.plugin("bug", bug);
        let run = || Process::spawn(world.command("echo $$ > gateway.pid", &["run"]));
        let text = "long ".repeat(100) + "end";
        let message = world.telegram.say(USER, &text);
        let _gateway = loop {
            let mut gateway = run();
            gateway.logs_or_ends("set aside").await;
            if gateway.log().contains("set aside") {
                break gateway;
            }
            assert_eq!(gateway.exit_code().await, None, "{}", gateway.log());
        };
        let why = world.outcome_is(&message, "failed").await;
        let id = why["inbox_id"].to_string();
        assert!(why.to_string().contains(&format!("lanegate retry {id}")));

        world.write("mended", "");
        let retried = world.cli(&["retry", &id]).await;
        assert_eq!(retried.code, Some(0), "{}", retried.err);
        world.telegram.wait_for(&format!("re: {text}")).await;
        for id in [id.as_str(), "2", "777"] {
            let refused = world.cli(&["retry", id]).await;
            assert!(refused.err.contains("is not set aside"), "{}", refused.err);
        }
    })
    .await;
}

#[tokio::test]
async fn the_log_does_not_call_a_full_store_mended_because_a_small_write_fits() {
    let world = World::new(LISTENING).await;
    world.cli(&["why"]).await;
    let mut gateway = Process::spawn(world.command("trap '' XFSZ; ulimit -f 128", &["run"]));
    let api = Api::of(&mut gateway).await;
    world.telegram.say(USER, &"x".repeat(300_000));
    gateway.logs("the store is unavailable").await;
    // The health check's write is a small one.
    wait_until("a write that fits", async || {
        api.get("/healthz").await.1["store_fault"].is_null()
    })
    .await;
    gateway.signal("TERM").await;
    gateway.logs("stopping").await;
    assert!(!gateway.log().contains("writes again"), "{}", gateway.log());
}

#[tokio::test]
async fn sigterm_lets_the_turn_end_and_leaves_the_queue_for_the_next_start() {
    let (world, mut gateway) = World::running("").await;
    let hold = world.model.hold("running");
    world.telegram.say(USER, "running");
    let queued = world.telegram.say(USER, "queued");
    world.model.asked("running", 1).await;
    gateway.signal("TERM").await;
    world
        .why(&queued, "it to be deferred", |why| {
            why["stages"].to_string().contains("deferred")
        })
        .await;
    drop(hold);
    assert_eq!(gateway.exit_code().await, Some(0));
    assert_eq!(world.texts_in(USER), ["re: running"]);

    let _gateway = world.run();
    world.outcome_is(&queued, "replied").await;
}

#[tokio::test]
async fn backlog_over_a_day_old_is_refused_with_one_notice() {
    let world = World::new("").await;
    let old: Vec<_> = (0..3)
        .map(|_| {
            world
                .telegram
                .say_with(USER, "old", json!({"date": 1_000_000}))
        })
        .collect();
    world.telegram.say(USER, "fresh");
    let _gateway = world.run();
    world.telegram.wait_for("re: fresh").await;
    world.outcome_is(&old[2], "refused").await;
    assert_eq!(world.texts_in(USER).len(), 2);
}

#[tokio::test]
async fn a_store_that_cannot_write_acknowledges_nothing() {
    let world = World::new("").await;
    world.cli(&["why"]).await;
    // Past this size every write to a file fails, as on a full disk.
    let mut gateway = Process::spawn(world.command("trap '' XFSZ; ulimit -f 128", &["run"]));
    world.telegram.say(USER, &"x".repeat(300_000));
    gateway.logs("messages stay with the platform").await;
    let polls = world.telegram.called("getUpdates", 1).await.len();
    world.telegram.called("getUpdates", polls + 1).await;
    assert_eq!(world.telegram.unconfirmed(), 1);
    assert_eq!(world.model.requests().len(), 0);
    gateway.kill().await;

    let _gateway = world.run();
    world.model.asked("xxx", 1).await;
}

#[tokio::test]
async fn a_second_run_and_a_newer_database_are_refused() {
    let (world, mut gateway) = World::running("").await;
    gateway.logs("is running").await;
    let second = world.cli(&["run"]).await;
    assert_eq!(second.code, Some(1), "{}", second.err);
    assert!(second.err.contains("already running"), "{}", second.err);
    gateway.terminate().await;

    rusqlite::Connection::open(world.path("lanegate.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    for command in ["run", "check", "why"] {
        let refused = world.cli(&[command]).await;
        assert_eq!(refused.code, Some(1), "{}", refused.err);
        assert!(refused.err.contains("upgrade lanegate"), "{}", refused.err);
    }
}

#[tokio::test]
async fn a_row_that_cannot_be_read_or_an_answer_that_cannot_be_stored_holds_up_nothing() {
    let (world, gateway) = World::running("").await;
    let _hold = world.model.hold("garbled");
    let garbled = world.telegram.say(USER, "garbled");
    world.model.asked("garbled", 1).await;
    gateway.kill().await;
    let spoil = "UPDATE inbox SET body = '{';
                 CREATE TRIGGER refuse BEFORE INSERT ON outbox WHEN new.text = 're: unstorable'
                 BEGIN SELECT raise(ABORT, 'refused'); END";
    rusqlite::Connection::open(world.path("lanegate.db"))
        .unwrap()
        .execute_batch(spoil)
        .unwrap();

    let _gateway = world.run();
    let unstorable = world.telegram.say(USER, "unstorable");
    world.delivered(&world.telegram.say(USER, "next")).await;
    let entry = world.outcome_is(&garbled, "failed").await;
    assert!(entry.to_string().contains("cannot be read"));
    let why = world.outcome_is(&unstorable, "failed").await;
    assert!(
        why.to_string().contains("refused") && why["sends"][0]["kind"] == "error",
        "{why}"
    );
}
