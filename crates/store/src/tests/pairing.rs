//! Pairing codes, and their limits.

use std::time::Duration;

use lanegate_core::Account;
use lanegate_util::Millis;

use super::*;

fn in_minutes(minutes: u64) -> Millis {
    Millis::now() + Duration::from_secs(minutes * 60)
}

async fn ask(store: &Store, user: &str, message: i64, minutes: u64) -> Offer {
    let user = PairedUser {
        account: Platform::TELEGRAM.into(),
        user_id: user.into(),
        user_name: None,
        at: in_minutes(minutes),
    };
    store
        .request_pairing(user, InboxId::new(message))
        .await
        .unwrap()
}

async fn approve(store: &Store, code: &str, minutes: u64) -> Approval {
    store
        .approve_pairing(
            Platform::TELEGRAM,
            code.into(),
            in_minutes(minutes),
            Actor::CommandLine,
        )
        .await
        .unwrap()
}

fn code(offer: Offer) -> String {
    let Offer::Code { code, .. } = offer else {
        panic!("no code: {offer:?}")
    };
    code
}

#[tokio::test]
async fn a_code_works_once_in_any_case_and_for_one_account() {
    for (store, _guard) in back_ends() {
        let code = code(ask(&store, "7", 1, 0).await);
        assert!(
            code.len() == 8
                && code
                    .chars()
                    .all(|c| matches!(c, 'A'..='H' | 'J'..='N' | 'P'..='Z' | '2'..='9'))
        );
        assert!(matches!(
            approve(&store, &format!(" {} ", code.to_lowercase()), 59).await,
            Approval::Approved(_)
        ));
        assert!(matches!(
            approve(&store, &code, 59).await,
            Approval::Unknown { .. }
        ));
        assert!(
            store
                .is_paired(Platform::TELEGRAM.into(), "7".into())
                .await
                .unwrap()
        );
        assert!(
            !store
                .is_paired(Account::new(Platform::TELEGRAM, "support"), "7".into())
                .await
                .unwrap()
        );
    }
}

#[tokio::test]
async fn a_code_lasts_an_hour_and_a_sender_gets_one_in_ten_minutes() {
    for (store, _guard) in back_ends() {
        let first = code(ask(&store, "7", 1, 0).await);
        assert!(matches!(
            approve(&store, &first, 61).await,
            Approval::Unknown { .. }
        ));
        assert_eq!(ask(&store, "7", 2, 9).await, Offer::AskedRecently);
        assert_ne!(
            code(ask(&store, "7", 1, 9).await),
            first,
            "a replay's first code was never sent"
        );
        code(ask(&store, "7", 3, 20).await);
    }
}

#[tokio::test]
async fn strangers_who_keep_asking_take_no_room_from_new_ones() {
    for (store, _guard) in back_ends() {
        for user in 1..=100 {
            code(ask(&store, &user.to_string(), user, 0).await);
        }
        assert_eq!(ask(&store, "101", 101, 0).await, Offer::TooManyNew);
        for user in 1..=100 {
            code(ask(&store, &user.to_string(), 200 + user, 55).await);
        }
        code(ask(&store, "101", 301, 61).await);
    }
}

#[tokio::test]
async fn five_wrong_codes_lock_issuing_and_approving_for_an_hour() {
    for (store, _guard) in back_ends() {
        let Offer::Code {
            code: right,
            request_id,
        } = ask(&store, "7", 1, 0).await
        else {
            panic!("no code")
        };
        for tries_left in [4, 3, 2, 1] {
            assert_eq!(
                approve(&store, "WRONG", 0).await,
                Approval::Unknown { tries_left }
            );
        }
        assert!(matches!(
            approve(&store, "WRONG", 0).await,
            Approval::LockedOut { .. }
        ));
        assert!(matches!(
            approve(&store, &right, 1).await,
            Approval::LockedOut { .. }
        ));
        assert!(matches!(
            approve(&store, &request_id, 1).await,
            Approval::Approved(_)
        ));
        assert_eq!(ask(&store, "8", 2, 59).await, Offer::LockedOut);
        code(ask(&store, "8", 3, 61).await);
    }
}

#[tokio::test]
async fn the_owner_can_list_revoke_and_clear() {
    for (store, _guard) in back_ends() {
        let code = code(ask(&store, "7", 1, 0).await);
        approve(&store, &code, 0).await;
        ask(&store, "8", 2, 0).await;
        let (requests, users) = store.pairings().await.unwrap();
        assert_eq!(requests[0].user.user_id, "8");
        assert_eq!(users[0].user_id, "7");

        let revoked =
            store.revoke_pairing(Platform::TELEGRAM, None, "7".into(), Actor::CommandLine);
        assert_eq!(revoked.await.unwrap(), 1);
        assert_eq!(store.clear_pairing_requests().await.unwrap(), 1);
    }
}
