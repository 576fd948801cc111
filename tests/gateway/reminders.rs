//! The `cronjob` tool.

use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::parked::on_both_stores;
use crate::reload::reload;
use crate::schedules::report;
use crate::support::{assert_contains_all, assert_fields, wait_until};
use crate::world::{OTHER, USER, World};

const ON: &str = "agent.tools = ['cronjob']";

pub(crate) fn create(schedule: &str, prompt: &str) -> Value {
    json!({ "action": "create", "schedule": schedule, "prompt": prompt, "job_id": "" })
}

impl World {
    /// Has `user` write in a chat, and the model call the tool. Returns its result.
    async fn cronjob(&self, user: i64, chat: i64, args: Value) -> Value {
        self.model.script("go on", Script::call("cronjob", args));
        let kind = if chat < 0 { "group" } else { "private" };
        let chat = json!({ "chat": { "id": chat, "type": kind } });
        let message = self.telegram.say_with(user, "@test_bot go on", chat);
        self.result_of(&message).await
    }

    /// Sets a daily reminder for the user, and returns its id.
    async fn remind_daily(&self, prompt: &str) -> String {
        let result = self.call("cronjob", create("0 9 * * *", prompt)).await;
        result["job_id"].as_str().unwrap().to_owned()
    }
}

#[tokio::test]
async fn a_reminder_returns_to_its_topic_after_a_kill_and_is_then_gone() {
    on_both_stores(async |store| {
        let (world, gateway) = World::running(&format!("{ON}\n{store}")).await;
        let call = Script::call("cronjob", create("2s", "Water the plants."));
        world.model.script("remind me", call);
        world
            .model
            .script("is due now", Script::Answer("Plants!".into()));
        let message = world
            .telegram
            .say_in_forum(USER, -100, Some(9), "@test_bot remind me");
        world.delivered(&message).await;
        gateway.kill().await;

        let _gateway = world.run();
        assert_eq!(
            world.telegram.wait_for("Plants!").await.thread_id(),
            Some("9")
        );
        let request = world.model.asked("is due now", 1).await.to_string();
        assert_contains_all(
            &request,
            &["remind me", "which User1001 set", "Water the plants."],
        );
        wait_until("it to be gone", async || {
            world.json(&["schedules"]).await == json!([])
        })
        .await;
    })
    .await;
}

#[tokio::test]
async fn the_tool_is_off_by_default() {
    let (world, _gateway) = World::running("").await;
    let error = world.error_of("cronjob", create("1h", "x")).await;
    assert!(error.contains("There is no tool"), "{error}");
}

#[tokio::test]
async fn the_model_is_told_what_is_wrong_and_what_the_limits_are() {
    let (world, _gateway) = World::running(&format!("{ON}\nlimits.reminders_per_user = 1")).await;
    let mut elsewhere = create("09:00", "x");
    elsewhere["timezone"] = "Mars".into();
    let cases = [
        (create("2020-01-01T09:00", "x"), "in the past"),
        (create("every 1m", "x"), "at most every 5m"),
        (create("0,1 9 * * *", "x"), "at most every 5m"),
        (create("soonish", "x"), "is not a schedule"),
        (create("1h", " "), "needs `prompt`"),
        (create("1h", &"x".repeat(4001)), "over 4000 characters"),
        (elsewhere, "`Mars` is not the name of a time zone"),
        (json!({ "action": "update" }), "create, list or remove"),
        (
            json!({ "action": "list", "repeat": 3 }),
            "unknown field `repeat`",
        ),
    ];
    for (args, words) in cases {
        let error = world.error_of("cronjob", args).await;
        assert!(error.contains(words), "{error}");
    }
    world.remind_daily("first").await;
    let error = world.error_of("cronjob", create("1h", "second")).await;
    assert!(error.contains("may have 1 reminders"), "{error}");
}

#[tokio::test]
async fn a_person_lists_and_removes_their_own_and_an_admin_anyones() {
    on_both_stores(async |store| {
        const ADMIN: i64 = 9;
        let schedule = report("every = '1year', text = 'tick'");
        let config = format!("{ON}\n{store}\ntelegram.admins = [{ADMIN}]\n{schedule}");
        let (world, _gateway) = World::running(&config).await;
        let id = world.remind_daily("Take the pills.").await;
        let list = async |user, chat| {
            world.cronjob(user, chat, json!({ "action": "list" })).await["jobs"].take()
        };
        let remove = async |user, id: &str| {
            let args = json!({ "action": "remove", "job_id": id });
            world.cronjob(user, user, args).await["success"] == true
        };

        assert_eq!(list(USER, USER).await[0]["prompt"], "Take the pills.");
        let in_group = list(USER, -100).await;
        assert!(in_group[0]["job_id"] == id && !in_group.to_string().contains("pills"));
        assert_eq!(list(OTHER, OTHER).await, json!([]));
        assert!(!remove(OTHER, &id).await);

        assert_eq!(list(ADMIN, ADMIN).await[0]["owner"]["id"], USER.to_string());
        assert!(!remove(ADMIN, "report").await);
        assert!(remove(ADMIN, &id).await);
        assert_eq!(list(USER, USER).await, json!([]));
    })
    .await;
}

