//! Who may let a tool run, how, and for how long.

use lanegate_testkit::Script;
use lanegate_testkit::conformance::{Person, Place, StandIn};
use serde_json::{Value, json};

use crate::support::eventually;
use crate::world::{OTHER, STRANGER, USER, World};

pub(crate) const WATCH: &str = r#"
def register(ctx):
    for hook in ("on_human_input_request", "on_human_input_resolved", "pre_approval_request", "post_approval_response"):
        ctx.register_hook(hook, lambda hook=hook, **seen: record(hook=hook, **seen))
"#;
const COUNT: &str = "echo ran >> count";

async fn watched(config: &str) -> World {
    let world = World::with_tools(&format!("plugins.enabled = ['watch']\n{config}")).await;
    world.plugin("watch", WATCH);
    world
}

/// Each hook's name, with its outcome if it has one.
async fn heard(world: &World, count: usize) -> Vec<String> {
    let words = |it: &Value| {
        Vec::from_iter(
            ["hook", "outcome", "choice"]
                .iter()
                .filter_map(|key| it[key].as_str()),
        )
        .join(" ")
    };
    world.records(count).await.iter().map(words).collect()
}

fn runs(world: &World) -> usize {
    world.read("work/count").lines().count()
}

#[tokio::test]
async fn a_press_or_a_typed_answer_passes_the_held_lane_on_every_platform() {
    let world = World::with_tools(
        "telegram.allow_users = [7]\ndiscord.pace = false\nslack.pace = false\nlimits.concurrent_turns = 1",
    )
    .await;
    let mut gateway = world.run();
    gateway.logs("discord: connected").await;
    let (place, mut expected) = (Place::Thread(1), 0);
    for platform in [
        &world.telegram as &dyn StandIn,
        &world.discord,
        &world.slack,
    ] {
        for (number, answer) in ["Approve once", "!approve", "Deny", "!deny"]
            .into_iter()
            .enumerate()
        {
            let shown = async |words: &str| {
                let nth = async || {
                    platform
                        .shown(place)
                        .await
                        .into_iter()
                        .filter(|it| it.text().contains(words))
                        .nth(number)
                };
                eventually(words, nth).await
            };
            world.model.script(
                "work",
                Script::call("terminal", json!({ "command": COUNT })),
            );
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
            expected += usize::from(number < 2);
            assert_eq!(runs(&world), expected, "{answer}");
        }
    }
}

#[tokio::test]
async fn a_refused_press_leaves_it_waiting_and_a_button_works_once() {
    let world = watched("telegram.admins = [5]").await;
    let (_gateway, telegram) = (world.run(), &world.telegram);
    world.model.script(
        "work",
        Script::call("terminal", json!({ "command": COUNT })),
    );
    let work = telegram.say_in_forum(USER, -100, Some(7), "@test_bot work");
    let prompt = world.prompt(1).await;
    telegram.press(STRANGER, &prompt, "Approve once");
    telegram.press(OTHER, &prompt, "Approve once");
    telegram.wait_for("not yours to answer").await;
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
    assert!(
        world.result_of(&again).await["error"]
            .as_str()
            .unwrap()
            .ends_with("not today")
    );
    assert_eq!(runs(&world), 1);
    assert!(
        !json!(world.records(8).await)
            .to_string()
            .contains("not today")
    );
}

#[tokio::test]
async fn someone_who_is_let_in_by_allow_all_may_deny_but_never_approve() {
    let world = World::with_tools("telegram.allow_users = []\ntelegram.allow_all = true").await;
    let _gateway = world.run();
    let work = world.begin_command(COUNT);
    world.prompt(1).await;
    world
        .outcome_is(&world.telegram.say(USER, "yes"), "unauthorized")
        .await;
    world
        .outcome_is(&world.telegram.say(USER, "no"), "answered")
        .await;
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
    assert_eq!(
        world
            .cli(&["approvals", "revoke", &standing[0]["id"].to_string()])
            .await
            .out,
        "Revoked: 1\n"
    );
    asks(4, COUNT, "no").await;
    assert_eq!(runs(&world), 4);
}

