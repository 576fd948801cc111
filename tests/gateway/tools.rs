//! The tool loop and the built-in tools.

use lanegate_testkit::Script;
use serde_json::json;

use crate::support::{eventually, has_died};
use crate::workspace::UNASKED;
use crate::world::{API_KEY, USER, World};

const HANG: &str = "sleep 600 & echo $! > pid; wait";
const OWN_GROUP: &str = if cfg!(target_os = "linux") {
    "timeout 600 sh -c 'echo $$ > pid; exec sleep 600'; true"
} else {
    HANG
};

#[tokio::test]
async fn each_provider_calls_a_tool_and_gets_its_result_streamed_or_not() {
    for provider in ["openai", "anthropic", "gemini", "ollama"] {
        for streaming in [true, false] {
            let world = World::with_tools(&format!(
                "agent.provider = '{provider}'\ntelegram.streaming = {streaming}"
            ))
            .await;
            world.write("work/notes.txt", "\u{feff}one\r\ntwo\r\n");
            let _gateway = world.run();
            let result = world
                .call("read_file", json!({ "path": "notes.txt" }))
                .await;
            assert_eq!(
                result["content"], "1|one\n2|two\n",
                "{provider} {streaming}: {result}"
            );
            let listing = world.json(&["usage"]).await;
            assert_eq!(
                listing["models"][0]["input_tokens"], 40,
                "{provider} {streaming}"
            );
        }
    }
}

#[tokio::test]
async fn only_clarify_is_on_by_default_and_the_others_need_a_workspace_apart_from_the_home() {
    let (world, _gateway) = World::running("").await;
    let error = world
        .error_of("terminal", json!({ "command": "touch ran" }))
        .await;
    assert!(error.starts_with("There is no tool `terminal`"));
    let tools = world.model.requests()[0]["body"]["tools"].clone();
    assert_eq!(tools.as_array().unwrap().len(), 1);
    assert_eq!(tools[0]["function"]["name"], "clarify");

    for (workspace, words) in [
        ("", "needs a folder"),
        (".", "gateway's own config"),
        ("..", "gateway's own config"),
        ("nowhere", "is not a directory"),
    ] {
        world.configure(&format!(
            "agent.tools = ['terminal']\nagent.workspace = '{workspace}'"
        ));
        let output = world.cli(&["check"]).await;
        assert_ne!(output.code, Some(0), "{workspace}: {}", output.err);
        assert!(output.err.contains(words), "{workspace}: {}", output.err);
    }
}

#[tokio::test]
async fn mistakes_go_back_to_the_model_and_nobody_is_asked_about_them() {
    let world = World::with_tools("").await;
    let _gateway = world.run();
    for (tool, args, words) in [
        ("termnal", json!({}), "Did you mean `terminal`"),
        ("terminal", json!({}), "`command` is missing"),
        ("terminal", json!({ "command": 7 }), "arguments are wrong"),
        (
            "terminal",
            json!("{\"command\": \"ls"),
            "not a valid JSON object",
        ),
        (
            "terminal",
            json!({ "command": "x".repeat(20_001) }),
            "20000 characters",
        ),
        (
            "patch",
            json!({ "mode": "patch", "patch": "hello" }),
            "does not belong in a patch",
        ),
        ("clarify", json!({ "question": " " }), "question is empty"),
    ] {
        let error = world.error_of(tool, args).await;
        assert!(error.contains(words), "{error}");
    }
    assert!(!world.texts_in(USER).concat().contains("May I"));
}

