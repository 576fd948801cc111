//! What is kept with a session besides its transcript.

use lanegate_core::{Entry, Role, SessionId};
use lanegate_util::Millis;

use super::*;

async fn open_session(store: &Store, source: SessionSource) -> SessionId {
    let fresh = new_session(SessionKey::new(source.chat_id()), source);
    store.session_or(fresh).await.unwrap().id
}

#[tokio::test]
async fn a_summary_replaces_the_backlog_and_resets_the_briefing() {
    for (store, _guard) in back_ends() {
        let id = open_session(&store, source("1")).await;
        store
            .append_transcript(id.clone(), Entry::new(Role::User, "a"))
            .await
            .unwrap();
        store.brief(id.clone(), Some("facts".into())).await.unwrap();
        store.note_failed_summary(id.clone()).await.unwrap();
        let backlog = store.backlog(id.clone(), 0).await.unwrap();
        assert!(backlog.is_backing_off);

        let entries = store.entries_between(id.clone(), backlog.after, backlog.before);
        let (last, _) = entries.await.unwrap().remove(0);
        store
            .summarize(id.clone(), backlog.revision, "short".into(), last)
            .await
            .unwrap();
        assert_eq!(store.count_compaction(id.clone()).await.unwrap(), 1);
        let backlog = store.backlog(id.clone(), 0).await.unwrap();
        assert_eq!(backlog.summary.as_deref(), Some("short"));
        assert!(!backlog.is_backing_off);
        assert_eq!(store.briefing(id).await.unwrap().given_at, Some(Millis(0)));
    }
}

#[tokio::test]
async fn a_session_is_found_by_its_key_its_chat_or_its_console() {
    for (store, _guard) in back_ends() {
        accept(&store, &[("1", "1", "a")]).await;
        let id = open_session(&store, source("1")).await;
        let standing = store.standing(SessionKey::new("1"), Scope::gateway(), source("1"));
        assert_eq!(standing.await.unwrap().session.unwrap().id, id);
        let latest = store.latest_source(chat("1")).await.unwrap();
        assert_eq!(latest.unwrap().chat_id(), "1");
        store.set_agent_state(id.clone(), "x".into()).await.unwrap();
        assert_eq!(store.agent_state(id).await.unwrap().as_deref(), Some("x"));

        let console = SessionSource::new(Platform::CONSOLE, ChatType::Dm, "local-2");
        let id = open_session(&store, console).await;
        let found = store.last_console_session("local").await.unwrap();
        assert_eq!(found.unwrap().id, id);
        assert!(store.last_console_session("2").await.unwrap().is_none());
    }
}

#[tokio::test]
async fn an_approval_holds_for_its_session_until_it_is_revoked() {
    for (store, _guard) in back_ends() {
        let approval = StandingApproval {
            id: 0,
            profile: "main".into(),
            session_id: "s".into(),
            label: "ls".into(),
            granted_by: "telegram 1".into(),
            at: Millis(5),
        };
        store.approve_rule("ls", approval).await.unwrap();
        let holds_in = async |session: &str| {
            store
                .is_approved("ls", "main".into(), SessionId::new(session))
                .await
                .unwrap()
        };
        assert!(holds_in("s").await);
        assert!(!holds_in("t").await);

        let id = store.standing_approvals().await.unwrap()[0].id;
        assert_eq!(
            store
                .revoke_approvals(Some(id), Actor::CommandLine)
                .await
                .unwrap(),
            1
        );
        assert!(!holds_in("s").await);
    }
}

#[tokio::test]
async fn a_touch_and_a_cleared_note_are_stored_with_the_next_write() {
    for (store, _guard) in back_ends() {
        let id = open_session(&store, source("1")).await;
        let age = "UPDATE sessions SET last_active = 0, note = 'old'";
        store.db.write(|db| db.run(age, ())).await.unwrap();
        store.touch_session(id.clone());
        store.clear_note(id);
        store.flush().await.unwrap();

        let updated = "SELECT 1 FROM sessions WHERE last_active > 0 AND note IS NULL";
        assert!(store.db.read(|db| db.exists(updated, ())).await.unwrap());
    }
}
