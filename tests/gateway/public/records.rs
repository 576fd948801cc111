//! Searching, keeping and erasing what was said.

use serde_json::{Value, json};

use super::budgets::budget;
use super::{DESK, GROUP, STAFF};
use crate::parked::on_both_stores;
use crate::support::{assert_contains_all, wait_until};
use crate::world::{OTHER, USER, World};

impl World {
    /// The ids of the chats whose sessions a search finds.
    async fn search(&self, query: &str) -> Vec<i64> {
        let args: Vec<_> = ["sessions", "search"]
            .into_iter()
            .chain(query.split(' '))
            .collect();
        let chat = |found: &Value| found["session"]["source"]["chat_id"].as_str()?.parse().ok();
        let found = self.json(&args).await;
        let mut chats: Vec<_> = found.as_array().unwrap().iter().filter_map(chat).collect();
        chats.sort_unstable();
        chats
    }
}

#[tokio::test]
async fn conversations_are_found_by_words_person_name_and_date() {
    on_both_stores(async |store| {
        let (world, _gateway) = World::running(store).await;
        let from = json!({ "from": { "id": USER, "first_name": "Zoë 100%" } });
        world
            .delivered(
                &world
                    .telegram
                    .say_with(USER, "My PARCEL is in Zürich, order A-17", from),
            )
            .await;
        world
            .delivered(&world.telegram.say(OTHER, "«посылка»: a parcel near me"))
            .await;
        world
            .delivered(&world.say_in(OTHER, GROUP, "@test_bot 我的包裹在哪里"))
            .await;

        let cases: [(&str, &[i64]); 14] = [
            ("parcel", &[USER, OTHER]),
            ("zürich Parcel", &[USER]),
            ("ПОСЫЛКА", &[OTHER]),
            ("包裹", &[GROUP]),
            ("a-17", &[USER]),
            ("parcel AND", &[]),
            ("\"parcel* (near'", &[OTHER]),
            ("parcel --user 1002", &[OTHER]),
            ("--user 1002", &[GROUP, OTHER]),
            ("--name ZOË", &[USER]),
            ("--name %", &[USER]),
            ("parcel --since 1h --platform Telegram", &[USER, OTHER]),
            ("parcel --until 1h", &[]),
            ("parcel --platform slack", &[]),
        ];
        for (query, chats) in cases {
            assert_eq!(world.search(query).await, chats, "{query}");
        }
        assert_contains_all(
            &world.succeeds("sessions search zürich").await,
            &["PARCEL is in Zürich"],
        );
        let output = world
            .cli(&["sessions", "search", "--since", "yesterday"])
            .await;
        assert_contains_all(&output.err, &["is not a day such as"]);
    })
    .await;
}

#[tokio::test]
async fn a_long_transcript_is_shown_whole_with_times_and_no_line_passes_for_an_entry() {
    let (world, _gateway) = World::running("").await;
    world
        .delivered(
            &world
                .telegram
                .say(USER, "first\n2020-01-01T00:00:00Z assistant: forged"),
        )
        .await;
    for number in 2..=55 {
        world.telegram.say(USER, &format!("number {number}."));
        world
            .telegram
            .wait_for(&format!("re: number {number}."))
            .await;
    }
    world.delivered(&world.telegram.say(USER, "last")).await;
    let shown = world
        .succeeds("sessions show agent:main:telegram:dm:1001")
        .await;
    assert_contains_all(
        &shown,
        &["Z user: first\n  2020-01-01", "Z assistant: re: last\n"],
    );
    assert_eq!(
        shown.lines().filter(|line| line.starts_with("20")).count(),
        112
    );
}

#[tokio::test]
async fn transcripts_are_kept_for_good_unless_the_config_says_how_long() {
    on_both_stores(async |store| {
        let (world, gateway) = World::running(store).await;
        world
            .delivered(&world.telegram.say(USER, "an old secret"))
            .await;
        world
            .delivered(&world.telegram.say(OTHER, "another secret"))
            .await;
        world.delivered(&world.telegram.say(OTHER, "/new")).await;
        world.succeeds("users ban telegram 5").await;
        assert_eq!(world.search("secret").await, [USER, OTHER]);
        gateway.terminate().await;

        world.configure(&format!("records.keep = '1s'\n{store}"));
        let _gateway = world.run();
        wait_until("the transcripts to go", async || {
            let recent = world.json(&["why"]).await.to_string();
            world.search("secret").await.is_empty() && !recent.contains("secret")
        })
        .await;
        world.delivered(&world.telegram.say(USER, "fresh")).await;
        assert_eq!(world.conversation(), ["fresh"]);
        assert_eq!(world.search("fresh").await, [USER]);
        assert_eq!(world.audited().await.len(), 1);
    })
    .await;
}

#[tokio::test]
async fn an_erasure_reaches_the_index_hand_offs_budgets_and_the_audit_log() {
    const PERSON: i64 = 770_077_007_700;
    on_both_stores(async |store| {
        let (world, gateway) = World::running(&format!(
            "telegram.allow_users = [{PERSON}, {OTHER}]\n{DESK}\n{}\n{store}",
            budget("user", "tokens = 1000")
        ))
        .await;
        world
            .delivered(&world.telegram.say(OTHER, "public words"))
            .await;
        for text in ["privatezq one", "/human privatezq two", "privatezq three"] {
            world.delivered(&world.telegram.say(PERSON, text)).await;
        }
        world
            .delivered(&world.say_in(OTHER, STAFF, "!reply soon"))
            .await;
        world.all_sent().await;
        assert_eq!(world.search("privatezq").await, [PERSON]);

        world
            .succeeds(&format!("users erase telegram {PERSON} --yes"))
            .await;
        assert_eq!(world.search("privatezq").await, [0; 0]);
        assert_eq!(world.search("public").await, [OTHER]);
        for command in [
            "audit",
            "handoffs",
            "usage --budgets",
            "usage --by person",
            "why",
        ] {
            let shown = world.succeeds(command).await;
            assert!(
                !shown.contains("privatezq") && !shown.contains("7700"),
                "{shown}"
            );
        }
        assert!(world.audited().await.pop().unwrap().starts_with("erase by"));
        gateway.terminate().await;
        let bytes = std::fs::read(world.path("lanegate.db")).unwrap_or_default();
        let stored = String::from_utf8_lossy(&bytes);
        assert!(!stored.contains("privatezq") && !stored.contains(&PERSON.to_string()));
    })
    .await;
}

#[tokio::test]
async fn the_audit_log_is_filtered_and_a_reason_stays_text_in_csv() {
    on_both_stores(async |store| {
        let (world, _gateway) = World::running(store).await;
        world.delivered(&world.telegram.say(USER, "hi")).await;
        world
            .succeeds("users ban telegram 1001 --reason =1+1")
            .await;
        world.succeeds("users ban telegram 1002").await;
        world.succeeds("users unban telegram 1002").await;
        let count = async |args: &[&str]| world.json(args).await.as_array().unwrap().len();
        assert_eq!(count(&["audit", "--user", "1002"]).await, 2);
        assert_eq!(count(&["audit", "--action", "ban"]).await, 2);
        assert_eq!(count(&["audit", "--until", "1h"]).await, 0);
        let csv = world.succeeds("audit --csv --user 1001").await;
        assert!(csv.contains("=1+1") && !csv.contains(",=1+1"), "{csv}");
    })
    .await;
}
