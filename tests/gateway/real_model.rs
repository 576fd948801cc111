//! The gateway against llama.cpp's server and a real model. These are slow, and run only when
//! asked: see docs/testing.md.

use std::process::Stdio;
use std::time::Duration;

use lanegate_testkit::Posted;
use tokio::process::{Child, Command};

use crate::support::{free_port, poll};
use crate::world::{USER, World};

/// A small model on one or two cores writes a few tokens a second.
const PATIENCE: Duration = Duration::from_secs(900);

async fn slowly<T>(what: &str, check: impl AsyncFn() -> Option<T>) -> T {
    tokio::time::timeout(PATIENCE, poll(check))
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Starts a server with a window of 2,048 tokens. Returns it with the config that points to it.
async fn llama_server() -> (Child, String) {
    let model =
        std::env::var("LANEGATE_TEST_GGUF").expect("LANEGATE_TEST_GGUF names the model's file");
    let port = free_port().to_string();
    let template = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/real_model/template.jinja"
    );
    let server = Command::new("llama-server")
        .args(["--model", &model, "--host", "127.0.0.1", "--port", &port])
        .args([
            "--ctx-size",
            "2048",
            "--parallel",
            "1",
            "--jinja",
            "--chat-template-file",
            template,
        ])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .expect("llama-server is on the PATH");
    let health = format!("http://127.0.0.1:{port}/health");
    slowly("the model to load", async || {
        reqwest::get(&health).await.ok()?.error_for_status().ok()
    })
    .await;
    let config = format!(
        "agent.base_url = 'http://127.0.0.1:{port}/v1'
         agent.extra_body.temperature = 0
         agent.timeout = '15m'"
    );
    (server, config)
}

async fn shown(world: &World, words: &str) -> Posted {
    slowly(words, async || {
        world
            .telegram
            .posted()
            .into_iter()
            .find(|posted| posted.text().contains(words))
    })
    .await
}

/// Waits for the message's turn to end with an answer, and returns its steps.
async fn answered(world: &World, message: &serde_json::Value) -> String {
    let id = message["message_id"].to_string();
    let is_over = |why: &serde_json::Value| {
        why["outcome"]
            .as_str()
            .is_some_and(|outcome| outcome != "pending")
    };
    let why = slowly("the turn", async || {
        world
            .json(&["why", "--message", &id])
            .await
            .get(0)
            .cloned()
            .filter(is_over)
    })
    .await;
    assert_eq!(why["outcome"], "replied", "{why:#}");
    world.all_sent().await;
    world.cli(&["why", "--message", &id]).await.out
}

#[tokio::test]
#[ignore = "needs llama-server and a model"]
async fn a_message_passes_a_plugin_a_tool_and_an_approval_and_its_session_gets_a_notice() {
    let (_server, config) = llama_server().await;
    let world = World::new(&format!(
        "{config}\nagent.tools = ['terminal']\nagent.workspace = 'work'\nplugins.enabled = ['door']"
    ))
    .await;
    world.write("work/secret.txt", "The password is marmalade.\n");
    world.plugin(
        "door",
        "def register(ctx):
    ctx.register_hook('post_gateway_admission', lambda text: record(admitted=text))
    ctx.register_hook('on_session_finalize', lambda turns: f'Session over. Turns: {turns}.')",
    );
    let _gateway = world.run();

    let text =
        "Use the terminal tool to run the command `cat secret.txt`, and then tell me the password.";
    let message = world.telegram.say(USER, text);
    let request = shown(&world, "May I use terminal?").await;
    assert!(
        request.text().contains("cat secret.txt"),
        "{}",
        request.text()
    );
    world.all_sent().await;
    world.telegram.press(USER, &request, "Approve once");
    println!("{}", answered(&world, &message).await);
    assert_eq!(world.records(1).await[0]["admitted"], text);
    assert!(
        world.texts_in(USER).pop().unwrap().contains("marmalade"),
        "{:#?}",
        world.texts_in(USER)
    );

    world.telegram.say(USER, "/new");
    shown(&world, "Session over. Turns: 1.").await;
    println!(
        "{:#?}\n{}",
        world.texts_in(USER),
        world.cli(&["usage"]).await.out
    );
    assert!(world.json(&["usage"]).await["models"][0]["cache_read_tokens"].as_u64() > Some(0));
}

#[tokio::test]
#[ignore = "needs llama-server and a model"]
async fn a_chat_outlives_the_context_window() {
    let (_server, config) = llama_server().await;
    let (world, _gateway) = World::running(&format!(
        "{config}\nagent.tools = []\nagent.max_tokens = 150"
    ))
    .await;
    let mut steps = answered(
        &world,
        &world
            .telegram
            .say(USER, "My cat is called Miso. Answer with OK."),
    )
    .await;
    // Together these are about 3,000 tokens.
    for day in 1..=8 {
        let readings = (1..=16).map(|hour| {
            format!("At {hour} o'clock the wind was light and the sky was grey over the harbour.")
        });
        let text = format!(
            "Weather log, day {day}. {} Answer with OK.",
            readings.collect::<Vec<_>>().join(" ")
        );
        steps += &answered(&world, &world.telegram.say(USER, &text)).await;
    }
    steps += &answered(&world, &world.telegram.say(USER, "What is my cat called?")).await;
    println!(
        "{steps}\n{:#?}\n{}",
        world.texts_in(USER),
        world.cli(&["usage"]).await.out
    );
    assert!(steps.contains("the context window is full"));
    assert!(steps.contains("summarized"));
}
