//! Runs the binary in a temporary home, and measures its CPU time and memory.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use futures_util::future::try_join_all;
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::stand_in::StandIn;
use crate::{Result, percentile};

pub(crate) const QUESTION: &str = "Is the deploy of the billing service done?";
const CHATS_AT_ONCE: usize = 50;
const QUIET_TIME: Duration = Duration::from_secs(10);
const TICKS_PER_SECOND: u32 = 100;

pub(crate) struct Gateway {
    pub(crate) stand_in: Arc<StandIn>,
    process: Child,
    home: TempDir,
}

/// The time and CPU that a number of turns took.
#[derive(Default)]
pub(crate) struct Cost {
    latencies: Vec<Duration>,
    wall: Duration,
    cpu: Duration,
}

impl Gateway {
    /// Starts the gateway and waits for its first answer. It has the default settings plus
    /// `config`, except that sends are not paced.
    pub(crate) async fn start(config: &str) -> Result<Self> {
        Self::with_files(config, &[]).await
    }

    /// Like [`start`](Self::start), with more files in its home.
    pub(crate) async fn with_files(config: &str, files: &[(&str, &str)]) -> Result<Self> {
        let (stand_in, url) = StandIn::start().await?;
        // The system's temporary directory may be in memory, where a sync costs nothing.
        let home = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        for (name, text) in files {
            let path = home.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(path, text)?;
        }
        let config = format!(
            "agent.base_url = '{url}/v1'
             agent.model = 'bench'
             agent.api_key = 'none'
             agent.clarify_timeout = '1d'
             telegram = {{ token = '7:bench', api_url = '{url}', allow_all = true, pace = false }}
             {config}"
        );
        fs::write(home.path().join("config.toml"), config)?;
        let process = run(&home)?;
        stand_in.turn(1, QUESTION).await?;
        Ok(Self {
            stand_in,
            process,
            home,
        })
    }

    /// Stops the gateway cleanly, and returns the time from the next start to its first answer.
    pub(crate) async fn restart(&mut self) -> Result<Duration> {
        self.signal("TERM").await?;
        self.process.wait().await?;
        let began = Instant::now();
        self.process = run(&self.home)?;
        self.stand_in.turn(1, QUESTION).await?;
        Ok(began.elapsed())
    }

    /// Starts another node of its cluster.
    pub(crate) fn add_node(&self) -> Result<Child> {
        run(&self.home)
    }

    /// Sends a signal to the process, and measures `successor` from now on. Returns the process.
    pub(crate) async fn replace(&mut self, signal: &str, successor: Child) -> Result<Child> {
        self.signal(signal).await?;
        Ok(std::mem::replace(&mut self.process, successor))
    }

    async fn signal(&self, name: &str) -> Result {
        let id = self.id()?.to_string();
        Command::new("kill")
            .args(["-s", name, &id])
            .status()
            .await?;
        Ok(())
    }

    pub(crate) fn command(&self) -> Command {
        command(&self.home)
    }

    /// Holds `count` conversations of `turns` turns each, 50 at a time. `chat` maps a
    /// conversation's number to its chat id.
    pub(crate) async fn converse(
        &self,
        count: u64,
        turns: usize,
        chat: impl Fn(u64) -> u64,
    ) -> Result<Cost> {
        let next = AtomicU64::new(0);
        let began = Instant::now();
        let cpu_before = self.cpu()?;
        let talk = async || -> Result<_> {
            let mut latencies = Vec::new();
            loop {
                let number = next.fetch_add(1, Ordering::Relaxed);
                if number >= count {
                    return Ok(latencies);
                }
                for _ in 0..turns {
                    latencies.push(self.stand_in.turn(chat(number), QUESTION).await?);
                }
            }
        };
        let latencies = try_join_all((0..CHATS_AT_ONCE).map(|_| talk()))
            .await?
            .concat();
        Ok(Cost {
            latencies,
            wall: began.elapsed(),
            cpu: self.cpu()? - cpu_before,
        })
    }

    /// Prints its memory, and the CPU time that it takes while nothing happens.
    pub(crate) async fn report_idle(&self, name: &str) -> Result {
        sleep(QUIET_TIME).await;
        let before = self.cpu()?;
        sleep(QUIET_TIME).await;
        let idle = self.cpu()? - before;
        let mib = self.resident_mib()?;
        println!("  {name}: {mib:.1} MiB, {idle:.0?} of CPU in {QUIET_TIME:?} without messages");
        Ok(())
    }

    pub(crate) fn database(&self) -> Result<rusqlite::Connection> {
        Ok(rusqlite::Connection::open(
            self.home.path().join("lanegate.db"),
        )?)
    }

    pub(crate) fn resident_mib(&self) -> Result<f64> {
        self.memory_mib("VmRSS:")
    }

    /// This leaves out the pages of the binary, which the kernel can drop.
    pub(crate) fn private_mib(&self) -> Result<f64> {
        self.memory_mib("RssAnon:")
    }

    fn memory_mib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id()?))?;
        let kib = status
            .split_whitespace()
            .skip_while(|word| *word != field)
            .nth(1)
            .ok_or_else(|| format!("no {field}"))?;
        Ok(kib.parse::<f64>()? / 1024.0)
    }

    pub(crate) fn cpu(&self) -> Result<Duration> {
        cpu_of(self.id()?)
    }

    fn id(&self) -> Result<u32> {
        Ok(self.process.id().ok_or("the gateway has ended")?)
    }
}

/// The CPU time that a process has taken so far.
pub(crate) fn cpu_of(process_id: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{process_id}/stat"))?;
    // The user time and the system time are the 12th and 13th fields after the process's name,
    // which is in brackets and can contain spaces.
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let mut ticks = 0;
    for field in after_name.split_whitespace().skip(11).take(2) {
        ticks += field.parse::<u64>()?;
    }
    Ok(Duration::from_secs(ticks) / TICKS_PER_SECOND)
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
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}

impl Cost {
    pub(crate) fn add(&mut self, other: Self) {
        self.latencies.extend(other.latencies);
        self.wall += other.wall;
        self.cpu += other.cpu;
    }

    pub(crate) fn turns_per_second(&self) -> f64 {
        self.latencies.len() as f64 / self.wall.as_secs_f64()
    }

    pub(crate) fn cpu_ms_per_turn(&self) -> f64 {
        self.cpu.as_secs_f64() * 1000.0 / self.latencies.len() as f64
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rate = self.turns_per_second();
        let cpu = self.cpu_ms_per_turn();
        let median = percentile(self.latencies.clone(), 50);
        let p99 = percentile(self.latencies.clone(), 99);
        write!(
            out,
            "{rate:.0} turns/s, {cpu:.3} ms of CPU a turn, median {median:.1?}, p99 {p99:.1?}"
        )
    }
}
