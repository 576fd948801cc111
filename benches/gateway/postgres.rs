//! The cases that run nodes on a PostgreSQL server on this machine.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use lanegate_test_support::Postgres;
use tokio::process::Child;
use tokio::time::sleep;

use crate::cases::{FIRST_CHAT, print_latency, print_load};
use crate::gateway::{Gateway, QUESTION, cpu_of};
use crate::stand_in::DEADLINE;
use crate::{Result, percentile};

/// A new database, and its first node.
struct Cluster {
    // This is first, so that the node ends before its server.
    gateway: Gateway,
    server: Postgres,
}

impl Cluster {
    /// Returns `None` if PostgreSQL is not installed.
    async fn start(config: &str) -> Result<Option<Self>> {
        let Some(server) = Postgres::start() else {
            return Ok(None);
        };
        // This is the server's default, which the tests lower.
        server.restart("-c shared_buffers=128MB");
        let gateway = Gateway::start(&format!("store.url = '{}'\n{config}", server.url())).await?;
        Ok(Some(Self { gateway, server }))
    }

    /// Starts a node, and waits until it has joined.
    async fn add_node(&self) -> Result<Child> {
        let newest = || self.number("SELECT max(id) FROM nodes");
        let before = newest()?;
        let node = self.gateway.add_node()?;
        let began = Instant::now();
        while newest()? == before {
            if began.elapsed() > DEADLINE {
                return Err("a node has not joined".into());
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(node)
    }

    fn number(&self, query: &str) -> Result<u64> {
        Ok(self.server.sql(query).parse()?)
    }

    /// The CPU time of the server's processes so far.
    fn server_cpu(&self) -> Result<Duration> {
        let lasting = "SELECT pid FROM pg_stat_activity
                       WHERE pid != pg_backend_pid() AND backend_type != 'autovacuum worker'";
        let mut total = Duration::ZERO;
        for id in self.server.sql(lasting).lines() {
            // A process may have ended since.
            total += cpu_of(id.parse()?).unwrap_or_default();
        }
        Ok(total)
    }
}

/// Latency and throughput.
pub(crate) async fn one_node() -> Result {
    let Some(cluster) = Cluster::start("").await? else {
        return Ok(());
    };
    print_latency(&cluster.gateway).await?;
    print_load(&cluster.gateway, 600).await
}

/// What more nodes add, and how long chats wait when a node ends.
pub(crate) async fn several_nodes() -> Result {
    print_rate_behind_slow_model(1).await?;
    print_rate_behind_slow_model(3).await?;
    for signal in ["KILL", "STOP", "TERM"] {
        print_takeover(signal).await?;
    }
    Ok(())
}

/// On one machine, nodes add no CPU. So each gets few permits, and those limit the rate.
async fn print_rate_behind_slow_model(nodes: u64) -> Result {
    let Some(cluster) = Cluster::start("limits.concurrent_turns = 5").await? else {
        return Ok(());
    };
    let mut others = Vec::new();
    for _ in 1..nodes {
        others.push(cluster.add_node().await?);
    }
    let gateway = &cluster.gateway;
    *gateway.stand_in.model_time.lock() = Some(Duration::from_millis(500));
    let cost = gateway
        .converse(200 * nodes, 1, |number| FIRST_CHAT + number)
        .await?;
    println!(
        "  {nodes} × 5 permits: {:.1} turns/s",
        cost.turns_per_second()
    );
    Ok(())
}

/// The time from a signal to the node that holds the account, until 10 of its chats are answered.
async fn print_takeover(signal: &str) -> Result {
    let Some(mut cluster) = Cluster::start("store.lease = '3s'").await? else {
        return Ok(());
    };
    let stand_in = cluster.gateway.stand_in.clone();
    let ask_all = || {
        let chats = FIRST_CHAT..FIRST_CHAT + 10;
        try_join_all(chats.map(|chat| stand_in.turn(chat, QUESTION)))
    };
    ask_all().await?;
    let mut times = Vec::new();
    for _ in 0..5 {
        let successor = cluster.add_node().await?;
        // The signal should find the lease at any age.
        sleep(Duration::from_millis(rand::random_range(1000..2000))).await;
        let began = Instant::now();
        let _ending = cluster.gateway.replace(signal, successor).await?;
        ask_all().await?;
        times.push(began.elapsed());
    }
    let longest = times.iter().max().copied().unwrap_or_default();
    println!(
        "  after SIG{signal}: median {:.2?}, at most {longest:.2?}",
        percentile(times, 50)
    );
    Ok(())
}

/// What a turn and a session take of the database's disk, and of the CPU at an even pace.
pub(crate) async fn capacity() -> Result {
    const SESSIONS: u64 = 100_000;
    let Some(cluster) = Cluster::start("").await? else {
        return Ok(());
    };
    let question = QUESTION.repeat(10);
    let fill = async |first: u64| -> Result {
        for number in (first..SESSIONS).step_by(50) {
            let stand_in = &cluster.gateway.stand_in;
            stand_in.turn(FIRST_CHAT + number, &question).await?;
        }
        Ok(())
    };
    try_join_all((0..50).map(fill)).await?;
    // A search first brings the index of words up to date.
    let mut search = cluster.gateway.command();
    search
        .args(["sessions", "search", "billing"])
        .output()
        .await?;

    for (name, tables) in [
        (
            "a session",
            ["sessions", "usage", "placements", "names"].as_slice(),
        ),
        ("a turn's trace and receipt", &["inbox", "outbox"]),
        ("a turn's model call", &["model_calls"]),
        ("a turn's transcript", &["transcript", "transcript_words"]),
    ] {
        let mut bytes = 0;
        for table in tables {
            bytes += cluster.number(&format!("SELECT pg_total_relation_size('{table}')"))?;
        }
        println!("  {name}: {} bytes", bytes / SESSIONS);
    }
    print_cost_at_even_pace(&cluster, SESSIONS, &question).await
}

/// Few writes share a commit at this pace. It begins at a checkpoint, after which the log gets each
/// changed page whole.
async fn print_cost_at_even_pace(cluster: &Cluster, sessions: u64, question: &str) -> Result {
    const PER_SECOND: u32 = 120;
    const TURNS: u32 = 10 * PER_SECOND;
    let gateway = &cluster.gateway;
    cluster.server.sql("VACUUM ANALYZE");
    cluster.server.sql("CHECKPOINT");
    let log_size = || cluster.number("SELECT pg_current_wal_lsn() - '0/0'");
    let log_before = log_size()?;
    let server_before = cluster.server_cpu()?;
    let node_before = gateway.cpu()?;

    let turn = async |number: u32| {
        sleep(Duration::from_secs(1) * number / PER_SECOND).await;
        // Chats that are far apart share no page.
        let chat = FIRST_CHAT + sessions * u64::from(number) / u64::from(TURNS);
        gateway.stand_in.turn(chat, question).await
    };
    try_join_all((0..TURNS).map(turn)).await?;

    let node = (gateway.cpu()? - node_before) / TURNS;
    let server = cluster.server_cpu()?.saturating_sub(server_before) / TURNS;
    let log = (log_size()? - log_before) / u64::from(TURNS);
    println!(
        "  at {PER_SECOND} turns/s, each takes {node:.1?} of the node's CPU, {server:.1?} of the \
         server's, and {log} bytes of its log"
    );
    Ok(())
}
