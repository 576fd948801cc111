//! The webhook, and the kinds of message.

use lanegate_testkit::{FakeModel, FakeWhatsApp};
use serde_json::{Value, json};

use super::{ANN, BEN, ON, hours_ago, running};
use crate::listener::{Api, answer};
use crate::parked::on_both_stores;
use crate::support::{assert_contains_all, texts};
use crate::world::World;

const PATH: &str = "/platforms/whatsapp";

fn change(number_id: &str, from: &str, texts: &[&str]) -> Value {
    let message = |text: &&str| json!({ "id": format!("wamid.{text}"), "from": from, "type": "text", "text": { "body": text } });
    let messages: Vec<_> = texts.iter().map(message).collect();
    let value = json!({ "metadata": { "phone_number_id": number_id }, "messages": messages });
    json!({ "field": "messages", "value": value })
}

fn body(changes: &[Value]) -> String {
    let entries: Vec<_> = changes
        .iter()
        .map(|change| json!({ "changes": [change] }))
        .collect();
    // The signature must be checked against these very bytes, with their spaces.
    format!("{:#}", json!({ "entry": entries }))
}

/// Posts `body` with the signature of `signed`, and returns the status.
async fn post(api: &Api, body: &str, signed: &str) -> u16 {
    let signed = FakeWhatsApp::signed(signed.as_bytes());
    let signature = signed.header("X-Hub-Signature-256").unwrap();
    let request = api
        .request("POST", PATH)
        .header("X-Hub-Signature-256", signature);
    answer(request.body(body.to_owned())).await.0
}

#[tokio::test]
async fn the_handshake_needs_the_verify_token_and_a_message_its_signature() {
    let (world, mut gateway) = running("").await;
    let api = Api::public(&mut gateway).await;
    let shake = async |token: &str| {
        let query = format!("hub.mode=subscribe&hub.challenge=abc&hub.verify_token={token}");
        answer(api.request("GET", &format!("{PATH}?{query}"))).await
    };
    assert_eq!(shake(FakeWhatsApp::VERIFY_TOKEN).await, (200, json!("abc")));
    assert_eq!(shake("guess").await.0, 401);

    let forged = body(&[change(FakeWhatsApp::NUMBER_ID, ANN, &["forged"])]);
    let real = body(&[change(FakeWhatsApp::NUMBER_ID, ANN, &["real"])]);
    assert_eq!(post(&api, &forged, &real).await, 401);
    assert_eq!(answer(api.request("POST", PATH).body(forged)).await.0, 401);
    assert_eq!(post(&api, "{", "{").await, 400);
    assert_eq!(world.json(&["why"]).await, json!([]));

    assert_eq!(post(&api, &real, &real).await, 200);
    gateway.kill().await;
    let mut gateway = world.run();
    world.explains("real").await;
    gateway.logs("whatsapp: connected").await;
    assert!(!gateway.log().contains("CANARY"), "{}", gateway.log());
}

#[tokio::test]
async fn every_part_of_a_batch_reaches_the_account_of_its_number_once() {
    let (world, mut gateway) = running(
        "whatsapp.accounts.shop.phone_number_id = '1002'
        whatsapp.accounts.shop.token = 'EAA-CANARY-token'",
    )
    .await;
    let api = Api::public(&mut gateway).await;
    let batch = body(&[
        change(FakeWhatsApp::NUMBER_ID, ANN, &["one", "two"]),
        change("1002", BEN, &["shop"]),
        change("1003", BEN, &["elsewhere"]),
        json!({ "field": "account_alerts", "value": {} }),
    ]);
    for _ in 0..2 {
        assert_eq!(post(&api, &batch, &batch).await, 200);
    }
    world.model.asked("two", 1).await;
    world.model.asked("shop", 1).await;
    world.explains("it is for another phone_number_id").await;
    world.explains("a change of `account_alerts`").await;
    world.ask(ANN, "last").await;

    let mut questions = world.model.questions();
    questions.sort();
    assert_eq!(questions, ["last", "one", "shop", "two"]);
    let why = world
        .outcome_is(&json!({ "id": "wamid.shop" }), "replied")
        .await;
    assert_eq!(why["account"], "shop");
}

