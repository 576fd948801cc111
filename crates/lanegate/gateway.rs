//! The builder that a program starts from.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use lanegate_adapter::connector::Connector;
use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::assemble;
use lanegate_assembly::running::Prepared;
use lanegate_core::{Adapter, Agent, BoxError, Plugin};
use lanegate_pipeline::{Admitted, Request, Response, SlotService};
use tokio::task::spawn_blocking;
use tower::{Layer, Service};

use crate::{Error, Running, platforms};

/// Builds a gateway. Add your plugins, platforms, layers or agent, and then call
/// [`main`](Self::main) or [`start`](Self::start). Everything else comes from the config file.
#[derive(Clone)]
#[must_use]
pub struct Gateway {
    pub(crate) extensions: Extensions,
}

impl Default for Gateway {
    fn default() -> Self {
        Self::new()
    }
}

impl Gateway {
    /// The gateway that the `lanegate` binary runs, with the built-in platforms.
    pub fn new() -> Self {
        platforms::add_to(Self {
            extensions: Extensions::default(),
        })
    }

    /// Adds a plugin. Plugins run in every profile, in the order added, unless the config has
    /// `plugins.enabled`.
    pub fn plugin(mut self, plugin: impl Plugin) -> Self {
        self.extensions.plugins.push(Arc::new(plugin));
        self
    }

    /// Adds a platform whose accounts are set up in the config, under `[NAME]`. It replaces an
    /// earlier connector of the same name, built-in or not. See [`connector`](crate::connector).
    pub fn connector(mut self, connector: impl Connector) -> Self {
        self.extensions.connectors.add(connector);
        self
    }

    /// Adds one account that your program has set up itself. Its access is set under
    /// `[adapters.PLATFORM]`. Without that table, it admits nobody.
    pub fn adapter(mut self, adapter: impl Adapter) -> Self {
        self.extensions.adapters.push(Arc::new(adapter));
        self
    }

    /// Answers with `agent` in every profile, instead of the configured model.
    pub fn agent(mut self, agent: impl Agent) -> Self {
        self.extensions.agent = Some(Arc::new(agent));
        self
    }

    /// Adds a layer that runs after `pre_gateway_dispatch`, and before access is checked. It sees
    /// messages from strangers, and all commands except `/stop`.
    ///
    /// The first layer added is outermost. Each message waits for the layer to be ready inside its
    /// own future, so tower's limits and timeouts work here. An error fails only that message, and
    /// its chat is notified.
    pub fn layer_after_pre_dispatch<L>(mut self, layer: L) -> Self
    where
        L: Layer<SlotService<Request>> + Send + Sync + 'static,
        L::Service:
            Service<Request, Response = Response, Error: Into<BoxError>, Future: Send + 'static>,
        L::Service: Clone + Send + Sync + 'static,
    {
        self.extensions.slots.after_pre_dispatch.push(layer);
        self
    }

    /// Adds a layer around `post_gateway_admission` and the agent. The messages of one session
    /// reach it one at a time, after their files have been fetched. It sees no commands.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use lanegate::Gateway;
    /// use tower::limit::ConcurrencyLimitLayer;
    /// use tower::timeout::TimeoutLayer;
    ///
    /// let gateway = Gateway::new()
    ///     .layer_after_lane(ConcurrencyLimitLayer::new(4))
    ///     .layer_after_lane(TimeoutLayer::new(Duration::from_secs(90)));
    /// ```
    pub fn layer_after_lane<L>(mut self, layer: L) -> Self
    where
        L: Layer<SlotService<Admitted>> + Send + Sync + 'static,
        L::Service:
            Service<Admitted, Response = Response, Error: Into<BoxError>, Future: Send + 'static>,
        L::Service: Clone + Send + Sync + 'static,
    {
        self.extensions.slots.after_lane.push(layer);
        self
    }

    /// Runs the command line. Call it from a plain `fn main`: it starts its own tokio runtime and
    /// logger.
    pub fn main(self) -> ExitCode {
        self.main_from(std::env::args_os())
    }

    /// Like [`main`](Self::main), with other arguments. The first is the program's name.
    pub fn main_from(self, args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
        lanegate_cli::main(self.extensions, args.into_iter().map(Into::into).collect())
    }

    /// Starts the gateway on your tokio runtime, as `lanegate --home HOME run` would. It installs
    /// no logger and no signal handler.
    ///
    /// ```no_run
    /// # async fn serve() -> Result<(), lanegate::BoxError> {
    /// let running = lanegate::Gateway::new().start("/srv/bot").await?;
    /// tokio::select! {
    ///     error = running.failed() => eprintln!("{error}"),
    ///     _ = tokio::signal::ctrl_c() => {}
    /// }
    /// Ok(running.shutdown().await?)
    /// # }
    /// ```
    pub async fn start(self, home: impl Into<PathBuf>) -> Result<Running, Error> {
        let home = home.into();
        let start = async {
            // Reading the config and the plugins' folders blocks.
            let prepare = move || Prepared::gateway(assemble(self.extensions, &home)?, &home);
            let prepared = spawn_blocking(prepare)
                .await
                .map_err(std::io::Error::other)??;
            prepared.start().await
        };
        start.await.map(Running).map_err(Error)
    }
}
