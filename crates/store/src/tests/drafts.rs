//! Answers that are shown while they stream.

use lanegate_util::Millis;

use super::*;

async fn show(store: &Store, id: i64, texts: &[&str]) {
    let parts = texts
        .iter()
        .map(|text| Part::from(&Chunk::new(*text)))
        .collect();
    store
        .show_draft(InboxId::new(id), Route::new(Platform::TELEGRAM, "1"), parts)
        .await
        .unwrap();
}

async fn next(store: &Store) -> Option<OutboxRow> {
    store
        .next_send(chat("1"))
        .await
        .unwrap()
        .map(|next| next.row)
}

async fn mark_sent(store: &Store, row: OutboxRow) -> OutboxRow {
    store
        .record_attempt(
            &row,
            Attempt::Sent {
                receipt: Some(format!("m{}", row.id)),
            },
        )
        .await
        .unwrap();
    row
}

async fn deliver(store: &Store) -> OutboxRow {
    mark_sent(store, next(store).await.unwrap()).await
}

async fn begin_two_turns(store: &Store) {
    accept(store, &[("1", "1", "a"), ("1", "2", "b")]).await;
}

#[tokio::test]
async fn an_answer_that_becomes_final_during_its_first_send_is_edited() {
    for (store, _guard) in back_ends() {
        begin_two_turns(&store).await;
        show(&store, 1, &["par"]).await;
        let in_flight = next(&store).await.unwrap();
        commit(&store, reply(1, "1", "partly")).await;
        mark_sent(&store, in_flight).await;

        let edit = deliver(&store).await;
        assert_eq!(
            (edit.id, edit.receipt.as_deref(), edit.text.as_str()),
            (1, Some("m1"), "partly")
        );
        show(&store, 1, &["too late"]).await;
        assert!(next(&store).await.is_none());
    }
}

#[tokio::test]
async fn a_part_that_is_right_costs_no_edit_and_one_too_many_is_deleted() {
    for (store, _guard) in back_ends() {
        begin_two_turns(&store).await;
        show(&store, 1, &["whole", "surplus"]).await;
        deliver(&store).await;
        deliver(&store).await;
        commit(&store, reply(1, "1", "whole")).await;

        let last = deliver(&store).await;
        assert_eq!((last.id, last.extras.instead), (2, Some(Instead::Delete)));
        assert!(next(&store).await.is_none());
        let explained = store.explain(Filter::default(), 2).await.unwrap();
        assert!(explained[0].sends.iter().all(|send| send.text.is_empty()));
    }
}

#[tokio::test]
async fn edits_give_way_to_other_sends_but_their_cooldown_holds_the_chat() {
    for (store, _guard) in back_ends() {
        begin_two_turns(&store).await;
        show(&store, 1, &["a"]).await;
        deliver(&store).await;
        show(&store, 1, &["ab"]).await;
        commit(&store, reply(2, "1", "other")).await;
        assert_eq!(next(&store).await.unwrap().text, "other");

        let wait = Attempt::Retry {
            not_before: Millis::FOREVER,
            error: String::new(),
            unconfirmed: false,
        };
        store
            .record_attempt(&store.undelivered(1).await.unwrap()[0], wait)
            .await
            .unwrap();
        assert_eq!(next(&store).await.unwrap().not_before, Millis::FOREVER);
    }
}

#[tokio::test]
async fn a_refused_draft_rests_until_the_answer_is_final() {
    for (store, _guard) in back_ends() {
        begin_two_turns(&store).await;
        show(&store, 1, &["a"]).await;
        store
            .record_attempt(
                &next(&store).await.unwrap(),
                Attempt::Failed { error: "no".into() },
            )
            .await
            .unwrap();
        show(&store, 1, &["ab"]).await;
        assert!(next(&store).await.is_none());
        commit(&store, reply(1, "1", "a")).await;
        assert_eq!(deliver(&store).await.text, "a");
    }
}

#[tokio::test]
async fn a_stop_drops_a_draft_that_is_not_shown_yet() {
    for (store, _guard) in back_ends() {
        begin_two_turns(&store).await;
        show(&store, 1, &["a"]).await;
        store
            .cancel_before(SessionKey::new("1"), InboxId::new(2), Vec::new())
            .await
            .unwrap();
        assert!(!commit(&store, reply(1, "1", "too late")).await);
        assert!(next(&store).await.is_none());
    }
}

#[tokio::test]
async fn a_part_is_completed_before_the_next_shows_and_none_shows_behind_a_refused_one() {
    for (store, _guard) in back_ends() {
        begin_two_turns(&store).await;
        show(&store, 1, &["a"]).await;
        deliver(&store).await;
        show(&store, 1, &["ab", "c"]).await;
        let edit = next(&store).await.unwrap();
        assert_eq!(edit.text, "ab");
        store
            .record_attempt(
                &edit,
                Attempt::Failed {
                    error: "deleted".into(),
                },
            )
            .await
            .unwrap();
        assert!(next(&store).await.is_none());
    }
}
