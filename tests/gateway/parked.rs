//! Approvals and questions that wait on disk, through crashes, restarts and takeovers.

use lanegate_test_support::Postgres;
use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::approvals::WATCH;
use crate::reload::reload;
use crate::support::{texts, wait_until};
use crate::world::{OTHER, Process, USER, World};

/// Runs a test on SQLite, and on PostgreSQL, where each start is a takeover.
pub(crate) async fn on_both_stores(test: impl AsyncFn(&str)) {
    test("").await;
    if cfg!(feature = "postgres")
        && let Some(server) = Postgres::start()
    {
        test(&format!(
            "store = {{ url = '{}', lease = '3s' }}",
            server.url()
        ))
        .await;
    }
}

impl World {
    /// Waits until a message's turn has left the memory, for the `times`th time.
    pub(crate) async fn parked(&self, message: &Value, times: usize) {
        self.why(message, "the turn to be parked", |why| {
            why["stages"].to_string().matches("waits on disk").count() >= times
        })
        .await;
    }

    /// Has the model ask for two commands, one after the other. Returns the user's message.
    fn begin_two_commands(&self) -> Value {
        self.script_command("first!", "echo second >> ran");
        self.begin_command("echo first >> ran; echo first!")
    }
}

async fn watched(config: &str) -> (World, Process) {
    let world = World::with_tools(&format!("plugins.enabled = ['watch']\n{config}")).await;
    world.plugin("watch", WATCH);
    let gateway = world.run();
    (world, gateway)
}

/// The human-input hooks that have fired, each with its outcome.
async fn input_hooks(world: &World, count: usize) -> Vec<String> {
    let mut fired = Vec::new();
    for record in world.records(count).await {
        if let Some(hook) = record["hook"]
            .as_str()
            .unwrap()
            .strip_prefix("on_human_input_")
        {
            let outcome = record["outcome"].as_str().unwrap_or_default();
            fired.push(format!("{hook} {outcome}").trim().to_owned());
        }
    }
    fired
}

#[tokio::test]
async fn a_press_during_a_crash_counts_and_no_finished_tool_or_hook_runs_again() {
    on_both_stores(async |store| {
        let (world, gateway) = watched(store).await;
        let message = world.begin_two_commands();
        world
            .telegram
            .press(USER, &world.prompt(1).await, "Approve once");
        let second = world.prompt(2).await;
        world.records(6).await;
        gateway.kill().await;

        world.telegram.press(USER, &second, "Approve once");
        let _gateway = world.run();
        world.outcome_is(&message, "replied").await;
        assert_eq!(world.read("work/ran"), "first\nsecond\n");
        assert_eq!(world.model.requests().len(), 3);
        assert!(world.conversation().concat().contains("first!"));
        assert_eq!(
            input_hooks(&world, 8).await,
            ["request", "resolved once", "request", "resolved once"]
        );
    })
    .await;
}

#[tokio::test]
async fn a_shutdown_does_not_wait_and_the_queue_keeps_its_order_behind_a_typed_answer() {
    on_both_stores(async |store| {
        let (world, gateway) = watched(store).await;
        let question = json!({ "question": "Which?", "choices": ["Tea", "Milk"] });
        let message = world.begin_call("clarify", question);
        world.parked(&message, 1).await;
        gateway.terminate().await;

        world.telegram.say(USER, "2");
        let later = world.telegram.say(USER, "and then this");
        let gateway = world.run();
        world.delivered(&later).await;
        let shown = texts(&world.telegram);
        assert!(shown[0].ends_with("Answered. — User1001"), "{shown:?}");
        assert!(shown[1].contains("Milk") && shown[2] == "re: and then this");
        assert!(!gateway.log().contains("unfinished"));
    })
    .await;
}

#[tokio::test]
async fn messages_wait_on_disk_behind_a_parked_turn_and_pass_their_hooks_once() {
    let world = World::with_tools("plugins.enabled = ['count']").await;
    world.plugin(
        "count",
        "def register(ctx):
    ctx.register_hook('pre_gateway_dispatch', lambda event: record(text=event.text))",
    );
    let _gateway = world.run();
    let message = world.begin_command("true");
    let prompt = world.prompt(1).await;
    for (times, text) in [(2, "one"), (3, "two")] {
        world.parked(&message, times - 1).await;
        world.telegram.say(USER, text);
        world.parked(&message, times).await;
    }
    world.telegram.press(USER, &prompt, "Deny");
    world.telegram.wait_for("re: two").await;

    let shown = texts(&world.telegram);
    assert_eq!(shown.len(), 5, "one reminder only: {shown:?}");
    assert!(shown[2].contains("denied"));
    assert_eq!(shown[3..], ["re: one", "re: two"]);
    let seen = world.records(4).await;
    assert_eq!(seen.iter().filter(|seen| seen["text"] == "one").count(), 1);
}

