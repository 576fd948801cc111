//! The binary in a home of its own, and what it uses of the machine.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use futures_util::future::try_join_all;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::stand_in::Outside;
use crate::{Result, percentile};

pub(crate) const QUESTION: &str = "Is the deploy of the billing service done?";
const CHATS_AT_ONCE: usize = 50;
const TICKS_PER_SECOND: u32 = 100;

pub(crate) struct Gateway {
    pub(crate) outside: Arc<Outside>,
    process: Child,
    home: TempDir,
}

/// What a number of turns took.
#[derive(Default)]
pub(crate) struct Cost {
    latencies: Vec<Duration>,
    wall: Duration,
    cpu: Duration,
}

impl Gateway {
    /// Its defaults, but for `config`, and for sends that are neither paced nor streamed.
    pub(crate) async fn start(config: &str) -> Result<Self> {
        // The system's folder for temporary files may be in memory, where a sync is free.
        let ((outside, url), home) = (
            Outside::start().await?,
            TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?,
        );
        let config = format!(
            "agent = {{ base_url = '{url}/v1', model = 'bench', api_key = 'none' }}
             telegram = {{ token = '7:bench', api_url = '{url}', allow_all = true, pace = false, streaming = false }}
             {config}"
        );
        fs::write(home.path().join("config.toml"), config)?;
        let process = run(&home)?;
        outside.turn(1, QUESTION).await?;
        Ok(Self {
            outside,
            process,
            home,
        })
    }

    /// Stops it cleanly, and gives the time from the next start to its first answer.
    pub(crate) async fn restart(&mut self) -> Result<Duration> {
        Command::new("kill")
            .arg(self.id()?.to_string())
            .status()
            .await?;
        self.process.wait().await?;
        let began = Instant::now();
        self.process = run(&self.home)?;
        self.outside.turn(1, QUESTION).await?;
        Ok(began.elapsed())
    }

    pub(crate) fn command(&self) -> Command {
        command(&self.home)
    }

    /// Has `count` conversations of `turns` each, 50 at a time. `chat` says where the nth is held.
    pub(crate) async fn converse(
        &self,
        count: u64,
        turns: usize,
        chat: impl Fn(u64) -> u64,
    ) -> Result<Cost> {
        let (next, began, cpu) = (AtomicU64::new(0), Instant::now(), self.cpu()?);
        let talk = async || -> Result<_> {
            let mut latencies = Vec::new();
            while let Some(number) =
                Some(next.fetch_add(1, Ordering::Relaxed)).filter(|it| *it < count)
            {
                for _ in 0..turns {
                    latencies.push(self.outside.turn(chat(number), QUESTION).await?);
                }
            }
            Ok(latencies)
        };
        let latencies = try_join_all((0..CHATS_AT_ONCE).map(|_| talk()))
            .await?
            .concat();
        Ok(Cost {
            latencies,
            wall: began.elapsed(),
            cpu: self.cpu()? - cpu,
        })
    }

    pub(crate) fn resident_mib(&self) -> Result<f64> {
        let status = self.proc_file("status")?;
        let kib = status
            .split_whitespace()
            .skip_while(|word| *word != "VmRSS:")
            .nth(1)
            .ok_or("no VmRSS")?;
        Ok(kib.parse::<f64>()? / 1024.0)
    }

    fn cpu(&self) -> Result<Duration> {
        let stat = self.proc_file("stat")?;
        let user_and_system = stat
            .rsplit(')')
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .skip(11)
            .take(2);
        let ticks = user_and_system
            .map(str::parse::<u64>)
            .sum::<std::result::Result<u64, _>>()?;
        Ok(Duration::from_secs(ticks) / TICKS_PER_SECOND)
    }

    fn proc_file(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(format!("/proc/{}/{name}", self.id()?))?)
    }

    fn id(&self) -> Result<u32> {
        Ok(self.process.id().ok_or("the gateway has ended")?)
    }
}

fn run(home: &TempDir) -> Result<Child> {
    Ok(command(home)
        .arg("run")
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?)
}

fn command(home: &TempDir) -> Command {
    let binary = std::env::var_os("LANEGATE_BINARY")
        .unwrap_or_else(|| env!("CARGO_BIN_EXE_lanegate").into());
    let mut command = Command::new(binary);
    command.env_clear().env("LANEGATE_HOME", home.path());
    command
}

impl Cost {
    pub(crate) fn add(&mut self, other: Self) {
        self.latencies.extend(other.latencies);
        self.wall += other.wall;
        self.cpu += other.cpu;
    }

    pub(crate) fn cpu_ms_per_turn(&self) -> f64 {
        self.cpu.as_secs_f64() * 1000.0 / self.latencies.len() as f64
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (rate, cpu) = (
            self.latencies.len() as f64 / self.wall.as_secs_f64(),
            self.cpu_ms_per_turn(),
        );
        let [median, p99] = [50, 99].map(|rank| percentile(self.latencies.clone(), rank));
        write!(
            out,
            "{rate:.0} turns/s, {cpu:.3} ms of CPU a turn, median {median:.1?}, p99 {p99:.1?}"
        )
    }
}
