//! A message's way from the inbox to its outcome.

use std::time::Duration;

use lanegate_core::{Entry, Role};
use lanegate_util::Millis;

use super::*;

#[tokio::test]
async fn a_copy_is_dropped_even_after_its_original_is_finished() {
    for (store, _guard) in back_ends() {
        assert_eq!(
            accept(&store, &[("1", "5", "a"), ("1", "5", "a"), ("2", "5", "b")]).await,
            2
        );
        commit(&store, reply(1, "1", "done")).await;
        assert_eq!(accept(&store, &[("1", "5", "a")]).await, 0);
        assert_eq!(texts(&pending(&store).await), ["b"]);
    }
}

#[tokio::test]
async fn a_cursor_moves_with_its_batch() {
    for (store, _guard) in back_ends() {
        let mut batch = intake(&[]);
        batch.cursors = vec![("general".into(), "9".into())];
        store.accept(batch).await.unwrap();

        let cursor = async |platform: Platform| {
            store
                .cursor(platform.into(), "general".into())
                .await
                .unwrap()
        };
        assert_eq!(cursor(Platform::TELEGRAM).await.as_deref(), Some("9"));
        assert_eq!(cursor(Platform::SLACK).await, None);
        let recent = store.recent_cursors(Platform::TELEGRAM.into(), 10).await;
        assert_eq!(recent.unwrap(), [("general".to_owned(), "9".to_owned())]);
    }
}

#[tokio::test]
async fn long_messages_take_more_of_a_read_and_come_whole_once_and_in_order() {
    let long = "é".repeat(100_000);
    for (store, _guard) in back_ends() {
        let messages = [
            ("1", "1", "a"),
            ("1", "2", &long),
            ("1", "3", "b"),
            ("2", "4", &long),
            ("3", "5", "c"),
        ];
        accept(&store, &messages).await;
        let mut feed = store.feed(Scope::gateway());
        let page = feed.next(10).await.unwrap();
        assert!(page.is_full && texts(&page.messages) == ["a", &long]);
        let places: Vec<_> = page.messages.iter().map(|pending| pending.places).collect();
        assert_eq!(places, [1, 49]);

        assert!(texts(&feed.next_quiet(10).await.unwrap().messages) == [&long]);
        let page = feed.next(100).await.unwrap();
        assert!(!page.is_full && texts(&page.messages) == ["b", "c"]);
    }
}

#[tokio::test]
async fn a_stop_finds_all_of_a_long_queue_without_its_texts() {
    for (store, _guard) in back_ends() {
        let ids: Vec<_> = (1..=130).map(|id| id.to_string()).collect();
        let messages: Vec<_> = ids.iter().map(|id| ("1", id.as_str(), "words")).collect();
        accept(&store, &messages).await;
        let lane = pending(&store).await[0].message.session_key().clone();
        let found = store
            .unfinished_before(lane, InboxId::new(121))
            .await
            .unwrap();
        assert!(found.iter().map(|(id, _)| id.get()).eq(1..=120));
        assert!(found.iter().all(|(_, message)| message.text().is_empty()));
    }
}

#[tokio::test]
async fn commands_can_pass_the_backlog_and_nothing_comes_twice() {
    for (store, _guard) in back_ends() {
        accept(
            &store,
            &[
                ("1", "1", "a"),
                ("1", "2", "b"),
                ("1", "3", "/x"),
                ("1", "4", "c"),
                ("1", "5", "/y"),
            ],
        )
        .await;
        let mut feed = store.feed(Scope::gateway());
        assert_eq!(texts(&feed.next(1).await.unwrap().messages), ["a"]);
        assert_eq!(
            texts(&feed.next_commands(1).await.unwrap().messages),
            ["/x"]
        );
        assert_eq!(
            texts(&feed.next(10).await.unwrap().messages),
            ["b", "c", "/y"]
        );
        assert!(feed.next_commands(10).await.unwrap().messages.is_empty());
        assert!(
            store
                .feed(Scope::console("local"))
                .next(10)
                .await
                .unwrap()
                .messages
                .is_empty()
        );
    }
}

