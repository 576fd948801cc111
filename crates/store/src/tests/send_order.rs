//! Which send is next, and which sends are taken out of the queue.

use lanegate_core::Account;
use lanegate_util::Millis;

use super::*;

async fn enqueue(store: &Store, route: Route, kind: SendKind, count: usize) {
    let parts = vec![Part::from(&Chunk::new("text")); count];
    let sends = Commit {
        sends: vec![Send::new(route, kind, parts)],
        ..Commit::default()
    };
    assert!(commit(store, sends).await);
}

fn telegram(chat_id: &str) -> Route {
    Route::new(Platform::TELEGRAM, chat_id)
}

fn webhook(name: &str) -> Route {
    Route::new(Scope::gateway().webhook_account(), name)
}

async fn next(store: &Store, route: &Route) -> NextSend {
    store.next_send(route.into()).await.unwrap().unwrap()
}

async fn postpone(store: &Store, row: &OutboxRow) {
    let retry = Attempt::Retry {
        not_before: Millis::FOREVER,
        error: "down".into(),
        unconfirmed: false,
    };
    store.record_attempt(row, retry).await.unwrap();
}

async fn undelivered_ids(store: &Store) -> Vec<i64> {
    let rows = store.undelivered(100).await.unwrap();
    rows.iter().map(|row| row.id).collect()
}

#[tokio::test]
async fn a_chat_keeps_its_order_and_has_the_priority_of_its_most_urgent_row() {
    for (store, _guard) in back_ends() {
        let route = telegram("1");
        enqueue(&store, route.clone(), SendKind::Reply, 1).await;
        enqueue(&store, route.clone(), SendKind::Plugin, 1).await;
        enqueue(&store, telegram("2"), SendKind::Notice, 1).await;
        assert_eq!(next(&store, &route).await.priority, Priority::Bulk);
        enqueue(&store, route.clone(), SendKind::Notice, 1).await;
        assert_eq!(next(&store, &route).await.priority, Priority::Notice);
        accept(&store, &[("1", "1", "hi")]).await;
        commit(&store, reply(1, "1", "answer")).await;
        let NextSend { row, priority, .. } = next(&store, &route).await;
        assert_eq!((row.id, priority), (1, Priority::Answer));
    }
}

#[tokio::test]
async fn a_sweep_visits_each_chat_once_in_pages_and_skips_those_that_wait() {
    for (store, _guard) in back_ends() {
        let routes = [
            Route::new(Platform::SLACK, "9"),
            telegram("1"),
            telegram("2"),
            Route::new(Account::new(Platform::TELEGRAM, "second"), "0"),
            webhook("w"),
        ];
        for route in &routes {
            enqueue(&store, route.clone(), SendKind::Plugin, 3).await;
        }
        postpone(&store, &next(&store, &routes[1]).await.row).await;

        let mut pages = Vec::new();
        let mut after = None;
        for _ in 0..3 {
            let sweep = store.sweep_chats(Scope::gateway(), after, Millis::now(), 2);
            let Sweep { due, resume_after } = sweep.await.unwrap();
            pages.push(Vec::from_iter(due.into_iter().map(|due| due.chat.id)));
            after = resume_after;
        }
        assert_eq!(pages, [vec!["9"], vec!["2", "0"], vec!["w"]]);
        assert_eq!(after, None);
    }
}

#[tokio::test]
async fn a_stop_drops_only_the_earlier_answers_of_its_own_lane() {
    for (store, _guard) in back_ends() {
        let mut messages = intake(&[
            ("1", "1", "own"),
            ("1", "2", "another member's"),
            ("1", "3", "/help"),
            ("1", "4", "alert"),
            ("1", "5", "/stop"),
            ("1", "6", "later"),
        ]);
        messages.arrivals[1].lane = SessionKey::new("other");
        let whole_chat = SessionSource::new(Platform::TELEGRAM, ChatType::Group, "1");
        messages.arrivals[3].message = Inbound::new(whole_chat, "4", "alert");
        messages.arrivals[3].internal = true;
        store.accept(messages).await.unwrap();
        for id in 1..=6 {
            let mut answer = reply(id, "1", "text");
            if id == 3 {
                answer.finish.as_mut().unwrap().outcome = Outcome::Command;
            }
            commit(&store, answer).await;
        }
        enqueue(&store, telegram("1"), SendKind::Reply, 1).await;

        for (is_admin, left) in [(false, &[2, 3, 4, 5, 6, 7][..]), (true, &[2, 3, 5, 6, 7])] {
            let stop =
                store.drop_answers(chat("1"), SessionKey::new("1"), InboxId::new(5), is_admin);
            assert_eq!(stop.await.unwrap(), 1);
            assert_eq!(undelivered_ids(&store).await, left);
        }
    }
}

#[tokio::test]
async fn an_event_that_is_set_aside_holds_up_nothing_between_its_attempts() {
    for (store, _guard) in back_ends() {
        let route = webhook("w");
        enqueue(&store, route.clone(), SendKind::Webhook, 3).await;
        postpone(&store, &next(&store, &route).await.row).await;
        for (first, id) in [(TryFirst::Oldest, 2), (TryFirst::Newest, 3)] {
            let behind = store.send_behind((&route).into(), 1, first).await.unwrap();
            assert_eq!(behind.unwrap().row.id, id);
        }
        assert_eq!(store.set_events_aside((&route).into(), 3).await.unwrap(), 1);
        assert_eq!(next(&store, &route).await.row.id, 2);

        store.release_event(1).await.unwrap();
        let row = next(&store, &route).await.row;
        assert_eq!(row.id, 1);
        postpone(&store, &row).await;
        assert_eq!(next(&store, &route).await.row.id, 2);
    }
}

#[tokio::test]
async fn only_a_webhooks_oldest_events_are_trimmed_and_a_chats_failed_sends_stay() {
    for (store, _guard) in back_ends() {
        enqueue(&store, webhook("dead"), SendKind::Webhook, 4).await;
        enqueue(&store, webhook("slow"), SendKind::Webhook, 2).await;
        enqueue(&store, telegram("dead"), SendKind::Reply, 3).await;
        for row in store.undelivered(100).await.unwrap() {
            if [1, 7, 8, 9].contains(&row.id) {
                let error = "refused".to_owned();
                let failed = store.record_attempt(&row, Attempt::Failed { error });
                failed.await.unwrap();
            }
        }
        let trim = || store.trim_webhook_backlogs(Scope::gateway(), 2);
        let dropped = trim().await.unwrap();
        assert_eq!(dropped.len(), 1);
        assert_eq!((dropped[0].webhook.as_str(), dropped[0].count), ("dead", 2));
        assert!(trim().await.unwrap().is_empty());
        store.prune(Millis::now() + RETENTION * 100).await.unwrap();
        assert_eq!(undelivered_ids(&store).await, [3, 4, 5, 6, 7, 8, 9]);
    }
}
