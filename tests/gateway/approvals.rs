//! Who may let a tool run, how, and for how long.

use lanegate_testkit::Script;
use lanegate_testkit::conformance::{Person, Place, StandIn};
use serde_json::{Value, json};

use crate::support::nth_shown;
use crate::world::{OTHER, STRANGER, USER, World};

pub(crate) const WATCH: &str = r#"
def register(ctx):
    for hook in ("on_human_input_request", "on_human_input_resolved",
                 "pre_approval_request", "post_approval_response"):
        ctx.register_hook(hook, lambda hook=hook, **seen: record(hook=hook, **seen))
"#;
const COUNT: &str = "echo ran >> count";

async fn watched(config: &str) -> World {
    let world = World::with_tools(&format!("plugins.enabled = ['watch']\n{config}")).await;
    world.plugin("watch", WATCH);
    world
}

/// Each hook's name, with its outcome if it has one.
async fn fired(world: &World, count: usize) -> Vec<String> {
    let describe = |record: &Value| {
        let fields = ["hook", "outcome", "choice"];
        let words: Vec<_> = fields
            .iter()
            .filter_map(|key| record[key].as_str())
            .collect();
        words.join(" ")
    };
    world.records(count).await.iter().map(describe).collect()
}

/// How many times the command [`COUNT`] has run.
fn runs(world: &World) -> usize {
    world.read("work/count").lines().count()
}

#[tokio::test]
async fn a_press_or_a_typed_answer_passes_the_held_lane_on_every_platform() {
    let world = World::with_tools(
        "telegram.allow_users = [7]
         discord.pace = false
         slack.pace = false
         whatsapp.pace = false
         teams.pace = false
         limits.concurrent_turns = 1",
    )
    .await;
    let mut gateway = world.run();
    gateway.logs("discord: connected").await;
    let thread = Place::Thread(1);
    let mut expected = 0;
    for (platform, place) in [
        (&world.telegram as &dyn StandIn, thread),
        (&world.discord, thread),
        (&world.slack, thread),
        (&world.whatsapp, Place::Dm),
        (&world.teams, thread),
    ] {
        for (number, answer) in ["Approve once", "!approve", "Deny", "!deny"]
            .into_iter()
            .enumerate()
        {
            let shown = async |words| nth_shown(platform, place, words, number).await;
            world.script_command("work", COUNT);
            platform.write(Person::Member, place, "work").await;
            let prompt = shown("May I use terminal?").await;
            if answer.starts_with('!') {
                world.all_sent().await;
                platform.write(Person::Member, place, answer).await;
            } else {
                platform
                    .press_button(Person::Member, place, &prompt, answer)
                    .await;
            }
            shown("re: ").await;
            if matches!(answer, "Approve once" | "!approve") {
                expected += 1;
            }
            assert_eq!(runs(&world), expected, "{answer}");
        }
    }
}

#[tokio::test]
async fn a_refused_press_leaves_it_waiting_and_a_button_works_once() {
    let world = watched("telegram.admins = [5]").await;
    let _gateway = world.run();
    let telegram = &world.telegram;
    world.script_command("work", COUNT);
    let work = telegram.say_in_forum(USER, -100, Some(7), "@test_bot work");
    let prompt = world.prompt(1).await;
    telegram.press(STRANGER, &prompt, "Approve once");
    telegram.press(OTHER, &prompt, "Approve once");
    telegram.wait_for("You may not answer this").await;
    telegram.press(USER, &prompt, "Approve always");
    telegram
        .wait_for("Only an admin may approve for always")
        .await;
    let elsewhere = telegram.say(
        USER,
        &format!("!press {}", prompt.token_of("Approve once").unwrap()),
    );
    world.outcome_is(&elsewhere, "refused").await;
    assert_eq!(runs(&world), 0);

    telegram.press(5, &prompt, "Approve once");
    world.outcome_is(&work, "replied").await;
    let again = world.begin_command(COUNT);
    world.prompt(2).await;
    telegram.press(USER, &prompt, "Approve once");
    telegram.say(USER, "/deny not today");
    let result = world.result_of(&again).await;
    assert!(result["error"].as_str().unwrap().ends_with("not today"));
    assert_eq!(runs(&world), 1);
    assert!(
        !json!(world.records(8).await)
            .to_string()
            .contains("not today")
    );
}

#[tokio::test]
async fn a_dm_offers_always_only_to_an_admin() {
    for (admin, is_offered) in [(USER, true), (OTHER, false)] {
        let world = World::with_tools(&format!("telegram.admins = [{admin}]")).await;
        let _gateway = world.run();
        world.begin_command(COUNT);
        let prompt = world.prompt(1).await;
        assert!(prompt.token_of("Approve once").is_some());
        assert_eq!(prompt.token_of("Approve always").is_some(), is_offered);
    }
}