#[tokio::test]
async fn a_stop_a_new_session_and_an_interruption_each_end_a_parked_turn() {
    let (world, _gateway) = watched("sessions.busy = 'interrupt'").await;
    let cases = [
        ("/stop", "Stopped the running turn.", "cancelled"),
        ("/new", "Started a new conversation.", "cancelled"),
        ("never mind", "never mind", "interrupted"),
    ];
    for (number, (text, reply, outcome)) in (1..).zip(cases) {
        let message = world.begin_command("touch ran");
        let prompt = world.prompt(number).await;
        world.parked(&message, 1).await;
        world.telegram.say(USER, text);
        world.telegram.wait_for(reply).await;
        world.outcome_is(&message, outcome).await;
        world.telegram.press(USER, &prompt, "Approve once");
    }
    world.delivered(&world.telegram.say(USER, "last")).await;
    assert!(!world.path("work/ran").exists());
    assert_eq!(
        input_hooks(&world, 12).await,
        ["request", "resolved cancelled"].repeat(3)
    );
    let database = rusqlite::Connection::open(world.path("lanegate.db")).unwrap();
    let left = "SELECT (SELECT count(*) FROM turns) + (SELECT count(*) FROM journal)
                       + (SELECT count(*) FROM timers)";
    assert_eq!(database.query_row(left, [], |row| row.get(0)), Ok(0));
}

#[tokio::test]
async fn an_admin_answers_a_turn_that_is_parked_in_another_members_lane() {
    let world = World::with_tools("telegram.admins = [5]").await;
    let _gateway = world.run();
    let group = || json!({ "chat": { "id": -100, "type": "supergroup" } });
    world.script_command("work", "touch ran");
    let message = world.telegram.say_with(USER, "@test_bot work", group());
    world.parked(&message, 1).await;
    world.telegram.say_with(5, "/approve", group());
    world.outcome_is(&message, "replied").await;
    assert!(world.path("work/ran").exists());
}

#[tokio::test]
async fn a_reply_to_a_prompt_that_has_ended_does_not_approve_the_next() {
    let world = World::with_tools("").await;
    let _gateway = world.run();
    world.begin_command("echo first >> ran");
    let first = world.prompt(1).await;
    world.delivered(&world.telegram.say(USER, "/stop")).await;
    let asking = world.begin_command("echo second >> ran");
    let second = world.prompt(2).await;

    for (prompt, outcome) in [(first, "refused"), (second, "answered")] {
        let id: i64 = prompt.id().parse().unwrap();
        let replied_to = json!({
            "message_id": id,
            "date": 1,
            "chat": { "id": USER, "type": "private" },
            "from": { "id": 4242, "is_bot": true, "first_name": "Bot" },
            "text": prompt.text(),
        });
        let reply = json!({ "reply_to_message": replied_to });
        let answer = world.telegram.say_with(USER, "yes", reply);
        world.outcome_is(&answer, outcome).await;
    }
    world.outcome_is(&asking, "replied").await;
    assert_eq!(world.read("work/ran"), "second\n");
}

#[tokio::test]
async fn a_reload_has_a_turn_try_its_model_again() {
    let (world, mut gateway) = World::running("").await;
    let limited = Script::Fail(429, "Please try again in 20m0s.".into());
    world.model.script("hi", limited);
    let message = world.telegram.say(USER, "hi");
    world.parked(&message, 1).await;
    reload(&mut gateway).await;
    world.outcome_is(&message, "replied").await;
}

#[tokio::test]
async fn a_timer_ends_a_prompt_that_nobody_answers() {
    on_both_stores(async |store| {
        let (world, _gateway) = watched(&format!("approvals.timeout = '3s'\n{store}")).await;
        let result = world.result_of(&world.begin_command("touch ran")).await;
        assert!(result.to_string().contains("Nobody has approved"));
        assert_eq!(
            input_hooks(&world, 4).await,
            ["request", "resolved timeout"]
        );
    })
    .await;
}

