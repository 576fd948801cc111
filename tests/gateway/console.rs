//! `lanegate chat`, and the commands that read what it left.

use crate::embedded::seen;
use crate::world::{Process, USER, World};

#[tokio::test]
async fn it_answers_with_no_config_and_says_how_to_set_up_a_model() {
    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    let output = world.cli_with_input(&[], "héllo wörld\r\n").await;
    assert!(
        output.out.starts_with("You said: héllo wörld\n") && output.out.contains("OPENAI_API_KEY"),
        "{}",
        output.out
    );
    assert_eq!(output.code, Some(0));
    assert_eq!(&*output.err, "");
    let printed = world.cli(&["run"]).await;
    assert!(printed.err.contains("no platform is configured"));
}

#[tokio::test]
async fn leaving_and_asking_once_both_finalize_with_the_notice_on_stderr() {
    let world = World::embedding().await;
    let once = world.cli(&["chat", "-q", "hi"]).await;
    assert!(
        once.out.contains("re: hi\n") && !once.out.contains("Tally"),
        "{}",
        once.out
    );
    assert_eq!(once.err, "Tally 1\n");
    let output = world
        .cli_with_input(&["chat"], "one\ntwo\n/exit\nunread\n")
        .await;
    assert_eq!(output.err, "Tally 2\n");
    let count = seen(&world)
        .iter()
        .filter(|line| *line == "finalize shutdown true")
        .count();
    assert_eq!(count, 2);
}

#[tokio::test]
async fn resume_continues_the_last_conversation_and_nothing_else_does() {
    let world = World::new("").await;
    for (args, messages) in [
        (&["chat", "-q", "one"][..], 2),
        (&["chat", "--resume", "-q", "two"], 4),
        (&["chat", "-q", "three"], 2),
    ] {
        assert_eq!(world.cli(args).await.code, Some(0));
        assert_eq!(
            world.model.requests().last().unwrap()["body"]["messages"]
                .as_array()
                .unwrap()
                .len(),
            messages
        );
    }
    let id = world.json(&["sessions"]).await[1]["session_id"]
        .as_str()
        .unwrap()
        .to_owned();
    let output = world.cli(&["sessions", "show", &id]).await;
    assert!(output.out.contains("Z user: two\n"), "{}", output.out);
    assert!(output.out.contains("Z assistant: re: two\n"));
}

#[tokio::test]
async fn consoles_work_beside_each_other_and_beside_run() {
    let (world, _gateway) = World::running("").await;
    let hold = world.model.hold("slow");
    let waiting = world.telegram.say(USER, "slow on telegram");
    let slow_console = world.cli(&["chat", "-q", "slow in a console"]);
    let meanwhile = async {
        world.model.asked("slow", 2).await;
        assert_eq!(world.cli(&["chat", "-q", "quick"]).await.out, "re: quick\n");
        drop(hold);
    };
    assert_eq!(
        tokio::join!(slow_console, meanwhile).0.out,
        "re: slow in a console\n"
    );
    world.delivered(&waiting).await;
    assert_eq!(world.model.requests().len(), 3);
}

#[tokio::test]
async fn it_asks_no_more_once_nobody_reads_the_answers() {
    let world = World::new("").await;
    std::fs::write(world.path("questions"), "one\ntwo\nthree\n").unwrap();
    let hold = world.model.hold("one");
    let mut console = world.command("exec <questions", &["chat"]).spawn().unwrap();
    drop(console.stdout.take());
    drop(hold);
    console.wait().await.unwrap();
    assert_eq!(world.model.questions(), ["one"]);
}

#[tokio::test]
async fn ctrl_c_stops_the_turn_so_that_it_does_not_come_back() {
    let world = World::new("").await;
    let _hold = world.model.hold("slow");
    let mut console = Process::spawn(world.command("", &["chat", "-q", "slow"]));
    world.model.asked("slow", 1).await;
    console.signal("INT").await;
    assert_eq!(console.exit_code().await, Some(1));
    assert_eq!(world.cli(&["chat", "-q", "next"]).await.out, "re: next\n");
    assert_eq!(world.model.questions(), ["slow", "next"]);
}

#[tokio::test]
async fn a_killed_consoles_question_is_answered_next_time_but_not_on_stdout() {
    let world = World::new("").await;
    let hold = world.model.hold("cut");
    let console = Process::spawn(world.command("", &["chat", "-q", "cut"]));
    world.model.asked("cut", 1).await;
    console.kill().await;
    drop(hold);
    let next = world.cli(&["chat", "-q", "next"]).await;
    assert!(
        next.out == "re: next\n" && next.err.contains("re: cut"),
        "{}{}",
        next.out,
        next.err
    );
}

#[tokio::test]
async fn why_shows_each_stage_and_hook_in_order() {
    let mut world = World::embedding().await;
    world.cli(&["chat", "-q", "the old way"]).await;
    world.embedded = false;
    let timeline = world.cli(&["why"]).await.out;
    let expected = [
        "#1 replied",
        "ticket",
        "pre_gateway_dispatch [probe]",
        "rewrite",
        "auth",
        "by admins",
        "lane",
        "post_gateway_admission [probe]",
        "answered",
        "send reply",
    ];
    let mut rest = timeline.as_str();
    for word in expected {
        let Some((_, after)) = rest.split_once(word) else {
            panic!("no {word:?} in order in:\n{timeline}");
        };
        rest = after;
    }
}

#[tokio::test]
async fn check_writes_nothing_and_names_a_fault() {
    let world = World::new("").await;
    assert_eq!(world.cli(&["check"]).await.code, Some(0));
    assert!(!world.path("lanegate.db").exists());
    world.configure("telegram.alow_all = true");
    let refused = world.cli(&["check"]).await;
    assert_eq!(refused.code, Some(1));
    assert!(
        refused.err.ends_with(
            "config.toml:8: `telegram.alow_all`: unknown key. Did you mean `allow_all`?\n"
        ),
        "{}",
        refused.err
    );
}