#[tokio::test]
async fn someone_who_is_let_in_by_allow_all_may_deny_but_never_approve() {
    let world = World::with_tools("telegram.allow_users = []\ntelegram.allow_all = true").await;
    let _gateway = world.run();
    let work = world.begin_command(COUNT);
    world.prompt(1).await;
    let message = world.telegram.say(USER, "yes");
    world.outcome_is(&message, "unauthorized").await;
    let message = world.telegram.say(USER, "no");
    world.outcome_is(&message, "answered").await;
    world.outcome_is(&work, "replied").await;
    assert_eq!(runs(&world), 0);
}

#[tokio::test]
async fn session_and_always_cover_that_very_command_until_new_or_a_revocation() {
    let world = World::with_tools(&format!("telegram.admins = [{USER}]")).await;
    let gateway = world.run();
    let asks = async |number, command: &str, answer: &str| {
        let work = world.begin_command(command);
        world.prompt(number).await;
        world.telegram.say(USER, answer);
        world.delivered(&work).await;
        world.outcome_is(&work, "replied").await;
    };
    asks(1, COUNT, "/approve session").await;
    world.result_of(&world.begin_command(COUNT)).await;
    asks(2, &format!("{COUNT}; true"), "no").await;
    world.delivered(&world.telegram.say(USER, "/new")).await;
    asks(3, COUNT, "Always").await;
    world.delivered(&world.telegram.say(USER, "/new")).await;
    gateway.terminate().await;

    let _gateway = world.run();
    world.result_of(&world.begin_command(COUNT)).await;
    let standing = world.json(&["approvals"]).await;
    assert_eq!(standing[0]["rule"], format!("terminal {COUNT}"));
    let output = world
        .cli(&["approvals", "revoke", &standing[0]["id"].to_string()])
        .await;
    assert_eq!(output.out, "Revoked: 1\n");
    asks(4, COUNT, "no").await;
    assert_eq!(runs(&world), 4);
}

#[tokio::test]
async fn hooks_fire_once_for_a_timeout_and_for_a_stop_and_never_see_a_secret() {
    // The wait for a person outlasts the turn's deadline, and must not count against it.
    let deadlines = "approvals.timeout = '6s'\nagent.timeout = '5s'";
    let world = watched(deadlines).await;
    let gateway = world.run();
    let command = "PASSWORD=CANARY-typed echo ran >> count";
    let error = world
        .error_of("terminal", json!({ "command": command }))
        .await;
    assert!(error.starts_with("Nobody has approved"));
    world.records(4).await;
    gateway.terminate().await;

    // The second prompt must still be open when the stop arrives.
    let config = world.read("config.toml").replace(deadlines, "");
    world.write("config.toml", &config);
    let _gateway = world.run();
    world.begin_command(COUNT);
    let prompt = world.prompt(2).await;
    world.delivered(&world.telegram.say(USER, "/stop")).await;
    world.telegram.press(USER, &prompt, "Approve once");
    world.telegram.say(USER, "/approve");
    world.telegram.wait_for("Nothing is waiting").await;

    let hooks_for = |outcome| {
        [
            "pre_approval_request".to_owned(),
            "on_human_input_request".to_owned(),
            format!("post_approval_response {outcome}"),
            format!("on_human_input_resolved {outcome}"),
        ]
    };
    assert_eq!(
        fired(&world, 8).await,
        [hooks_for("timeout"), hooks_for("cancelled")].concat()
    );
    let records = world.records(8).await;
    assert_eq!(records[1]["prompt"], "PASSWORD=[secret] echo ran >> count");
    assert_eq!(records[1]["request_id"], records[3]["request_id"]);
    assert!(!json!(records).to_string().contains("CANARY"));
    assert_eq!(runs(&world), 0);
}

#[tokio::test]
async fn words_from_before_a_prompt_do_not_answer_it_even_after_a_crash() {
    let world = World::with_tools("").await;
    let gateway = world.run();
    let hold = world.model.hold("go on");
    let work = world.begin_command(COUNT);
    let early = world.telegram.say(USER, "yes");
    world.outcome_is(&early, "pending").await;
    drop(hold);
    world.prompt(1).await;
    gateway.kill().await;

    let _gateway = world.run();
    world.telegram.say(USER, "no");
    world.outcome_is(&work, "replied").await;
    world.outcome_is(&early, "replied").await;
    assert_eq!(runs(&world), 0);
}

