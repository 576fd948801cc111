//! The gateway's HTTP listener: health, metrics, the API, webhooks, alerts and the dashboard.
//!
//! [`Listener::bind`] opens the sockets, and [`Listener::serve`] starts to answer on them.
//! `docs/openapi.yaml` describes each route.

mod alerts;
mod connections;
mod dashboard;
mod files;
mod guard;
mod health;
mod messages;
mod platforms;
mod problem;
mod rate;
mod request;
mod send;
pub mod views;

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{get, post};
use lanegate_alerts::Source;
use lanegate_core::InboxId;
use lanegate_runtime::Handle;
use lanegate_store::{Explanation, Filter, StoreError};
use lanegate_util::Millis;
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::health::StoreCheck;
pub use self::messages::ApiChats;
use self::problem::Problem;
use self::rate::RateLimits;

/// The `[http]` table of the config.
pub struct HttpSettings {
    pub listen: SocketAddr,
    pub token: String,
    pub requests_per_second: u32,
}

/// Everything that the config has the listener serve.
#[derive(Default)]
pub struct Endpoints {
    pub http: Option<HttpSettings>,
    /// The address of the listener that serves only webhooks and alerts.
    pub public_listen: Option<SocketAddr>,
    /// The sources of alerts, by name.
    pub alerts: BTreeMap<String, Source>,
    /// The platforms whose webhooks are served at `/NAME` too.
    pub short_paths: Vec<&'static str>,
}

/// What the routes share.
struct App {
    gateway: Handle,
    endpoints: RwLock<Arc<Endpoints>>,
    rate_limits: RateLimits,
    store_check: StoreCheck,
    /// One permit for each request that waits for an answer.
    waiting: Semaphore,
    closing: CancellationToken,
    started_at: Millis,
}

type Shared = State<Arc<App>>;

impl App {
    fn endpoints(&self) -> Arc<Endpoints> {
        self.endpoints.read().clone()
    }

    /// What became of one message, if the store still has it.
    async fn explain(&self, id: InboxId) -> Result<Option<Explanation>, StoreError> {
        let filter = Filter {
            inbox_id: Some(id),
            ..Filter::default()
        };
        let found = self.gateway.store().explain(filter, 1).await?;
        Ok(found.into_iter().next())
    }
}

/// The routes that need no token, because each request has its own signature or secret.
fn webhook_and_alert_routes(app: &App) -> Router<Arc<App>> {
    platforms::routes(&app.endpoints().short_paths).route("/alerts/{name}", post(alerts::post))
}

fn public_routes(app: Arc<App>) -> Router {
    let routes = webhook_and_alert_routes(&app)
        .fallback(async || Problem::not_found("this address serves only webhooks and alerts"));
    finish(routes, app)
}

fn all_routes(app: Arc<App>) -> Router {
    let behind_token = Router::new()
        .route("/metrics", get(health::metrics))
        .route("/openapi.json", get(files::openapi))
        .route("/v1/messages", post(messages::post))
        .route("/v1/chats/{chat_id}/sends", get(messages::sends))
        .route("/v1/send", post(send::post))
        .nest("/dashboard", dashboard::routes())
        .route_layer(from_fn_with_state(app.clone(), guard::require_token));
    let routes = Router::new()
        .route("/healthz", get(health::healthz))
        .merge(files::page())
        .merge(behind_token)
        .merge(webhook_and_alert_routes(&app))
        .fallback(async || {
            Problem::not_found("there is no such route; GET /openapi.json lists them")
        });
    finish(routes, app)
}

fn finish(routes: Router<Arc<App>>, app: Arc<App>) -> Router {
    routes
        .method_not_allowed_fallback(async || Problem::wrong_method())
        .layer(map_response(guard::with_safe_headers))
        .with_state(app)
}

/// The sockets. They are bound before anything else starts, so that a port in use is a plain error.
pub struct Listener {
    main: Option<TcpListener>,
    public: Option<TcpListener>,
    endpoints: Endpoints,
}

/// A listener that is serving. Dropping it closes every connection at once.
pub struct Server {
    app: Arc<App>,
    accepting: JoinSet<()>,
    public_address: Option<SocketAddr>,
}

impl Listener {
    /// Returns `None` if the config has no address to listen on.
    pub fn bind(endpoints: Endpoints) -> io::Result<Option<Self>> {
        let main_address = endpoints.http.as_ref().map(|http| http.listen);
        let main = bind(main_address, "http.listen")?;
        let public = bind(endpoints.public_listen, "http.public_listen")?;
        if main.is_none() && public.is_none() {
            return Ok(None);
        }
        Ok(Some(Self {
            main,
            public,
            endpoints,
        }))
    }

    /// Starts to accept connections.
    pub fn serve(self, gateway: Handle) -> io::Result<Server> {
        let app = Arc::new(App {
            gateway,
            endpoints: RwLock::new(Arc::new(self.endpoints)),
            rate_limits: RateLimits::default(),
            store_check: StoreCheck::default(),
            waiting: Semaphore::new(messages::MAX_WAITING),
            closing: CancellationToken::new(),
            started_at: Millis::now(),
        });
        let mut server = Server {
            app: app.clone(),
            accepting: JoinSet::new(),
            public_address: None,
        };
        if let Some(socket) = self.main {
            let routes = all_routes(app.clone());
            let address = server.accept_on(socket, routes, connections::MAX_CONNECTIONS)?;
            tracing::info!("listening on http://{address}");
        }
        if let Some(socket) = self.public {
            let routes = public_routes(app);
            let address = server.accept_on(socket, routes, connections::MAX_PUBLIC_CONNECTIONS)?;
            tracing::info!("taking webhooks and alerts on http://{address}");
            server.public_address = Some(address);
        }
        Ok(server)
    }
}

fn bind(address: Option<SocketAddr>, key: &str) -> io::Result<Option<TcpListener>> {
    let Some(address) = address else {
        return Ok(None);
    };
    match TcpListener::bind(address) {
        Ok(socket) => Ok(Some(socket)),
        Err(error) => Err(io::Error::other(format!(
            "cannot listen on {address}: {error}. Free it, or change {key}"
        ))),
    }
}

impl Server {
    fn accept_on(
        &mut self,
        socket: TcpListener,
        routes: Router,
        max_connections: usize,
    ) -> io::Result<SocketAddr> {
        let address = socket.local_addr()?;
        socket.set_nonblocking(true)?;
        let socket = tokio::net::TcpListener::from_std(socket)?;
        let closing = self.app.closing.clone();
        self.accepting.spawn(connections::accept(
            socket,
            routes,
            max_connections,
            closing,
        ));
        Ok(address)
    }

    /// The address of `http.public_listen`, with the real port if the config says 0.
    pub fn public_address(&self) -> Option<SocketAddr> {
        self.public_address
    }

    /// Applies a reloaded config. The addresses do not change.
    pub fn reconfigure(&self, endpoints: Endpoints) {
        *self.app.endpoints.write() = Arc::new(endpoints);
    }

    /// Stops accepting connections, and lets the requests under way finish.
    pub async fn close(mut self) {
        self.app.closing.cancel();
        while self.accepting.join_next().await.is_some() {}
    }
}
