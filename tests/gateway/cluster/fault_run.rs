//! Three nodes under seeded faults, and then a check of all that was recorded.
//! `LANEGATE_FAULT_SEED` and `LANEGATE_FAULT_ROUNDS` make another or a longer run.

use std::time::Duration;

use lanegate_test_support::{Cable, setting};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::{Cluster, Node, SHORT_LEASE};
use crate::support::{patiently, said, wait_until};

const CHATS: std::ops::Range<i64> = 1..13;
/// How many messages each chat writes in a round before the fault.
const BEFORE: usize = 3;
/// How many it writes while the fault lasts.
const DURING: usize = 1;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Freeze,
    CutCable,
    LoseAnswers,
    CrashDatabase,
}

struct Run {
    cluster: Cluster,
    cables: [Cable; 3],
    nodes: Vec<Node>,
    rng: StdRng,
    /// How many messages each chat has written.
    written: usize,
}

#[tokio::test]
async fn three_nodes_lose_repeat_and_reorder_no_turn_under_any_fault() {
    let seed = setting("LANEGATE_FAULT_SEED", 1);
    let rounds = setting("LANEGATE_FAULT_ROUNDS", 5) as usize;
    let config =
        "telegram.allow_all = true\ntelegram.streaming = false\nagent.history_chars = 10000000";
    let Some(cluster) = Cluster::new(&format!("{SHORT_LEASE}\n{config}")).await else {
        return;
    };
    let cables = std::array::from_fn(|_| Cable::to(&cluster.database));
    let mut nodes = Vec::new();
    for cable in &cables {
        nodes.push(cluster.node_at(&cable.url()).await);
    }
    let mut run = Run {
        cluster,
        cables,
        nodes,
        rng: StdRng::seed_from_u64(seed),
        written: 0,
    };

    let kinds = [
        Fault::Kill,
        Fault::Freeze,
        Fault::CutCable,
        Fault::LoseAnswers,
        Fault::CrashDatabase,
    ];
    let mut faults: Vec<_> = kinds.into_iter().cycle().take(rounds).collect();
    faults.shuffle(&mut run.rng);
    for fault in faults {
        run.round(fault).await;
    }
    run.check_outcomes().await;
    let copies = run.check_history(rounds);
    println!(
        "{} messages, {} model calls, {copies} copies",
        run.written * CHATS.count(),
        run.cluster.model.requests().len()
    );
}

impl Run {
    fn everyone_writes(&mut self, count: usize) {
        for number in self.written..self.written + count {
            for chat in CHATS {
                self.cluster.telegram.say(chat, &format!("{chat}.{number}"));
            }
        }
        self.written += count;
    }

    async fn all_answered(&self) {
        let has_answer = |chat| {
            self.cluster
                .texts_in(chat)
                .contains(&format!("re: {chat}.{}", self.written - 1))
        };
        wait_until("every chat's last answer", async || {
            CHATS.into_iter().all(has_answer)
        })
        .await;
    }

    async fn round(&mut self, fault: Fault) {
        // The fault comes in the middle of the work: after some of the answers, and before the
        // last.
        let victim = self.rng.random_range(0..3);
        let answers = self.rng.random_range(0..CHATS.count() * (BEFORE - 1));
        println!("{fault:?} of node {victim} after {answers} answers");
        let due = self.cluster.telegram.posted().len() + answers;
        self.everyone_writes(BEFORE);
        let mut poll = tokio::time::interval(Duration::from_millis(1));
        patiently("the fault's moment", async {
            while self.cluster.telegram.posted().len() < due {
                poll.tick().await;
            }
        })
        .await;

        match fault {
            Fault::Kill => self.nodes[victim].signal("KILL").await,
            Fault::Freeze => self.nodes[victim].signal("STOP").await,
            Fault::CutCable => self.cables[victim].cut(),
            Fault::LoseAnswers => {
                for cable in &self.cables {
                    cable.lose_a_commits_answer();
                }
            }
            Fault::CrashDatabase => self.cluster.database.crash(),
        }
        self.everyone_writes(DURING);
        if let Fault::CrashDatabase = fault {
            self.cluster.database.restart("");
        }
        self.all_answered().await;
        match fault {
            Fault::Kill => {
                self.nodes[victim] = self.cluster.node_at(&self.cables[victim].url()).await
            }
            Fault::Freeze => self.nodes[victim].signal("CONT").await,
            _ => self.cables[victim].reconnect(),
        }
        self.cluster.has_nodes(3).await;
    }

    /// Checks that every message was answered, with one row in the outbox.
    async fn check_outcomes(&self) {
        let database = &self.cluster.database;
        let unanswered = database.sql("SELECT id FROM inbox WHERE outcome <> 'replied'");
        let mut explanations = String::new();
        for id in unanswered.lines() {
            explanations += &self.cluster.cli(&["why", id]).await.out;
        }
        let total = self.written * CHATS.count();
        let outcomes = database.sql("SELECT outcome, count(*) FROM inbox GROUP BY 1");
        assert_eq!(outcomes, format!("replied|{total}"), "{explanations}");
        assert_eq!(
            database.sql("SELECT count(*) FROM outbox"),
            total.to_string()
        );
    }

    /// Checks all that was stored and sent, and returns how many answers were shown twice.
    fn check_history(&self, faults: usize) -> usize {
        let cluster = &self.cluster;
        let mut copies = 0;
        for chat in CHATS {
            let committed = cluster.database.sql(&format!(
                "SELECT content FROM transcript WHERE user_id = '{chat}' ORDER BY id"
            ));
            assert_eq!(
                committed.lines().collect::<Vec<_>>(),
                exchanges(chat, self.written),
                "each turn is committed once, in order"
            );

            let shown = cluster.texts_in(chat);
            let mut first_showings = Vec::new();
            for text in &shown {
                if !first_showings.contains(text) {
                    first_showings.push(text.clone());
                }
            }
            let answers: Vec<_> = (0..self.written)
                .map(|number| format!("re: {chat}.{number}"))
                .collect();
            assert_eq!(first_showings, answers);
            assert!(
                shown.len() - self.written <= faults,
                "a fault copies at most one send of a chat: {shown:?}"
            );
            copies += shown.len() - self.written;
        }

        // A turn that ran beside an earlier one of its session would not have seen that one's
        // answer.
        for request in cluster.model.requests() {
            let messages = request["body"]["messages"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|message| message["role"] != "system");
            let seen: Vec<_> = messages.map(said).collect();
            let (chat, number) = seen.last().unwrap().split_once('.').unwrap();
            // A node that was frozen in the middle of a turn may see later ones too. It cannot commit.
            let earlier = exchanges(chat.parse().unwrap(), number.parse().unwrap());
            assert!(seen[..seen.len() - 1].starts_with(&earlier), "{seen:?}");
        }
        copies
    }
}

/// The transcript of a chat's first `count` turns.
fn exchanges(chat: i64, count: usize) -> Vec<String> {
    (0..count)
        .flat_map(|number| [format!("{chat}.{number}"), format!("re: {chat}.{number}")])
        .collect()
}
