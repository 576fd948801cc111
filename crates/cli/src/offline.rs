//! Loads the plugins without running the gateway, for commands that need their hooks.

use std::time::Duration;

use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::Result;
use lanegate_runtime::Runtime;
use lanegate_store::{Scope, Store};
use tokio::time::Instant;

/// How long observer hooks get to finish after the command.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs `action` with plugins that use `store`. Whatever they send waits in its outbox.
pub(crate) fn with_store<T>(
    assembly: Assembly,
    store: Store,
    action: impl AsyncFnOnce(&Runtime) -> Result<T>,
) -> Result<T> {
    crate::block_on_gateway(store.clone(), async {
        let runtime = Runtime::offline(assembly.into_parts(store, Scope::gateway())).await?;
        let result = action(&runtime).await;
        let deadline = Instant::now() + STOP_TIMEOUT;
        runtime.services().hooks.stop(deadline).await;
        result
    })
}

/// Runs `action` with plugins that use an empty store, which is deleted afterwards.
pub(crate) fn with_temporary_store<T>(
    assembly: Assembly,
    action: impl AsyncFnOnce(&Runtime) -> Result<T>,
) -> Result<T> {
    let folder = tempfile::tempdir()?;
    with_store(assembly, Store::open(folder.path())?, action)
}