#[tokio::test]
async fn a_reminder_passes_admission_needs_access_and_ends_with_an_erasure() {
    const QUOTA: &str = r#"
def register(ctx):
    def admit(text, is_reminder):
        if is_reminder:
            return {"action": "handled", "reply": f"over quota: {text}"}
    ctx.register_hook("post_gateway_admission", admit)
"#;
    let world = World::new(&format!("{ON}\nplugins.enabled = ['quota']")).await;
    world.plugin("quota", QUOTA);
    let mut gateway = world.run();
    let id = world.remind_daily("Stretch.").await;
    assert_eq!(world.run_now(&id).await, "handled");
    world.telegram.wait_for("over quota: Stretch.").await;

    for config in ["telegram.allow_users = [1]", "telegram.allow_users = [2]"] {
        world.configure(&format!("{ON}\n{config}"));
        reload(&mut gateway).await;
        assert_eq!(world.run_now(&id).await, "unauthorized");
    }
    assert_eq!(world.texts_in(USER).len(), 2);

    let export = world.json(&["users", "export", "telegram", "1001"]).await;
    assert!(
        export["tables"]["schedules"]
            .to_string()
            .contains("Stretch.")
    );
    world
        .cli(&["users", "erase", "telegram", "1001", "--yes"])
        .await;
    assert_eq!(world.json(&["schedules"]).await, json!([]));
    let db = rusqlite::Connection::open(world.path("lanegate.db")).unwrap();
    let timers = db.query_row("SELECT count(*) FROM timers", (), |row| row.get(0));
    assert_eq!(timers, Ok(0));
}

#[tokio::test]
async fn the_turn_of_a_reminder_or_a_schedule_cannot_set_one() {
    let (world, mut gateway) = World::running(ON).await;
    let id = world.remind_daily("Multiply.").await;
    let tries = async |name: &str| {
        let call = Script::call("cronjob", create("1s", "Multiply."));
        world.model.script("Multiply.", call);
        world.run_now(name).await;
        let result = world.model.questions().pop().unwrap();
        assert!(result.contains("Only a turn that a person"), "{result}");
    };
    tries(&id).await;
    world.cli(&["schedules", "remove", &id]).await;

    let schedule = report("every = '1year', prompt = 'Multiply.'");
    world.configure(&format!("{ON}\n{schedule}"));
    reload(&mut gateway).await;
    tries("report").await;
}

#[tokio::test]
async fn a_reminder_arrives_even_if_its_turn_fails() {
    let (world, _gateway) = World::running(ON).await;
    let id = world.remind_daily("Call the bank.").await;
    world
        .model
        .script("is due now", Script::Fail(401, "bad key".into()));
    assert_eq!(world.run_now(&id).await, "failed");
    let notice = "This reminder is due, but I could not act on it: Call the bank.";
    assert_eq!(world.texts_in(USER)[1..], [notice]);
    assert_fields(
        &world.schedule(|_| true).await,
        &json!({ "state": "waiting", "failures": 0 }),
    );
}

#[tokio::test]
async fn reminders_that_fall_due_together_leave_room_for_people() {
    let config = format!("{ON}\nlimits.concurrent_turns = 4\ntelegram.allow_all = true");
    let (world, gateway) = World::running(&config).await;
    for user in 1..=5 {
        world.cronjob(user, user, create("1h", "Wait.")).await;
    }
    gateway.terminate().await;
    let db = rusqlite::Connection::open(world.path("lanegate.db")).unwrap();
    db.execute("UPDATE timers SET due_at = rowid", ()).unwrap();

    let hold = world.model.hold("ago. Give the reminder");
    let _gateway = world.run();
    world.model.asked("ago. Give the reminder", 1).await;
    // This person's own reminder is still on disk, so it is not in their way.
    world.delivered(&world.telegram.say(5, "hello")).await;
    drop(hold);
    world.model.asked("ago. Give the reminder", 5).await;
}

#[tokio::test]
async fn a_reminder_that_a_stop_drops_is_shown_and_holds_up_nobody_elses_meanwhile() {
    let config = format!("{ON}\nlimits.concurrent_turns = 4");
    let (world, _gateway) = World::running(&config).await;
    let id = world.remind_daily("Call the bank.").await;
    let others = world.cronjob(OTHER, OTHER, create("1h", "Stretch.")).await;
    let _hold = world.model.hold("slow");
    world.telegram.say(USER, "slow");
    world.model.asked("slow", 1).await;
    world.request_run(&id).await;
    world.schedule(|it| it["state"] == "running").await;

    world.request_run(others["job_id"].as_str().unwrap()).await;
    world.model.asked("Stretch.", 1).await;
    world.telegram.say(USER, "/stop");
    world.telegram.wait_for("act on it: Call the bank.").await;
}

#[tokio::test]
async fn a_turn_that_several_people_have_written_in_cannot_use_reminders() {
    let config = format!("{ON}\nsessions.busy = 'collect'\ntelegram.admins = [{USER}]");
    let (world, _gateway) = World::running(&config).await;
    let say = |user, text: &str| {
        let text = format!("@test_bot {text}");
        world.telegram.say_in_forum(user, -100, Some(9), &text)
    };
    let hold = world.model.hold("slow");
    say(USER, "slow");
    world.model.asked("slow", 1).await;
    let list = Script::call("cronjob", json!({ "action": "list" }));
    world.model.script("list them", list);
    for (user, text) in [(USER, "thanks"), (OTHER, "list them")] {
        world.reaches_lane(&say(user, text)).await;
    }
    drop(hold);
    world.model.asked("Several people have written", 1).await;
}
