//! The scenarios of the benchmark.
//!
//! When two setups are compared, they take turns. So a machine whose speed drifts favours neither.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::time::{interval, sleep, timeout};

use crate::gateway::{Cost, Gateway, QUESTION};
use crate::stand_in::{DEADLINE, StandIn, UNANSWERABLE, UNCLEAR};
use crate::{Result, percentile};

const ROUNDS: u64 = 6;
pub(crate) const FIRST_CHAT: u64 = 1000;

/// One of the gateways in a comparison, with what its turns have cost so far.
struct Setup {
    name: String,
    gateway: Gateway,
    cost: Cost,
}

impl Setup {
    fn new(name: String, gateway: Gateway) -> Self {
        Self {
            name,
            gateway,
            cost: Cost::default(),
        }
    }
}

/// The time from starting the process to its first answer, and its memory when idle.
pub(crate) async fn restart() -> Result {
    let mut gateway = Gateway::start("").await?;
    let mut times = Vec::new();
    for _ in 0..5 {
        times.push(gateway.restart().await?);
    }
    sleep(Duration::from_secs(2)).await;
    println!(
        "  to the first answer: {:.1?}, and then idle in {:.1} MiB, of which {:.1} are private",
        percentile(times, 50),
        gateway.resident_mib()?,
        gateway.private_mib()?
    );
    Ok(())
}

/// The time to an answer when the gateway has nothing else to do.
pub(crate) async fn latency() -> Result {
    print_latency(&Gateway::start("").await?).await
}

pub(crate) async fn print_latency(gateway: &Gateway) -> Result {
    let mut times = Vec::new();
    for number in 0..100 {
        sleep(Duration::from_millis(50)).await;
        times.push(
            gateway
                .stand_in
                .turn(FIRST_CHAT + number % 20, QUESTION)
                .await?,
        );
    }
    println!(
        "  one message at a time: median {:.1?}",
        percentile(times, 50)
    );
    Ok(())
}

/// What a long history adds to the cost of a turn.
pub(crate) async fn history() -> Result {
    const CHATS: u64 = 10;
    const EARLIER_TURNS: usize = 700;
    const TURNS_PER_ROUND: usize = 10;
    let mut short = Setup::new("new chats".to_owned(), Gateway::start("").await?);
    let name = format!("after {} short entries", 2 * EARLIER_TURNS);
    let mut long = Setup::new(name, Gateway::start("").await?);
    let old_chat = |number| FIRST_CHAT + number;
    long.gateway
        .converse(CHATS, EARLIER_TURNS, old_chat)
        .await?;
    for round in 0..ROUNDS {
        let new_chat = |number| FIRST_CHAT + round * CHATS + number;
        short.cost.add(
            short
                .gateway
                .converse(CHATS, TURNS_PER_ROUND, new_chat)
                .await?,
        );
        long.cost.add(
            long.gateway
                .converse(CHATS, TURNS_PER_ROUND, old_chat)
                .await?,
        );
    }
    print_comparison(&[short, long])
}

/// Throughput and latency with many chats at once.
pub(crate) async fn load() -> Result {
    print_load(&Gateway::start("").await?, 2000).await
}

pub(crate) async fn print_load(gateway: &Gateway, conversations: u64) -> Result {
    let cost = gateway
        .converse(conversations, 10, |number| FIRST_CHAT + number)
        .await?;
    println!(
        "  50 chats at once: {cost}, {:.1} MiB",
        gateway.resident_mib()?
    );
    Ok(())
}

/// Whether a turn costs more when more sessions are stored. Each turn goes to a different session,
/// far from the last one, which is the worst case for caches.
pub(crate) async fn sessions() -> Result {
    const SIZES: [u64; 2] = [10_000, 100_000];
    const TURNS_PER_ROUND: u64 = 5000;
    /// A prime, so that stepping by it visits every session.
    const STRIDE: u64 = 7919;
    let mut setups = Vec::new();
    for size in SIZES {
        let gateway = Gateway::start("").await?;
        gateway
            .converse(size, 1, |number| FIRST_CHAT + number)
            .await?;
        setups.push(Setup::new(format!("{size} sessions"), gateway));
    }
    for round in 0..ROUNDS {
        for (setup, size) in setups.iter_mut().zip(SIZES) {
            let chat = |number| FIRST_CHAT + (round * TURNS_PER_ROUND + number) * STRIDE % size;
            let cost = setup.gateway.converse(TURNS_PER_ROUND, 1, chat).await?;
            setup.cost.add(cost);
        }
    }
    print_comparison(&setups)
}

/// Whether a turn costs more while thousands of others are waiting for the model.
pub(crate) async fn waiting() -> Result {
    const CHATS_PER_ROUND: u64 = 500;
    let mut setups = Vec::new();
    for count in [0, 5000] {
        let gateway = Gateway::start("limits.concurrent_turns = 10000").await?;
        start_waiting_turns(&gateway.stand_in, count).await?;
        setups.push(Setup::new(format!("{count} turns waiting"), gateway));
    }
    for round in 0..ROUNDS {
        for setup in &mut setups {
            let chat = |number| FIRST_CHAT + round * CHATS_PER_ROUND + number;
            let cost = setup.gateway.converse(CHATS_PER_ROUND, 10, chat).await?;
            setup.cost.add(cost);
        }
    }
    print_comparison(&setups)
}