#[tokio::test]
async fn a_message_that_comes_again_after_six_days_is_not_answered_again() {
    let (world, gateway) = running("").await;
    let message = world.whatsapp.say(ANN, "once");
    world.delivered(&message).await;
    gateway.terminate().await;
    let database = rusqlite::Connection::open(world.path("lanegate.db")).unwrap();
    let age = "UPDATE inbox SET accepted_at = accepted_at - 600000000, finished_at = finished_at - 600000000";
    assert_eq!(database.execute(age, []).unwrap(), 1);

    let _gateway = world.run();
    world
        .whatsapp
        .push("messages", json!({ "messages": [message] }));
    world.ask(ANN, "next").await;
    assert_eq!(texts(&world.whatsapp), ["re: once", "re: next"]);
}

#[tokio::test]
async fn a_quotation_gets_its_text_or_its_picture_back() {
    on_both_stores(async |store| {
        let (world, _gateway) = running(store).await;
        let whatsapp = &world.whatsapp;
        let answer = world.ask(ANN, "the ferry leaves at six").await;
        let picture = whatsapp.file("", "image/png", b"\x89PNG\r\n\x1a\nmap");
        let shown = whatsapp.say_with(ANN, "image", picture, json!({}));
        world.delivered(&shown).await;
        world.delivered(&whatsapp.say(ANN, "/new")).await;

        let quote = async |words: &str, context: Value| {
            whatsapp.say_with(
                ANN,
                "text",
                json!({ "body": words }),
                json!({ "context": context }),
            );
            let request = world.model.asked(words, 1).await;
            request["body"]["messages"]
                .as_array()
                .unwrap()
                .last()
                .unwrap()
                .to_string()
        };
        let asked = quote(
            "sure?",
            json!({ "from": FakeWhatsApp::NUMBER, "id": answer.id() }),
        )
        .await;
        assert_contains_all(&asked, &["re: the ferry leaves at six"]);
        let asked = quote("where?", json!({ "from": ANN, "id": shown["id"] })).await;
        assert_contains_all(&asked, &["data:image/png"]);
    })
    .await;
}

#[tokio::test]
async fn a_voice_note_is_transcribed_and_the_token_goes_to_no_other_host() {
    let world = World::new("").await;
    let url = world.model.url();
    world.configure(&format!("{ON}\nagent.transcription.base_url = '{url}'"));
    let _gateway = world.run();
    let whatsapp = &world.whatsapp;
    let speak = |words| {
        let mut note = whatsapp.file("", "audio/ogg; codecs=opus", &FakeModel::voice_note(words));
        note["voice"] = true.into();
        whatsapp.say_with(ANN, "audio", note, json!({}))
    };
    speak("a table for two");
    whatsapp.wait_for("a table for two").await;

    let other = FakeWhatsApp::start().await;
    let id = other.file("", "audio/ogg", b"")["id"].take();
    let url = format!("{}/files/{}", other.url(), id.as_str().unwrap());
    whatsapp.set_answer("media_url", json!({ "url": url }));
    speak("again");
    world.explains("is not one of Meta's").await;
    assert_eq!(other.downloads(), 0);
}

#[tokio::test]
async fn an_unknown_kind_is_recorded_and_starts_no_turn() {
    let (world, _gateway) = running("").await;
    world
        .whatsapp
        .say_with(ANN, "hologram", json!({}), json!({}));
    world.explains("a message of the kind `hologram`").await;
    assert!(world.model.requests().is_empty());
}

#[tokio::test]
async fn the_owners_answer_pauses_the_agent_in_that_chat_and_is_remembered() {
    on_both_stores(async |store| {
        let (world, _gateway) = running(&format!("whatsapp.admins = ['497']\n{store}")).await;
        let whatsapp = &world.whatsapp;
        world.ask(ANN, "hello").await;
        whatsapp.answer_by_hand(ANN, "I will call you at noon");
        world
            .outcome_is(&whatsapp.say(ANN, "thanks"), "paused")
            .await;
        world.ask(BEN, "and I?").await;

        world.delivered(&whatsapp.say(ANN, "/pause here off")).await;
        world.ask(ANN, "when?").await;
        let request = world.model.asked("when?", 1).await;
        assert_contains_all(&request.to_string(), &["I will call you at noon"]);
    })
    .await;
}

#[tokio::test]
async fn an_answer_that_the_owner_gave_long_ago_pauses_nothing() {
    let (world, _gateway) = running("").await;
    let mut echo = hours_ago(3);
    echo["id"] = "wamid.echo".into();
    echo["to"] = ANN.into();
    echo["type"] = "image".into();
    world
        .whatsapp
        .push("smb_message_echoes", json!({ "message_echoes": [echo] }));
    world
        .outcome_is(&world.whatsapp.say(ANN, "hello"), "replied")
        .await;
}
