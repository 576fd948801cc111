//! Hooks that start a program for each event.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::registered::Registered;
use lanegate_core::{BoxError, HookResult};
use lanegate_process::{Finished, Launch};

/// The most that is read of what a hook prints.
pub const MAX_OUTPUT_BYTES: usize = 2 << 20;

/// A program that the registry treats as a plugin of its own, with no process between its calls.
pub trait CommandHook: Send + Sync {
    fn name(&self) -> &str;

    fn program(&self) -> &Path;

    /// Why the program cannot be started, if that shows without running it.
    fn defect(&self) -> Option<String>;

    /// Whether it runs for calls of this tool.
    fn matches(&self, tool: &str) -> bool;

    /// The callbacks that start the program.
    fn hooks(self: Arc<Self>, fail_closed: bool) -> Registered;
}

/// The one way in which a command hook of any format is run.
pub async fn run(launch: &Launch, input: &str) -> HookResult<Finished> {
    match lanegate_process::run(
        launch.command(),
        input.as_bytes(),
        Duration::MAX,
        MAX_OUTPUT_BYTES,
    )
    .await
    {
        Ok(finished) => Ok(finished),
        Err(error) => {
            let launch = launch.clone();
            Err(
                tokio::task::spawn_blocking(move || launch.why_not_started(&error))
                    .await?
                    .into(),
            )
        }
    }
}

pub fn too_much_output() -> BoxError {
    format!("it printed over {} MiB", MAX_OUTPUT_BYTES >> 20).into()
}
