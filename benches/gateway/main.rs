//! Measures the whole binary under load: `cargo bench --bench gateway [-- CASE…]`.
//!
//! It reads `/proc`, so it needs Linux. Set `LANEGATE_BINARY` to measure another build. The case
//! `churn` takes 20 minutes, so it runs only when you name it.

mod cases;
mod dashboard;
mod gateway;
mod layers;
mod postgres;
mod stand_in;
mod timers;

use std::time::Duration;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const DEFAULT_CASES: [&str; 14] = [
    "restart",
    "latency",
    "load",
    "history",
    "postgres",
    "nodes",
    "capacity",
    "layers",
    "sessions",
    "waiting",
    "parked",
    "timers",
    "flood",
    "dashboard",
];

/// This uses one thread, to leave the other cores to the gateway.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    // Cargo adds flags of its own, such as `--bench`.
    let mut names: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    if names.is_empty() {
        names = DEFAULT_CASES.map(str::to_owned).to_vec();
    }
    for case in names {
        println!("\n{case}");
        match case.as_str() {
            "restart" => cases::restart().await?,
            "latency" => cases::latency().await?,
            "history" => cases::history().await?,
            "load" => cases::load().await?,
            "postgres" => postgres::one_node().await?,
            "nodes" => postgres::several_nodes().await?,
            "capacity" => postgres::capacity().await?,
            "layers" => layers::report().await?,
            "sessions" => cases::sessions().await?,
            "waiting" => cases::waiting().await?,
            "parked" => cases::parked().await?,
            "timers" => timers::report().await?,
            "flood" => cases::flood().await?,
            "dashboard" => dashboard::report().await?,
            "churn" => cases::churn().await?,
            _ => {
                return Err(
                    format!("the cases are {}, and churn", DEFAULT_CASES.join(", ")).into(),
                );
            }
        }
    }
    Ok(())
}

fn percentile(mut times: Vec<Duration>, rank: usize) -> Duration {
    times.sort();
    times
        .get(times.len() * rank / 100)
        .copied()
        .unwrap_or_default()
}
