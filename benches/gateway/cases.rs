//! Where two states are compared, they take turns, so that a machine whose speed drifts favours neither.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::time::{interval, sleep, timeout};

use crate::gateway::{Cost, Gateway, QUESTION};
use crate::stand_in::{Outside, PATIENCE, UNANSWERABLE};
use crate::{Result, percentile};

const ROUNDS: u64 = 6;
const FIRST_CHAT: u64 = 1000;

pub(crate) async fn restart() -> Result {
    let (mut gateway, mut times) = (Gateway::start("").await?, Vec::new());
    for _ in 0..5 {
        times.push(gateway.restart().await?);
    }
    sleep(Duration::from_secs(2)).await;
    println!(
        "  to the first answer: {:.1?}, and then idle in {:.1} MiB",
        percentile(times, 50),
        gateway.resident_mib()?
    );
    Ok(())
}

pub(crate) async fn load() -> Result {
    let gateway = Gateway::start("").await?;
    let cost = gateway
        .converse(2000, 10, |number| FIRST_CHAT + number)
        .await?;
    println!(
        "  50 chats at once: {cost}, {:.1} MiB",
        gateway.resident_mib()?
    );
    Ok(())
}

/// Each turn is in another of the stored sessions, spread over all of them, which no cache is kind to.
pub(crate) async fn sessions() -> Result {
    const TURNS_PER_ROUND: u64 = 5000;
    const STRIDE: u64 = 7919;
    let mut stores = Vec::new();
    for size in [10_000, 100_000] {
        let gateway = Gateway::start("").await?;
        gateway
            .converse(size, 1, |number| FIRST_CHAT + number)
            .await?;
        stores.push((size, gateway, Cost::default()));
    }
    for round in 0..ROUNDS {
        for (size, gateway, cost) in &mut stores {
            let chat = |number| FIRST_CHAT + (round * TURNS_PER_ROUND + number) * STRIDE % *size;
            cost.add(gateway.converse(TURNS_PER_ROUND, 1, chat).await?);
        }
    }
    compare(
        stores
            .into_iter()
            .map(|(size, gateway, cost)| (format!("{size} sessions"), gateway, cost)),
    )
}

pub(crate) async fn waiting() -> Result {
    const CHATS_PER_ROUND: u64 = 500;
    let mut gateways = Vec::new();
    for count in [0, 5000] {
        let gateway = Gateway::start("limits.concurrent_turns = 10000").await?;
        let mut unanswered = gateway.outside.unanswered.subscribe();
        for number in 1..=count {
            gateway.outside.say(1_000_000 + number, UNANSWERABLE);
            // In steps, or connections would overflow the stand-in's backlog.
            if number % 100 == 0 {
                let asked = timeout(PATIENCE, unanswered.wait_for(|asked| *asked >= number)).await;
                asked.map_err(|_| "each waiting turn needs a socket: try `ulimit -n 16384`")??;
            }
        }
        gateways.push((format!("{count} turns waiting"), gateway, Cost::default()));
    }
    for round in 0..ROUNDS {
        for (_, gateway, cost) in &mut gateways {
            let chat = |number| FIRST_CHAT + round * CHATS_PER_ROUND + number;
            cost.add(gateway.converse(CHATS_PER_ROUND, 10, chat).await?);
        }
    }
    compare(gateways)
}

fn compare(states: impl IntoIterator<Item = (String, Gateway, Cost)>) -> Result {
    let mut base = None;
    for (name, gateway, cost) in states {
        let times = cost.cpu_ms_per_turn() / *base.get_or_insert(cost.cpu_ms_per_turn());
        println!(
            "  {name}: {cost}, {:.1} MiB; CPU × {times:.2}",
            gateway.resident_mib()?
        );
    }
    Ok(())
}

/// 20 chats write five times a second, beside one that floods. Its messages are answered too, and at once.
pub(crate) async fn flood() -> Result {
    let (gateway, mut chats) = (Gateway::start("").await?, (FIRST_CHAT..).step_by(100));
    let mut floods = [0, 100, 500].map(|per_second| (per_second, Vec::new()));
    for _ in 0..ROUNDS {
        for ((per_second, latencies), chat) in floods.iter_mut().zip(&mut chats) {
            tokio::select! {
                calm = chat_calmly(&gateway.outside, chat + 1) => latencies.extend(calm?),
                never = keep_flooding(&gateway.outside, chat, *per_second), if *per_second > 0 => match never {},
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
    for (per_second, latencies) in floods {
        let [median, p99] = [50, 99].map(|rank| percentile(latencies.clone(), rank));
        println!("  beside {per_second} messages a second: median {median:.1?}, p99 {p99:.1?}");
    }
    Ok(())
}

async fn chat_calmly(outside: &Outside, first_chat: u64) -> Result<Vec<Duration>> {
    let chat = async |chat| -> Result<_> {
        let mut latencies = Vec::new();
        for _ in 0..25 {
            sleep(Duration::from_millis(rand::random_range(0..400))).await;
            latencies.push(outside.turn(chat, QUESTION).await?);
        }
        Ok(latencies)
    };
    Ok(try_join_all((first_chat..first_chat + 20).map(&chat))
        .await?
        .concat())
}

async fn keep_flooding(outside: &Outside, chat: u64, per_second: u32) -> Infallible {
    let mut pace = interval(Duration::from_secs(1) / per_second);
    loop {
        pace.tick().await;
        outside.say(chat, QUESTION);
    }
}

/// 100 new chats a second have a turn. Half end their session with `/new`, and the others' expires.
pub(crate) async fn churn() -> Result {
    let (gateway, began) = (
        Gateway::start("sessions.idle_expiry = '10s'").await?,
        Instant::now(),
    );
    let (mut chats, mut pace) = (FIRST_CHAT.., interval(Duration::from_millis(100)));
    let visit = async |chat| -> Result {
        gateway.outside.turn(chat, QUESTION).await?;
        if chat % 2 == 0 {
            gateway.outside.turn(chat, "/new").await?;
        }
        Ok(())
    };
    for minute in 1..=20 {
        while began.elapsed() < Duration::from_secs(60 * minute) {
            pace.tick().await;
            try_join_all(chats.by_ref().take(10).map(&visit)).await?;
        }
        println!(
            "  minute {minute}: {:.1} MiB, {} sessions so far",
            gateway.resident_mib()?,
            chats.start - FIRST_CHAT
        );
    }
    Ok(())
}
