//! Leases, fences and placement.
//!
//! Each store stands for a node. A test ends a lease by editing its row, instead of waiting.

use lanegate_core::{Account, FinalizeReason, Health};

use super::*;

async fn node(server: &Postgres) -> Store {
    let store = connect(&server.url()).unwrap();
    store.join("test".into()).await.unwrap();
    store
}

/// Ends a node's lease, and reassigns its work. No node counts as dead within one lease of the
/// database's start, so the store that does this has a lease of zero.
async fn take_over_from(dead: &Store, server: &Postgres) {
    server.sql(&format!(
        "UPDATE nodes SET expires_at = 0 WHERE id = {}",
        dead.node().unwrap()
    ));
    let address = Address::parse(&server.url()).unwrap();
    let other = Store::connect(&address, std::time::Duration::ZERO).unwrap();
    other.take_over(Vec::new()).await.unwrap();
}

fn telegram() -> Vec<Account> {
    vec![Platform::TELEGRAM.into()]
}

#[tokio::test]
async fn chats_spread_over_the_nodes_and_each_stays_with_its_own() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let nodes = [
        node(&server).await,
        node(&server).await,
        node(&server).await,
    ];
    accept(
        &nodes[0],
        &[("a", "1", "a"), ("b", "1", "b"), ("c", "1", "c")],
    )
    .await;
    accept(
        &nodes[1],
        &[("c", "2", "c"), ("a", "2", "a"), ("b", "2", "b")],
    )
    .await;
    for node in &nodes {
        let batch = pending(node).await;
        assert!(
            matches!(texts(&batch)[..], [first, second] if first == second),
            "{:?}",
            texts(&batch)
        );
    }
}

#[tokio::test]
async fn a_dead_nodes_work_moves_in_order_and_it_can_commit_nothing() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let frozen = node(&server).await;
    frozen.take_over(telegram()).await.unwrap();
    accept(&frozen, &[("1", "1", "first"), ("1", "2", "second")]).await;
    let successor = node(&server).await;
    successor.take_over(telegram()).await.unwrap();
    assert_eq!(
        successor.beat(Vec::new()).await.unwrap().holdings[0].node,
        frozen.node().unwrap()
    );
    // Its feed is past the numbers that it is about to inherit.
    let mut feed = successor.feed(Scope::gateway());
    accept(&successor, &[("2", "1", "own")]).await;
    assert_eq!(texts(&feed.next(10).await.unwrap().messages), ["own"]);

    take_over_from(&frozen, &server).await;
    successor.take_over(telegram()).await.unwrap();
    accept(&successor, &[("1", "3", "third")]).await;
    let batch = feed.next(10).await.unwrap().messages;
    assert_eq!(texts(&batch), ["first", "second", "third"]);
    let crashes: Vec<_> = batch
        .iter()
        .map(|pending| pending.crash_record.crashes)
        .collect();
    assert_eq!(crashes, [1, 1, 0]);
    assert_eq!(
        successor.beat(Vec::new()).await.unwrap().holdings[0].node,
        successor.node().unwrap()
    );

    assert!(matches!(
        frozen.commit(Arc::new(reply(1, "1", "stale"))).await,
        Err(StoreError::Fenced)
    ));
    assert!(matches!(
        frozen.accept(intake(&[("1", "4", "late")])).await,
        Err(StoreError::Fenced)
    ));
    assert!(matches!(
        frozen.beat(Vec::new()).await,
        Err(StoreError::Fenced)
    ));
    assert!(commit(&successor, reply(1, "1", "fresh")).await);
    let chat = chat("1");
    assert!(frozen.next_send(chat.clone()).await.unwrap().is_none());
    assert_eq!(
        successor.next_send(chat).await.unwrap().unwrap().row.text,
        "fresh"
    );
}

#[tokio::test]
async fn a_node_that_joins_again_takes_back_only_its_own_crash() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let frozen = node(&server).await;
    accept(&frozen, &[("1", "1", "innocent")]).await;
    let dead = node(&server).await;
    take_over_from(&frozen, &server).await;
    take_over_from(&dead, &server).await;
    let crashes = || server.sql("SELECT crashes FROM inbox");
    assert_eq!(crashes(), "2");

    let _restarted = node(&server).await;
    assert_eq!(crashes(), "2");
    frozen.join("test".into()).await.unwrap();
    assert_eq!(crashes(), "1");
}

