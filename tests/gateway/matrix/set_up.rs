//! `init`, `doctor`, `import`, and tokens.

use serde_json::json;

use super::people::{PASSWORD, People};
use super::{Synapse, connected};
use crate::doctor::{assert_has, findings};
use crate::support::assert_contains_all;
use crate::world::{Process, World};

async fn empty_home() -> World {
    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    world
}

#[tokio::test]
async fn init_takes_its_code_in_an_encrypted_dm_and_doctor_names_mistakes() {
    let Some(server) = Synapse::start().await else {
        return;
    };
    let people = People::on(&server).await;
    let world = empty_home().await;
    let settings = [
        format!("user_id={}", people.bot),
        format!("homeserver={}", server.url),
    ];
    let args = [
        "init",
        "--platform",
        "matrix",
        "--provider",
        "none",
        "--set",
        &settings[0],
        "--set",
        &settings[1],
    ];
    let mut init =
        Process::spawn(world.command(&format!("export MATRIX_PASSWORD='{PASSWORD}'"), &args));
    let code = init.logged_after("direct message: ", 1).await;
    let room = people.dm(true).await;
    people.say(&room, &code).await;
    assert_eq!(init.exit_code().await, Some(0), "{}", init.log());
    assert!(!world.read("config.toml").contains("CANARY"));
    let gateway = world.run();
    people.ask(&room, "hello").await;
    gateway.terminate().await;

    for (right, wrong, words) in [
        (PASSWORD, "CANARY-wrong", "Check user_id and password"),
        (
            &server.url,
            &world.model.url(),
            "there is no homeserver at that URL",
        ),
    ] {
        world.configure(&people.config().replace(right, wrong));
        assert_has(&findings(&world).await, &[("fault matrix", words)]);
    }
    let devices = people.call(&people.bot, "GET", "devices", json!({})).await;
    assert_eq!(devices["devices"].as_array().unwrap().len(), 2, "{devices}");
}

#[tokio::test]
async fn a_token_from_hermes_works_until_it_is_revoked_and_one_with_other_keys_never() {
    let Some(server) = Synapse::start().await else {
        return;
    };
    let people = People::on(&server).await;
    let variables = format!(
        "MATRIX_HOMESERVER={}\nMATRIX_USER_ID={}\nMATRIX_ACCESS_TOKEN={}\nMATRIX_ALLOWED_USERS={}\n",
        server.url, people.bot, people.bot_token, people.ann
    );
    let [world, second] = [empty_home().await, empty_home().await];
    for home in [&world, &second] {
        home.write(".hermes/.env", &variables);
        assert_contains_all(&home.cli(&["import", ".hermes"]).await.out, &["matrix"]);
    }
    let mut gateway = connected(&world).await;
    let room = people.dm(true).await;
    people.ask(&room, "hello").await;
    second
        .run()
        .logs("the encryption keys of another program")
        .await;

    people.call(&people.bot, "POST", "logout", json!({})).await;
    people.say(&room, "anyone?").await;
    gateway.logs("Give the bot its password").await;
}
