//! Microsoft Teams. `conformance.rs` and `crash_run.rs` cover what it shares with other platforms.

mod files;
mod messages;
mod set_up;
mod tokens;

use crate::world::{Process, World};

const ON: &str = "teams.pace = false";
/// Two people on the allowlist.
const ANN: u8 = 7;
const BEN: u8 = 8;
/// The first one's DM.
const DM: &str = "a:7";
const GROUP: &str = "19:friends@thread.v2";
/// A thread of the stand-in's channel.
const THREAD: &str = "19:general@thread.tacv2;messageid=42";

async fn running(config: &str) -> (World, Process) {
    World::running(&format!("{ON}\n{config}")).await
}
