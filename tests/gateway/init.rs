//! `lanegate init`.

use std::os::unix::fs::PermissionsExt;

use lanegate_testkit::{FakeDiscord, Script};

use crate::world::{API_KEY, Process, STRANGER, USER, World};

async fn empty_home() -> World {
    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    world
}

fn flags(world: &World, more: &str) -> String {
    let (telegram, model) = (&world.telegram, world.model.url());
    format!(
        "init --token {} --api-url {} --base-url {model} --model m --api-key {API_KEY} {more}",
        telegram.token(),
        telegram.url()
    )
}

async fn init(world: &World, line: &str) -> crate::world::Output {
    world.cli(&Vec::from_iter(line.split_whitespace())).await
}

#[tokio::test]
async fn answers_and_a_code_lead_to_a_first_reply_and_nothing_that_came_meanwhile_is_lost() {
    let world = empty_home().await;
    let answers = format!(
        "\n1:wrong\n '{}' \r\nclaude\nOther\n{}\n{API_KEY}\nm\n",
        world.telegram.token(),
        world.model.url()
    );
    let prelude = format!(
        "export TELEGRAM_API_URL={}\nexec <<END\n{answers}END",
        world.telegram.url()
    );
    let mut init = Process::spawn(world.command(&prelude, &["init"]));
    let code = init.logged_after("direct message: ", 1).await;
    let meanwhile = world.telegram.say(STRANGER, "00000000");
    world.telegram.say_in_forum(STRANGER, -100, None, &code);
    world.telegram.say(USER, &code);
    assert_eq!(init.exit_code().await, Some(0), "{}", init.log());
    assert!(
        init.log().contains("rejected the bot token") && !init.log().contains("CANARY"),
        "{}",
        init.log()
    );
    assert!(!world.read("config.toml").contains("CANARY") && world.read(".env").contains(API_KEY));
    assert_eq!(
        world.path(".env").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );

    let _gateway = world.run();
    world.outcome_is(&meanwhile, "pairing_offered").await;
    world
        .outcome_is(&world.telegram.say(USER, "hello"), "replied")
        .await;
    world
        .outcome_is(&world.telegram.say(USER, "/pause"), "command")
        .await;
    assert!(!world.model.questions().concat().contains(&code));
}

#[tokio::test]
async fn flags_alone_do_it_and_a_second_run_adds_but_never_replaces() {
    let world = empty_home().await;
    world.write(".env", "# mine\r\nOTHER=1\r\n");
    let first = init(&world, &flags(&world, "--admin 1001 --http 127.0.0.1:0")).await;
    assert_eq!(first.code, Some(0), "{}", first.err);
    world.write(
        "config.toml",
        &format!("# my comment\n{}", world.read("config.toml")),
    );
    let before = (world.read("config.toml"), world.read(".env"));
    assert_eq!(
        init(&world, &flags(&world, "--admin 1001 --http 127.0.0.1:0"))
            .await
            .code,
        Some(0)
    );
    assert!(
        init(&world, "init --token 1:another --offline")
            .await
            .err
            .contains("--force")
    );
    assert!(
        init(&world, "init --model another --offline")
            .await
            .err
            .contains("--force")
    );
    assert!(
        init(&world, "init --provider none --offline")
            .await
            .err
            .contains("--force")
    );
    assert_eq!((world.read("config.toml"), world.read(".env")), before);

    let discord = format!(
        "init --platform discord --token {} --api-url {} --admin 7",
        FakeDiscord::TOKEN,
        world.discord.url()
    );
    assert_eq!(init(&world, &discord).await.code, Some(0));
    assert!(
        world.read("config.toml").starts_with(&before.0)
            && world.read(".env").starts_with("# mine\nOTHER=1\n")
    );
    assert_eq!(
        world.path(".env").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    let mut gateway = world.run();
    gateway.logs("discord: connected").await;
    world
        .outcome_is(
            &world.discord.say("7", &world.discord.dm("7"), "hi"),
            "replied",
        )
        .await;
}

#[tokio::test]
async fn what_does_not_work_is_named_and_not_saved() {
    let world = empty_home().await;
    world
        .model
        .script("OK", Script::Fail(401, "bad key".into()));
    let bad_token = format!(
        "init --token 1:wrong --api-url {} --provider none",
        world.telegram.url()
    );
    for (line, words) in [
        ("init", "--token"),
        (&bad_token, "@BotFather"),
        (&flags(&world, ""), "agent.api_key"),
    ] {
        let refused = init(&world, line).await;
        assert!(
            refused.code == Some(1) && refused.err.contains(words),
            "{}",
            refused.err
        );
        assert!(!world.path("config.toml").exists() && !world.path(".env").exists());
    }
    let unclaimed = init(&world, &flags(&world, "--wait 1ms")).await;
    assert!(
        unclaimed.code == Some(1) && unclaimed.out.contains("no admin yet"),
        "{}",
        unclaimed.err
    );
    let by_name = init(&world, &flags(&world, "--admin @me")).await;
    assert!(
        by_name
            .err
            .contains("no admin was added: `@me` matches nothing"),
        "{}",
        by_name.err
    );
    assert!(!world.read("config.toml").contains("@me"));
    assert_eq!(world.cli(&["check"]).await.code, Some(0));
}

#[tokio::test]
async fn a_model_can_be_added_to_a_bot_that_began_without_one() {
    let world = empty_home().await;
    let bot = format!(
        "init --token {} --api-url {} --admin 1001",
        world.telegram.token(),
        world.telegram.url()
    );
    assert_eq!(
        init(&world, &format!("{bot} --provider none")).await.code,
        Some(0)
    );
    let second = world
        .cli_with_input(&["init"], &format!("\nother\n{}\n\nm\n", world.model.url()))
        .await;
    assert!(
        second.code == Some(0) && second.err.contains("m has answered"),
        "{}",
        second.err
    );
}