/// The memory and the idle CPU time that 100,000 turns add while they wait for a person.
pub(crate) async fn parked() -> Result {
    const TURNS: u64 = 100_000;
    const AT_ONCE: u64 = 50;
    let gateway = Gateway::start("").await?;
    // The first load fills the caches and the allocator's pools, which parked turns do not add to.
    gateway
        .converse(1000, 1, |number| FIRST_CHAT + number)
        .await?;
    gateway.report_idle("no turn parked").await?;
    let ask = async |first: u64| -> Result {
        for number in (first..TURNS).step_by(AT_ONCE as usize) {
            gateway.stand_in.turn(1_000_000 + number, UNCLEAR).await?;
        }
        Ok(())
    };
    try_join_all((0..AT_ONCE).map(ask)).await?;
    gateway.report_idle(&format!("{TURNS} turns parked")).await
}

async fn start_waiting_turns(stand_in: &StandIn, count: u64) -> Result {
    let mut unanswered = stand_in.unanswered.subscribe();
    for number in 1..=count {
        stand_in.say(1_000_000 + number, UNANSWERABLE);
        // Wait after each hundred, or the connections would overflow the stand-in's backlog.
        if number % 100 == 0 {
            timeout(DEADLINE, unanswered.wait_for(|asked| *asked >= number))
                .await
                .map_err(|_| "each waiting turn needs a socket: try `ulimit -n 16384`")??;
        }
    }
    Ok(())
}

/// Prints each setup's cost, and its CPU time relative to the first setup's.
fn print_comparison(setups: &[Setup]) -> Result {
    let baseline = setups[0].cost.cpu_ms_per_turn();
    for Setup {
        name,
        gateway,
        cost,
    } in setups
    {
        let ratio = cost.cpu_ms_per_turn() / baseline;
        let mib = gateway.resident_mib()?;
        println!("  {name}: {cost}, {mib:.1} MiB; CPU × {ratio:.2}");
    }
    Ok(())
}

/// The latency of 20 chats that each write five times a second, while another chat floods the
/// gateway. The flood's messages are answered too, without delay.
pub(crate) async fn flood() -> Result {
    let gateway = Gateway::start("").await?;
    let stand_in = &gateway.stand_in;
    let mut floods = [0, 100, 500].map(|per_second| (per_second, Vec::new()));
    let mut chat = FIRST_CHAT;
    for _ in 0..ROUNDS {
        for (per_second, latencies) in &mut floods {
            let flooding = keep_flooding(stand_in, chat, *per_second);
            tokio::select! {
                calm = chat_calmly(stand_in, chat + 1) => latencies.extend(calm?),
                never = flooding, if *per_second > 0 => match never {},
            }
            chat += 100;
            sleep(Duration::from_secs(1)).await;
        }
    }
    for (per_second, latencies) in floods {
        let median = percentile(latencies.clone(), 50);
        let p99 = percentile(latencies, 99);
        println!("  beside {per_second} messages a second: median {median:.1?}, p99 {p99:.1?}");
    }
    Ok(())
}

/// Has 20 chats write five times a second for 5 s, and returns their latencies.
pub(crate) async fn chat_calmly(stand_in: &StandIn, first_chat: u64) -> Result<Vec<Duration>> {
    let talk = async |chat| -> Result<_> {
        let mut latencies = Vec::new();
        for _ in 0..25 {
            sleep(Duration::from_millis(rand::random_range(0..400))).await;
            latencies.push(stand_in.turn(chat, QUESTION).await?);
        }
        Ok(latencies)
    };
    let chats = first_chat..first_chat + 20;
    let latencies = try_join_all(chats.map(&talk)).await?;
    Ok(latencies.concat())
}

async fn keep_flooding(stand_in: &StandIn, chat: u64, per_second: u32) -> Infallible {
    let mut pace = interval(Duration::from_secs(1) / per_second);
    loop {
        pace.tick().await;
        stand_in.say(chat, QUESTION);
    }
}

/// Whether memory grows over time. Each second, 100 new chats have one turn. Half of them end their
/// session with `/new`, and the other sessions expire.
pub(crate) async fn churn() -> Result {
    let gateway = Gateway::start("sessions.idle_expiry = '10s'").await?;
    let began = Instant::now();
    let mut next_chat = FIRST_CHAT;
    let mut pace = interval(Duration::from_millis(100));
    let visit = async |chat| -> Result {
        gateway.stand_in.turn(chat, QUESTION).await?;
        if chat % 2 == 0 {
            gateway.stand_in.turn(chat, "/new").await?;
        }
        Ok(())
    };
    for minute in 1..=20 {
        while began.elapsed() < Duration::from_secs(60 * minute) {
            pace.tick().await;
            try_join_all((next_chat..next_chat + 10).map(&visit)).await?;
            next_chat += 10;
        }
        println!(
            "  minute {minute}: {:.1} MiB, {} sessions so far",
            gateway.resident_mib()?,
            next_chat - FIRST_CHAT
        );
    }
    Ok(())
}
