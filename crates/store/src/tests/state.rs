//! The keys and values that plugins store.

use std::time::Duration;

use super::*;

#[tokio::test]
async fn an_increment_counts_once_for_each_message() {
    for (store, _guard) in back_ends() {
        let add = async |message: Option<i64>| {
            store
                .increment_state(
                    "quota".into(),
                    "n".into(),
                    1,
                    None,
                    message.map(|id| (InboxId::new(id), "call".into())),
                )
                .await
                .unwrap()
        };
        assert_eq!(
            [add(Some(1)).await, add(Some(2)).await, add(Some(1)).await],
            [Some(1), Some(2), Some(1)]
        );
        assert_eq!([add(None).await, add(None).await], [Some(3), Some(4)]);

        store
            .set_state("quota".into(), "n".into(), "\"text\"".into(), None)
            .await
            .unwrap();
        assert_eq!(add(None).await, None);
    }
}

#[tokio::test]
async fn state_expires_and_belongs_to_one_plugin() {
    for (store, _guard) in back_ends() {
        for (plugin, key, ttl) in [
            ("a", "t/1", None),
            ("a", "t/2", Some(Duration::ZERO)),
            ("a", "t%", None),
            ("b", "t/3", None),
        ] {
            store
                .set_state(plugin.into(), key.into(), "1".into(), ttl)
                .await
                .unwrap();
        }
        assert_eq!(
            store.state_keys("a".into(), "t/".into()).await.unwrap(),
            ["t/1"]
        );
        assert_eq!(store.state("a".into(), "t/2".into()).await.unwrap(), None);
        assert_eq!(store.state("a".into(), "t/3".into()).await.unwrap(), None);
    }
}

#[tokio::test]
async fn state_is_found_by_a_word_until_it_is_removed() {
    for (store, _guard) in back_ends() {
        store
            .set_state("p".into(), "owner".into(), "\"ada\"".into(), None)
            .await
            .unwrap();
        let found = async || store.state_mentioning("ada".into()).await.unwrap();
        assert_eq!(found().await, [("p".to_owned(), "owner".to_owned())]);
        store
            .remove_state("p".into(), "owner".into())
            .await
            .unwrap();
        assert!(found().await.is_empty());
    }
}