#[tokio::test]
async fn no_path_or_link_leads_out_of_the_workspace() {
    let world = World::with_tools(UNASKED).await;
    world.write("private/key", "hidden\n");
    world.write("work/plain", "shown\n");
    for (link, target) in [
        ("folder", "../private"),
        ("file", "../private/key"),
        ("dangling", "../private/new"),
        ("near", "plain"),
    ] {
        std::os::unix::fs::symlink(target, world.path("work").join(link)).unwrap();
    }
    let _gateway = world.run();
    for path in [
        "../private/key",
        "folder/key",
        "file",
        "dangling",
        "folder/deep/new",
        world.path("private/key").to_str().unwrap(),
    ] {
        let patch = format!("*** Add File: aside\n+x\n*** Add File: {path}\n+x");
        for (tool, args) in [
            ("read_file", json!({ "path": path })),
            ("write_file", json!({ "path": path, "content": "x" })),
            ("patch", json!({ "patch": patch })),
        ] {
            let error = world.error_of(tool, args).await;
            assert_eq!(
                error,
                format!("{path}: it leads outside the workspace"),
                "{tool}"
            );
        }
    }
    assert_eq!(std::fs::read_dir(world.path("private")).unwrap().count(), 1);
    assert_eq!(world.read("private/key"), "hidden\n");
    assert_eq!(world.read("work/aside"), "");
    for path in [
        "near",
        world
            .path("work/plain")
            .canonicalize()
            .unwrap()
            .to_str()
            .unwrap(),
    ] {
        let result = world.call("read_file", json!({ "path": path })).await;
        assert_eq!(result["content"], "1|shown\n");
    }
}

#[tokio::test]
async fn a_patch_keeps_line_endings_and_changes_all_its_files_or_none() {
    let world = World::with_tools(UNASKED).await;
    let _gateway = world.run();
    world
        .call(
            "write_file",
            json!({ "path": "src/a", "content": "one\r\ntwo\r\ntwo\r\n" }),
        )
        .await;
    let replace = |old: &str| json!({ "path": "src/a", "old_string": old, "new_string": "é\n" });
    let error = world.error_of("patch", replace("two\n")).await;
    assert!(error.contains("2 times"));
    world.call("patch", replace("one\ntwo\n")).await;
    assert_eq!(world.read("work/src/a"), "é\r\ntwo\r\n");

    let patch = |line: &str, target: &str| {
        let update =
            format!("*** Update File: src/a\n*** Move to: {target}\n@@\n é\n-{line}\n+three");
        json!({
            "mode": "patch",
            "patch": format!("*** Begin Patch\n*** Add File: b\n+new\n{update}\n*** End Patch\n"),
        })
    };
    let error = world.error_of("patch", patch("absent", "c")).await;
    assert!(error.contains("are not in it"));
    let error = world.error_of("patch", patch("two", "b")).await;
    assert_eq!(error, "b: it exists already");
    assert!(!world.path("work/b").exists());
    world.call("patch", patch("two", "c")).await;
    assert_eq!(
        ["work/b", "work/c", "work/src/a"].map(|name| world.read(name)),
        ["new\n", "é\r\nthree\r\n", ""]
    );
}

#[tokio::test]
async fn the_terminal_has_no_secrets_and_bounded_output() {
    let world = World::with_tools(&format!("{UNASKED}\nagent.pass_env = ['WANTED_TOKEN']")).await;
    world.write(
        ".env",
        &format!("OPENAI_API_KEY={API_KEY}\nmy_password=CANARY\nWANTED_TOKEN=passed"),
    );
    let _gateway = world.run();
    let message = world.begin_command("env; echo oops >&2; exit 3");
    let result = world.result_of(&message).await;
    let output = result["output"].as_str().unwrap();
    assert!(
        !output.contains("CANARY")
            && output.contains("WANTED_TOKEN=passed")
            && output.ends_with("oops\n"),
        "{output}"
    );
    assert_eq!(result["exit_code"], 3);

    let message = world.begin_command("echo first; yes é | head -n 3000000; echo last");
    let result = world.result_of(&message).await;
    let output = result["output"].as_str().unwrap();
    assert!(output.len() < 51_000);
    assert!(output.starts_with("first"));
    assert!(output.contains("bytes left out"));
    assert!(output.ends_with("last\n"));
}

#[tokio::test]
async fn a_timeout_and_an_exit_both_end_all_that_a_command_started() {
    let world = World::with_tools(UNASKED).await;
    let _gateway = world.run();
    for (command, timeout, code) in [
        (HANG, 1, 124),
        ("sleep 600 & echo $! > pid", 600, 0),
        (OWN_GROUP, 1, 124),
    ] {
        world.write("work/pid", "");
        // On a busy machine the command may time out before it has started its child.
        let child = eventually("the command to start a child", async || {
            let args = json!({ "command": command, "timeout": timeout });
            assert_eq!(world.call("terminal", args).await["exit_code"], code);
            world.finished_line("work/pid")
        })
        .await;
        has_died(&child).await;
    }
}

