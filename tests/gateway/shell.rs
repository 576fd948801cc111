//! Shell hooks, which `[[hooks.shell]]` configures.

use serde_json::{Value, json};

use crate::support::{eventually, has_died};
use crate::workspace::UNASKED;
use crate::world::{USER, World};

async fn guarded(keys: &str) -> World {
    World::with_tools(&format!(
        "{UNASKED}\nhooks.shell = [{{ event = 'pre_tool_call', command = './guard', {keys} }}]"
    ))
    .await
}

#[tokio::test]
async fn a_hook_gets_hermess_stdin_no_secrets_and_only_the_tools_that_it_matches() {
    let world = guarded("matcher = 'terminal|patch', pass_env = ['OWN_KEY']").await;
    world.write(".env", "SOME_TOKEN=CANARY\nOWN_KEY=passed");
    world.script(
        "guard",
        "cat >> stdin; env > env; echo 'Not here.' >&2; exit 2",
    );
    let _gateway = world.run();
    world
        .call("write_file", json!({ "path": "free", "content": "x" }))
        .await;
    let error = world
        .error_of("terminal", json!({ "command": "touch ran '$(touch ran)'" }))
        .await;
    assert_eq!(error, "Not here.");

    let input: Value = serde_json::from_str(&world.read("work/stdin")).unwrap();
    assert_eq!(input["hook_event_name"], "pre_tool_call");
    assert_eq!(input["tool_name"], "terminal");
    assert_eq!(input["extra"]["tool_call_id"], "call_0");
    assert_eq!(
        input["tool_input"],
        json!({ "command": "touch ran '$(touch ran)'" })
    );
    assert!(world.read("work/env").contains("OWN_KEY=passed"));
    assert!(!world.read("work/env").contains("CANARY"));
    assert!(world.path("work/free").exists());
    assert!(!world.path("work/ran").exists());
}

#[tokio::test]
async fn both_forms_of_a_reply_block_or_modify() {
    let world = guarded("matcher = '*'").await;
    world.script("guard", "cat reply");
    let _gateway = world.run();
    for reply in [
        json!({ "decision": "block", "reason": "No." }),
        json!({ "action": "block", "message": "No." }),
    ] {
        world.write("work/reply", &format!("\u{feff}{reply}\r\n"));
        let error = world
            .error_of("terminal", json!({ "command": "true" }))
            .await;
        assert_eq!(error, "No.");
    }
    let args = json!({ "command": "echo changed" });
    for reply in [
        json!({ "decision": "modify", "tool_input": args }),
        json!({ "action": "modify", "args": args }),
    ] {
        world.write("work/reply", &reply.to_string());
        let result = world.result_of(&world.begin_command("true")).await;
        assert_eq!(result["output"], "changed\n");
    }
}

#[tokio::test]
async fn every_kind_of_failure_is_named_and_meets_the_policy() {
    for fail_closed in [true, false] {
        let world = guarded(&format!("timeout = '5m', fail_closed = {fail_closed}")).await;
        let _gateway = world.run();
        for (code, words) in [
            // In the first case the script does not exist yet.
            (None, "guard"),
            (Some("exit 1"), "exited with 1"),
            (Some("kill -9 $$"), "exited with 137"),
            (Some("echo fine"), "other than a JSON object"),
            (Some("yes | head -c 3000000"), "over 2 MiB"),
        ] {
            if let Some(code) = code {
                world.script("guard", code);
            }
            assert_fails_with(&world, words, fail_closed).await;
        }
    }
}

#[tokio::test]
async fn a_hook_that_times_out_is_named_meets_the_policy_and_leaves_no_child() {
    for fail_closed in [true, false] {
        let world = guarded(&format!("timeout = '1s', fail_closed = {fail_closed}")).await;
        world.script("guard", "sleep 600 & echo $! > pid; wait");
        let _gateway = world.run();
        // On a busy machine the script may time out before it has started its child.
        let child = eventually("the hook to start a child", async || {
            assert_fails_with(&world, "timed out after 1 s", fail_closed).await;
            world.finished_line("work/pid")
        })
        .await;
        has_died(&child).await;
    }
}

/// Checks that the guard's failure is recorded, and that the tool runs unless it is fail-closed.
async fn assert_fails_with(world: &World, words: &str, fail_closed: bool) {
    let message = world.begin_command("touch ran");
    let why = world.outcome_is(&message, "replied").await;
    assert!(why.to_string().contains(words), "{why}");
    let has_run = std::fs::remove_file(world.path("work/ran")).is_ok();
    assert_eq!(has_run, !fail_closed, "{words}");
}

#[tokio::test]
async fn scripts_skip_rewrite_and_handle_messages_and_give_a_notice() {
    let entry = |event, name| format!("{{ event = '{event}', command = './{name}' }}");
    let entries = [
        entry("pre_gateway_dispatch", "dispatch"),
        entry("post_gateway_admission", "admit"),
        entry("on_session_finalize", "bye"),
    ];
    let world = World::new(&format!("hooks.shell = [{}]", entries.join(", "))).await;
    world.script(
        "dispatch",
        r#"case $(cat) in *spam*) exit 2;; *typo*) echo '{"action": "rewrite", "text": "fixed"}';; esac"#,
    );
    world.script(
        "admit",
        r#"grep -q hours || exit 0; echo '{"action": "handled", "reply": "Nine to five."}'"#,
    );
    world.script("bye", "echo Goodbye.");
    let _gateway = world.run();
    for (text, outcome) in [
        ("spam", "skipped"),
        ("typo", "replied"),
        ("hours?", "handled"),
        ("/new", "command"),
    ] {
        let message = world.telegram.say(USER, text);
        world.outcome_is(&message, outcome).await;
    }
    world.all_sent().await;
    assert_eq!(
        world.texts_in(USER),
        [
            "re: fixed",
            "Nine to five.",
            "Goodbye.",
            "Started a new conversation."
        ]
    );
}

#[tokio::test]
async fn check_names_a_wrong_event_matcher_or_program() {
    let world = World::new("").await;
    world.write("plain", "");
    for (name, text) in [
        ("crlf", "#!/bin/sh\r\n"),
        ("bom", "\u{feff}#!/bin/sh\n"),
        ("bare", "exit 0\n"),
        ("lost", "#!/bin/lost\n"),
    ] {
        world.script(name, "");
        world.write(name, text);
    }
    for (keys, words) in [
        ("event = 'pre_toolcall', command = 'true'", "pre_tool_call"),
        (
            "event = 'pre_tool_call', command = 'true', matcher = '('",
            "not a valid regular expression",
        ),
        (
            "event = 'pre_tool_call', command = 'true', matcher = 'Bash'",
            "matches none of",
        ),
        (
            "event = 'pre_llm_call', command = 'true', matcher = 'terminal'",
            "have a tool to match",
        ),
        ("event = 'pre_tool_call', command = './plain'", "chmod +x"),
        ("event = 'pre_tool_call', command = './crlf'", "CRLF"),
        (
            "event = 'pre_tool_call', command = './bom'",
            "byte order mark",
        ),
        ("event = 'pre_tool_call', command = './bare'", "#!/bin/sh"),
        (
            "event = 'pre_tool_call', command = './lost'",
            "names /bin/lost",
        ),
    ] {
        world.configure(&format!("hooks.shell = [{{ {keys} }}]"));
        let output = world.cli(&["check"]).await;
        assert!(
            (output.out.clone() + &output.err).contains(words),
            "{keys}: {}{}",
            output.out,
            output.err
        );
    }
}
