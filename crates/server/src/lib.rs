//! The listener: health, metrics, the API, webhooks and the dashboard. `docs/openapi.yaml` describes each route.

mod alerts;
mod connections;
mod dashboard;
mod guard;
mod health;
mod messages;
mod problem;
mod rate;
mod request;
mod send;
#[cfg(feature = "telegram")]
mod telegram;
pub mod views;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{get, post};
use lanegate_alerts::Source;
use lanegate_runtime::Handle;
use lanegate_util::Millis;
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::health::StoreCheck;
pub use self::messages::ApiChats;
use self::problem::Problem;
use self::rate::Rates;

pub struct HttpSettings {
    pub listen: SocketAddr,
    pub token: String,
    pub requests_per_second: u32,
}

/// All that the config lets in.
#[derive(Default)]
pub struct Endpoints {
    pub http: Option<HttpSettings>,
    pub alerts: BTreeMap<String, Source>,
    /// By account.
    #[cfg(feature = "telegram")]
    pub telegram: BTreeMap<String, Arc<lanegate_telegram::Webhook>>,
}

/// What the routes share.
struct App {
    gateway: Handle,
    endpoints: RwLock<Arc<Endpoints>>,
    rates: Rates,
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
}

fn routes(app: Arc<App>) -> Router {
    let behind_token = Router::new()
        .route("/metrics", get(health::metrics))
        .route("/openapi.json", get(dashboard::openapi))
        .route("/v1/messages", post(messages::post))
        .route("/v1/chats/{chat_id}/sends", get(messages::sends))
        .route("/v1/send", post(send::post))
        .route("/dashboard/state", get(dashboard::state))
        .route("/dashboard/messages/{inbox_id}", get(dashboard::message))
        .route(
            "/dashboard/pairing/{platform}/{request_id}/approve",
            post(dashboard::approve),
        )
        .route("/dashboard/outbox/{id}/retry", post(dashboard::retry))
        .route("/dashboard/outbox/{id}/drop", post(dashboard::drop_send))
        .route_layer(from_fn_with_state(app.clone(), guard::require_token));
    let with_own_proof = Router::new().route("/alerts/{name}", post(alerts::post));
    #[cfg(feature = "telegram")]
    let with_own_proof = with_own_proof
        .route("/telegram", post(telegram::post))
        .route("/telegram/{account}", post(telegram::post));

    Router::new()
        .route("/healthz", get(health::healthz))
        .merge(dashboard::page())
        .merge(behind_token)
        .merge(with_own_proof)
        .fallback(async || {
            Problem::not_found("there is no such route; GET /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || Problem::wrong_method())
        .layer(map_response(guard::with_safe_headers))
        .with_state(app)
}

/// Bound before anything else starts, so that a port in use is a plain error.
pub struct Listener {
    socket: std::net::TcpListener,
    endpoints: Endpoints,
}

/// Dropping it cuts every connection.
pub struct Server {
    app: Arc<App>,
    accepting: AbortOnDropHandle<()>,
}

impl Listener {
    pub fn bind(endpoints: Endpoints) -> io::Result<Option<Self>> {
        let Some(address) = endpoints.http.as_ref().map(|http| http.listen) else {
            return Ok(None);
        };
        match std::net::TcpListener::bind(address) {
            Ok(socket) => Ok(Some(Self { socket, endpoints })),
            Err(error) => Err(io::Error::other(format!(
                "cannot listen on {address}: {error}. Free it, or change http.listen"
            ))),
        }
    }

    pub fn serve(self, gateway: Handle) -> io::Result<Server> {
        self.socket.set_nonblocking(true)?;
        let socket = tokio::net::TcpListener::from_std(self.socket)?;
        tracing::info!("listening on http://{}", socket.local_addr()?);
        let app = Arc::new(App {
            gateway,
            endpoints: RwLock::new(Arc::new(self.endpoints)),
            rates: Rates::default(),
            store_check: StoreCheck::default(),
            waiting: Semaphore::new(connections::MAX_CONNECTIONS / 2),
            closing: CancellationToken::new(),
            started_at: Millis::now(),
        });
        let accepting = tokio::spawn(connections::accept(
            socket,
            routes(app.clone()),
            app.closing.clone(),
        ));
        Ok(Server {
            app,
            accepting: AbortOnDropHandle::new(accepting),
        })
    }
}

impl Server {
    /// Telegram's webhooks belong to adapters, which a reload does not replace.
    pub fn reconfigure(&self, endpoints: Endpoints) {
        #[cfg(feature = "telegram")]
        let endpoints = Endpoints {
            telegram: self.app.endpoints().telegram.clone(),
            ..endpoints
        };
        *self.app.endpoints.write() = Arc::new(endpoints);
    }

    /// Lets the requests under way have their answers.
    pub async fn close(self) {
        self.app.closing.cancel();
        drop(self.accepting.await);
    }
}
