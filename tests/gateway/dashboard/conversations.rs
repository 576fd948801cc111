//! Finding messages, and reading conversations.

use lanegate_testkit::Script;
use serde_json::json;

use super::{from, in_both_setups};
use crate::listener::{Api, LISTENING};
use crate::parked::on_both_stores;
use crate::support::{assert_contains_all, assert_fields, eventually};
use crate::world::{API_KEY, OTHER, USER, World};

#[tokio::test]
async fn a_conversation_is_found_by_name_and_read_whole_and_back_restores_the_search() {
    in_both_setups(async |setup| {
        let world = World::with_tools(&setup.config).await;
        world.write("work/orders.txt", "order 17 ships on Monday");
        let (_gateway, _, browser) = setup.open(&world).await;
        let ann = from(USER, "Änne Example");
        world.model.script(
            "parcel",
            Script::call("read_file", json!({ "path": "orders.txt" })),
        );
        world
            .delivered(
                &world
                    .telegram
                    .say_with(USER, "where is my parcel?", ann.clone()),
            )
            .await;
        // The model forgets its calls when a session ends, but the operator must not.
        world
            .delivered(&world.telegram.say_with(USER, "/new", ann))
            .await;
        for number in 0..55 {
            let message = world.telegram.say(OTHER, &format!("chatter {number}"));
            if number % 11 == 10 {
                world.delivered(&message).await;
            }
        }

        browser.open_tab("Conversations").await;
        browser.shows("#messages", "re: chatter 54").await;
        assert_eq!(browser.count(".hit").await, 50);
        assert_eq!(browser.count(".hit time").await, 50);
        browser.looks_right("conversations").await;
        browser.press(".pager", "", "Older").await;
        browser.counts(".hit", 7).await;
        browser.write("[name=who]", "änne\n").await;
        browser.counts(".hit", 2).await;
        browser.write("[name=words]", "PARCEL\n").await;
        browser.counts(".hit", 1).await;
        let search = "#/conversations?words=PARCEL&who=%C3%A4nne";
        assert_eq!(browser.value("location.hash").await, search);

        browser.press(".hit", "parcel", "conversation").await;
        browser.shows("#transcript", "read_file").await;
        browser.click(".call summary").await;
        browser.refreshed().await;
        assert_eq!(
            browser.value("document.activeElement.tagName").await,
            "SUMMARY"
        );
        browser
            .shows(".call details[open]", "order 17 ships on Monday")
            .await;
        assert_contains_all(
            &browser.text("#transcript").await,
            &[
                "where is my parcel?",
                "Änne Example",
                "Bot",
                "replied",
                "ended by",
            ],
        );
        browser.looks_right("transcript").await;

        let entries = browser.value("history.length").await;
        browser.press(".line.bot", "", "why").await;
        browser.shows("#why", "by allow_users").await;
        browser.looks_right("why").await;
        browser.click("#why form button").await;
        assert_eq!(browser.value("history.length").await, entries);

        browser.back().await;
        browser.counts(".hit", 1).await;
        browser.back().await;
        browser.counts(".hit", 2).await;
        let form = "['words', 'who'].map(name => document.forms.search.elements[name].value)";
        assert_eq!(browser.value(form).await, json!(["", "änne"]));

        browser.value("location.hash = '1'").await;
        browser.shows("#why", "where is my parcel?").await;
        browser
            .value("location.hash = '99999999999999999999'")
            .await;
        browser.shows("#why", "cannot read this address").await;
        browser
            .value("location.hash = '/conversations?since=soon'")
            .await;
        browser.shows("#view-error", "soon is not a day").await;
    })
    .await;
}

#[tokio::test]
async fn an_answer_to_a_question_is_a_persons_line_and_a_failed_message_keeps_its_session() {
    let world = World::with_tools(LISTENING).await;
    let mut gateway = world.run();
    let api = Api::of(&mut gateway).await;
    let asking = world.begin_call("clarify", json!({ "question": "Which?" }));
    world.parked(&asking, 1).await;
    world.telegram.say(USER, "this one");
    world.delivered(&asking).await;
    world.model.script("broken", Script::Fail(401, "no".into()));
    for text in ["broken", "/new", "hello"] {
        world.delivered(&world.telegram.say(USER, text)).await;
    }

    let failed = api.get("/dashboard/messages?outcome=failed").await.1;
    let session = failed["hits"][0]["session_id"].as_str().unwrap();
    let page = api
        .get(&format!("/dashboard/transcript?session={session}"))
        .await
        .1;
    let expected = json!({ "text": "this one", "is_note": false, "user_id": "1001" });
    assert_fields(&page["lines"][2], &expected);
}

/// The texts of all that a search finds, once the index has caught up.
async fn found(api: &Api, query: &str) -> Vec<String> {
    let page = eventually("a whole page", async || {
        let (status, page) = api.get(&format!("/dashboard/messages?{query}")).await;
        assert_eq!(status, 200, "{query}: {page}");
        (page["is_index_behind"] == false && page["next"].is_null()).then_some(page)
    })
    .await;
    let hits = page["hits"].as_array().unwrap();
    hits.iter()
        .map(|hit| hit["text"].as_str().unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn every_filter_narrows_a_search_and_a_bad_one_is_named() {
    on_both_stores(async |store| {
        let world = World::new(&format!("{LISTENING}\n{store}")).await;
        let mut gateway = world.run();
        let api = Api::of(&mut gateway).await;
        world.model.script("refund", Script::Fail(400, "no".into()));
        world
            .model
            .script("key", Script::Answer("お支払いは明日です".into()));
        let with_key = format!("my key {API_KEY}");
        for (user, text) in [
            (USER, "a refund please"),
            (OTHER, &with_key),
            (OTHER, "/help me"),
        ] {
            let name = if user == USER { "Ann" } else { "Bob" };
            world
                .delivered(&world.telegram.say_with(user, text, from(user, name)))
                .await;
        }

        let bobs = ["/help me", "my key [secret]"];
        for (query, expected) in [
            ("who=bO", &bobs[..]),
            ("who=@handle1002", &bobs),
            ("who=1002", &bobs),
            ("chat=1002&since=2001-01-01T00:00:00Z", &bobs),
            ("who=nobody", &[]),
            ("until=2001-01-01T00:00:00Z", &[]),
            ("since=2999-01-01T00:00:00Z", &[]),
            ("outcome=failed", &["a refund please"]),
            ("outcome=failed&who=bob", &[]),
            ("outcome=failed&who=ann", &["a refund please"]),
            ("outcome=failed&words=REFUND", &["a refund please"]),
            ("outcome=command&words=help", &["/help me"]),
            ("words=key+my", &["my key [secret]"]),
            ("words=%22key%22*+OR", &[]),
            ("words=明日", &["お支払いは明日です"]),
            ("who=%25", &[]),
            ("who=%00", &[]),
        ] {
            assert_eq!(found(&api, query).await, expected, "{query}");
        }
        for name in ["outcome", "since", "from", "words"] {
            let (status, body) = api.get(&format!("/dashboard/messages?{name}=*")).await;
            assert_eq!(status, 400);
            assert!(body["error"].as_str().unwrap().starts_with(name), "{body}");
        }
    })
    .await;
}
