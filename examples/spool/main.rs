//! An adapter of your own that uses only the public API. `tests/gateway/conformance.rs` runs the
//! conformance suite on it.
//!
//!     cargo run --example spool
//!
//! Without arguments, it answers one letter in a temporary folder. With arguments, it is the whole
//! `lanegate` command line, and uses the folder `./spool`. Set access under `[adapters.spool]`.

mod adapter;

use std::process::ExitCode;
use std::time::Duration;

use lanegate::{BoxError, Gateway};

use crate::adapter::{Spool, letters};

fn main() -> Result<ExitCode, BoxError> {
    if std::env::args().len() > 1 {
        return Ok(Gateway::new().adapter(Spool("spool".into())).main());
    }
    tokio::runtime::Runtime::new()?.block_on(demo())?;
    Ok(ExitCode::SUCCESS)
}

/// Writes one letter to the bot, and prints its answer.
async fn demo() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let home = folder.path();
    std::fs::write(
        home.join("config.toml"),
        "agent.kind = 'echo'\nadapters.spool.allow_users = ['7']",
    )?;
    std::fs::create_dir(home.join("in"))?;
    std::fs::write(home.join("in/1.json"), r#"{"user": "7", "text": "Hello"}"#)?;
    let running = Gateway::new()
        .adapter(Spool(home.to_owned()))
        .start(home)
        .await?;
    loop {
        if let Some(answer) = letters(&home.join("out")).await?.first() {
            println!("{}", std::fs::read_to_string(answer)?);
            return Ok(running.shutdown().await?);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
