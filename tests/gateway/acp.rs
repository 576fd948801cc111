//! An external agent behind the gateway.

use crate::support::assert_contains_all;
use crate::world::{OTHER, USER, World};

async fn with_agent(config: &str) -> World {
    let world = World::new(&format!(
        "agent.kind = 'acp'\nagent.command = 'python3 agent.py'\nagent.workspace = 'work'\n{config}"
    ))
    .await;
    world.write("work/agent.py", include_str!("programs/acp_agent.py"));
    world
}

/// Sends a message, and returns the id of the agent's session and the prompt that it got.
async fn say(world: &World, user: i64, text: &str) -> (String, String) {
    let message = world.telegram.say(user, text);
    world.outcome_is(&message, "replied").await;
    world.all_sent().await;
    let reply = world.texts_in(user).pop().unwrap();
    reply
        .split_once(' ')
        .map(|(session, prompt)| (session.to_owned(), prompt.to_owned()))
        .unwrap()
}

#[tokio::test]
async fn each_conversation_has_one_session_which_is_loaded_after_a_restart() {
    let world = with_agent("agent.env.CAN_LOAD = 'yes'").await;
    let gateway = world.run();
    let (first, _) = say(&world, USER, "one").await;
    assert_ne!(say(&world, OTHER, "two").await.0, first);
    assert_eq!(
        say(&world, USER, "three").await,
        (first.clone(), "three".into())
    );
    gateway.terminate().await;

    let _gateway = world.run();
    assert_eq!(
        say(&world, USER, "four").await,
        (first.clone(), "four".into())
    );
    world.delivered(&world.telegram.say(USER, "/new")).await;
    assert_ne!(say(&world, USER, "five").await.0, first);
}

#[tokio::test]
async fn its_answer_streams_and_a_stop_is_passed_on() {
    let world = with_agent("").await;
    let _gateway = world.run();
    world.telegram.say(USER, "hang");
    world.telegram.wait_for("Thinking it over").await;
    world.telegram.say(USER, "/stop");
    assert_eq!(say(&world, USER, "next").await.1, "next");
    assert_eq!(
        world.read("work/acp.log"),
        "initialize\nsession/new\nsession/prompt\nsession/cancel\nsession/prompt\n"
    );
}

#[tokio::test]
async fn what_would_fill_the_memory_fails_the_turn_with_its_limit() {
    let world = with_agent("").await;
    let _gateway = world.run();
    for (order, limit) in [
        ("endless line", "a message of over 32 MiB"),
        ("many values", "over 500000 values"),
        ("large calls", "open calls take over 64 MiB"),
    ] {
        let why = world
            .outcome_is(&world.telegram.say(USER, order), "failed")
            .await;
        assert_contains_all(&why.to_string(), &[limit]);
        say(&world, USER, "next").await;
    }
}

#[tokio::test]
async fn its_permission_requests_meet_hooks_and_then_a_person() {
    let world = with_agent(
        "hooks.shell = [{ event = 'pre_tool_call', matcher = 'terminal', command = './guard' }]",
    )
    .await;
    world.script("guard", "if grep -q force; then exit 2; fi");
    let _gateway = world.run();
    assert_eq!(say(&world, USER, "run push --force").await.1, "reject once");
    for (number, label, chosen) in [
        (1, "Deny", "reject once"),
        (2, "Approve for this session", "allow once"),
    ] {
        let press = async {
            world
                .telegram
                .press(USER, &world.prompt(number).await, label)
        };
        let ((_, reply), ()) = tokio::join!(say(&world, USER, "run push"), press);
        assert_eq!(reply, chosen);
    }
    assert_eq!(say(&world, USER, "run push").await.1, "allow once");
}

#[tokio::test]
async fn a_dead_agent_is_named_and_started_again_with_the_history() {
    let world = with_agent("").await;
    let _gateway = world.run();
    say(&world, USER, "remember").await;
    let message = world.telegram.say(USER, "die");
    let why = world.outcome_is(&message, "failed").await.to_string();
    assert!(why.contains("the agent `python3`: it has died"), "{why}");
    let (_, prompt) = say(&world, USER, "again").await;
    assert!(
        prompt.starts_with("[Earlier, user] remember") && prompt.ends_with("again"),
        "{prompt}"
    );
    world.explains("out of luck").await;
}

#[tokio::test]
async fn a_turn_is_not_repeated_after_a_crash() {
    let world = with_agent("").await;
    let gateway = world.run();
    let cut = world.telegram.say(USER, "hang");
    world.telegram.wait_for("Thinking it over").await;
    gateway.kill().await;
    let _gateway = world.run();
    world.outcome_is(&cut, "interrupted").await;
    assert_eq!(
        world.read("work/acp.log").matches("session/prompt").count(),
        1
    );
}

#[tokio::test]
async fn each_file_of_a_request_is_approved_by_itself() {
    let world = with_agent("").await;
    let _gateway = world.run();
    let answer = async {
        world
            .telegram
            .press(USER, &world.prompt(1).await, "Approve once");
        let second = world.prompt(2).await;
        assert_contains_all(second.text(), &["action: delete", "path: /b"]);
        world.telegram.press(USER, &second, "Deny");
    };
    let ((_, reply), ()) = tokio::join!(say(&world, USER, "run rm /a /b"), answer);
    assert_eq!(reply, "reject once");
}

#[tokio::test]
async fn all_its_words_are_shown_and_an_answer_that_is_not_whole_says_so() {
    let world = with_agent("").await;
    let _gateway = world.run();
    for (reason, notice) in [
        ("max_tokens", "length limit"),
        ("refusal", "declined"),
        ("max_turn_requests", "steps ran out"),
    ] {
        world.telegram.say(USER, &format!("end {reason}"));
        world.telegram.wait_for(notice).await;
        assert_eq!(
            world.texts_in(USER).iter().nth_back(1).unwrap(),
            "Let me look.\n\nFirst,"
        );
    }
}
