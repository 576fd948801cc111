//! Input past a limit, given to a process that has little memory and little time.

use std::time::{Duration, SystemTime};

use lanegate_testkit::Script;
use serde_json::json;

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

#[tokio::test]
async fn a_full_media_folder_loses_its_oldest_files_or_else_refuses_new_ones() {
    let (world, _gateway) = World::running("media = { max_mib = 1, quota_mib = 1 }").await;
    let send = async |name: &str| {
        let file = world.telegram.file(name, "application/zip", &[0; 400_000]);
        let fields = json!({ "text": null, "document": file });
        world
            .delivered(&world.telegram.say_with(USER, "", fields))
            .await;
    };
    let stored = || {
        let mut names = Vec::new();
        for entry in std::fs::read_dir(world.path("media")).unwrap() {
            names.push(entry.unwrap().file_name().into_string().unwrap());
        }
        names.sort();
        names
    };
    for name in ["a", "b", "c"] {
        send(name).await;
    }
    world.telegram.wait_for("no room to store c.").await;
    assert_eq!(stored(), ["1-1-a", "2-1-b"]);

    for (name, hours) in [("1-1-a", 1), ("2-1-b", 2)] {
        let file = std::fs::File::open(world.path("media").join(name)).unwrap();
        let age = Duration::from_secs(hours * 3600);
        file.set_modified(SystemTime::now() - age).unwrap();
    }
    send("d").await;
    assert_eq!(stored(), ["1-1-a", "4-1-d"]);
}

#[tokio::test]
async fn the_soft_limit_on_open_files_is_raised_and_a_low_hard_limit_is_named() {
    let limits = "ulimit -S -n 200; ulimit -H -n 900";
    for (turns, is_enough) in [(256, true), (1200, false)] {
        let world = World::new(&format!("limits.concurrent_turns = {turns}")).await;
        let mut gateway = Process::spawn(world.command(limits, &["run"]));
        gateway.logs("is running").await;
        let log = gateway.log();
        assert_eq!(log.contains("open files"), !is_enough, "{log}");
        assert_eq!(
            log.contains("limit on open files is 900"),
            !is_enough,
            "{log}"
        );
    }
}
