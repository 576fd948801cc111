//! What is read about the past: explanations, sessions, usage and one person's rows.

use lanegate_core::{Entry, FinalizeReason, Role, SessionRecord, Usage};
use lanegate_util::Millis;

use super::*;

async fn talk(store: &Store, id: i64, chat: &str, text: &str) -> lanegate_core::SessionId {
    store
        .accept(intake(&[(chat, &id.to_string(), text)]))
        .await
        .unwrap();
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
    for (store, _place) in back_ends() {
        let text = "nul \0, \u{fdd0} \u{fdd0}0 \u{fdd0}1 \u{fdd0}\0, ?1 $1 '; -- \\u0000 \u{1f600}";
        store.accept(intake(&[("2", text, text)])).await.unwrap();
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
    for (store, _place) in back_ends() {
        let join = |sql| {
            store
                .db
                .read(move |db| db.value::<String>(sql, ("a", "b", "c")))
        };
        let joined = join("SELECT $3 || $1 || $3").await.unwrap();
        assert_eq!(joined.as_deref(), Some("cac"));
        assert!(join("SELECT $1 || $4").await.is_err());
    }
}

#[tokio::test]
async fn sessions_are_found_idle_ended_and_opened_again() {
    for (store, _place) in back_ends() {
        let (first, _) = (
            talk(&store, 1, "1", "a").await,
            talk(&store, 2, "2", "b").await,
        );
        store
            .accept(intake(&[("2", "9", "waiting")]))
            .await
            .unwrap();
        let profile = source("1").profile().to_owned();
        let idle = store
            .idle_sessions(Scope::gateway(), profile, Millis::FOREVER, 10)
            .await
            .unwrap();
        assert_eq!(
            Vec::from_iter(idle.iter().map(|it| (&it.id, it.turns, it.usage))),
            [(&first, 1, Usage::new(3, 4))]
        );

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
    for (store, _place) in back_ends() {
        let (provider, model, at) = ("p".to_owned(), "m".to_owned(), Millis(5));
        let (session_id, usage) = ("s".to_owned(), Usage::new(10, 1));
        let spent = Spent {
            cached: crate::Cached {
                read: 1,
                written: 2,
            },
            session_id,
            provider: provider.clone(),
            model: model.clone(),
            calls: 1,
            usage,
            last_at: at,
        };
        let failure = FailedCall {
            at,
            session_id: "s".into(),
            inbox_id: None,
            provider,
            model,
            status: Some(404),
            reason: "model_not_found".into(),
            retryable: false,
            attempt: 1,
            message: String::new(),
        };
        for _ in 0..2 {
            store.note_spent(spent.clone());
            store.note_failure(failure.clone(), "note".into());
        }
        store.flush().await.unwrap();
        assert_eq!(
            store.spent_by_model().await.unwrap()[0].usage,
            Usage::new(20, 2)
        );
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
    for (store, _place) in back_ends() {
        talk(&store, 1, "1", "private").await;
        talk(&store, 2, "2", "other").await;
        let export = async |user: &str| {
            let footprint = store
                .footprint(Platform::TELEGRAM, user.into())
                .await
                .unwrap();
            (
                serde_json::to_string(&store.export(footprint.clone()).await.unwrap()).unwrap(),
                footprint,
            )
        };
        let ((theirs, footprint), (others, _)) = (export("1").await, export("2").await);
        assert!(
            theirs.contains("private") && !theirs.contains("other"),
            "{theirs}"
        );
        store.erase(footprint).await.unwrap();
        assert!(!export("1").await.0.contains("[{"));
        assert_eq!(export("2").await.0, others);
    }
}

#[test]
fn bookkeeping_that_a_full_queue_drops_is_told_of_ever_more_rarely() {
    let ((store, _home), log) = (fresh(), tempfile::NamedTempFile::new().unwrap());
    tracing::subscriber::with_default(
        tracing_subscriber::fmt()
            .with_writer(log.reopen().unwrap())
            .finish(),
        || {
            (0..crate::db::QUEUE + 7).for_each(|_| store.db.write_with_next(|_| Ok(())));
        },
    );
    let log = std::fs::read_to_string(log).unwrap();
    assert_eq!(
        Vec::from_iter(log.lines().filter_map(|line| line.split("dropped=").nth(1))),
        ["1", "2", "4"]
    );
}