#[tokio::test]
async fn stop_ends_a_tool_frees_the_lane_and_spares_the_next_message_which_knows_of_it() {
    let world = World::with_tools(UNASKED).await;
    let _gateway = world.run();
    let telegram = &world.telegram;
    let calls = [HANG, "touch second"]
        .map(|command| ("terminal".to_owned(), json!({ "command": command })));
    world.model.script("work", Script::Calls(calls.to_vec()));
    let work = telegram.say_in_forum(USER, -100, Some(7), "@test_bot work");
    let pid = world.line_in("work/pid").await;
    telegram.say_in_forum(USER, -100, Some(7), "/status@test_bot");
    assert_eq!(
        telegram.wait_for("Agent: test-model").await.thread_id(),
        Some("7")
    );

    telegram.say_in_forum(USER, -100, Some(7), "/stop");
    telegram.say_in_forum(USER, -100, Some(7), "@test_bot hello");
    telegram.wait_for("hello").await;
    has_died(&pid).await;
    world.outcome_is(&work, "cancelled").await;
    // The note follows the prompt, the message with the calls, and a result for each.
    assert!(world.conversation()[4].contains("without an answer"));
    assert!(world.conversation()[4].contains("sleep 600"));
    assert!(!world.path("work/second").exists());
}

#[tokio::test]
async fn the_step_limit_ends_a_turn_and_frees_its_lane() {
    let world = World::with_tools(&format!("{UNASKED}\nagent.max_steps = 2")).await;
    let _gateway = world.run();
    world.script_command("steps are used up", "touch late");
    let message = world.begin_command("true");
    world.outcome_is(&message, "failed").await;
    world.telegram.wait_for("my steps ran out").await;
    assert!(!world.path("work/late").exists());
    let next = world.telegram.say(USER, "next");
    world.outcome_is(&next, "replied").await;
}

#[tokio::test]
async fn the_deadline_ends_a_turn_and_its_command_and_frees_its_lane() {
    let world = World::with_tools(&format!("{UNASKED}\nagent.timeout = '5s'")).await;
    let _gateway = world.run();
    let hung = world.begin_command(HANG);
    let queued = world.telegram.say(USER, "queued");
    let why = world.outcome_is(&hung, "failed").await;
    assert!(why.to_string().contains("agent.timeout"));
    world.outcome_is(&queued, "replied").await;
    has_died(&world.line_in("work/pid").await).await;
}

#[tokio::test]
async fn a_crash_ends_a_command_and_never_repeats_it_but_goes_on_after_a_read() {
    let world = World::with_tools(UNASKED).await;
    let gateway = world.run();
    let command = world.begin_command(&format!("echo ran >> count; {HANG}"));
    let pid = world.line_in("work/pid").await;
    gateway.kill().await;
    has_died(&pid).await;

    let gateway = world.run();
    world.outcome_is(&command, "interrupted").await;
    assert_eq!(world.read("work/count").as_str(), "ran\n");
    assert_eq!(world.model.requests().len(), 1);

    let hold = world.model.hold("total_lines");
    let read = world.begin_call("read_file", json!({ "path": "count" }));
    world.model.asked("total_lines", 1).await;
    assert!(world.conversation()[2].contains("before this call had a result"));
    assert!(world.conversation()[3].contains("A restart has cut this turn"));
    gateway.kill().await;
    drop(hold);
    let _gateway = world.run();
    world.outcome_is(&read, "replied").await;
}

#[tokio::test]
async fn a_model_that_takes_no_tools_still_chats() {
    let (world, _gateway) = World::running("").await;
    world.model.script(
        "hi",
        Script::Fail(400, "this model does not support tools".into()),
    );
    let message = world.telegram.say(USER, "hi");
    world.outcome_is(&message, "replied").await;
    assert!(world.model.requests()[1]["body"]["tools"].is_null());
}
