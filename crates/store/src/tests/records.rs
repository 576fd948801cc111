//! What is read about the past: explanations, sessions, usage and one person's rows.

use lanegate_core::{Entry, FinalizeReason, Role, SessionRecord, Usage};
use lanegate_util::Millis;

use super::*;

/// Stores one whole turn in a new session, and gives the session's id.
async fn talk(store: &Store, id: i64, chat: &str, text: &str) -> lanegate_core::SessionId {
    accept(store, &[(chat, &id.to_string(), text)]).await;
    let session = new_session(SessionKey::new(chat), source(chat));
    let session = SessionRecord {
        started: true,
        ..session
    };
    assert!(
        store
            .start_session(session.clone(), Vec::new())
            .await
            .unwrap()
    );
    let entries = vec![
        Entry::new(Role::User, text),
        Entry::new(Role::Assistant, "answer"),
    ];
    let activity = Activity {
        inbox_id: InboxId::new(id),
        begins_with_note: false,
        heard_to: None,
        heard_handoff: None,
        session_id: session.id.clone(),
        user_id: chat.into(),
        entries,
        turn: Some(Usage::new(3, 4)),
    };
    assert!(
        commit(
            store,
            Commit {
                activity: Some(activity),
                ..reply(id, chat, "answer")
            }
        )
        .await
    );
    session.id
}

#[tokio::test]
async fn any_text_comes_back_as_it_was() {
    for (store, _guard) in back_ends() {
        let text = "nul \0, \u{fdd0} \u{fdd0}0 \u{fdd0}1 \u{fdd0}\0, ?1 $1 '; -- \\u0000 \u{1f600}";
        accept(&store, &[("2", text, text)]).await;
        assert_eq!(texts(&pending(&store).await), [text]);
        let session = talk(&store, 2, "1", text).await;
        assert_eq!(
            store.transcript(session, 10).await.unwrap()[0].content(),
            text
        );
        let by_id = Filter {
            message_id: Some(text.into()),
            ..Filter::default()
        };
        assert_eq!(store.explain(by_id, 10).await.unwrap()[0].message_id, text);
    }
}

#[tokio::test]
async fn a_parameter_gets_its_value_by_number_wherever_it_stands() {
    for (store, _guard) in back_ends() {
        let join = |sql| {
            store
                .db
                .read(move |db| db.value::<String>(sql, ("a", "b", "c")))
        };
        let joined = join("SELECT $3 || $1 || $3 || ' instr(?)'").await.unwrap();
        assert_eq!(joined.as_deref(), Some("cac instr(?)"));
        assert!(join("SELECT $1 || $4").await.is_err());
    }
}

#[tokio::test]
async fn sessions_are_found_idle_ended_and_opened_again() {
    for (store, _guard) in back_ends() {
        let first = talk(&store, 1, "1", "a").await;
        talk(&store, 2, "2", "b").await;
        accept(&store, &[("2", "9", "waiting")]).await;
        let profile = source("1").profile().to_owned();
        let idle = store
            .expired_sessions(
                Scope::gateway(),
                profile,
                crate::Expiry::IdleSince(Millis::FOREVER),
                10,
            )
            .await
            .unwrap();
        assert_eq!(idle.len(), 1);
        assert_eq!(idle[0].id, first);
        assert_eq!(idle[0].turns, 1);
        assert_eq!(idle[0].usage, Usage::new(3, 4));

        let ending = Ending {
            key: SessionKey::new("1"),
            reason: FinalizeReason::NewSession,
            next: None,
            only: None,
        };
        commit(
            &store,
            Commit {
                ending: Some(ending),
                ..Commit::default()
            },
        )
        .await;
        assert_eq!(
            store
                .active_sessions(Scope::gateway(), Millis(0), 10)
                .await
                .unwrap()
                .len(),
            1
        );
        assert_eq!(store.list_sessions(true, 10).await.unwrap().len(), 2);
        store.reopen_session(first.clone()).await.unwrap();
        assert_eq!(
            store
                .find_session("1".into())
                .await
                .unwrap()
                .unwrap()
                .session
                .id,
            first
        );
        let depths = store.depths().await.unwrap();
        assert_eq!(
            (depths.queued, depths.sends_pending, depths.sends_failed),
            (1, 2, 0)
        );
    }
}