#[tokio::test]
async fn a_draining_node_keeps_only_the_chats_that_it_has_begun() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let old = node(&server).await;
    accept(&old, &[("done", "1", "x"), ("busy", "1", "begun")]).await;
    commit(&old, reply(1, "done", "x")).await;
    let new = node(&server).await;
    old.begin_drain().await.unwrap();
    accept(&old, &[("done", "2", "moved"), ("busy", "2", "behind")]).await;
    assert_eq!(texts(&pending(&new).await), ["moved"]);

    old.leave().await.unwrap();
    let batch = pending(&new).await;
    assert_eq!(texts(&batch), ["moved", "begun", "behind"]);
    assert!(
        batch
            .iter()
            .all(|pending| pending.crash_record.crashes == 0)
    );
}

#[tokio::test]
async fn of_nodes_that_stop_together_one_is_the_last() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let nodes = [
        node(&server).await,
        node(&server).await,
        node(&server).await,
    ];
    let first_start = nodes[0].nodes().await.unwrap()[0].joined_at;
    let (a, b, c) = tokio::join!(
        nodes[0].begin_leaving(),
        nodes[1].begin_leaving(),
        nodes[2].begin_leaving()
    );
    let last_ones: Vec<_> = [a, b, c].into_iter().filter_map(Result::unwrap).collect();
    assert_eq!(last_ones, [first_start]);
}

#[tokio::test]
async fn nodes_that_race_lose_no_increment_and_end_a_session_once() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let a = node(&server).await;
    let b = node(&server).await;
    let count = async |store: &Store| {
        for _ in 0..30 {
            store
                .increment_state("p".into(), "n".into(), 1, None, None)
                .await
                .unwrap();
        }
    };
    tokio::join!(count(&a), count(&b));
    assert_eq!(
        a.state("p".into(), "n".into()).await.unwrap().as_deref(),
        Some("60")
    );

    let session = new_session(SessionKey::new("1"), source("1"));
    a.start_session(session.clone(), Vec::new()).await.unwrap();
    let expiry = || {
        let ending = Ending {
            key: session.key.clone(),
            reason: FinalizeReason::SessionExpired,
            next: None,
            only: Some(session.id.clone()),
        };
        Commit {
            finish: None,
            ending: Some(ending),
            ..reply(1, "1", "goodbye")
        }
    };
    let (by_a, by_b) = tokio::join!(commit(&a, expiry()), commit(&b, expiry()));
    assert_ne!(by_a, by_b);
    assert_eq!(a.undelivered(10).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_node_reports_its_chats_lanes_and_health() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let store = node(&server).await;
    store.take_over(telegram()).await.unwrap();
    accept(&store, &[("1", "1", "a"), ("1", "2", "b")]).await;
    assert!(store.is_running(Scope::gateway()).await.unwrap());
    assert_eq!(store.own_chats(vec![chat("1")]).await.unwrap(), [chat("1")]);
    let first = InboxId::new(1);
    assert_eq!(
        store.busy_lanes(10).await.unwrap(),
        [BusyLane {
            key: SessionKey::new("1"),
            first,
            behind: 1,
            is_asking: false
        }]
    );
    assert!(
        !store
            .was_taken_from(store.node().unwrap(), first)
            .await
            .unwrap()
    );

    let health = Some(Health::Degraded("no network".into()));
    let beat = store.beat(vec![(Platform::TELEGRAM.into(), health.clone())]);
    assert_eq!(beat.await.unwrap().holdings[0].health, health);
    store.release_accounts(telegram()).await.unwrap();
    assert!(store.beat(Vec::new()).await.unwrap().holdings.is_empty());
}

#[tokio::test]
async fn a_prompt_is_reported_once_delivered_and_its_rest_can_be_withdrawn() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let store = node(&server).await;
    accept(&store, &[("1", "1", "a")]).await;
    let asker = InboxId::new(1);
    for request_id in ["delivered", "withdrawn"] {
        let mut prompt = reply(1, "1", "May I?");
        prompt.finish = None;
        prompt.sends[0].parts[0].extras.prompt = Some(PromptPart {
            request_id: request_id.into(),
            is_last: true,
            is_stored: false,
        });
        commit(&store, prompt).await;
    }
    let row = store.undelivered(1).await.unwrap().remove(0);
    store
        .record_attempt(&row, Attempt::Sent { receipt: None })
        .await
        .unwrap();
    let deliveries = store
        .prompt_deliveries(vec![
            (asker, "delivered".into()),
            (asker, "withdrawn".into()),
        ])
        .await
        .unwrap();
    assert!(matches!(&deliveries[..], [(id, PromptDelivery::Sent(_))] if id == "delivered"));

    let is_asking = async || store.explain(Filter::default(), 1).await.unwrap()[0].is_asking;
    store.note_asking(asker).await.unwrap();
    assert!(is_asking().await);
    store.withdraw_prompt(asker, "withdrawn".into());
    store.flush().await.unwrap();
    assert!(!is_asking().await);
    assert!(store.undelivered(1).await.unwrap().is_empty());
}
