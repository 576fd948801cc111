//! What a hook that does nothing adds to a message: `cargo bench --bench hooks`.
//!
//! Each message goes through the real pipeline and store. The clock runs from the moment that it holds its lane
//! until the agent is called, which spans `post_gateway_admission` and leaves out the two disk syncs.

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

#[derive(Clone, Default)]
struct Stopwatch {
    began: Arc<Mutex<Option<Instant>>>,
    laps: Arc<Mutex<Vec<Duration>>>,
}

#[async_trait]
impl Agent for Stopwatch {
    async fn respond(&self, _: Turn) -> Result<Answer, AgentError> {
        let lap = self.began.lock().take().map(|began| began.elapsed());
        self.laps.lock().extend(lap);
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

async fn with_python(watch: &Stopwatch, definition: &str) -> Result<Harness, BoxError> {
    let harness = Harness::start(watch.gateway()).await;
    let folder = harness.home().join("plugins/noop");
    std::fs::create_dir_all(&folder)?;
    std::fs::write(folder.join("plugin.yaml"), "name: noop")?;
    let code = format!(
        "{definition} noop(**kwargs): pass\ndef register(ctx): ctx.register_hook('post_gateway_admission', noop)"
    );
    std::fs::write(folder.join("__init__.py"), code)?;
    let config = std::fs::read_to_string(harness.home().join("config.toml"))?;
    std::fs::write(
        harness.home().join("config.toml"),
        format!("plugins.enabled = ['noop']\n{config}"),
    )?;
    Ok(harness.restart(watch.gateway()).await)
}

/// The name and resident MiB of each child process. Only Linux has these files.
fn children() -> Vec<(String, f64)> {
    let statuses = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let child = |status: String| {
        let field = |name| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(name)?.split_whitespace().next())
        };
        (field("PPid:")?.parse() == Ok(std::process::id())).then_some(())?;
        Some((
            field("Name:")?.to_owned(),
            field("VmRSS:")?.parse::<f64>().ok()? / 1024.0,
        ))
    };
    statuses
        .filter_map(|process| child(std::fs::read_to_string(process.path().join("status")).ok()?))
        .collect()
}

fn median_micros(times: &mut [Duration]) -> f64 {
    times.sort();
    times
        .get(times.len() / 2)
        .map_or(f64::NAN, |median| median.as_secs_f64() * 1e6)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [none, rust, sync, asynchronous]: [Stopwatch; 4] = Default::default();
    let noop = plugin_fn("noop", |hooks| {
        hooks.post_gateway_admission(|_, _| async { Ok(Admission::Pass) });
        Ok(())
    });
    let cases = [
        ("no hook", Harness::start(none.gateway()).await, none),
        (
            "Rust",
            Harness::start(rust.gateway().plugin(noop)).await,
            rust,
        ),
        ("Python, def", with_python(&sync, "def").await?, sync),
        (
            "Python, async def",
            with_python(&asynchronous, "async def").await?,
            asynchronous,
        ),
    ];

    // The cases take turns, so that whatever else the machine does falls on all of them alike.
    let mut whole = vec![Vec::new(); cases.len()];
    for round in 0..ROUNDS {
        for ((_, harness, _), whole) in cases.iter().zip(&mut whole) {
            for number in 0..MESSAGES_PER_ROUND {
                let (user, began) = (
                    Harness::dm(&format!("{round}-{}", number / 5)),
                    Instant::now(),
                );
                harness.post(user, "hello").await;
                harness.settled().await;
                whole.push(began.elapsed());
            }
        }
    }

    println!(
        "{:<20}{:>16}{:>12}{:>18}",
        "medians", "lane to agent", "added", "whole message"
    );
    let mut floor = None;
    for ((name, _, watch), whole) in cases.iter().zip(&mut whole) {
        let median = median_micros(&mut watch.laps.lock());
        let added = median - *floor.get_or_insert(median);
        println!(
            "{name:<20}{median:>13.1} µs{added:>9.1} µs{:>15.0} µs",
            median_micros(whole)
        );
    }
    children()
        .iter()
        .for_each(|(name, mib)| println!("child process {name}: {mib:.1} MiB"));
    Ok(())
}
