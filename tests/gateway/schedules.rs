//! `[[schedules]]`, `lanegate schedules`, and the daily reset.

use lanegate_testkit::{Fault, Script};
use serde_json::{Value, json};

use crate::parked::on_both_stores;
use crate::reload::reload;
use crate::support::{assert_contains_all, assert_fields, eventually, wait_until};
use crate::world::{OTHER, Process, USER, World};

/// It never falls due by itself during a test.
pub(crate) const YEARLY: &str = "every = '1year'";

/// The config of a schedule called `report`, for the user's DM.
pub(crate) fn report(keys: &str) -> String {
    format!("schedules = [{{ name = 'report', platform = 'telegram', chat_id = {USER}, {keys} }}]")
}

impl World {
    /// Waits until the first entry of `lanegate schedules` meets a condition, and returns it.
    pub(crate) async fn schedule(&self, condition: impl Fn(&Value) -> bool) -> Value {
        eventually("the schedule", async || {
            let listed = self.json(&["schedules"]).await;
            let first = listed.get(0).filter(|first| first["state"] != "new");
            first.cloned().filter(&condition)
        })
        .await
    }

    /// Starts a run by hand, and returns the number of runs before it.
    pub(crate) async fn request_run(&self, name: &str) -> Value {
        let before = self.schedule(|_| true).await["runs"].take();
        let output = self.cli(&["schedules", "run", name]).await;
        assert_eq!(output.code, Some(0), "{}", output.err);
        before
    }

    /// Has the first schedule run by hand, and returns its outcome.
    pub(crate) async fn run_now(&self, name: &str) -> Value {
        let before = self.request_run(name).await;
        let has_ended = |it: &Value| it["runs"] != before && it["last_run"]["outcome"].is_string();
        self.schedule(has_ended).await["last_run"]["outcome"].take()
    }
}

const SESSION_HOOKS: &str = r#"
def register(ctx):
    ctx.register_hook("on_session_start", lambda: record(hook="start"))
    ctx.register_hook("on_session_finalize", lambda reason: record(hook=reason))
"#;

#[tokio::test]
async fn a_run_reads_the_conversation_and_its_answer_is_known_there() {
    on_both_stores(async |store| {
        let config = report(&format!("{YEARLY}, prompt = 'Sum up.'"));
        let (world, _gateway) = World::running(&format!("{store}\n{config}")).await;
        world
            .delivered(&world.telegram.say(USER, "We sold 12."))
            .await;
        world
            .model
            .script("Sum up.", Script::Answer("Sales were 4711.".into()));
        assert_eq!(world.run_now("report").await, "replied");
        let request = world.model.asked("Sum up.", 1).await.to_string();
        assert_contains_all(&request, &["We sold 12.", "scheduled task report"]);
        world.explains("report, at the operator's request").await;

        world
            .model
            .script("Sum up.", Script::Answer("NO_REPLY".into()));
        assert_eq!(world.run_now("report").await, "withheld");
        world.delivered(&world.telegram.say(USER, "why?")).await;
        let request = world.model.asked("why?", 1).await.to_string();
        assert_eq!(request.matches("4711").count(), 1, "{request}");
        assert!(!request.contains("NO_REPLY"), "{request}");
        let texts = world.texts_in(USER);
        assert_eq!(texts.len(), 3, "{texts:?}");
        assert_eq!(texts[1], "Sales were 4711.");
    })
    .await;
}

#[tokio::test]
async fn every_member_of_a_group_knows_a_text_and_no_model_is_asked_for_it() {
    let config = report(&format!("{YEARLY}, text = 'Stand-up in room 4711'"));
    let config = config.replace(&USER.to_string(), "-100");
    let (world, _gateway) = World::running(&config).await;
    assert_eq!(world.run_now("report").await, "replied");
    assert!(world.model.requests().is_empty());
    for (count, user) in [(1, USER), (2, OTHER)] {
        let chat = json!({ "chat": { "id": -100, "type": "group" } });
        world.telegram.say_with(user, "@test_bot where?", chat);
        assert!(
            world
                .model
                .asked("where?", count)
                .await
                .to_string()
                .contains("4711")
        );
    }
}

#[tokio::test]
async fn a_run_neither_starts_nor_finalizes_a_session() {
    let config = report(&format!("{YEARLY}, prompt = 'Sum up.'"));
    let config = format!("plugins.enabled = ['watch']\nsessions.idle_expiry = '1ms'\n{config}");
    let world = World::new(&config).await;
    world.plugin("watch", SESSION_HOOKS);
    let gateway = world.run();
    for _ in 0..2 {
        assert_eq!(world.run_now("report").await, "replied");
    }
    gateway.terminate().await;
    assert_eq!(world.read("records.jsonl"), "");
}