#[tokio::test]
async fn usage_adds_up_and_a_gone_model_is_counted() {
    for (store, _guard) in back_ends() {
        let call = ModelCall {
            at: Millis(5),
            profile: "default".into(),
            inbox_id: None,
            session_id: "s".into(),
            provider: "p".into(),
            model: "m".into(),
            usage: Usage::new(10, 1),
            cached: Cached {
                read: 1,
                written: 2,
            },
            is_cut: false,
            cost: None,
            charge: None,
        };
        let failure = FailedCall {
            at: Millis(5),
            session_id: "s".into(),
            inbox_id: None,
            provider: "p".into(),
            model: "m".into(),
            status: Some(404),
            reason: "model_not_found".into(),
            retryable: false,
            attempt: 1,
            message: String::new(),
        };
        for _ in 0..2 {
            store.note_call(call.clone());
            store.note_failure(failure.clone(), "note".into());
        }
        store.flush().await.unwrap();
        assert_eq!(
            store.spent_by_model().await.unwrap()[0].usage,
            Usage::new(20, 2)
        );
        assert_eq!(store.spent(Some("s".into()), 10).await.unwrap().len(), 1);
        assert!(store.spent(Some("t".into()), 10).await.unwrap().is_empty());
        let of_session = &store.spent(None, 10).await.unwrap()[0];
        assert_eq!(
            (
                of_session.calls,
                of_session.cached.read,
                of_session.cached.written
            ),
            (2, 2, 4)
        );
        assert_eq!(
            store
                .failed_calls(Some("s".into()), 10)
                .await
                .unwrap()
                .len(),
            2
        );
        assert_eq!(store.gone_models().await.unwrap()[0].count, 2);
    }
}

#[tokio::test]
async fn erasing_one_person_leaves_the_others() {
    for (store, _guard) in back_ends() {
        talk(&store, 1, "1", "private").await;
        talk(&store, 2, "2", "other").await;
        let footprint = async |user: &str| {
            store
                .footprint(Platform::TELEGRAM, user.into())
                .await
                .unwrap()
        };
        let export = async |user: &str| {
            let tables = store.export(footprint(user).await).await.unwrap();
            serde_json::to_string(&tables).unwrap()
        };
        let theirs = export("1").await;
        let others = export("2").await;
        assert!(
            theirs.contains("private") && !theirs.contains("other"),
            "{theirs}"
        );

        store.erase(footprint("1").await).await.unwrap();
        assert!(!export("1").await.contains("[{"));
        assert_eq!(export("2").await, others);
    }
}

#[test]
fn writes_that_a_full_queue_drops_are_logged_less_and_less_often() {
    let (store, _home) = fresh();
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_writer(log.reopen().unwrap())
        .finish();
    // The writer is held in a transaction, so that it empties no queue.
    let gate = Arc::new(std::sync::Barrier::new(2));
    let held = gate.clone();
    store.db.write_later(move |_| {
        held.wait();
        held.wait();
        Ok(())
    });
    gate.wait();
    tracing::subscriber::with_default(subscriber, || {
        for _ in 0..2 * crate::db::QUEUE + 7 {
            store.db.write_cost(true, Vec::new(), |_| Ok(()));
        }
    });
    gate.wait();
    let log = std::fs::read_to_string(log).unwrap();
    let counts: Vec<_> = log
        .lines()
        .filter_map(|line| line.split("dropped=").nth(1))
        .collect();
    assert_eq!(counts, ["1", "2", "4"]);
}

#[tokio::test]
async fn each_filter_finds_its_messages() {
    for (store, _guard) in back_ends() {
        accept(&store, &[("1", "5", "a"), ("2", "6", "b"), ("2", "7", "c")]).await;
        let find_one = async |filter| store.explain(filter, 1).await.unwrap()[0].inbox_id.get();
        let mut filter = Filter {
            account: Some(source("1").account().name().into()),
            ..Filter::default()
        };
        assert_eq!(find_one(filter.clone()).await, 3);
        filter.platform = Some(Platform::TELEGRAM);
        assert_eq!(find_one(filter.clone()).await, 3);
        filter.chat_id = Some("1".into());
        assert_eq!(find_one(filter.clone()).await, 1);
        filter.chat_id = Some("2".into());
        filter.user_id = Some("2".into());
        assert_eq!(find_one(filter.clone()).await, 3);
        filter.after = Some(InboxId::new(1));
        assert_eq!(find_one(filter.clone()).await, 2);
        filter.inbox_id = Some(InboxId::new(3));
        assert_eq!(find_one(filter).await, 3);
    }
}
