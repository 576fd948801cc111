//! Hooks that start a program for each event.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::registered::Registered;
use lanegate_core::{BoxError, HookResult};
use lanegate_process::{Finished, Launch};
use tokio::task::spawn_blocking;

/// How much of a hook's output is read.
pub const MAX_OUTPUT_BYTES: usize = 2 << 20;

/// A program that the registry treats as a plugin of its own, with no process between its calls.
pub trait CommandHook: Send + Sync {
    fn name(&self) -> &str;

    fn program(&self) -> &Path;

    /// Why the program cannot be started, if that can be seen without running it.
    fn defect(&self) -> Option<String>;

    /// Whether it runs for calls of this tool.
    fn matches(&self, tool: &str) -> bool;

    /// The callbacks that start the program.
    fn hooks(self: Arc<Self>, fail_closed: bool) -> Registered;
}

/// Runs a command hook of any format, with `input` on its stdin.
///
/// It sets no deadline, because the registry has one, and dropping the future ends the program.
pub async fn run(launch: &Launch, input: &str) -> HookResult<Finished> {
    let running = lanegate_process::run(
        launch.command(),
        input.as_bytes(),
        Duration::MAX,
        MAX_OUTPUT_BYTES,
    );
    match running.await {
        Ok(finished) => Ok(finished),
        Err(error) => {
            let launch = launch.clone();
            let reason = spawn_blocking(move || launch.why_not_started(&error)).await?;
            Err(reason.into())
        }
    }
}

/// The error for a hook that printed more than [`MAX_OUTPUT_BYTES`].
pub fn too_much_output() -> BoxError {
    format!("it printed over {} MiB", MAX_OUTPUT_BYTES >> 20).into()
}
