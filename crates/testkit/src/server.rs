//! What the stand-ins share.

use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

const PATIENCE: Duration = Duration::from_secs(20);

/// Listens on a free loopback port until it is dropped.
pub(crate) struct Server {
    pub(crate) url: String,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    pub(crate) async fn start(routes: axum::Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free loopback port");
        let url = format!("http://{}", listener.local_addr().expect("the listener's address"));
        let task = tokio::spawn(async { axum::serve(listener, routes).await.expect("the server runs") });
        Self { url, _task: AbortOnDropHandle::new(task) }
    }
}

pub(crate) async fn patiently<T>(what: &str, wait: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("waited {PATIENCE:?} for {what}"))
}

/// The first value that `find` gives, tried on each change of `state`.
pub(crate) async fn when<S, T>(state: &watch::Sender<S>, mut find: impl FnMut(&S) -> Option<T>) -> T {
    let mut changes = state.subscribe();
    loop {
        if let Some(found) = find(&changes.borrow_and_update()) {
            return found;
        }
        changes.changed().await.expect("the sender is borrowed");
    }
}

pub(crate) fn change<S, T>(state: &watch::Sender<S>, edit: impl FnOnce(&mut S) -> T) -> T {
    let mut result = None;
    state.send_modify(|state| result = Some(edit(state)));
    result.expect("the edit has run")
}
