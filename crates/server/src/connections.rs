//! Accepting connections, with a bound on their number and on how long a client can stall one.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::messages::MAX_WAIT;
use super::request::READ_DEADLINE;

/// Both listeners together, with the connections that they are turning away, stay under the usual
/// limit of 1,024 open files.
pub(crate) const MAX_CONNECTIONS: usize = 512;
pub(crate) const MAX_PUBLIC_CONNECTIONS: usize = 256;
const MAX_TURNED_AWAY: usize = 64;
const MAX_HEAD_BYTES: usize = 32 << 10;
/// After this time a connection takes no further request. That also ends one whose client has
/// stopped reading.
const MAX_AGE: Duration = Duration::from_secs(600);
const LINGER: Duration = Duration::from_secs(1);
const CLOSE_DEADLINE: Duration = Duration::from_secs(2);

pub(crate) async fn accept(
    listener: TcpListener,
    routes: Router,
    max_connections: usize,
    closing: CancellationToken,
) {
    let mut served = JoinSet::new();
    let mut turned_away = JoinSet::new();
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        while served.try_join_next().is_some() {}
        while turned_away.try_join_next().is_some() {}
        match accepted {
            Ok((stream, _)) if served.len() < max_connections => {
                served.spawn(serve(stream, routes.clone(), closing.clone()));
            }
            Ok((stream, _)) if turned_away.len() < MAX_TURNED_AWAY => {
                let reason = format!("{max_connections} connections are open already");
                turned_away.spawn(close(stream, Some((StatusCode::TOO_MANY_REQUESTS, reason))));
            }
            Ok(_) => {}
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(LINGER).await;
            }
        }
    }
    drop(listener);
    let _ = timeout(CLOSE_DEADLINE, served.join_all()).await;
}

async fn serve(mut stream: TcpStream, routes: Router, closing: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let ended = {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(READ_DEADLINE)
                .max_buf_size(MAX_HEAD_BYTES)
                .serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(routes))
        );
        tokio::select! {
            ended = &mut connection => ended,
            _ = timeout(MAX_AGE, closing.cancelled()) => {
                connection.as_mut().graceful_shutdown();
                timeout(MAX_WAIT + READ_DEADLINE * 2, connection).await.unwrap_or(Ok(()))
            }
        }
    };
    let refusal = match ended {
        Err(error) if error.is_timeout() => {
            let seconds = READ_DEADLINE.as_secs();
            let reason = format!("no complete request arrived in {seconds} s");
            Some((StatusCode::REQUEST_TIMEOUT, reason))
        }
        _ => None,
    };
    close(stream, refusal).await;
}

/// Sends any refusal, and then discards what the client still sends. Closing with unread bytes
/// would reset the connection, and the client would never see why it was refused.
async fn close(mut stream: TcpStream, refusal: Option<(StatusCode, String)>) {
    let finish = async {
        if let Some((status, reason)) = refusal {
            let body = serde_json::json!({ "error": reason }).to_string();
            let length = body.len();
            let response = format!(
                "HTTP/1.1 {status}\r\n\
                 content-type: application/json\r\n\
                 content-length: {length}\r\n\
                 connection: close\r\n\
                 \r\n\
                 {body}"
            );
            stream.write_all(response.as_bytes()).await?;
            stream.shutdown().await?;
        }
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, finish).await;
}
