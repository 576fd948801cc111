//! A Telegram bot with a command of its own.
//!
//!     cargo run --example bot
//!
//! With no arguments, it plays one exchange against a stand-in for Telegram, so it needs no token.
//! With arguments, it is the whole `lanegate` command line:
//!
//!     TELEGRAM_BOT_TOKEN=... cargo run --example bot -- run

use std::process::ExitCode;

use lanegate::{BoxError, Gateway, Reply, plugin_fn};
use lanegate_testkit::FakeTelegram;

/// The gateway with one plugin, which adds the command `/hello`.
fn gateway() -> Gateway {
    let greeter = plugin_fn("greeter", |hooks| {
        hooks.command("hello", "Say hello", |call, _ctx| async move {
            let name = call.source().user_name().unwrap_or("stranger");
            Ok(Some(Reply::plain(format!("Hello, {name}!"))))
        });
        Ok(())
    });
    Gateway::new().plugin(greeter)
}

fn main() -> Result<ExitCode, BoxError> {
    if std::env::args().len() > 1 {
        return Ok(gateway().main());
    }
    tokio::runtime::Runtime::new()?.block_on(demo())?;
    Ok(ExitCode::SUCCESS)
}

/// Starts the bot in a temporary home, sends it `/hello` in a forum topic, and prints its answer.
async fn demo() -> Result<(), BoxError> {
    const USER: i64 = 7;
    const FORUM: i64 = -100;
    const TOPIC: i64 = 42;

    let telegram = FakeTelegram::start().await;
    let home = tempfile::tempdir()?;
    let config = format!(
        "[agent]
         kind = 'echo'

         [telegram]
         token = '{token}'
         api_url = '{url}'
         allow_users = [{USER}]",
        token = telegram.token(),
        url = telegram.url(),
    );
    std::fs::write(home.path().join("config.toml"), config)?;
    let running = gateway().start(home.path()).await?;

    telegram.say_in_forum(USER, FORUM, Some(TOPIC), "/hello@test_bot");
    let answer = telegram.wait_for("Hello").await;
    let topic = answer.thread_id().unwrap_or("none");
    println!(
        "chat {}, topic {topic}: {}",
        answer.chat_id(),
        answer.text()
    );

    running.shutdown().await?;
    Ok(())
}