#[tokio::test]
async fn a_run_uses_no_standing_approval_and_is_not_overlapped() {
    let config = format!("telegram.admins = [{USER}]");
    let world = World::with_tools(&config).await;
    let gateway = world.run();
    let message = world.begin_command("echo x >> ran");
    world.prompt(1).await;
    world.telegram.say(USER, "/approve always");
    world.outcome_is(&message, "replied").await;
    gateway.terminate().await;

    let tools = "agent.tools = ['terminal']\nagent.workspace = 'work'";
    let schedule = report("every = '1s', prompt = 'Clean up.'");
    world.configure(&format!("{tools}\n{config}\n{schedule}"));
    world.script_command("Clean up.", "echo x >> ran");
    let _gateway = world.run();
    let prompt = world.prompt(2).await;
    assert!(prompt.token_of("Approve always").is_none());
    let waiting = world.schedule(|it| it["missed"].as_u64() >= Some(2)).await;
    assert_fields(&waiting, &json!({ "runs": 1, "state": "running" }));
    let refused = world.cli(&["schedules", "run", "report"]).await;
    assert!(refused.err.contains("has not ended"), "{}", refused.err);

    world.telegram.press(USER, &prompt, "Approve once");
    world.schedule(|it| it["runs"].as_u64() >= Some(2)).await;
    assert_eq!(world.read("work/ran"), "x\nx\n");
}

/// Stops the gateway, and puts the next run of an hourly schedule two and a half hours back.
async fn after_downtime(missed: &str) -> (World, Process) {
    let config = report(&format!("every = '1h', text = 'tick', missed = '{missed}'"));
    let (world, gateway) = World::running(&config).await;
    world.schedule(|_| true).await;
    gateway.terminate().await;
    let db = rusqlite::Connection::open(world.path("lanegate.db")).unwrap();
    db.execute("UPDATE timers SET due_at = due_at - 210 * 60000", ())
        .unwrap();
    let gateway = world.run();
    (world, gateway)
}

#[tokio::test]
async fn missed_runs_are_made_up_for_once_or_skipped_and_are_counted_either_way() {
    let (world, _gateway) = after_downtime("once").await;
    let listed = world
        .schedule(|it| it["last_run"]["outcome"] == "replied")
        .await;
    assert_fields(&listed, &json!({ "runs": 1, "missed": 3 }));
    assert_eq!(world.texts_in(USER), ["tick"]);
    world.explains("runs missed: 3").await;

    let (world, _gateway) = after_downtime("Skip").await;
    let listed = world.schedule(|it| it["missed"] == 3).await;
    assert_fields(&listed, &json!({ "runs": 0, "state": "waiting" }));
}

#[tokio::test]
async fn a_schedule_that_keeps_failing_pauses_itself_and_tells_the_home_chat() {
    on_both_stores(async |store| {
        let config = report(&format!("{YEARLY}, prompt = 'Sum up.'"));
        let config = format!("{store}\ntelegram.home_chat = {OTHER}\n{config}");
        let (world, _gateway) = World::running(&config).await;
        for _ in 0..3 {
            world
                .model
                .script("Sum up.", Script::Fail(400, "no".into()));
            assert_eq!(world.run_now("report").await, "failed");
        }
        world
            .telegram
            .wait_for("I have paused report, because 3")
            .await;
        let home = world.texts_in(OTHER);
        assert!(
            home.len() == 2 && home[0].contains("report has failed"),
            "{home:?}"
        );
        assert!(world.texts_in(USER).is_empty());
        let listed = world.schedule(|_| true).await;
        assert_fields(&listed, &json!({ "state": "failing", "next_run": null }));

        world.cli(&["schedules", "resume", "report"]).await;
        let listed = world.schedule(|_| true).await;
        assert_fields(&listed, &json!({ "state": "waiting", "failures": 0 }));
    })
    .await;
}

#[tokio::test]
async fn an_answer_that_cannot_be_delivered_is_a_failure() {
    let (world, _gateway) = World::running(&report(&format!("{YEARLY}, text = 'tick'"))).await;
    let gone = Fault::Refuse(400, "Bad Request: chat not found".into());
    world.telegram.fail_next("sendMessage", gone);
    assert_eq!(world.run_now("report").await, "undelivered");
    assert_eq!(world.schedule(|_| true).await["failures"], 1);
    assert_eq!(world.run_now("report").await, "replied");
    assert_eq!(world.schedule(|_| true).await["failures"], 0);
}

