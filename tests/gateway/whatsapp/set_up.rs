//! `init`, `doctor` and `import`.

use lanegate_testkit::FakeWhatsApp;
use serde_json::json;

use super::{ANN, ON};
use crate::doctor::{assert_has, findings};
use crate::support::assert_contains_all;
use crate::world::World;

#[tokio::test]
async fn init_tries_the_number_and_keeps_the_secrets_out_of_the_config() {
    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    let init = async |number_id: &str| {
        let line = format!(
            "init --token {} --api-url {} --set phone_number_id={number_id} --set app_secret={} \
             --set verify_token={} --admin {ANN} --provider none",
            FakeWhatsApp::TOKEN,
            world.whatsapp.url(),
            FakeWhatsApp::APP_SECRET,
            FakeWhatsApp::VERIFY_TOKEN,
        );
        world.cli(&Vec::from_iter(line.split_whitespace())).await
    };
    assert_contains_all(
        &init(FakeWhatsApp::NUMBER).await.err,
        &["It is not the phone number"],
    );
    let done = init(FakeWhatsApp::NUMBER_ID).await;
    assert_eq!(done.code, Some(0), "{}", done.err);
    assert_contains_all(&(done.out + &done.err), &["/platforms/whatsapp"]);
    let config = world.read("config.toml");
    assert!(!config.contains("CANARY"), "{config}");

    world.write("config.toml", &config.replace(":8643", ":0"));
    let _gateway = world.run();
    world.whatsapp.say(ANN, "hello");
    world.whatsapp.wait_for("hello").await;
}

#[tokio::test]
async fn doctor_names_the_usual_mistakes() {
    let world = World::new(&format!("{ON}\nwhatsapp.template = 'news'")).await;
    let fine = [
        ("ok whatsapp", "subscribed to messages"),
        ("ok whatsapp", "is approved"),
    ];
    assert_has(&findings(&world).await, &fine);
    for (config, words) in [
        ("token = 'EAA-CANARY-old'", "lasts only a day"),
        ("phone_number_id = '4930100'", "It is not the phone number"),
        (
            "app_secret = 'CANARY-other'",
            "app_secret is not the secret",
        ),
        ("template = 'other'", "there is no template `other`"),
    ] {
        world.configure(&format!("whatsapp.{config}"));
        assert_has(&findings(&world).await, &[("fault whatsapp", words)]);
    }

    world.configure(ON);
    let whatsapp = &world.whatsapp;
    let scope = json!({ "scope": "whatsapp_business_management", "target_ids": ["2002"] });
    let token = json!({ "app_id": "3003", "expires_at": 1, "granular_scopes": [scope] });
    let webhook = json!({ "object": "whatsapp_business_account", "fields": [] });
    whatsapp.set_answer("debug_token", json!({ "data": token }));
    whatsapp.set_answer(
        "number",
        json!({ "display_phone_number": "+1 555-010-0000" }),
    );
    whatsapp.set_answer("subscriptions", json!({ "data": [webhook] }));
    whatsapp.set_answer("subscribed_apps", json!({ "data": [] }));
    let warnings = [
        "the token expires",
        "Mexican",
        "the field `messages`",
        "/2002/subscribed_apps",
    ];
    assert_has(
        &findings(&world).await,
        &warnings.map(|words| ("warning whatsapp", words)),
    );
}

#[tokio::test]
async fn a_bot_comes_along_from_hermes_with_its_people() {
    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    let variables = format!(
        "WHATSAPP_CLOUD_PHONE_NUMBER_ID={}\nWHATSAPP_CLOUD_ACCESS_TOKEN={}\n\
         WHATSAPP_CLOUD_APP_SECRET={}\nWHATSAPP_CLOUD_VERIFY_TOKEN={}\n\
         WHATSAPP_CLOUD_ALLOWED_USERS={ANN}\n",
        FakeWhatsApp::NUMBER_ID,
        FakeWhatsApp::TOKEN,
        FakeWhatsApp::APP_SECRET,
        FakeWhatsApp::VERIFY_TOKEN,
    );
    world.write(".hermes/.env", &variables);
    let output = world.cli(&["import", ".hermes"]).await;
    assert_contains_all(&output.out, &["/platforms/whatsapp"]);
    let config = world.read("config.toml");
    assert!(!config.contains("CANARY"), "{config}");

    world.write("config.toml", &config.replace(":8643", ":0"));
    let _gateway = world.run_after(&format!("export WHATSAPP_API_URL={}", world.whatsapp.url()));
    world
        .outcome_is(&world.whatsapp.say(ANN, "hello"), "replied")
        .await;
}
