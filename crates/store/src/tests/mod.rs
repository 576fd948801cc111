#[cfg(feature = "postgres")]
mod cluster;
mod drafts;
mod files;
mod messages;
mod pairing;
#[cfg(feature = "postgres")]
mod postgres;
mod records;
mod state;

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

/// The contract: each test that loops over this holds on SQLite and on PostgreSQL. A failing test's output says which.
fn back_ends() -> impl Iterator<Item = (Store, Box<dyn Any>)> {
    let (store, home) = fresh();
    let all = std::iter::once((store, Box::new(home) as Box<dyn Any>));
    #[cfg(feature = "postgres")]
    let all = all.chain(
        std::iter::once_with(Postgres::start)
            .flatten()
            .map(|server| {
                println!("now on PostgreSQL");
                (
                    connect(&server.url()).unwrap(),
                    Box::new(server) as Box<dyn Any>,
                )
            }),
    );
    all
}

#[cfg(feature = "postgres")]
fn connect(url: &str) -> Result<Store> {
    Store::connect(
        &Address::parse(url).unwrap(),
        std::time::Duration::from_secs(60),
    )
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

fn reply(id: i64, chat: &str, text: &str) -> Commit {
    let (id, route) = (InboxId::new(id), Route::new(Platform::TELEGRAM, chat));
    Commit {
        finish: Some(Finish {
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
    store.feed(Scope::gateway()).next(100).await.unwrap()
}

fn texts(batch: &[Pending]) -> Vec<&str> {
    batch.iter().map(|pending| pending.message.text()).collect()
}
