//! What a hook that does nothing adds to a message: `cargo bench --bench hooks`.
//!
//! Each message goes through the real pipeline and store. It is timed from the moment that it is
//! first in its lane until the agent is called. That covers `post_gateway_admission`, and leaves
//! out the two disk syncs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lanegate::layer::Admitted;
use lanegate::{
    Admission, Agent, AgentError, Answer, BoxError, Gateway, Turn, async_trait, plugin_fn,
};
use lanegate_testkit::Harness;
use parking_lot::Mutex;
use tower::util::MapRequestLayer;

const ROUNDS: usize = 20;
const MESSAGES_PER_ROUND: usize = 150;

/// An agent that records how long each message took to reach it from the front of its lane.
#[derive(Clone, Default)]
struct Stopwatch {
    began: Arc<Mutex<Option<Instant>>>,
    laps: Arc<Mutex<Vec<Duration>>>,
}

#[async_trait]
impl Agent for Stopwatch {
    async fn respond(&self, _: Turn) -> Result<Answer, AgentError> {
        let began = self.began.lock().take();
        if let Some(began) = began {
            let lap = began.elapsed();
            self.laps.lock().push(lap);
        }
        Ok(Answer::new("ok"))
    }
}

impl Stopwatch {
    fn gateway(&self) -> Gateway {
        let began = self.began.clone();
        Gateway::new()
            .agent(self.clone())
            .layer_after_lane(MapRequestLayer::new(move |message: Admitted| {
                *began.lock() = Some(Instant::now());
                message
            }))
    }
}

/// A running gateway with one kind of hook, and its measurements.
struct Case {
    name: &'static str,
    harness: Harness,
    watch: Stopwatch,
    /// The time of each message from start to finish.
    totals: Vec<Duration>,
}

impl Case {
    async fn start(name: &'static str, configure: impl FnOnce(Gateway) -> Gateway) -> Self {
        let watch = Stopwatch::default();
        Self {
            name,
            harness: Harness::start(configure(watch.gateway())).await,
            watch,
            totals: Vec::new(),
        }
    }

    /// Starts a gateway with a Python plugin. `keyword` is `def` or `async def`.
    async fn start_python(name: &'static str, keyword: &str) -> Result<Self, BoxError> {
        let mut case = Self::start(name, |gateway| gateway).await;
        let folder = case.harness.home().join("plugins/noop");
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join("plugin.yaml"), "name: noop")?;
        let code = format!(
            "{keyword} noop(**kwargs): pass\n\
             def register(ctx): ctx.register_hook('post_gateway_admission', noop)"
        );
        std::fs::write(folder.join("__init__.py"), code)?;

        let config_path = case.harness.home().join("config.toml");
        let config = std::fs::read_to_string(&config_path)?;
        std::fs::write(config_path, format!("plugins.enabled = ['noop']\n{config}"))?;
        case.harness = case.harness.restart(case.watch.gateway()).await;
        Ok(case)
    }

    async fn run_round(&mut self, round: usize) {
        for number in 0..MESSAGES_PER_ROUND {
            let user = Harness::dm(&format!("{round}-{}", number / 5));
            let began = Instant::now();
            self.harness.post(user, "hello").await;
            self.harness.settled().await;
            self.totals.push(began.elapsed());
        }
    }
}

/// Prints the memory of each child process. This reads `/proc`, so it works only on Linux.
fn print_children() {
    let Ok(processes) = std::fs::read_dir("/proc") else {
        return;
    };
    for process in processes.flatten() {
        if let Ok(status) = std::fs::read_to_string(process.path().join("status"))
            && let Some((name, mib)) = child_memory(&status)
        {
            println!("child process {name}: {mib:.1} MiB");
        }
    }
}

/// The name and resident MiB in a process's `status` file, if it is a child of this process.
fn child_memory(status: &str) -> Option<(&str, f64)> {
    let field = |name| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.split_whitespace().next())
    };
    let parent: u32 = field("PPid:")?.parse().ok()?;
    if parent != std::process::id() {
        return None;
    }
    let kib: f64 = field("VmRSS:")?.parse().ok()?;
    Some((field("Name:")?, kib / 1024.0))
}

fn median_micros(times: &mut [Duration]) -> f64 {
    times.sort();
    times
        .get(times.len() / 2)
        .map_or(f64::NAN, |median| median.as_secs_f64() * 1e6)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let noop = plugin_fn("noop", |hooks| {
        hooks.post_gateway_admission(|_, _| async { Ok(Admission::Pass) });
        Ok(())
    });
    let mut cases = [
        Case::start("no hook", |gateway| gateway).await,
        Case::start("Rust", |gateway| gateway.plugin(noop)).await,
        Case::start_python("Python, def", "def").await?,
        Case::start_python("Python, async def", "async def").await?,
    ];

    // The cases take turns, so that other load on the machine affects them equally.
    for round in 0..ROUNDS {
        for case in &mut cases {
            case.run_round(round).await;
        }
    }

    println!(
        "{:<20}{:>16}{:>12}{:>18}",
        "medians", "lane to agent", "added", "whole message"
    );
    let baseline = median_micros(&mut cases[0].watch.laps.lock());
    for case in &mut cases {
        let name = case.name;
        let median = median_micros(&mut case.watch.laps.lock());
        let added = median - baseline;
        let total = median_micros(&mut case.totals);
        println!("{name:<20}{median:>13.1} µs{added:>9.1} µs{total:>15.0} µs");
    }
    print_children();
    Ok(())
}
