//! `init`, `doctor`, `import`, and a second bot.

use lanegate_testkit::{FakeTeams, Fault};
use serde_json::json;

use super::{ANN, DM, ON, running};
use crate::doctor::{assert_has, findings};
use crate::listener::{Api, answer};
use crate::support::assert_contains_all;
use crate::world::World;

const OTHER_ID: &str = "dddddddd-0000-4000-8000-000000000004";

/// The keys that lead to the stand-in.
fn addresses(world: &World) -> [String; 3] {
    let url = world.teams.url();
    [
        ("login_url", ""),
        ("openid_url", "/openid"),
        ("service_url", "/teams"),
    ]
    .map(|(key, path)| format!("{key}={url}{path}"))
}

#[tokio::test]
async fn init_tries_the_secret_and_keeps_it_out_of_the_config() {
    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    let init = async |secret: &str| {
        let line = format!(
            "init --platform teams --token {secret} --set app_id={} --set tenant_id={} --set {} \
             --admin {} --provider none",
            FakeTeams::APP_ID,
            FakeTeams::TENANT_ID.to_uppercase(),
            addresses(&world).join(" --set "),
            FakeTeams::object_id(ANN),
        );
        world.cli(&Vec::from_iter(line.split_whitespace())).await
    };
    assert_contains_all(&init(OTHER_ID).await.err, &["copy its Value"]);
    let done = init(FakeTeams::APP_SECRET).await;
    assert_eq!(done.code, Some(0), "{}", done.err);
    let config = world.read("config.toml");
    assert!(!config.contains("CANARY"), "{config}");

    world.write("config.toml", &config.replace(":8643", ":0"));
    let _gateway = world.run();
    world.teams.say(ANN, DM, "hello");
    world.teams.wait_for("hello").await;
}

#[tokio::test]
async fn doctor_names_the_usual_mistakes() {
    let world = World::new(ON).await;
    let fine = [
        ("ok teams", "accepts the app's id"),
        ("ok teams", "can sign"),
    ];
    assert_has(&findings(&world).await, &fine);
    world
        .teams
        .fail_next("member", Fault::Refuse(401, "BotNotRegistered".into()));
    assert_has(
        &findings(&world).await,
        &[("warning teams", "agrees with multi_tenant")],
    );
    for (config, words) in [
        (
            "app_secret = 'CANARY-wrong'".to_owned(),
            "app_secret is wrong",
        ),
        (
            "multi_tenant = true".to_owned(),
            "The app is not in that tenant",
        ),
        (
            format!("openid_url = '{}/keys'", world.teams.url()),
            "does not lead to any keys",
        ),
    ] {
        world.configure(&format!("teams.{config}"));
        assert_has(&findings(&world).await, &[("fault teams", words)]);
    }
}

#[tokio::test]
async fn a_bot_comes_along_from_hermes_with_its_people() {
    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    let variables = format!(
        "TEAMS_CLIENT_ID={}\nTEAMS_CLIENT_SECRET={}\nTEAMS_TENANT_ID={}\nTEAMS_ALLOWED_USERS={}\n",
        FakeTeams::APP_ID,
        FakeTeams::APP_SECRET,
        FakeTeams::TENANT_ID,
        FakeTeams::object_id(ANN),
    );
    world.write(".hermes/.env", &variables);
    assert_contains_all(
        &world.cli(&["import", ".hermes"]).await.out,
        &["/platforms/teams"],
    );

    let keys = addresses(&world)
        .map(|key| key.replacen('=', " = '", 1) + "'\n")
        .concat();
    let config = world.read("config.toml").replace(":8643", ":0");
    assert!(
        config.contains("[teams]\n") && !config.contains("CANARY"),
        "{config}"
    );
    world.write(
        "config.toml",
        &config.replace("[teams]\n", &format!("[teams]\n{keys}")),
    );
    let _gateway = world.run();
    world
        .outcome_is(&world.teams.say(ANN, DM, "hello"), "replied")
        .await;
}

#[tokio::test]
async fn each_bot_takes_only_the_tokens_that_are_meant_for_it() {
    let second =
        format!("teams.accounts.desk = {{ app_id = '{OTHER_ID}', app_secret = 'CANARY-desk' }}");
    let (world, mut gateway) = running(&second).await;
    let api = Api::public(&mut gateway).await;
    let activity = world.teams.activity(ANN, DM, json!({ "text": "hello" }));
    let token = world.teams.token(json!({ "aud": OTHER_ID }));
    for (path, status) in [("/platforms/teams", 401), ("/platforms/teams/desk", 200)] {
        let request = api
            .request("POST", path)
            .bearer_auth(&token)
            .json(&activity);
        assert_eq!(answer(request).await.0, status, "{path}");
    }
    assert_eq!(
        world.outcome_is(&activity, "replied").await["account"],
        "desk"
    );
}
