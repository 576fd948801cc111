//! The three platforms in one process.

use std::net::SocketAddr;

use lanegate_testkit::{FakeDiscord, FakeSlack, Fault};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::discord::CREATE;
use crate::support::patiently;
use crate::world::{Process, USER, World};

#[tokio::test]
async fn one_platform_that_hangs_and_one_that_is_limited_delay_no_other() {
    let world = World::new("discord.pace = false\nslack.pace = false").await;
    for _ in 0..2 {
        world.slack.fail_next("auth.test", Fault::Stall);
    }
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

/// A test over plain HTTP would miss a panic in the set-up of TLS. No certificate is needed to see
/// a handshake begin.
#[tokio::test]
async fn every_client_begins_a_real_tls_handshake() {
    const HANDSHAKE: u8 = 22;
    // The last two use their stand-in's API, which sends the socket to the listener.
    for config in [
        "telegram.api_url = 'https://ADDRESS'",
        "discord.api_url = 'https://ADDRESS'",
        "slack.api_url = 'https://ADDRESS'",
        "agent.base_url = 'https://ADDRESS'",
        "discord.pace = false",
        "slack.pace = false",
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let world = World::new(&config.replace("ADDRESS", &address)).await;
        world.discord.announce_socket(&format!("wss://{address}"));
        world.slack.announce_socket(&format!("wss://{address}"));
        world.telegram.say(USER, "hi");
        let _gateway = world.run();
        let (mut stream, _) = patiently(config, listener.accept()).await.unwrap();
        let first_byte = patiently(config, stream.read_u8()).await;
        assert_eq!(first_byte.ok(), Some(HANDSHAKE), "{config}");
    }
}

/// An HTTP proxy that connects only to loopback, and records all that its clients send.
struct Proxy {
    url: String,
    sent: watch::Sender<String>,
}

impl Proxy {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            sent: watch::Sender::default(),
        };
        let sent = proxy.sent.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(Self::relay(client, sent.clone()));
            }
        });
        proxy
    }

    async fn relay(client: TcpStream, sent: watch::Sender<String>) -> std::io::Result<()> {
        let mut client = BufReader::new(client);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if client.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        sent.send_modify(|sent| sent.push_str(&head));

        // The first line is `CONNECT ADDRESS HTTP/1.1`, or `METHOD http://ADDRESS/PATH HTTP/1.1`.
        let target = head
            .split(' ')
            .nth(1)
            .unwrap()
            .trim_start_matches("http://");
        let address: SocketAddr = target.split('/').next().unwrap().parse().unwrap();
        assert!(address.ip().is_loopback(), "{address}");
        let mut server = TcpStream::connect(address).await?;
        if head.starts_with("CONNECT ") {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        } else {
            server.write_all(head.as_bytes()).await?;
        }

        let mut request = [0; 4096];
        let mut response = [0; 4096];
        loop {
            tokio::select! {
                read = client.read(&mut request) => match &request[..read?] {
                    [] => return Ok(()),
                    bytes => {
                        sent.send_modify(|sent| sent.push_str(&String::from_utf8_lossy(bytes)));
                        server.write_all(bytes).await?;
                    }
                },
                read = server.read(&mut response) => match &response[..read?] {
                    [] => return Ok(()),
                    bytes => client.write_all(bytes).await?,
                },
            }
        }
    }

    fn has_seen(&self, request: &str) -> bool {
        self.sent.borrow().contains(request)
    }
}

#[tokio::test]
async fn discord_and_slack_work_through_a_proxy() {
    let proxy = Proxy::start().await;
    let world = World::new("discord.pace = false\nslack.pace = false").await;
    let environment = format!("export HTTP_PROXY={}", proxy.url);
    let mut gateway = Process::spawn(world.command(&environment, &["run"]));
    gateway.logs("discord: connected").await;
    world
        .delivered(&world.discord.say("7", &world.discord.dm("7"), "hi"))
        .await;
    world
        .delivered(&world.slack.say("U7", "D7", None, "hi"))
        .await;

    let discord = world.discord.url();
    let slack = world.slack.url();
    for request in [
        format!("GET {discord}/socket?v=10&encoding=json "),
        format!("POST {discord}/api/v10/channels/77/messages "),
        format!("POST {slack}/apps.connections.open "),
        format!("GET {}/link?", slack.trim_end_matches("/api")),
        format!("POST {slack}/chat.postMessage "),
    ] {
        assert!(proxy.has_seen(&request), "the proxy did not get {request}");
    }
}

#[tokio::test]
async fn sockets_with_tls_are_tunnelled_through_a_proxy() {
    for config in ["discord.pace = false", "slack.pace = false"] {
        let proxy = Proxy::start().await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let world = World::new(config).await;
        world.discord.announce_socket(&format!("wss://{address}"));
        world.slack.announce_socket(&format!("wss://{address}"));

        let environment = format!("export HTTPS_PROXY={}", proxy.url);
        let _gateway = Process::spawn(world.command(&environment, &["run"]));
        patiently(config, listener.accept()).await.unwrap();
        assert!(proxy.has_seen(&format!("CONNECT {address} ")), "{config}");
    }
}

#[tokio::test]
async fn hermes_variables_alone_run_all_three() {
    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    let World {
        telegram,
        discord,
        slack,
        ..
    } = &world;
    let variables = [
        format!("TELEGRAM_BOT_TOKEN={}", telegram.token()),
        format!("TELEGRAM_API_URL={}", telegram.url()),
        format!("TELEGRAM_ALLOWED_USERS={USER}"),
        format!("DISCORD_BOT_TOKEN={}", FakeDiscord::TOKEN),
        format!("DISCORD_API_URL={}", discord.url()),
        "DISCORD_ALLOWED_USERS=7".to_owned(),
        format!("SLACK_BOT_TOKEN={}", FakeSlack::BOT_TOKEN),
        format!("SLACK_APP_TOKEN={}", FakeSlack::APP_TOKEN),
        format!("SLACK_API_URL={}", slack.url()),
        "SLACK_ALLOWED_USERS=U7, U8".to_owned(),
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
    let discord = &world.discord;
    let slack = &world.slack;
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
    let threads = discord
        .called("POST /channels/N/messages/N/threads", 0)
        .await;
    assert!(threads.is_empty());
    slack.command("U7", "C1", "/stop", "");
    slack.wait_for("type !stop there").await;
}
