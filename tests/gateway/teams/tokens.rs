//! Which requests are let in, and the bot's own token.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use lanegate_testkit::{FakeTeams, Fault};
use serde_json::{Value, json};

use super::{ANN, DM, running};
use crate::listener::{Api, answer};
use crate::support::texts;
use crate::world::World;

async fn post(api: &Api, token: &str, activity: &Value) -> u16 {
    let request = api.request("POST", "/platforms/teams").bearer_auth(token);
    answer(request.json(activity)).await.0
}

fn in_seconds(offset: i64) -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + offset
}

#[tokio::test]
async fn only_a_token_for_this_bot_and_service_lets_an_activity_of_this_tenant_in() {
    let (world, mut gateway) = running("").await;
    let api = Api::public(&mut gateway).await;
    let teams = &world.teams;
    let hello = teams.activity(ANN, DM, json!({ "text": "hello" }));
    for claims in [
        json!({ "iss": format!("https://sts.windows.net/{}/", FakeTeams::TENANT_ID) }),
        json!({ "iss": null }),
        json!({ "aud": "https://api.botframework.com" }),
        json!({ "aud": null }),
        json!({ "exp": in_seconds(-400) }),
        json!({ "exp": null }),
        json!({ "nbf": in_seconds(900) }),
        json!({ "iat": in_seconds(900) }),
        json!({ "serviceurl": format!("{}/other/", teams.url()) }),
        json!({ "serviceurl": null }),
    ] {
        assert_eq!(
            post(&api, &teams.token(claims.clone()), &hello).await,
            401,
            "{claims}"
        );
    }

    let valid = teams.token(json!({}));
    let parts: Vec<_> = valid.split('.').collect();
    let other = teams.token(json!({ "exp": in_seconds(99) }));
    let with_algorithm =
        |name: &str| BASE64.encode(json!({ "alg": name, "kid": "key0" }).to_string());
    for forged in [
        "words".to_owned(),
        [parts[0], parts[1], other.rsplit('.').next().unwrap()].join("."),
        [&with_algorithm("none"), parts[1], ""].join("."),
        [&with_algorithm("HS256"), parts[1], parts[2]].join("."),
    ] {
        assert_eq!(post(&api, &forged, &hello).await, 401, "{forged}");
    }
    for fields in [
        json!({ "channelData": { "tenant": { "id": FakeTeams::APP_ID } } }),
        json!({ "channelData": null, "conversation": { "id": DM } }),
        json!({ "channelId": "webchat" }),
    ] {
        let activity = teams.activity(ANN, DM, fields);
        assert_eq!(post(&api, &valid, &activity).await, 401, "{activity}");
    }
    assert_eq!(world.json(&["why"]).await, json!([]));

    for claims in [
        json!({ "aud": format!("api://{}", FakeTeams::APP_ID) }),
        json!({ "aud": format!("api://botid-{}", FakeTeams::APP_ID) }),
        json!({ "exp": in_seconds(-60) }),
        json!({ "serviceurl": format!("{}/emea", teams.url()) }),
    ] {
        assert_eq!(
            post(&api, &teams.token(claims.clone()), &hello).await,
            200,
            "{claims}"
        );
    }
    world.delivered(&teams.say(ANN, DM, "next")).await;
    assert_eq!(texts(teams), ["re: hello", "re: next"]);
    assert!(!gateway.log().contains(parts[2]) && !gateway.log().contains("CANARY"));
}

#[tokio::test]
async fn a_new_key_is_fetched_but_unknown_ones_cause_no_flood() {
    let (world, mut gateway) = running("").await;
    let api = Api::public(&mut gateway).await;
    let teams = &world.teams;
    let hello = teams.activity(ANN, DM, json!({ "text": "hello" }));
    let old = teams.token(json!({}));
    assert_eq!(post(&api, &old, &hello).await, 200);
    teams.rotate_key();
    assert_eq!(post(&api, &teams.token(json!({})), &hello).await, 200);
    for _ in 0..5 {
        assert_eq!(post(&api, &old, &hello).await, 401);
    }
    assert_eq!(teams.called("keys", 2).await.len(), 2);
}

#[tokio::test]
async fn without_the_keys_a_request_is_to_be_sent_again() {
    let world = World::new("").await;
    let teams = &world.teams;
    world.configure(&format!("teams.openid_url = '{}/nothing'", teams.url()));
    let mut gateway = world.run();
    let api = Api::public(&mut gateway).await;
    gateway.logs("Microsoft's keys cannot be fetched").await;
    let hello = teams.activity(ANN, DM, json!({ "text": "hello" }));
    assert_eq!(post(&api, &teams.token(json!({})), &hello).await, 503);
    world.configure(super::ON);
    crate::reload::reload(&mut gateway).await;
    teams.push(&hello);
    teams.wait_for("re: hello").await;
}

#[tokio::test]
async fn the_bots_token_is_kept_until_teams_refuses_it() {
    let (world, _gateway) = running("").await;
    let teams = &world.teams;
    for text in ["one", "two"] {
        world.delivered(&teams.say(ANN, DM, text)).await;
    }
    assert_eq!(teams.called("token", 1).await.len(), 1);
    teams.fail_next("send", Fault::Refuse(401, "BotNotRegistered".into()));
    world.delivered(&teams.say(ANN, DM, "three")).await;
    assert_eq!(teams.called("token", 2).await.len(), 2);
}

#[tokio::test]
async fn with_a_wrong_secret_messages_are_kept_and_answered_later() {
    let (world, mut gateway) = running("teams.app_secret = 'CANARY-wrong'").await;
    gateway.logs("app_secret is wrong").await;
    world.teams.say(ANN, DM, "hello");
    world.teams.sender().all_answered().await;
    gateway.terminate().await;

    world.configure(super::ON);
    let _gateway = world.run();
    assert_eq!(world.teams.wait_for("re: ").await.text(), "re: hello");
}
