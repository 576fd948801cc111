//! A Telegram bot with a command of its own.
//!
//!     cargo run --example bot
//!
//! With no arguments it plays one exchange against a stand-in Telegram, so it needs no token. With any, it is the
//! whole `lanegate` command line: `TELEGRAM_BOT_TOKEN=... cargo run --example bot -- run`.

use std::process::ExitCode;

use lanegate::{BoxError, Gateway, Reply, plugin_fn};
use lanegate_testkit::FakeTelegram;

fn gateway() -> Gateway {
    Gateway::new().plugin(plugin_fn("greeter", |hooks| {
        hooks.command("hello", "Say hello", |call, _| async move {
            let name = call.source().user_name().unwrap_or("stranger");
            Ok(Some(Reply::plain(format!("Hello, {name}!"))))
        });
        Ok(())
    }))
}

fn main() -> Result<ExitCode, BoxError> {
    if std::env::args().len() > 1 {
        return Ok(gateway().main());
    }
    tokio::runtime::Runtime::new()?.block_on(demo())?;
    Ok(ExitCode::SUCCESS)
}

async fn demo() -> Result<(), BoxError> {
    let (telegram, home) = (FakeTelegram::start().await, tempfile::tempdir()?);
    let (token, url) = (telegram.token(), telegram.url());
    let config = format!(
        "agent.kind = 'echo'\n[telegram]\ntoken = '{token}'\napi_url = '{url}'\nallow_users = [7]"
    );
    std::fs::write(home.path().join("config.toml"), config)?;
    let running = gateway().start(home.path()).await?;

    telegram.say_in_forum(7, -100, Some(42), "/hello@test_bot");
    let answer = telegram.wait_for("Hello").await;
    println!(
        "chat {}, topic {}: {}",
        answer.chat_id(),
        answer.thread_id().unwrap_or("none"),
        answer.text()
    );
    Ok(running.shutdown().await?)
}
