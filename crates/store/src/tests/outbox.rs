//! Sends that wait, and the buttons that go with them.

use std::time::Duration;

use lanegate_core::host::DeliveryReport;
use lanegate_core::{Button, Delivery, Reply};
use lanegate_util::Millis;

use super::*;

fn send(route: Route, text: &str) -> Send {
    Send::new(route, SendKind::Reply, vec![Part::from(&Chunk::new(text))])
}

fn to_telegram(text: &str) -> Send {
    send(Route::new(Platform::TELEGRAM, "1"), text)
}

async fn enqueue(store: &Store, send: Send) {
    assert!(
        commit(
            store,
            Commit {
                sends: vec![send],
                ..Commit::default()
            }
        )
        .await
    );
}

#[tokio::test]
async fn a_stuck_send_can_be_rewound_retried_and_dropped() {
    for (store, _guard) in back_ends() {
        enqueue(&store, to_telegram("a")).await;
        let row = store.undelivered(1).await.unwrap().remove(0);
        let retry = Attempt::Retry {
            not_before: Millis(5000),
            error: "busy".into(),
            unconfirmed: false,
        };
        store.record_attempt(&row, retry).await.unwrap();
        assert_eq!(store.stuck_sends(i64::MAX, 10).await.unwrap()[0].id, row.id);

        let is_due = async |time| {
            store
                .has_work(Scope::gateway(), Millis(time))
                .await
                .unwrap()
        };
        assert!(!is_due(4000).await);
        store
            .rewind_sends(Scope::gateway(), Duration::from_secs(1))
            .await
            .unwrap();
        assert!(is_due(4000).await);
        assert_eq!(store.retry_sends(Some(row.id)).await.unwrap(), 1);
        assert!(is_due(0).await);
        assert_eq!(store.drop_sends(None).await.unwrap(), 1);
        assert!(!is_due(5000).await);
    }
}

#[tokio::test]
async fn a_held_send_is_released_once() {
    for (store, _guard) in back_ends() {
        let mut held = to_telegram("");
        held.parts[0].extras.held = Some(Box::new(Held {
            is_announcement: false,
            handoff: None,
            plugin_key: None,
            reply: Reply::from("a"),
            plugin: "guard".into(),
            profile: "main".into(),
            more_profiles: Vec::new(),
            inside_send_hooks: Vec::new(),
            session_id: None,
        }));
        enqueue(&store, held).await;
        let row = store.held_sends(Scope::gateway(), 10).await.unwrap()[0].id;

        let release = || Commit {
            releases: Some(row),
            sends: vec![to_telegram("a")],
            ..Commit::default()
        };
        assert!(commit(&store, release()).await);
        assert!(!commit(&store, release()).await);
        assert_eq!(store.undelivered(10).await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_file_with_a_key_is_queued_once() {
    for (store, _guard) in back_ends() {
        let mut file = send(Route::new(Platform::new("http"), "1"), "a");
        file.parts[0].content = Some(vec![0, 255]);
        file.once = Some(("key".into(), Duration::from_secs(3600)));
        enqueue(&store, file.clone()).await;
        enqueue(&store, file).await;

        assert!(store.has_send_key("key".into()).await.unwrap());
        let rows = store.sends_to_http("1".into(), 0, 10).await.unwrap();
        assert_eq!(rows.len(), 1);
        assert_eq!(store.content(rows[0].id).await.unwrap(), [0, 255]);
    }
}

#[tokio::test]
async fn one_press_uses_a_button_until_it_is_undone() {
    for (store, _guard) in back_ends() {
        let mut question = to_telegram("Go on?");
        question.buttons = Some(Buttons {
            profile: "main".into(),
            plugin: None,
            session_id: None,
            by_token: vec![("token".into(), Button::new("Yes", "yes"))],
        });
        enqueue(&store, question).await;

        let press = async |chat_id, by| {
            let pressed = store.press(chat(chat_id), "token".into(), InboxId::new(by));
            pressed.await.unwrap().is_some()
        };
        assert!(!press("another chat", 1).await);
        assert!(press("1", 1).await);
        assert!(press("1", 1).await, "a replayed press still counts");
        assert!(!press("1", 2).await);
        store
            .undo_press("token".into(), InboxId::new(1))
            .await
            .unwrap();
        assert!(press("1", 2).await);
    }
}

#[tokio::test]
async fn a_report_never_undoes_a_later_stage() {
    for (store, _guard) in back_ends() {
        enqueue(&store, to_telegram("a")).await;
        let row = store.undelivered(1).await.unwrap().remove(0);
        let receipt = "m1".to_owned();
        store
            .record_attempt(&row, Attempt::Accepted { receipt })
            .await
            .unwrap();

        let report = async |receipt: &str, delivery| {
            let report = DeliveryReport {
                chat_id: "1".into(),
                message_id: receipt.into(),
                key: None,
                delivery,
            };
            let reported = store
                .report_delivery(chat("1").account, report)
                .await
                .unwrap();
            (reported, store.depths().await.unwrap().sends_failed)
        };
        let bounced = || Delivery::Failed("bounced".into());
        assert!(matches!(
            report("m2", bounced()).await,
            (Reported::UnknownSend, 0)
        ));
        assert!(matches!(
            report("m1", bounced()).await,
            (Reported::Changed(_), 1)
        ));
        assert!(matches!(
            report("m1", Delivery::Sent).await,
            (Reported::NothingNew, 1)
        ));
        assert!(matches!(
            report("m1", Delivery::Read).await,
            (Reported::Changed(_), 0)
        ));
        assert!(matches!(
            report("m1", bounced()).await,
            (Reported::NothingNew, 0)
        ));
    }
}
