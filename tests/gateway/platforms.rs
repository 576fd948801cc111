//! The three platforms in one process.

use lanegate_testkit::Fault;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

use crate::discord::CREATE;
use crate::support::patiently;
use crate::world::{Process, USER, World};

#[tokio::test]
async fn one_platform_that_hangs_and_one_that_is_limited_delay_no_other() {
    let world = World::new("discord.pace = false\nslack.pace = false").await;
    (0..2).for_each(|_| world.slack.fail_next("auth.test", Fault::Stall));
    world.discord.fail_next(CREATE, Fault::RetryAfter(1000));
    let mut gateway = world.run();
    gateway.logs("discord: connected").await;
    world.discord.say("7", &world.discord.dm("7"), "hi");
    world.explains("rate-limited").await;
    world.delivered(&world.telegram.say(USER, "hi")).await;
    assert!(
        !gateway.log().contains("slack: "),
        "Slack's first call is still under way"
    );
}

#[tokio::test]
async fn no_token_ticket_or_frame_reaches_the_log_at_any_level() {
    let world = World::new("discord.pace = false\nslack.pace = false").await;
    let mut gateway = Process::spawn(world.command("export RUST_LOG=trace", &["run"]));
    gateway.logs("discord: connected").await;
    world.discord.send_frame("CANARY-frame");
    world
        .discord
        .fail_next("POST /interactions/N/N/callback", Fault::Reset);
    world
        .discord
        .command("7", &world.discord.dm("7"), "help", "");
    gateway.logs("was not acknowledged").await;
    world
        .delivered(&world.slack.say("U7", "D7", None, "hi"))
        .await;
    let log = gateway.log();
    assert_eq!(log.lines().find(|line| line.contains("CANARY")), None);
}

/// Plain HTTP would hide a panic over rustls's provider. No certificate is needed to see a handshake begin.
#[tokio::test]
async fn every_client_begins_a_real_tls_handshake() {
    const HANDSHAKE: u8 = 22;
    for client in [
        "telegram.api_url",
        "discord.api_url",
        "slack.api_url",
        "agent.base_url",
        "discord socket",
        "slack socket",
    ] {
        let (world, listener) = (
            World::new("").await,
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
        );
        let address = listener.local_addr().unwrap();
        world.discord.announce_socket(&format!("wss://{address}"));
        world.slack.announce_socket(&format!("wss://{address}"));
        world.configure(
            &client
                .strip_suffix(" socket")
                .map_or(format!("{client} = 'https://{address}'"), |it| {
                    format!("{it}.pace = false")
                }),
        );
        world.telegram.say(USER, "hi");
        let _gateway = world.run();
        let (mut stream, _) = patiently(client, listener.accept()).await.unwrap();
        assert_eq!(
            patiently(client, stream.read_u8()).await.ok(),
            Some(HANDSHAKE),
            "{client}"
        );
    }
}

#[tokio::test]
async fn hermes_variables_alone_run_all_three() {
    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    let (telegram, discord, slack) = (&world.telegram, &world.discord, &world.slack);
    let variables = [
        format!(
            "TELEGRAM_BOT_TOKEN={}\nTELEGRAM_API_URL={}\nTELEGRAM_ALLOWED_USERS={USER}",
            telegram.token(),
            telegram.url()
        ),
        format!(
            "DISCORD_BOT_TOKEN={}\nDISCORD_API_URL={}\nDISCORD_ALLOWED_USERS=7",
            lanegate_testkit::FakeDiscord::TOKEN,
            discord.url()
        ),
        format!(
            "SLACK_BOT_TOKEN=xoxb-CANARY-bot\nSLACK_APP_TOKEN=xapp-CANARY-app\nSLACK_API_URL={}\nSLACK_ALLOWED_USERS=U7, U8",
            slack.url()
        ),
    ];
    world.write(".env", &variables.join("\n"));
    let mut gateway = world.run();
    gateway.logs("discord: connected").await;
    for message in [
        telegram.say(USER, "hi"),
        discord.say("7", &discord.dm("7"), "hi"),
        slack.say("U8", "D8", None, "hi"),
    ] {
        world.outcome_is(&message, "replied").await;
    }
}

#[tokio::test]
async fn a_pause_in_a_channel_covers_its_threads() {
    let (world, mut gateway) = World::running("discord.admins = [7]\nslack.admins = ['U7']").await;
    gateway.logs("discord: connected").await;
    let (discord, slack) = (&world.discord, &world.slack);
    world
        .delivered(&discord.say("7", "510", "!pause here"))
        .await;
    world
        .delivered(&slack.say("U7", "C1", None, "!pause here"))
        .await;
    let thread = discord.open_thread("510");
    for message in [
        discord.say("8", "510", "<@9000> hi"),
        discord.say("8", &thread, "<@9000> hi"),
        slack.say("U8", "C1", None, "<@UBOT> hi"),
    ] {
        world.outcome_is(&message, "paused").await;
    }
    assert!(
        discord
            .called("POST /channels/N/messages/N/threads", 0)
            .await
            .is_empty()
    );
    slack.command("U7", "C1", "/stop", "");
    slack.wait_for("type !stop there").await;
}
