//! The process dies at seeded moments while timers, reminders and a schedule fire.
//! `LANEGATE_FAULT_SEED` and `LANEGATE_KILLS` make another or a longer run.

// Fail points exist only in debug builds.
#![cfg(debug_assertions)]

use std::collections::BTreeMap;
use std::time::Duration;

use lanegate_test_support::setting;
use lanegate_testkit::Script;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use tokio::time::timeout;

use crate::reminders::create;
use crate::support::wait_until;
use crate::world::{OTHER, Process, USER, World};

const FAIL_POINTS: [&str; 5] = [
    "before_run",
    "after_timer",
    "after_run",
    "before_timer",
    "before_commit",
];
/// How long a process may go without reaching its fail point, before it is killed instead.
const LONGEST_LIFE: Duration = Duration::from_millis(1500);
const TIMERS_PER_LIFE: u32 = 4;

/// It counts each timer's and each reminder's effect, and `/counts` records the counters.
const PLUGIN: &str = r#"
def register(ctx):
    def admit(text, route, is_reminder):
        if is_reminder:
            ctx.state.increment(text)
        elif text.startswith("timer"):
            ctx.set_timer(text, after=int(text.split()[1]) % 4 / 20, value=route)
            return {"action": "handled"}

    def fire(key, value, timer_id):
        ctx.state.increment(key)
        ctx.send(value, f"due {key}.", idempotency_key=timer_id)

    ctx.register_hook("post_gateway_admission", admit)
    ctx.register_hook("on_timer", fire)
    ctx.register_command("counts", lambda _: record(**{key: ctx.state.get(key) for key in ctx.state.keys()}))
"#;

struct Run {
    world: World,
    /// The name of each timer and reminder that has been asked for.
    names: Vec<String>,
}

impl Run {
    async fn new(store: &str) -> Self {
        let config = format!(
            "agent.tools = ['cronjob']
             agent.history_chars = 200
             agent.compress = false
             plugins.enabled = ['count']
             schedules = [{{ name = 'tick', every = '1s', missed = 'skip', text = 'tick', \
                             platform = 'telegram', chat_id = 3 }}]
             {store}"
        );
        let world = World::new(&config).await;
        world.plugin("count", PLUGIN);
        Self {
            world,
            names: Vec::new(),
        }
    }

    fn new_name(&mut self, kind: &str) -> String {
        let name = format!("{kind} {}", self.names.len());
        self.names.push(name.clone());
        name
    }

    /// Lets a gateway work until it dies at `point`, or is killed after `life`.
    async fn live(&mut self, point: &str, passes: u32, life: Duration) {
        for _ in 0..TIMERS_PER_LIFE {
            let name = self.new_name("timer");
            self.world.telegram.say(USER, &name);
        }
        let prelude = format!("export LANEGATE_FAIL_POINT={point}:{passes}");
        let mut gateway = Process::spawn(self.world.command(&prelude, &["run"]));
        gateway.logs_or_ends("telegram: connected").await;
        match timeout(life, gateway.exit_code()).await {
            Ok(code) => assert_eq!(code, Some(86), "{}", gateway.log()),
            Err(_) => gateway.kill().await,
        }
    }

    /// Starts a gateway, and waits until every timer and reminder has shown in its chat.
    async fn catch_up(&self) -> Process {
        let gateway = self.world.run();
        for name in &self.names {
            if name.starts_with("timer") {
                self.world.telegram.wait_for(&format!("due {name}.")).await;
            }
        }
        wait_until("the reminders to end", async || {
            self.world.json(&["schedules"]).await.get(1).is_none()
        })
        .await;
        gateway
    }

    /// Sets a reminder that falls due among the next deaths.
    async fn remind(&mut self) {
        let name = self.new_name("reminder");
        let call = Script::call("cronjob", create("1s", &name));
        self.world.model.script("go on", call);
        let message = self.world.telegram.say(OTHER, "go on");
        self.world.outcome_is(&message, "replied").await;
    }

    /// The schedule's next time in seconds, less the times that it has run or missed. It stays the
    /// same for as long as each time is counted once.
    async fn schedule_start(&self) -> u64 {
        let tick = self.world.schedule(|_| true).await;
        let next = humantime::parse_rfc3339(tick["next_run"].as_str().unwrap()).unwrap();
        let next = next
            .duration_since(std::time::UNIX_EPOCH)
            .unwrap()
            .as_secs();
        next - tick["runs"].as_u64().unwrap() - tick["missed"].as_u64().unwrap()
    }
}

async fn kill_repeatedly(store: &str, kills: u64) {
    let mut rng = StdRng::seed_from_u64(setting("LANEGATE_FAULT_SEED", 1));
    let mut run = Run::new(store).await;
    let mut schedule_start = None;
    for (kill, point) in (0..kills).zip(FAIL_POINTS.into_iter().cycle()) {
        // A message that is at work in four deaths is rightly suspected of causing them.
        if kill % 3 == 0 {
            let gateway = run.catch_up().await;
            let start = run.schedule_start().await;
            assert_eq!(*schedule_start.get_or_insert(start), start);
            run.remind().await;
            gateway.terminate().await;
        }
        if rng.random_ratio(2, 3) {
            run.live(point, rng.random_range(1..=2), LONGEST_LIFE).await;
        } else {
            let life = Duration::from_millis(rng.random_range(0..400));
            run.live("none", 1, life).await;
        }
    }

    let _gateway = run.catch_up().await;
    assert_eq!(schedule_start, Some(run.schedule_start().await));
    run.world.telegram.say(USER, "/counts");
    let counts = run.world.records(1).await.remove(0);
    let once: BTreeMap<_, Value> = run.names.iter().map(|name| (name, 1.into())).collect();
    assert_eq!(counts, serde_json::json!(once));
    println!(
        "{kills} deaths: {} timers and reminders, each with one effect",
        once.len()
    );
}

#[tokio::test]
async fn kills_lose_no_timer_and_repeat_no_effect() {
    kill_repeatedly("", setting("LANEGATE_KILLS", 10)).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn takeovers_lose_no_timer_and_repeat_no_effect() {
    let Some(server) = lanegate_test_support::Postgres::start() else {
        return;
    };
    let store = format!("store = {{ url = '{}', lease = '1s' }}", server.url());
    kill_repeatedly(&store, setting("LANEGATE_KILLS", 5)).await;
}