#[tokio::test]
async fn a_reload_changes_a_schedule_without_running_or_moving_it() {
    let (world, mut gateway) = World::running(&report("every = '1h', text = 'old'")).await;
    let first = world.schedule(|_| true).await;
    world.configure(&report("every = '60m', text = 'new'"));
    reload(&mut gateway).await;
    let listed = world.schedule(|it| it["text"] == "new").await;
    assert_fields(
        &listed,
        &json!({ "runs": 0, "next_run": first["next_run"] }),
    );

    let cron = "cron = '0 9 1 1 *', timezone = 'asia/tokyo', text = 'new'";
    world.configure(&report(cron));
    reload(&mut gateway).await;
    let listed = world.schedule(|it| it["when"] == "0 9 1 1 *").await;
    assert!(
        listed["next_run"].to_string().contains("-01-01T00:00:00Z"),
        "{listed}"
    );

    world.cli(&["schedules", "pause", "report"]).await;
    world.configure(&report("every = '1s', text = 'new'"));
    reload(&mut gateway).await;
    let listed = world.schedule(|it| it["when"] == "every 1s").await;
    assert_fields(
        &listed,
        &json!({ "state": "paused", "runs": 0, "next_run": null }),
    );
    let refused = world.cli(&["schedules", "remove", "report"]).await;
    assert!(
        refused.err.contains("comes from config.toml"),
        "{}",
        refused.err
    );

    world.configure("");
    reload(&mut gateway).await;
    wait_until("it to be gone", async || {
        world.json(&["schedules"]).await == json!([])
    })
    .await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn two_nodes_run_each_time_once() {
    let Some(server) = lanegate_test_support::Postgres::start() else {
        return;
    };
    let schedule = report("every = '1s', text = 'tick'");
    let world = World::new(&format!("store.url = '{}'\n{schedule}", server.url())).await;
    let mut first = world.run();
    first.logs("is running").await;
    let _second = world.run();
    world.schedule(|it| it["runs"].as_u64() >= Some(5)).await;
    let sql =
        "SELECT count(*) - count(DISTINCT message_id), count(*) - (SELECT runs FROM schedules)
               FROM inbox";
    assert_eq!(server.sql(sql), "0|0");
}

#[tokio::test]
async fn check_names_each_mistake() {
    let world = World::new("").await;
    let text = |keys: &str| report(&format!("text = 'tick', {keys}"));
    let cases = [
        (
            text("cron = '0 9 * *'"),
            "`schedules.1.cron`: a cron line has five fields",
        ),
        (text("cron = '0 25 * * *'"), "is not valid"),
        (text("cron = '0 9 31 4 *'"), "no date matches"),
        (
            text("cron = '@daily', timezone = 'Lisbon'"),
            "Did you mean `Europe/Lisbon`",
        ),
        (text("cron = '@daily', every = '1h'"), "give either `cron`"),
        (text("every = '10ms'"), "at least 1s"),
        (text("every = '1h', prompt = 'hi'"), "give either `prompt`"),
        (
            text("every = '1h', missed = 'all'"),
            "`all` is not a choice",
        ),
        (text("every = '1h', account = 'work'"), "is not configured"),
        (
            text(YEARLY).replace("1001", "'general'"),
            "`general` matches nothing",
        ),
        ("sessions.daily_reset = '4pm'".to_owned(), "24-hour clock"),
    ];
    for (config, words) in cases {
        world.configure(&config);
        let output = world.cli(&["check"]).await;
        assert!(output.err.contains(words), "{config}: {}", output.err);
    }

    world.configure(&text("cron = '0 9 * * mon-fri'").replace("1001", "-77"));
    let output = world.cli(&["check"]).await;
    assert_contains_all(
        &output.out,
        &["09:00:00", "warning: the schedule report sends to"],
    );
    let output = world.cli(&["schedules", "run", "report"]).await;
    assert!(
        output.err.contains("start or reload the gateway first"),
        "{}",
        output.err
    );
}

#[tokio::test]
async fn the_daily_reset_ends_a_session_that_began_before_it_however_active_that_is() {
    // The reset was an hour ago.
    let hour = (std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 + 23) % 24;
    let config = format!(
        "timezone = 'UTC'\nplugins.enabled = ['watch']\nsessions.daily_reset = '{hour}:00'"
    );
    let world = World::new(&config).await;
    world.plugin("watch", SESSION_HOOKS);
    let _gateway = world.run();
    for text in ["one", "two"] {
        world.delivered(&world.telegram.say(USER, text)).await;
    }
    assert_eq!(world.records(1).await, [json!({ "hook": "start" })]);

    let db = rusqlite::Connection::open(world.path("lanegate.db")).unwrap();
    db.execute(
        "UPDATE sessions SET created_at = created_at - 3 * 3600000",
        (),
    )
    .unwrap();
    assert_eq!(world.records(2).await[1]["hook"], "session_expired");
    world.telegram.say(USER, "three");
    let request = world.model.asked("three", 1).await.to_string();
    assert!(
        request.contains("has expired") && !request.contains("two"),
        "{request}"
    );
}
