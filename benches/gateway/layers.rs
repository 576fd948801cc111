//! The time that a message spends in each layer of an idle gateway, according to its trace.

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

impl Stage {
    fn end_us(&self) -> u64 {
        self.at_us + self.took_us
    }
}

impl Message {
    /// The time of the stage at `index`. It is counted from the end of the previous stage, so that
    /// it includes the layers that record no stage of their own.
    fn time_of(&self, index: usize) -> Option<Duration> {
        let stage = self.stages.get(index)?;
        let began = match index {
            0 => stage.at_us,
            _ => self.stages[index - 1].end_us(),
        };
        Some(Duration::from_micros(stage.end_us().saturating_sub(began)))
    }
}

pub(crate) async fn report() -> Result {
    let gateway = Gateway::start("").await?;
    let mut latencies = Vec::new();
    for number in 0..TURNS {
        latencies.push(gateway.stand_in.turn(100 + number / 10, QUESTION).await?);
    }
    let why = gateway
        .command()
        .args(["why", "--json", "-n", &TURNS.to_string()])
        .output()
        .await?;
    let messages: Vec<Message> = serde_json::from_slice(&why.stdout)?;
    let first = messages.first().ok_or("no message is stored")?;
    for (index, Stage { stage, .. }) in first.stages.iter().enumerate() {
        let times = messages
            .iter()
            .filter_map(|message| message.time_of(index))
            .collect();
        println!("  {stage}: {} µs", percentile(times, 50).as_micros());
    }
    println!(
        "  the whole turn, with the platform and both commits: {:.2?}",
        percentile(latencies, 50)
    );
    Ok(())
}
