//! Loading the plugins without running the gateway.

use std::time::Duration;

use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::Result;
use lanegate_runtime::Runtime;
use lanegate_store::{Scope, Store};
use tokio::time::Instant;

const OBSERVERS_END: Duration = Duration::from_secs(5);

/// Plugins act on `store`. What they send waits in its outbox.
pub(crate) fn with_store<T>(
    assembly: Assembly,
    store: Store,
    act: impl AsyncFnOnce(&Runtime) -> Result<T>,
) -> Result<T> {
    super::serve(store.clone(), async {
        let runtime = Runtime::offline(assembly.into_parts(store, Scope::gateway())).await?;
        let result = act(&runtime).await;
        runtime
            .services()
            .hooks
            .stop(Instant::now() + OBSERVERS_END)
            .await;
        result
    })
}

/// Plugins act on an empty store that is thrown away afterwards.
pub(crate) fn in_sandbox<T>(
    assembly: Assembly,
    act: impl AsyncFnOnce(&Runtime) -> Result<T>,
) -> Result<T> {
    let folder = tempfile::tempdir()?;
    with_store(assembly, Store::open(folder.path())?, act)
}
