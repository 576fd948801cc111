//! `lanegate run`.

use std::path::Path;

use tracing::Level;

use super::signals::{Signals, Stop};
use crate::assemble::assemble;
use crate::error::{Result, refuse};
use crate::running::Prepared;
use crate::{Gateway, Running, logging};

pub(super) fn run(gateway: Gateway, home: &Path) -> Result<()> {
    let assembly = assemble(gateway, home)?;
    logging::init(Level::INFO, assembly.settings.secrets.clone());
    let agent = assembly.settings.default_profile.agent.name().to_owned();
    let prepared = Prepared::gateway(assembly, home)?;

    super::serve(prepared.store().clone(), async {
        let mut signals = Signals::new()?;
        let running = prepared.start().await?;
        tracing::info!(home = %home.display(), agent, "lanegate {} is running", env!("CARGO_PKG_VERSION"));
        let failure = loop {
            tokio::select! {
                error = running.failed() => break Some(error.0),
                stop = signals.next() => match stop {
                    Stop::Hangup => tracing::warn!("SIGHUP is ignored: restart the gateway to apply a new config"),
                    Stop::Interrupt | Stop::Terminate => break None,
                },
            }
        };
        tracing::info!("stopping; Ctrl-C stops at once, and loses nothing");
        let stopped = shut_down(running, &mut signals).await;
        failure.map_or(stopped, Err)
    })
}

/// Only Ctrl-C cuts this short, because supervisors may well send SIGTERM twice.
pub(super) async fn shut_down(running: Running, signals: &mut Signals) -> Result<()> {
    let interrupted = async { while signals.next().await != Stop::Interrupt {} };
    tokio::select! {
        stopped = running.shutdown() => stopped.map_err(|error| error.0),
        () = interrupted => refuse("stopped at once; the next start takes up what is unfinished"),
    }
}
