//! Several nodes of the real binary, in one home, on a real PostgreSQL.

mod fault_run;
mod features;
mod handover;
mod migrate;
mod takeover;

use std::ops::{Deref, DerefMut};

use lanegate_test_support::Postgres;

use crate::support::wait_until;
use crate::world::{Process, World};

/// For tests in which no lease is meant to end. It is longer than any wait of a test.
const LONG_LEASE: &str = "store.lease = '5m'";
/// For tests that wait for a lease to end. A live node on a busy machine must still renew it in
/// time.
const SHORT_LEASE: &str = "store.lease = '4s'";

struct Cluster {
    world: World,
    database: Postgres,
}

struct Node {
    process: Process,
    id: String,
}

impl Cluster {
    /// Moves a world to a new database. Returns `None` if PostgreSQL is not installed.
    fn around(world: World) -> Option<Self> {
        let database = Postgres::start()?;
        world.write(
            "config.toml",
            &format!(
                "store.url = '${{DATABASE_URL}}?sslmode=disable'\n{}",
                world.read("config.toml")
            ),
        );
        world.write(".env", &format!("DATABASE_URL={}", database.url()));
        Some(Self { world, database })
    }

    async fn new(config: &str) -> Option<Self> {
        Self::around(World::new(config).await)
    }

    async fn node(&self) -> Node {
        self.node_at(&self.database.url()).await
    }

    async fn node_at(&self, url: &str) -> Node {
        let mut process =
            Process::spawn(self.command(&format!("export DATABASE_URL='{url}'"), &["run"]));
        let id = process.logged_after("joined the cluster as node ", 1).await;
        process.logs("is running").await;
        Node { process, id }
    }

    /// Starts two nodes. The first holds every account and the second runs `chats`, so every
    /// message and send has to cross between them.
    async fn split(&self, chats: &[&str]) -> (Node, Node) {
        let mut holder = self.node().await;
        holder.logs("telegram: connected").await;
        let runner = self.node().await;
        for chat in chats {
            self.place(chat, &runner);
        }
        (holder, runner)
    }

    /// Assigns a chat, such as `telegram 1001`, to a node.
    fn place(&self, chat: &str, node: &Node) {
        self.database.sql(&format!(
            "INSERT INTO placements VALUES ('{chat}', {})",
            node.id
        ));
    }

    async fn has_nodes(&self, count: usize) {
        let all_serving = format!("{count}|{count}");
        let counts = || {
            self.database
                .sql("SELECT count(*), count(*) FILTER (WHERE expires_at > clock()) FROM nodes")
        };
        wait_until(&format!("{count} nodes"), async || counts() == all_serving).await;
    }
}

impl Deref for Cluster {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Deref for Node {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
