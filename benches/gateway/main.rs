//! The whole binary under load: `cargo bench --bench gateway [-- CASE…]`. It reads `/proc`, so it needs Linux.
//!
//! `LANEGATE_BINARY` names another build to measure. `churn` takes 20 minutes, and runs only when it is named.

mod cases;
mod gateway;
mod layers;
mod stand_in;

use std::time::Duration;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const USUAL: [&str; 6] = ["restart", "load", "layers", "sessions", "waiting", "flood"];

/// One thread, which leaves the other cores to the gateway.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let named = Vec::from_iter(
        std::env::args()
            .skip(1)
            .filter(|word| !word.starts_with('-')),
    );
    for case in if named.is_empty() {
        USUAL.map(str::to_owned).to_vec()
    } else {
        named
    } {
        println!("\n{case}");
        match case.as_str() {
            "restart" => cases::restart().await?,
            "load" => cases::load().await?,
            "layers" => layers::report().await?,
            "sessions" => cases::sessions().await?,
            "waiting" => cases::waiting().await?,
            "flood" => cases::flood().await?,
            "churn" => cases::churn().await?,
            _ => return Err(format!("the cases are {}, and churn", USUAL.join(", ")).into()),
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
