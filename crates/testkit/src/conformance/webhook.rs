//! The platform's side of a webhook.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use lanegate::connector::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use url::form_urlencoded;

use crate::server::{patiently, when};

const RETRY_GAP: Duration = Duration::from_millis(50);

/// Sends requests to the gateway's webhook as a platform does: in order, and again and again while
/// the gateway is down or answers with 429 or a server error.
///
/// Keep one in your [`StandIn`](super::StandIn), and return it from
/// [`webhook`](super::StandIn::webhook). Its clones share one queue.
#[derive(Clone)]
pub struct WebhookSender {
    queue: Arc<watch::Sender<Queue>>,
    _task: Arc<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct Queue {
    /// `None` while the gateway is down.
    address: Option<SocketAddr>,
    requests: VecDeque<Request>,
    last: Option<Request>,
}

impl WebhookSender {
    /// Makes a sender for the webhook at `path`, such as `/platforms/pager`. Call it inside a tokio
    /// runtime.
    pub fn new(path: &str) -> Self {
        let queue: Arc<watch::Sender<Queue>> = Arc::default();
        let task = tokio::spawn(keep_sending(path.to_owned(), queue.clone()));
        Self {
            queue,
            _task: Arc::new(AbortOnDropHandle::new(task)),
        }
    }

    /// Queues a request, and waits until the gateway has answered it. While the gateway is down, it
    /// returns at once.
    pub async fn send(&self, request: Request) {
        self.queue(request);
        let is_done = |queue: &Queue| queue.address.is_none() || queue.requests.is_empty();
        let done = when(&self.queue, |queue| is_done(queue).then_some(()));
        patiently("the webhook to answer", done).await;
    }

    /// Queues a request, and returns at once.
    pub fn queue(&self, request: Request) {
        self.queue.send_modify(|queue| {
            queue.last = Some(request.clone());
            queue.requests.push_back(request);
        });
    }

    /// Waits until the gateway has answered every request.
    #[doc(hidden)]
    pub async fn all_answered(&self) {
        let done = when(&self.queue, |queue| queue.requests.is_empty().then_some(()));
        patiently("the webhook to answer", done).await;
    }

    /// Sends the last request once more, for [`Trouble::Redelivery`](super::Trouble::Redelivery).
    pub async fn repeat_last(&self) {
        let last = self.queue.borrow().last.clone();
        self.send(last.expect("a request was sent before")).await;
    }

    /// Sets where the gateway listens, or `None` while it is down. The conformance suite does this
    /// itself.
    #[doc(hidden)]
    pub fn set_address(&self, address: Option<SocketAddr>) {
        self.queue.send_modify(|queue| queue.address = address);
    }
}

async fn keep_sending(path: String, queue: Arc<watch::Sender<Queue>>) {
    let next = |queue: &Queue| Some((queue.address?, queue.requests.front()?.clone()));
    loop {
        let (address, request) = when(&queue, next).await;
        match exchange(address, &path, &request).await {
            Ok(429 | 500..) | Err(_) => tokio::time::sleep(RETRY_GAP).await,
            Ok(status) => {
                if status != 200 {
                    eprintln!("the gateway has refused a request to {path} with {status}");
                }
                queue.send_modify(|queue| {
                    queue.requests.pop_front();
                });
            }
        }
    }
}

/// Sends one request on a connection of its own, and returns the status of the answer.
async fn exchange(address: SocketAddr, path: &str, request: &Request) -> io::Result<u16> {
    let method = if request.is_get() { "GET" } else { "POST" };
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(request.query_pairs())
        .finish();
    let mut head = format!("{method} {path}?{query} HTTP/1.1\r\nhost: {address}\r\n");
    for (name, value) in request.headers() {
        head += &format!("{name}: {value}\r\n");
    }
    let length = request.body().len();
    head += &format!("content-length: {length}\r\nconnection: close\r\n\r\n");

    let mut stream = TcpStream::connect(address).await?;
    stream
        .write_all(&[head.as_bytes(), request.body()].concat())
        .await?;
    let mut status_line = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut status_line).await?;
    let status_line = String::from_utf8_lossy(&status_line);
    let status = status_line.rsplit(' ').next().unwrap_or_default();
    status.parse().map_err(io::Error::other)
}