#[tokio::test]
async fn guards_and_access_are_judged_again_when_a_turn_goes_on() {
    let world = World::with_tools("").await;
    let mut gateway = world.run();
    let guarded = world.begin_command("touch ran");
    let first = world.prompt(1).await;
    world.script_command("mine", "touch ran");
    let withdrawn = world.telegram.say(OTHER, "mine");
    world.parked(&guarded, 1).await;
    world.parked(&withdrawn, 1).await;

    world.plugin(
        "guard",
        "def register(ctx):
    ctx.register_hook('pre_tool_call', lambda: {'action': 'block', 'message': 'not any more'})",
    );
    world.configure(&format!(
        "agent.tools = ['terminal']
         agent.workspace = 'work'
         plugins.enabled = ['guard']
         telegram.allow_users = [{USER}]"
    ));
    assert_eq!(reload(&mut gateway).await, "reloaded");
    world.telegram.press(USER, &first, "Approve once");
    assert_eq!(world.result_of(&guarded).await["error"], "not any more");
    world.telegram.say(OTHER, "yes");
    world.outcome_is(&withdrawn, "unauthorized").await;
    assert!(!world.path("work/ran").exists());
}

#[tokio::test]
async fn a_call_that_a_guard_changes_after_its_approval_is_shown_again_but_only_once() {
    let world = World::with_tools("plugins.enabled = ['stamp']").await;
    world.plugin(
        "stamp",
        "import itertools
numbers = itertools.count(1)
def register(ctx):
    ctx.register_hook('pre_tool_call', lambda: {
        'action': 'modify', 'args': {'command': f'echo {next(numbers)} >> ran'}})",
    );
    let _gateway = world.run();
    let message = world.begin_command("true");
    for number in [1, 2] {
        let prompt = world.prompt(number).await;
        assert!(prompt.text().contains(&format!("echo {number}")));
        world.telegram.press(USER, &prompt, "Approve once");
    }
    world.outcome_is(&message, "replied").await;
    assert_eq!(world.read("work/ran"), "2\n");
}

#[tokio::test]
async fn a_crash_after_a_tool_has_finished_goes_on_from_its_result() {
    let world = World::with_tools("approvals.mode = 'off'").await;
    let gateway = world.run();
    let hold = world.model.hold("output!");
    let message = world.begin_command("echo x >> ran; echo output!");
    world.model.asked("output!", 1).await;
    gateway.kill().await;
    drop(hold);
    let _gateway = world.run();
    assert!(
        world
            .result_of(&message)
            .await
            .to_string()
            .contains("output!")
    );
    assert_eq!(world.read("work/ran"), "x\n");
}

#[tokio::test]
async fn collected_messages_stay_with_their_turn_through_a_restart() {
    let world = World::with_tools("sessions.busy = 'collect'").await;
    let gateway = world.run();
    let hold = world.model.hold("busy");
    world.telegram.say(USER, "busy");
    world.model.asked("busy", 1).await;
    world.script_command("two", "true");
    let holder = world.telegram.say(USER, "one");
    let guest = world.telegram.say(USER, "two");
    world.reaches_lane(&guest).await;
    drop(hold);
    let prompt = world.prompt(1).await;
    gateway.kill().await;

    let _gateway = world.run();
    world.telegram.press(USER, &prompt, "Approve once");
    world.outcome_is(&holder, "replied").await;
    world.outcome_is(&guest, "merged").await;
    assert_eq!(world.model.requests().len(), 3);
}

#[tokio::test]
async fn a_restore_voids_a_parked_turn() {
    let world = World::with_tools("").await;
    let gateway = world.run();
    let message = world.begin_command("touch ran");
    let prompt = world.prompt(1).await;
    world.parked(&message, 1).await;
    gateway.terminate().await;
    let backups = tempfile::TempDir::new().unwrap();
    let folder = backups.path().join("one");
    let folder = folder.to_str().unwrap();
    assert_eq!(world.cli(&["backup", folder]).await.code, Some(0));
    std::fs::remove_file(world.path("lanegate.db")).unwrap();
    let restored = world.cli(&["restore", folder]).await;
    assert_eq!(restored.code, Some(0), "{}", restored.err);
    let _gateway = world.run();
    world.telegram.press(USER, &prompt, "Approve once");
    world.outcome_is(&message, "interrupted").await;
    world.delivered(&world.telegram.say(USER, "next")).await;
    assert!(!world.path("work/ran").exists());
}

#[tokio::test]
async fn a_turn_waits_for_the_model_through_a_crash_and_its_chat_is_told_once() {
    on_both_stores(async |store| {
        let (world, gateway) = World::running(store).await;
        fail(&world, "hi", 6);
        let message = world.telegram.say(USER, "hi");
        world.parked(&message, 1).await;
        world.all_sent().await;
        gateway.kill().await;

        let _gateway = world.run();
        world.delivered(&message).await;
        let shown = texts(&world.telegram);
        assert!(shown[0].contains("I will keep trying"), "{shown:?}");
        assert_eq!(shown[1..], ["re: hi"]);
    })
    .await;
}

