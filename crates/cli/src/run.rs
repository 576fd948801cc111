//! `lanegate run`: the gateway itself, with its signals and its log.

use std::path::Path;
use std::process::ExitCode;

use lanegate_assembly::console::printable;
use lanegate_assembly::error::{Result, refuse};
use lanegate_assembly::reload::Reloader;
use lanegate_assembly::running::Prepared;
use lanegate_assembly::{Extensions, Running};
use lanegate_util::Secrets;
use tokio::sync::Notify;
use tracing::Level;

use crate::logging::{self, Format};
use crate::signals::{Signals, Stop};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How logs are written to stderr
    #[arg(
        long,
        env = "LANEGATE_LOG_FORMAT",
        default_value = "text",
        ignore_case = true,
        value_name = "FORMAT"
    )]
    log_format: Format,
}

pub(crate) fn run(extensions: Extensions, home: &Path, args: &Args) -> ExitCode {
    let secrets = Secrets::default();
    let log = logging::init(args.log_format, Level::INFO, secrets.clone());
    let Err(error) = serve(extensions, home, secrets.clone()) else {
        return ExitCode::SUCCESS;
    };
    match args.log_format {
        // Whatever collects the log expects JSON on the last line too.
        Format::Json => tracing::error!("{error}"),
        Format::Text => {
            let line = printable(&format!("error: {error}"));
            log.end_with(secrets.redact(&line).into_owned());
        }
    }
    ExitCode::FAILURE
}

fn serve(extensions: Extensions, home: &Path, secrets: Secrets) -> Result<()> {
    let (reloader, assembly) = Reloader::load(extensions, home, secrets)?;
    let agent = assembly.settings.default_profile.agent.name().to_owned();
    #[cfg(unix)]
    crate::open_files::raise_limit(assembly.settings.concurrent_turns);
    let prepared = Prepared::gateway(assembly, home)?;

    crate::block_on_gateway(prepared.store().clone(), async {
        let mut signals = Signals::new()?;
        let hangups = Notify::new();
        let running = prepared.start().await?;
        let version = env!("CARGO_PKG_VERSION");
        tracing::info!(home = %home.display(), agent, "lanegate {version} is running");
        let stop = async {
            while signals.next().await == Stop::Hangup {
                hangups.notify_one();
            }
        };
        let failure = tokio::select! {
            error = running.failed() => Some(error),
            () = stop => None,
            never = keep_reloading(reloader, &running, &hangups) => match never {},
        };
        tracing::info!("stopping; Ctrl-C stops at once, and loses nothing");
        let stopped = shut_down(running, &mut signals).await;
        match failure {
            Some(error) => Err(error),
            None => stopped,
        }
    })
}

async fn keep_reloading(
    mut reloader: Reloader,
    running: &Running,
    hangups: &Notify,
) -> std::convert::Infallible {
    loop {
        hangups.notified().await;
        match reloader.reload(running).await {
            Ok(needs_restart) if needs_restart.is_empty() => {
                tracing::info!("the config is reloaded")
            }
            Ok(needs_restart) => {
                tracing::warn!(
                    "the config is reloaded, but these take a restart: {}",
                    needs_restart.join(", ")
                )
            }
            Err(error) => {
                tracing::error!("the new config is refused, so the old one stays in use: {error}")
            }
        }
    }
}

/// Shuts down in order. Only Ctrl-C cuts this short, because a supervisor may send SIGTERM twice.
pub(crate) async fn shut_down(running: Running, signals: &mut Signals) -> Result<()> {
    let interrupted = async { while signals.next().await != Stop::Interrupt {} };
    tokio::select! {
        stopped = running.shutdown() => stopped,
        () = interrupted => refuse("stopped at once; the next start continues the unfinished work"),
    }
}
