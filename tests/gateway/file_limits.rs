//! Input past a limit, given to a process that has little memory and little time.

use lanegate_testkit::Script;

use crate::support::patiently;
use crate::world::{Process, USER, World};

/// Limits a process to 256 MiB of data and 10 s of processor time.
const CAPS: &str = "ulimit -d 262144; ulimit -t 10";
const CONFIG: &str = "plugins.enabled = ['p']\nhooks.import = ['.claude/settings.json']";
const FILES: [&str; 4] = [
    "config.toml",
    ".env",
    "plugins/p/plugin.yaml",
    ".claude/settings.json",
];

async fn world() -> World {
    let world = World::new(CONFIG).await;
    world.plugin("p", "def register(ctx): pass");
    world.write(".claude/settings.json", "{}");
    world
}

async fn assert_refused(world: &World, prelude: &str, args: &[&str], words: &[&str]) {
    let output = world
        .command(&format!("{CAPS}; {prelude}"), args)
        .spawn()
        .unwrap()
        .wait_with_output();
    let output = patiently("the refusal", output).await.unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let beginning: String = said.chars().take(2000).collect();
    assert_eq!(output.status.code(), Some(1), "{words:?}: {beginning}");
    assert!(
        words.iter().all(|word| said.contains(word)) && said == beginning,
        "{words:?}: {beginning}"
    );
}

#[tokio::test]
async fn a_file_of_ten_gigabytes_is_refused_by_name() {
    for name in FILES {
        let world = world().await;
        std::fs::File::create(world.path(name))
            .unwrap()
            .set_len(10 << 30)
            .unwrap();
        assert_refused(&world, "", &["check"], &[name, "4 MiB"]).await;
    }
}

#[tokio::test]
async fn deep_nesting_and_multiplying_aliases_are_refused_by_name() {
    let deep = |open: &str, close: &str| open.repeat(200_000) + "1" + &close.repeat(200_000);
    let aliases =
        (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
    for (name, text) in [
        ("config.toml", format!("x = {}", deep("[", "]"))),
        ("config.toml", format!("x = {}", deep("{a=", "}"))),
        ("config.toml", deep("a.", "") + " = 1"),
        (
            "plugins/p/plugin.yaml",
            format!("name: p\nx: {}", deep("[", "]")),
        ),
        (
            "plugins/p/plugin.yaml",
            format!("name: p\na0: &a0 [x]\n{}", aliases.collect::<String>()),
        ),
        (".claude/settings.json", deep("{\"a\":", "}")),
        (
            ".claude/settings.json",
            format!("{{\"hooks\": {}}}", deep("[", "]")),
        ),
    ] {
        let world = world().await;
        world.write(name, &text);
        assert_refused(&world, "", &["check"], &[name]).await;
    }
}

#[tokio::test]
async fn endless_input_is_refused() {
    let world = World::new("").await;
    let send = ["send", "--platform", "telegram", "--chat", "1"];
    assert_refused(&world, "exec </dev/zero", &send, &["1 MiB"]).await;
    assert_refused(&world, "exec </dev/zero", &["chat"], &["1 MiB"]).await;
}

#[tokio::test]
async fn a_models_answer_past_the_limit_fails_its_turn_streamed_or_not() {
    for streaming in [true, false] {
        let world = World::new(&format!("telegram.streaming = {streaming}")).await;
        let _gateway = Process::spawn(world.command(CAPS, &["run"]));
        world
            .model
            .script("long", Script::Answer("x".repeat((4 << 20) + 1)));
        let message = world.telegram.say(USER, "long");
        let why = world.outcome_is(&message, "failed").await;
        assert!(why.to_string().contains("over 4 MiB"), "{why}");
    }
}
