//! One client's way to the server, which a test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::Postgres;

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
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port());
        let (port, state) = (
            listener.local_addr().unwrap().port(),
            Arc::<State>::default(),
        );
        let shared = Arc::downgrade(&state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(state) = shared.upgrade() else {
                    return;
                };
                let Some(server) = TcpStream::connect(("127.0.0.1", target))
                    .ok()
                    .filter(|_| !state.is_cut.load(SeqCst))
                else {
                    continue;
                };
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

    /// Ends every connection, and lets no other through until it is mended.
    pub fn cut(&self) {
        self.state.is_cut.store(true, SeqCst);
        self.state
            .sockets
            .lock()
            .unwrap()
            .drain(..)
            .for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }

    pub fn mend(&self) {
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

/// With `state`, it carries the server's answers.
fn pump(from: &TcpStream, to: &TcpStream, state: Option<Arc<State>>) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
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
