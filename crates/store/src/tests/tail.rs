//! The copy of a transcript's end that stays in memory.

use lanegate_core::memory::{Memory, Picture};
use lanegate_core::{Entry, Role, SessionId};
use lanegate_util::Millis;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

/// All that a turn gets of the history.
async fn seen(store: &Store, id: &SessionId, max_chars: usize) -> String {
    let view = store.turn_view(InboxId::new(1), id.clone(), Vec::new(), max_chars);
    let view = view.await.unwrap();
    assert!(matches!(view, TurnView::History(_)));
    format!("{view:?}")
}

/// The same database, as a process that has just started sees it.
fn without_copies(store: &Store) -> Store {
    Store {
        db: store.db.clone(),
        tails: Arc::default(),
    }
}

async fn append(store: &Store, id: &SessionId, dice: &mut StdRng) {
    let role = [Role::User, Role::Assistant][dice.random_range(..2_usize)];
    let length = if dice.random_ratio(1, 20) { 150 } else { 12 };
    let text = format!(
        "{}{}",
        dice.random::<u8>(),
        "é".repeat(dice.random_range(0..length))
    );
    let mut entry = Entry::new(role, text);
    if dice.random_ratio(1, 4) {
        let mut memory = Memory::default();
        memory.pictures.push(Picture {
            path: "a.png".into(),
            media_type: "image/png".to_owned(),
            size: 1,
        });
        entry.set_memory(Some(memory));
    }
    let activity = Activity {
        inbox_id: InboxId::new(1),
        session_id: id.clone(),
        user_id: "1".to_owned(),
        entries: vec![entry],
        begins_with_note: false,
        turn: None,
        heard_to: None,
        heard_handoff: None,
    };
    let added = Commit {
        activity: Some(activity),
        ..Commit::default()
    };
    assert!(commit(store, added).await);
}

#[tokio::test]
async fn a_kept_tail_gives_what_a_fresh_read_gives_whoever_changes_the_transcript() {
    // SQLite gives a deleted last entry's number to the next one.
    const CHANGES: [&str; 4] = [
        "DELETE FROM transcript WHERE id = (SELECT max(id) FROM transcript)",
        "DELETE FROM transcript WHERE id = (SELECT max(id) - 2 FROM transcript)",
        "UPDATE transcript SET memory = NULL",
        "UPDATE sessions SET summary = 'so far',
                             summarized_to = (SELECT coalesce(max(id), 0) / 2 FROM transcript)",
    ];
    for (store, _guard) in back_ends() {
        accept(&store, &[("1", "1", "a")]).await;
        let fresh = new_session(SessionKey::new("1"), source("1"));
        let id = store.session_or(fresh).await.unwrap().id;
        let other = without_copies(&store);
        let mut dice = StdRng::seed_from_u64(1);
        for step in 0..200 {
            if dice.random_ratio(1, 4) {
                let sql = CHANGES[dice.random_range(..CHANGES.len())];
                other.db.write(move |db| db.run(sql, ())).await.unwrap();
            }
            for _ in 0..dice.random_range(0..3) {
                append(&other, &id, &mut dice).await;
            }
            let max_chars = [100, 20_000][step / 25 % 2];
            let expected = seen(&without_copies(&store), &id, max_chars).await;
            assert_eq!(seen(&store, &id, max_chars).await, expected, "step {step}");
        }
    }
}

#[tokio::test]
async fn a_turn_reads_only_the_entries_that_are_new_until_its_copy_is_dropped() {
    for (store, _guard) in back_ends() {
        accept(&store, &[("1", "1", "a")]).await;
        let fresh = new_session(SessionKey::new("1"), source("1"));
        let id = store.session_or(fresh).await.unwrap().id;
        let say = |text| store.append_transcript(id.clone(), Entry::new(Role::User, text));
        say("first").await.unwrap();
        seen(&store, &id, 100).await;

        let change_unnoticed = |db: &db::Connection| {
            db.run("UPDATE transcript SET content = 'changed'", ())?;
            db.run("UPDATE sessions SET revision = 0", ())
        };
        store.db.write(change_unnoticed).await.unwrap();
        say("second").await.unwrap();
        let history = seen(&store, &id, 100).await;
        assert!(
            history.contains("first") && history.contains("second"),
            "{history}"
        );

        store.prune(Millis::now()).await.unwrap();
        assert!(seen(&store, &id, 100).await.contains("changed"));

        let erase = |db: &db::Connection| {
            db.run("DELETE FROM transcript", ())?;
            db.run("DELETE FROM sessions", ())
        };
        store.db.write(erase).await.unwrap();
        assert!(!seen(&store, &id, 100).await.contains("changed"));
    }
}
