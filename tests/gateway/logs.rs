//! The log, and `why --follow`.

use lanegate_testkit::Fault;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::patiently;
use crate::world::{OTHER, Process, USER, World};

const QUOTING: &str = "def fail(text, **_):\n    raise ValueError(text + os.environ['ODD_KEY'])\n\
    def register(ctx):\n    ctx.register_hook('post_gateway_admission', fail)";
const HOSTILE: &str = "x\u{1b}[2J\u{202e}\r\n2026-01-01T00:00:00Z ERROR forged ";

async fn after_a_hostile_message(format: &str) -> (String, Value) {
    let world = World::new("plugins.enabled = ['quoting']").await;
    world.plugin("quoting", QUOTING);
    world.write(".env", "ODD_KEY=CANARY\"and\\more");
    let mut gateway = Process::spawn(world.command("", &["run", "--log-format", format]));
    world
        .telegram
        .fail_next("sendMessage", Fault::Refuse(403, "Forbidden".into()));
    let message = world.telegram.say(USER, HOSTILE);
    let why = world.outcome_is(&message, "replied").await;
    gateway.logs("not delivered").await;
    gateway.signal("TERM").await;
    gateway.logs("stopping").await;
    assert!(!gateway.log().contains("CANARY"), "{}", gateway.log());
    (gateway.log(), why["inbox_id"].clone())
}

#[tokio::test]
async fn each_json_line_about_a_message_has_its_number() {
    let (log, number) = after_a_hostile_message("json").await;
    let lines: Vec<_> = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect();
    for words in ["failed open", "finished", "not delivered"] {
        let line = lines
            .iter()
            .find(|line| line["message"].as_str().unwrap().contains(words))
            .unwrap();
        assert_eq!(line["inbox_id"], number, "{line}");
    }
    let refused = World::new("nonsense = 1")
        .await
        .cli(&["run", "--log-format", "json"])
        .await;
    assert_eq!(
        serde_json::from_str::<Value>(&refused.err).unwrap()["level"],
        "ERROR"
    );
}

#[tokio::test]
async fn nobodys_text_can_steer_the_terminal_or_forge_a_line() {
    let (log, _) = after_a_hostile_message("text").await;
    assert!(
        log.contains("forged") && !log.contains(['\u{1b}', '\u{202e}', '\r']),
        "{log:?}"
    );
    assert!(
        !log.lines().any(|line| line.starts_with("2026-01-01")),
        "{log}"
    );
}

#[tokio::test]
async fn follow_shows_each_message_once_when_it_has_ended() {
    let (world, _gateway) = World::running("").await;
    world.delivered(&world.telegram.say(USER, "before")).await;
    let mut follower = world
        .command("", &["why", "--follow", "--json"])
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = async || {
        let line = patiently("a line", lines.next_line())
            .await
            .unwrap()
            .unwrap();
        let message: Value = serde_json::from_str(&line).unwrap();
        format!(
            "{} {}",
            message["excerpt"].as_str().unwrap(),
            message["outcome"].as_str().unwrap()
        )
    };
    assert_eq!(next().await, "before replied");
    let hold = world.model.hold("slow");
    world.telegram.say(USER, "slow");
    world.telegram.say(OTHER, "quick");
    assert_eq!(next().await, "quick replied");
    drop(hold);
    assert_eq!(next().await, "slow replied");
}

#[tokio::test]
async fn a_reader_that_has_stalled_holds_up_neither_answers_nor_the_end() {
    let world = World::new("plugins.enabled = ['loud']").await;
    let loud = r#"
def shout(**_):
    for _ in range(20000):
        print("x" * 100, file=sys.stderr, flush=True)
def register(ctx):
    ctx.register_hook("post_gateway_admission", shout)
"#;
    world.plugin("loud", loud);
    // Both streams go to one pipe, as under a supervisor, and nobody reads that.
    let mut gateway = world.command("exec 2>&1", &["run"]).spawn().unwrap();
    for text in ["one", "two"] {
        world.delivered(&world.telegram.say(USER, text)).await;
    }
    let pid = gateway.id().unwrap().to_string();
    let kill = world
        .command(&format!("kill -TERM {pid}; exit"), &[])
        .status()
        .await;
    assert!(kill.unwrap().success());
    let status = patiently("the end", gateway.wait()).await.unwrap();
    assert_eq!(status.code(), Some(0));
}
