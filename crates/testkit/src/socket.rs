//! The server's end of a WebSocket, which a test can write to and break.

use axum::extract::ws::{CloseFrame, Message, WebSocket};
use serde_json::Value;
use tokio::sync::mpsc;

/// How a socket ends.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Cut {
    /// The connection closes without a close frame, as when the network fails.
    Abrupt,
    /// The connection stays open but carries nothing, as when a router has dropped it.
    HalfOpen,
    /// The server sends a close frame that has no code.
    Bare,
    /// The server sends a close frame with this code.
    Code(u16),
}

/// A handle to one open socket. Once the socket has ended, its methods do nothing.
#[derive(Clone)]
pub(crate) struct Socket(mpsc::UnboundedSender<Command>);

enum Command {
    Send(String),
    Cut(Cut),
}

impl Socket {
    pub(crate) fn send(&self, frame: impl ToString) {
        let _ = self.0.send(Command::Send(frame.to_string()));
    }

    pub(crate) fn cut(&self, how: Cut) {
        let _ = self.0.send(Command::Cut(how));
    }
}

/// What happens on a socket.
pub(crate) enum SocketEvent {
    Opened,
    Frame(Value),
}

/// Passes each event of a socket to `handle`, until either end closes it.
pub(crate) async fn serve(mut stream: WebSocket, mut handle: impl FnMut(&Socket, SocketEvent)) {
    let (sender, mut commands) = mpsc::unbounded_channel();
    let socket = Socket(sender);
    handle(&socket, SocketEvent::Opened);
    loop {
        tokio::select! {
            Some(command) = commands.recv() => match command {
                Command::Send(text) => {
                    let _ = stream.send(Message::text(text)).await;
                }
                Command::Cut(how) => return end(stream, how).await,
            },
            message = stream.recv() => match message {
                Some(Ok(Message::Text(text))) => {
                    let frame = serde_json::from_str(&text).expect("a frame of JSON");
                    handle(&socket, SocketEvent::Frame(frame));
                }
                Some(Ok(_)) => {}
                _ => return,
            },
        }
    }
}

async fn end(mut stream: WebSocket, how: Cut) {
    let close_frame = match how {
        Cut::Abrupt => return,
        Cut::HalfOpen => std::future::pending().await,
        Cut::Bare => None,
        Cut::Code(code) => Some(CloseFrame {
            code,
            reason: "".into(),
        }),
    };
    let _ = stream.send(Message::Close(close_frame)).await;
    // Closing the connection before the client does could lose the close frame.
    while let Some(Ok(_)) = stream.recv().await {}
}
