//! The server's end of a WebSocket, which a test can write to and break.

use axum::extract::ws::{CloseFrame, Message, WebSocket};
use serde_json::Value;
use tokio::sync::mpsc;

/// How a socket ends.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Cut {
    /// Without a word, as when the network fails.
    Abrupt,
    /// It stays open and passes nothing, as when a router has forgotten it.
    HalfOpen,
    /// With a close frame that has no code.
    Bare,
    /// With this close code.
    Code(u16),
}

#[derive(Clone)]
pub(crate) struct Line(mpsc::UnboundedSender<Result<String, Cut>>);

impl Line {
    pub(crate) fn send(&self, frame: impl ToString) {
        let _ = self.0.send(Ok(frame.to_string()));
    }

    pub(crate) fn cut(&self, how: Cut) {
        let _ = self.0.send(Err(how));
    }
}

/// Calls `hear` with `None` at first, and then with each frame, until either end closes.
pub(crate) async fn converse(mut socket: WebSocket, mut hear: impl FnMut(&Line, Option<Value>)) {
    let (sender, mut outgoing) = mpsc::unbounded_channel();
    let line = Line(sender);
    hear(&line, None);
    let last_word = loop {
        tokio::select! {
            Some(next) = outgoing.recv() => match next {
                Ok(text) => drop(socket.send(Message::text(text)).await),
                Err(Cut::Abrupt) => return,
                Err(Cut::HalfOpen) => std::future::pending().await,
                Err(Cut::Bare) => break None,
                Err(Cut::Code(code)) => break Some(CloseFrame { code, reason: "".into() }),
            },
            frame = socket.recv() => match frame {
                Some(Ok(Message::Text(text))) => hear(&line, Some(serde_json::from_str(&text).expect("a frame of JSON"))),
                Some(Ok(_)) => {}
                _ => return,
            },
        }
    };
    let _ = socket.send(Message::Close(last_word)).await;
    while let Some(Ok(_)) = socket.recv().await {}
}