#[tokio::test]
async fn identical_prompts_of_two_subagents_join() {
    let world = watched("").await;
    let _gateway = world.run();
    for _ in 0..2 {
        world.script_command("chore", COUNT);
    }
    let work = world.begin_call(
        "delegate_task",
        json!({ "tasks": [{ "goal": "chore 1" }, { "goal": "chore 2" }] }),
    );
    let prompt = world.prompt(1).await;
    world
        .why(&work, "both to wait", |why| {
            why["stages"].to_string().matches("\"approval\"").count() == 2
        })
        .await;
    world.telegram.press(USER, &prompt, "Approve once");
    let result = world.result_of(&work).await;
    assert_eq!(result["results"][1]["status"], "completed");
    assert_eq!(runs(&world), 2);
    assert_eq!(fired(&world, 4).await.len(), 4);
    let count = world
        .texts_in(USER)
        .iter()
        .filter(|text| text.starts_with("May I"))
        .count();
    assert_eq!(count, 1);
}

#[tokio::test]
async fn smart_mode_asks_a_person_only_in_doubt_and_only_then_fires_the_human_hooks() {
    let world = watched("approvals.mode = 'smart'").await;
    let _gateway = world.run();
    for verdict in ["Approve.", "DENY"] {
        world
            .model
            .script("ESCALATE", Script::Answer(verdict.into()));
        world.result_of(&world.begin_command(COUNT)).await;
    }
    world
        .model
        .script("ESCALATE", Script::Answer("I would not APPROVE".into()));
    world.begin_command(COUNT);
    world.prompt(1).await;
    let before = "pre_approval_request";
    let after = "post_approval_response";
    let expected = [
        before,
        &format!("{after} smart_approve"),
        before,
        &format!("{after} smart_deny"),
        before,
        "on_human_input_request",
    ];
    assert_eq!(fired(&world, 6).await, expected);
    assert_eq!(runs(&world), 1);
}

#[tokio::test]
async fn the_console_asks_too_unless_nobody_is_at_it() {
    let world = World::with_tools("").await;
    for _ in 0..2 {
        world.script_command("work", COUNT);
    }
    let printed = world.cli(&["chat", "-q", "work"]).await;
    assert!(printed.out.contains("Nobody has approved"));
    let output = world.cli_with_input(&["chat"], "work\nyes\n").await;
    assert!(
        output.err.contains("May I use terminal?") && output.out.contains("exit_code"),
        "{}{}",
        output.out,
        output.err
    );
    assert_eq!(runs(&world), 1);
}

#[tokio::test]
async fn a_piped_console_is_not_held_up_by_a_line_that_is_not_an_answer() {
    let world = World::with_tools("").await;
    world.script_command("work", COUNT);
    let output = world.cli_with_input(&["chat"], "work\nhello\n").await;
    assert!(
        output.err.contains("Nobody can answer") && output.out.ends_with("re: hello\n"),
        "{}{}",
        output.out,
        output.err
    );
}

#[tokio::test]
async fn an_approval_never_overtakes_an_earlier_denial_or_stop() {
    let world = World::with_tools("plugins.enabled = ['slow']").await;
    // The hook delays each refusal, which gives the approval behind it a chance to overtake.
    let delay_refusals = r#"
def delay(event):
    if event.text in ("no", "/deny", "/stop"):
        time.sleep(0.3)

def register(ctx):
    ctx.register_hook("pre_gateway_dispatch", delay)
"#;
    world.plugin("slow", delay_refusals);
    let _gateway = world.run();
    for (number, refusal, outcome) in [
        (1, "no", "replied"),
        (2, "/deny", "replied"),
        (3, "/stop", "cancelled"),
    ] {
        let work = world.begin_command(COUNT);
        world.prompt(number).await;
        world.telegram.say(USER, refusal);
        let message = world.telegram.say(USER, "/approve");
        world.outcome_is(&message, "command").await;
        world.outcome_is(&work, outcome).await;
    }
    assert_eq!(runs(&world), 0);
}

#[tokio::test]
async fn a_waiting_prompt_holds_no_permit_names_every_file_and_takes_no_chatter_for_an_answer() {
    let world = World::with_tools("limits.concurrent_turns = 1").await;
    let _gateway = world.run();
    let patch = format!(
        "*** Add File: long\n{}*** Delete File: precious",
        "+line\n".repeat(500)
    );
    world
        .model
        .script("work", Script::call("patch", json!({ "patch": patch })));
    let work = world
        .telegram
        .say_in_forum(USER, -100, Some(7), "@test_bot work");
    let prompt = world.prompt(1).await;
    assert!(prompt.text().contains("Delete File: precious"));
    let message = world.telegram.say_in_forum(USER, -100, Some(7), "yes");
    world.outcome_is(&message, "not_mentioned").await;
    let message = world.telegram.say(OTHER, "hi");
    world.outcome_is(&message, "replied").await;
    world
        .telegram
        .say_in_forum(USER, -100, Some(7), "@test_bot rather not");
    world.telegram.wait_for("still waiting").await;
    world.outcome_is(&work, "pending").await;
}
