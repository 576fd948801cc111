//! The store's tests, and the helpers that they share.

mod browse;
#[cfg(feature = "postgres")]
mod cluster;
mod drafts;
mod files;
mod messages;
mod outbox;
mod pairing;
#[cfg(feature = "postgres")]
mod postgres;
mod records;
mod send_order;
mod sessions;
mod state;
mod tail;
mod turns;

use std::any::Any;
use std::sync::Arc;

use lanegate_core::{
    ChatType, Chunk, Inbound, InboxId, Outcome, Platform, Route, SendKind, SessionKey,
    SessionSource,
};
#[cfg(feature = "postgres")]
use lanegate_test_support::Postgres;
use tempfile::TempDir;

use crate::*;

fn fresh() -> (Store, TempDir) {
    let home = TempDir::new().unwrap();
    (Store::open(home.path()).unwrap(), home)
}

/// A new store on SQLite and then one on PostgreSQL, each with the folder or server that must
/// outlive it. The output of a failing test says which of the two it had reached.
pub(crate) fn back_ends() -> impl Iterator<Item = (Store, Box<dyn Any>)> {
    let openers = [
        on_sqlite,
        #[cfg(feature = "postgres")]
        on_postgres,
    ];
    openers.into_iter().filter_map(|open| open())
}

fn on_sqlite() -> Option<(Store, Box<dyn Any>)> {
    let (store, home) = fresh();
    Some((store, Box::new(home)))
}

/// `None` if PostgreSQL is not installed.
#[cfg(feature = "postgres")]
fn on_postgres() -> Option<(Store, Box<dyn Any>)> {
    let server = Postgres::start()?;
    println!("now on PostgreSQL");
    let store = connect(&server.url()).unwrap();
    Some((store, Box::new(server)))
}

#[cfg(feature = "postgres")]
fn connect(url: &str) -> Result<Store> {
    Store::connect(
        &Address::parse(url).unwrap(),
        std::time::Duration::from_secs(60),
    )
}

fn chat(id: &str) -> Chat {
    Chat {
        account: Platform::TELEGRAM.into(),
        id: id.into(),
    }
}

fn source(chat: &str) -> SessionSource {
    SessionSource::new(Platform::TELEGRAM, ChatType::Dm, chat).with_user(chat)
}

/// Messages as `(chat, message id, text)`. The chat is the lane.
fn intake(messages: &[(&str, &str, &str)]) -> Intake {
    let arrival = |&(chat, id, text): &(&str, &str, &str)| Arrival {
        message: Inbound::new(source(chat), id, text),
        lane: SessionKey::new(chat),
        is_command: text.starts_with('/'),
        addressed: true,
        internal: false,
    };
    Intake {
        arrivals: messages.iter().map(arrival).collect(),
        ..Intake::new(Platform::TELEGRAM.into())
    }
}

/// Accepts [`intake`]'s messages, and says how many were new.
async fn accept(store: &Store, messages: &[(&str, &str, &str)]) -> usize {
    store.accept(intake(messages)).await.unwrap()
}

/// A commit that finishes the message `id` with one reply.
fn reply(id: i64, chat: &str, text: &str) -> Commit {
    let id = InboxId::new(id);
    let route = Route::new(Platform::TELEGRAM, chat);
    Commit {
        finish: Some(Finish {
            has_journal: false,
            sender: None,
            id,
            outcome: Outcome::Replied,
            excerpt: None,
            steps: Vec::new(),
            merged: Vec::new(),
        }),
        sends: vec![Send {
            inbox_id: Some(id),
            ..Send::new(route, SendKind::Reply, vec![Part::from(&Chunk::new(text))])
        }],
        ..Commit::default()
    }
}

async fn commit(store: &Store, commit: Commit) -> bool {
    store.commit(Arc::new(commit)).await.unwrap()
}

async fn pending(store: &Store) -> Vec<Pending> {
    store
        .feed(Scope::gateway())
        .next(100)
        .await
        .unwrap()
        .messages
}

fn texts(batch: &[Pending]) -> Vec<&str> {
    batch.iter().map(|pending| pending.message.text()).collect()
}
