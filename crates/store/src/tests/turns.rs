//! Journals and parked turns, as the feed hands them out.

use lanegate_util::Millis;

use super::*;

/// Stores a journal for the message `id`, and parks its turn until `due_at`.
async fn park(store: &Store, id: i64, merged: &[i64], due_at: Millis) {
    let id = InboxId::new(id);
    let journal = JournalWrite {
        id,
        state: "state".into(),
        kept_steps: 0,
        new_steps: vec!["a".into(), "b".into()],
        request_id: Some("request".into()),
        is_approval: true,
        merged: merged.iter().copied().map(InboxId::new).collect(),
        side_effects: false,
    };
    let write = Commit {
        journal: Some(journal),
        ..Commit::default()
    };
    assert!(commit(store, write).await);
    store.park(id, due_at).await.unwrap();
}

#[tokio::test]
async fn a_parked_turn_stays_on_disk_until_it_is_loaded_with_its_queue() {
    for (store, _guard) in back_ends() {
        let messages = [
            ("1", "1", "turn"),
            ("1", "2", "merged"),
            ("1", "3", "behind"),
        ];
        accept(&store, &messages).await;
        park(&store, 1, &[2], Millis(1000)).await;

        let mut feed = store.feed(Scope::gateway());
        let page = feed.next(10).await.unwrap();
        assert_eq!(texts(&page.messages), ["behind"]);
        assert!(page.turns.is_empty() && page.messages[0].is_near_turn);
        assert!(feed.due_turns(Millis(999), 10).await.unwrap().is_empty());
        let due = feed.due_turns(Millis(1000), 10).await.unwrap();
        assert_eq!(due, feed.turns_near(vec![InboxId::new(3)]).await.unwrap());

        accept(&store, &[("1", "4", "not handed out")]).await;
        let loaded = feed.load(due[0].clone()).await.unwrap();
        assert_eq!(texts(&loaded), ["turn", "behind"]);
        assert_eq!(loaded[0].journal.as_ref().unwrap().steps, ["a", "b"]);

        // The commit does not name the merged message, as after a journal that cannot be read.
        let mut last = reply(1, "1", "done");
        last.finish.as_mut().unwrap().has_journal = true;
        commit(&store, last).await;
        assert!(feed.load(due[0].clone()).await.unwrap().is_empty());
        assert_eq!(store.depths().await.unwrap().queued, 2);
        assert!(feed.due_turns(Millis::now(), 10).await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_due_turn_counts_with_the_size_of_its_queue() {
    for (store, _guard) in back_ends() {
        let long = "x".repeat(100_000);
        accept(
            &store,
            &[("1", "1", "one"), ("2", "2", "two"), ("1", "3", &long)],
        )
        .await;
        park(&store, 1, &[], Millis(1)).await;
        park(&store, 2, &[], Millis(2)).await;
        let feed = store.feed(Scope::gateway());
        assert_eq!(feed.due_turns(Millis(9), 20).await.unwrap().len(), 1);
        assert_eq!(feed.due_turns(Millis(9), 30).await.unwrap().len(), 2);
    }
}

#[tokio::test]
async fn quiet_chats_and_answers_to_parked_turns_pass_the_backlog_and_come_once() {
    for (store, _guard) in back_ends() {
        accept(&store, &[("1", "1", "parked"), ("2", "1", "busy")]).await;
        let mut feed = store.feed(Scope::gateway());
        feed.next(10).await.unwrap();
        park(&store, 1, &[], Millis::FOREVER).await;
        let backlog = [("2", "2", "queued"), ("3", "1", "quiet"), ("1", "2", "yes")];
        accept(&store, &backlog).await;

        let page = feed.next_quiet(10).await.unwrap();
        assert_eq!(texts(&page.messages), ["quiet", "yes"]);
        let near = feed.turns_near(vec![InboxId::new(5)]).await.unwrap();
        assert_eq!(
            texts(&feed.load(near[0].clone()).await.unwrap()),
            ["parked", "yes"]
        );

        store.unpark(vec![InboxId::new(1)]).await.unwrap();
        assert!(feed.next_quiet(10).await.unwrap().messages.is_empty());
        assert_eq!(texts(&feed.next(10).await.unwrap().messages), ["queued"]);
    }
}

#[tokio::test]
async fn of_a_decision_in_the_chat_and_one_from_outside_the_first_stands() {
    for (store, _guard) in back_ends() {
        accept(&store, &[("1", "1", "one"), ("2", "2", "two")]).await;
        for id in [1, 2] {
            park(&store, id, &[], Millis::FOREVER).await;
        }
        let entry = |by| AuditEntry::new("approval_granted", &by, None, String::new());
        let in_chat = async |id| {
            let entry = Some(entry(Actor::Anonymous));
            store
                .decide(InboxId::new(id), "request".into(), "chat".into(), entry)
                .await
                .unwrap()
        };
        let outside = async |id| {
            let entry = entry(Actor::Dashboard);
            store
                .decide_and_wake(InboxId::new(id), "request".into(), "page".into(), entry)
                .await
                .unwrap()
        };

        assert!(outside(1).await);
        assert_eq!(in_chat(1).await.unwrap(), "page");
        assert_eq!(in_chat(2).await.unwrap(), "chat");
        assert!(!outside(2).await);

        let due = store
            .feed(Scope::gateway())
            .due_turns(Millis::now(), 10)
            .await
            .unwrap();
        assert_eq!(
            due.iter().map(|turn| turn.id.get()).collect::<Vec<_>>(),
            [1]
        );
        let everything = AuditFilter {
            user_id: None,
            action: None,
            since: Millis(0),
            until: Millis::FOREVER,
        };
        let log = store.audit_log(everything, 10).await.unwrap();
        assert_eq!(
            log.iter().map(|entry| &entry.actor).collect::<Vec<_>>(),
            ["dashboard", "anonymous"]
        );
    }
}