#[tokio::test]
async fn hooks_hear_once_of_a_timeout_and_of_a_stop_and_never_of_a_secret() {
    // The wait for a person outlasts the turn's deadline, and must not count against it.
    let deadlines = "approvals.timeout = '6s'\nagent.timeout = '5s'";
    let world = watched(deadlines).await;
    let gateway = world.run();
    let command = "PASSWORD=CANARY-typed echo ran >> count";
    assert!(
        world
            .error_of("terminal", json!({ "command": command }))
            .await
            .starts_with("Nobody has approved")
    );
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

    let pair = |outcome| {
        let ends = ["post_approval_response", "on_human_input_resolved"]
            .map(|hook| format!("{hook} {outcome}"));
        [
            ["pre_approval_request", "on_human_input_request"].map(str::to_owned),
            ends,
        ]
        .concat()
    };
    assert_eq!(
        heard(&world, 8).await,
        [pair("timeout"), pair("cancelled")].concat()
    );
    let records = world.records(8).await;
    assert_eq!(records[1]["prompt"], "PASSWORD=[secret] echo ran >> count");
    assert_eq!(records[1]["request_id"], records[3]["request_id"]);
    assert!(!json!(records).to_string().contains("CANARY") && runs(&world) == 0);
}

#[tokio::test]
async fn words_from_before_a_prompt_do_not_answer_it_and_a_crash_makes_it_void() {
    let world = World::with_tools("").await;
    let (gateway, hold) = (world.run(), world.model.hold("go on"));
    let work = world.begin_command(COUNT);
    let early = world.telegram.say(USER, "yes");
    world.outcome_is(&early, "pending").await;
    drop(hold);
    let prompt = world.prompt(1).await;
    gateway.kill().await;

    world.model.script(
        "go on",
        Script::call("terminal", json!({ "command": COUNT })),
    );
    let _gateway = world.run();
    world.prompt(2).await;
    world.telegram.press(USER, &prompt, "Approve once");
    world.telegram.say(USER, "no");
    world.outcome_is(&work, "replied").await;
    world.outcome_is(&early, "replied").await;
    assert_eq!(runs(&world), 0);
}

#[tokio::test]
async fn identical_prompts_of_two_subagents_join() {
    let world = watched("").await;
    let _gateway = world.run();
    (0..2).for_each(|_| {
        world.model.script(
            "chore",
            Script::call("terminal", json!({ "command": COUNT })),
        )
    });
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
    assert_eq!(
        world.result_of(&work).await["results"][1]["status"],
        "completed"
    );
    assert_eq!((runs(&world), heard(&world, 4).await.len()), (2, 4));
    assert_eq!(
        world
            .texts_in(USER)
            .iter()
            .filter(|text| text.starts_with("May I"))
            .count(),
        1
    );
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
    let (before, after) = ("pre_approval_request", "post_approval_response");
    let expected = [
        before,
        &format!("{after} smart_approve"),
        before,
        &format!("{after} smart_deny"),
        before,
        "on_human_input_request",
    ];
    assert_eq!(heard(&world, 6).await, expected);
    assert_eq!(runs(&world), 1);
}

#[tokio::test]
async fn the_console_asks_too_unless_nobody_is_at_it() {
    let world = World::with_tools("").await;
    (0..2).for_each(|_| {
        world.model.script(
            "work",
            Script::call("terminal", json!({ "command": COUNT })),
        )
    });
    assert!(
        world
            .cli(&["chat", "-q", "work"])
            .await
            .out
            .contains("Nobody has approved")
    );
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
async fn a_piped_console_is_not_held_up_by_a_line_that_is_no_answer() {
    let world = World::with_tools("").await;
    world.model.script(
        "work",
        Script::call("terminal", json!({ "command": COUNT })),
    );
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
    world.plugin("slow", "def register(ctx): ctx.register_hook('pre_gateway_dispatch', lambda event: time.sleep(0.3 * (event.text in ('no', '/deny', '/stop'))))");
    let _gateway = world.run();
    for (number, refusal, outcome) in [
        (1, "no", "replied"),
        (2, "/deny", "replied"),
        (3, "/stop", "cancelled"),
    ] {
        let work = world.begin_command(COUNT);
        world.prompt(number).await;
        world.telegram.say(USER, refusal);
        world
            .outcome_is(&world.telegram.say(USER, "/approve"), "command")
            .await;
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
    assert!(
        world
            .prompt(1)
            .await
            .text()
            .contains("Delete File: precious")
    );
    world
        .outcome_is(
            &world.telegram.say_in_forum(USER, -100, Some(7), "yes"),
            "not_mentioned",
        )
        .await;
    world
        .outcome_is(&world.telegram.say(OTHER, "hi"), "replied")
        .await;
    world
        .telegram
        .say_in_forum(USER, -100, Some(7), "@test_bot rather not");
    world.telegram.wait_for("still waiting").await;
    world.outcome_is(&work, "pending").await;
}
