//! What each layer costs a message on an idle gateway, as its own trace has it.

use std::time::Duration;

use serde::Deserialize;

use crate::gateway::{Gateway, QUESTION};
use crate::{Result, percentile};

const TURNS: u64 = 1000;

#[derive(Deserialize)]
struct Message {
    stages: Vec<Stage>,
}

#[derive(Deserialize)]
struct Stage {
    stage: String,
    at_us: u64,
    took_us: u64,
}

pub(crate) async fn report() -> Result {
    let (gateway, mut latencies) = (Gateway::start("").await?, Vec::new());
    for number in 0..TURNS {
        latencies.push(gateway.outside.turn(100 + number / 10, QUESTION).await?);
    }
    let why = gateway
        .command()
        .args(["why", "--json", "-n", &TURNS.to_string()])
        .output()
        .await?;
    let messages: Vec<Message> = serde_json::from_slice(&why.stdout)?;
    for (place, Stage { stage, .. }) in messages
        .first()
        .ok_or("no message is stored")?
        .stages
        .iter()
        .enumerate()
    {
        // From the end of the one before, so that the layers that leave no step are counted too.
        let cost = |Message { stages }: &Message| {
            let (this, before) = (
                stages.get(place)?,
                place.checked_sub(1).map(|before| &stages[before]),
            );
            let began = before.map_or(this.at_us, |before| before.at_us + before.took_us);
            Some(Duration::from_micros(
                (this.at_us + this.took_us).saturating_sub(began),
            ))
        };
        println!(
            "  {stage}: {} µs",
            percentile(messages.iter().filter_map(cost).collect(), 50).as_micros()
        );
    }
    println!(
        "  the whole turn, with the platform and both commits: {:.2?}",
        percentile(latencies, 50)
    );
    Ok(())
}
