//! A TCP proxy between one client and PostgreSQL, which a test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::Postgres;

/// The proxy. A client connects to [`Cable::url`] instead of the server's own address.
pub struct Cable {
    port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    is_cut: AtomicBool,
    loses_a_commit: AtomicBool,
    sockets: Mutex<Vec<TcpStream>>,
}

impl Cable {
    pub fn to(server: &Postgres) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server_port = server.port();
        let state = Arc::<State>::default();
        let shared = Arc::downgrade(&state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(state) = shared.upgrade() else {
                    return;
                };
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else {
                    continue;
                };
                if state.is_cut.load(SeqCst) {
                    continue;
                }
                state
                    .sockets
                    .lock()
                    .unwrap()
                    .push(client.try_clone().unwrap());
                pump(&client, &server, None);
                pump(&server, &client, Some(state));
            }
        });
        Self { port, state }
    }

    pub fn url(&self) -> String {
        crate::postgres::url(self.port)
    }

    /// Ends every connection, and lets no other through until [`Cable::reconnect`] is called.
    pub fn cut(&self) {
        self.state.is_cut.store(true, SeqCst);
        for socket in self.state.sockets.lock().unwrap().drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    /// Lets connections through again.
    pub fn reconnect(&self) {
        self.state.is_cut.store(false, SeqCst);
    }

    /// The next commit takes effect, and its connection ends before the client hears so.
    pub fn lose_a_commits_answer(&self) {
        self.state.loses_a_commit.store(true, SeqCst);
    }

    pub fn is_waiting_for_a_commit(&self) -> bool {
        self.state.loses_a_commit.load(SeqCst)
    }
}

/// Copies one direction of a connection, on a thread. `state` is given for the direction from the
/// server, where a commit's answer can be lost.
fn pump(from: &TcpStream, to: &TcpStream, state: Option<Arc<State>>) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    let _ = to.set_nodelay(true);
    thread::spawn(move || {
        let mut buffer = [0; 16384];
        while let Ok(size @ 1..) = from.read(&mut buffer) {
            let bytes = &buffer[..size];
            let is_lost = |state: &Arc<State>| {
                bytes.windows(7).any(|tag| tag == b"COMMIT\0")
                    && state.loses_a_commit.swap(false, SeqCst)
            };
            if state.as_ref().is_some_and(is_lost) || to.write_all(bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