#[tokio::test]
async fn a_stopped_turn_can_commit_nothing() {
    for (store, _guard) in back_ends() {
        accept(
            &store,
            &[
                ("1", "1", "a"),
                ("1", "2", "/status"),
                ("2", "3", "b"),
                ("1", "4", "/stop"),
                ("1", "5", "c"),
            ],
        )
        .await;
        let cancelled =
            store.cancel_before(SessionKey::new("1"), InboxId::new(4), vec![InboxId::new(2)]);
        assert_eq!(cancelled.await.unwrap(), 1);
        let replayed =
            store.cancel_before(SessionKey::new("1"), InboxId::new(4), vec![InboxId::new(2)]);
        assert_eq!(replayed.await.unwrap(), 1);
        assert_eq!(
            texts(&pending(&store).await),
            ["/status", "b", "/stop", "c"]
        );

        assert!(
            !store
                .mark_side_effects(InboxId::new(1), Vec::new())
                .await
                .unwrap()
        );
        assert!(!commit(&store, reply(1, "1", "too late")).await);
        assert!(store.undelivered(10).await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn the_side_effects_mark_covers_merged_messages() {
    for (store, _guard) in back_ends() {
        accept(
            &store,
            &[
                ("1", "1", "holder"),
                ("1", "2", "merged"),
                ("1", "3", "waiting"),
            ],
        )
        .await;
        assert!(
            store
                .mark_side_effects(InboxId::new(1), vec![InboxId::new(2)])
                .await
                .unwrap()
        );
        let marks: Vec<_> = pending(&store)
            .await
            .iter()
            .map(|pending| pending.crash_record.side_effects)
            .collect();
        assert_eq!(marks, [true, true, false]);
    }
}

#[tokio::test]
async fn a_culprit_is_blamed_only_for_crashes_when_it_ran_alone() {
    for (store, _guard) in back_ends() {
        store.begin_run(Scope::gateway()).await.unwrap();
        accept(&store, &[("1", "1", "poison"), ("2", "2", "bystander")]).await;
        let crash = async || {
            assert!(store.begin_run(Scope::gateway()).await.unwrap());
            pending(&store)
                .await
                .iter()
                .map(|pending| pending.crash_record)
                .map(|record| (record.is_suspect(), record.is_culprit()))
                .collect::<Vec<_>>()
        };
        assert_eq!(crash().await, [(false, false), (false, false)]);
        assert_eq!(crash().await, [(true, false), (true, false)]);
        store.mark_solo_run(InboxId::new(1)).await.unwrap();
        assert_eq!(crash().await, [(true, false), (true, false)]);
        store.mark_solo_run(InboxId::new(1)).await.unwrap();
        assert_eq!(crash().await, [(true, true), (false, false)]);
    }
}

#[tokio::test]
async fn sends_follow_a_chat_that_moves() {
    for (store, _guard) in back_ends() {
        accept(&store, &[("-1", "1", "a"), ("-1", "2", "b")]).await;
        commit(&store, reply(1, "-1", "before")).await;
        let moved = ChatMove {
            account: Platform::TELEGRAM.into(),
            old_id: "-1".into(),
            new_id: "-1001".into(),
        };
        store
            .accept(Intake {
                moves: vec![moved.clone(), moved.clone()],
                ..intake(&[])
            })
            .await
            .unwrap();
        commit(&store, reply(2, "-1", "after")).await;

        let sends = store.undelivered(10).await.unwrap();
        assert_eq!(
            sends
                .iter()
                .map(|send| send.route.chat_id())
                .collect::<Vec<_>>(),
            ["-1001", "-1001"]
        );
        assert_eq!(store.chat_moves().await.unwrap(), [moved]);
    }
}

#[tokio::test]
async fn history_is_cut_to_its_budget_and_begins_with_the_user() {
    for (store, _guard) in back_ends() {
        accept(&store, &[("1", "1", "now")]).await;
        let session = new_session(SessionKey::new("1"), source("1"));
        store
            .start_session(session.clone(), Vec::new())
            .await
            .unwrap();
        for (role, text) in [
            (Role::User, "ééé"),
            (Role::Assistant, "bbb"),
            (Role::User, "ccc"),
            (Role::Assistant, "ddd"),
        ] {
            store
                .append_transcript(session.id.clone(), Entry::new(role, text))
                .await
                .unwrap();
        }
        for (budget, expected) in [(12, "ééébbbcccddd"), (11, "cccddd"), (5, "")] {
            let view = store.turn_view(
                InboxId::new(1),
                session.id.clone(),
                vec![session.key.clone(), session.key.clone()],
                budget,
            );
            let TurnView::History(history) = view.await.unwrap() else {
                panic!("no history")
            };
            assert_eq!(
                history
                    .entries
                    .iter()
                    .map(Entry::content)
                    .collect::<String>(),
                expected
            );
        }
    }
}

#[tokio::test]
async fn pruning_keeps_seven_days_and_all_that_is_unfinished() {
    for (store, _guard) in back_ends() {
        accept(
            &store,
            &[("1", "1", "a"), ("2", "2", "b"), ("3", "3", "unfinished")],
        )
        .await;
        commit(&store, reply(1, "1", "sent")).await;
        commit(&store, reply(2, "2", "failed")).await;
        let rows = store.undelivered(2).await.unwrap();
        store
            .record_attempt(&rows[0], Attempt::Sent { receipt: None })
            .await
            .unwrap();
        store
            .record_attempt(
                &rows[1],
                Attempt::Failed {
                    error: "blocked".into(),
                },
            )
            .await
            .unwrap();

        let left_after = async |days: u64| {
            store
                .prune(Millis::now() + Duration::from_secs(days * 24 * 3600))
                .await
                .unwrap();
            store.explain(Filter::default(), 10).await.unwrap().len()
        };
        assert_eq!(left_after(6).await, 3);
        assert_eq!(left_after(8).await, 1);
        assert_eq!(texts(&pending(&store).await), ["unfinished"]);
        assert_eq!(store.undelivered(10).await.unwrap()[0].text, "failed");
    }
}

#[tokio::test]
async fn one_bad_change_does_not_fail_its_group() {
    for (store, _guard) in back_ends() {
        let half_done = store.db.write(|db| {
            db.run("INSERT INTO running VALUES ('gateway')", ())?;
            db.run("SELECT no_such_column", ())
        });
        let pause = |target| store.pause(target, Millis::FOREVER);
        let results = tokio::join!(pause("a"), pause("b"), half_done, pause("c"));
        assert!(
            matches!(
                results,
                (Ok(()), Ok(()), Err(StoreError::Failed(_)), Ok(()))
            ),
            "{results:?}"
        );
        assert!(store.is_paused("b").await.unwrap() && store.is_paused("c").await.unwrap());
        assert!(
            !store.begin_run(Scope::gateway()).await.unwrap(),
            "the bad change's first half was kept"
        );
    }
}

#[tokio::test]
async fn unfinished_messages_can_be_looked_up() {
    for (store, _guard) in back_ends() {
        accept(
            &store,
            &[("1", "5", "a"), ("1", "6", "/x"), ("2", "7", "b")],
        )
        .await;
        let lane = SessionKey::new("1");
        assert_eq!(store.waiting_in(lane.clone()).await.unwrap().len(), 1);
        let before = store.unfinished_before(lane, InboxId::new(3)).await;
        assert_eq!(before.unwrap().len(), 2);
        let senders = store.senders(vec![InboxId::new(3)]).await.unwrap();
        assert_eq!(senders[0].user_id(), Some("2"));
        assert!(store.was_admitted(chat("1"), "5".into()).await.unwrap());
        assert!(!store.was_admitted(chat("2"), "5".into()).await.unwrap());
        assert!(store.has_pending_control(Scope::gateway()).await.unwrap());
        let key = Inbound::new(source("2"), "7", "b").dedupe_key().to_owned();
        assert_eq!(
            store.stored_as(chat("2"), key).await.unwrap(),
            Some(InboxId::new(3))
        );
    }
}

#[tokio::test]
async fn a_clean_stop_leaves_no_sign_of_a_crash() {
    for (store, _guard) in back_ends() {
        let scope = Scope::console("local");
        store.begin_run(scope.clone()).await.unwrap();
        store.probe().await.unwrap();
        assert!(store.is_running(scope.clone()).await.unwrap());
        store.end_run(scope.clone()).await.unwrap();
        assert!(!store.begin_run(scope).await.unwrap());
    }
}

#[tokio::test]
async fn a_pending_message_keeps_its_verdicts_when_solo_runs_are_cleared() {
    for (store, _guard) in back_ends() {
        accept(&store, &[("1", "1", "a")]).await;
        let id = InboxId::new(1);
        store.note_progress(id, Vec::new(), Some("{}".into()));
        store.mark_solo_run(id).await.unwrap();
        store.clear_solo_runs(Scope::gateway()).await.unwrap();

        assert!(!store.is_restored(id).await.unwrap());
        let message = pending(&store).await.remove(0);
        assert_eq!(message.verdicts.as_deref(), Some("{}"));
        assert_eq!(message.crash_record.solo_runs, 0);
    }
}

#[tokio::test]
async fn merged_and_unreadable_messages_get_their_outcomes() {
    for (store, _guard) in back_ends() {
        accept(&store, &[("1", "1", "a"), ("1", "2", "b"), ("1", "3", "c")]).await;
        let mut answer = reply(1, "1", "both");
        answer.finish.as_mut().unwrap().merged = vec![InboxId::new(2)];
        commit(&store, answer).await;
        let spoil = "UPDATE inbox SET body = 'not JSON' WHERE id = 3";
        store.db.write(|db| db.run(spoil, ())).await.unwrap();
        assert!(pending(&store).await.is_empty());

        let explained = store.explain(Filter::default(), 3).await.unwrap();
        let outcomes: Vec<_> = explained.iter().map(|message| message.outcome).collect();
        assert_eq!(
            outcomes,
            [Outcome::Replied, Outcome::Merged, Outcome::Failed]
        );
    }
}

#[tokio::test]
async fn a_restored_message_may_have_no_side_effects() {
    for (store, _guard) in back_ends() {
        accept(&store, &[("1", "1", "a")]).await;
        let id = InboxId::new(1);
        let request = lanegate_core::webhook::Request::get();
        store
            .relay(Platform::TELEGRAM.into(), request)
            .await
            .unwrap();
        let restored = store.note_restore(vec![Platform::DISCORD]).await.unwrap();
        assert_eq!(restored.unfinished, 1);
        assert_eq!(restored.deleted_requests, 1);
        assert!(store.accounts_with_relayed().await.unwrap().is_empty());
        assert!(store.is_restored(id).await.unwrap());
        assert!(!store.mark_side_effects(id, Vec::new()).await.unwrap());
    }
}