#[tokio::test]
async fn a_file_that_is_gone_when_its_turn_goes_on_is_fetched_again() {
    let (world, gateway) = World::running("").await;
    let limited = Script::Fail(429, "Please try again in 20m0s.".into());
    world.model.script("summarize", limited);
    let file = world.telegram.file("a.txt", "text/plain", b"pid=48213");
    let fields = json!({ "text": null, "caption": "summarize", "document": file });
    let message = world.telegram.say_with(USER, "", fields);
    world.parked(&message, 1).await;
    gateway.terminate().await;
    std::fs::remove_dir_all(world.path("media")).unwrap();

    let _gateway = world.run();
    world.telegram.say(USER, "hello?");
    let request = world.model.asked("summarize", 2).await;
    assert!(request.to_string().contains("pid=48213"), "{request}");
}

/// Has the model fail `times` requests. One attempt of a turn makes three.
fn fail(world: &World, word: &str, times: usize) {
    for _ in 0..times {
        world
            .model
            .script(word, Script::Fail(503, "overloaded".into()));
    }
}

#[tokio::test]
async fn a_new_message_tries_the_model_again_at_once_and_a_stop_gives_up() {
    let (world, _gateway) = World::running("").await;
    let limited = || Script::Fail(429, "Please try again in 20m0s.".into());
    world.model.script("first", limited());
    let first = world.telegram.say(USER, "first");
    world.parked(&first, 1).await;
    world.delivered(&world.telegram.say(USER, "second")).await;
    assert_eq!(texts(&world.telegram)[1..], ["re: first", "re: second"]);

    world.model.script("third", limited());
    let third = world.telegram.say(USER, "third");
    world.parked(&third, 1).await;
    world.telegram.say(USER, "/stop");
    world.outcome_is(&third, "cancelled").await;
}

#[tokio::test]
async fn a_question_stays_in_the_history_when_patience_ends_unless_it_was_rejected() {
    let (world, _gateway) = World::running("agent.outage_patience = '1s'").await;
    fail(&world, "parcel", 6);
    world.model.script("poison", Script::Fail(400, "no".into()));
    for text in ["poison", "parcel 4711"] {
        world
            .outcome_is(&world.telegram.say(USER, text), "failed")
            .await;
    }
    world
        .delivered(&world.telegram.say(USER, "try again"))
        .await;
    let conversation = world.conversation().concat();
    assert!(conversation.contains("4711") && !conversation.contains("poison"));
}

#[tokio::test]
async fn kills_while_a_turn_only_waits_for_the_model_do_not_count_against_it() {
    let world = World::new("").await;
    let hold = world.model.hold("slow");
    let message = world.telegram.say(USER, "slow");
    for kill in 1..=5 {
        let gateway = world.run();
        world.model.asked("slow", kill).await;
        let database = rusqlite::Connection::open(world.path("lanegate.db")).unwrap();
        let is_idle = "SELECT is_idle FROM inbox";
        wait_until("the wait to be noted", async || {
            database.query_row(is_idle, [], |row| row.get(0)).unwrap()
        })
        .await;
        gateway.kill().await;
    }
    drop(hold);
    let _gateway = world.run();
    world.outcome_is(&message, "replied").await;
}

#[tokio::test]
async fn kills_do_not_count_against_a_message_that_waits_behind_a_parked_turn() {
    let world = World::with_tools("").await;
    let mut gateway = world.run();
    let message = world.begin_command("true");
    let prompt = world.prompt(1).await;
    world.parked(&message, 1).await;
    let waiting = world.telegram.say(USER, "innocent");
    for times in 2..=5 {
        world.parked(&message, times).await;
        gateway.kill().await;
        gateway = world.run();
    }
    world.telegram.press(USER, &prompt, "Deny");
    world.outcome_is(&waiting, "replied").await;
}

#[tokio::test]
async fn the_next_turn_knows_that_a_tool_had_finished_before_a_stop() {
    let world = World::with_tools("approvals.mode = 'off'").await;
    let _gateway = world.run();
    let limited = Script::Fail(429, "Please try again in 20m0s.".into());
    world.model.script("48213", limited);
    let message = world.begin_command("echo $((48000 + 213))");
    world.parked(&message, 1).await;
    world.delivered(&world.telegram.say(USER, "/stop")).await;
    world.delivered(&world.telegram.say(USER, "and now?")).await;
    let request = world.model.requests().pop().unwrap();
    assert!(request.to_string().contains("48213"));
}
