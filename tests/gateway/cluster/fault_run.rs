//! Three nodes under seeded faults, and then a check of all that was recorded.
//! `LANEGATE_FAULT_SEED` and `LANEGATE_FAULT_ROUNDS` make another or a longer run.

use std::time::Duration;

use lanegate_test_support::{Cable, setting};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use super::{Cluster, Node, SHORT_LEASE};
use crate::support::{eventually, patiently};

const CHATS: std::ops::Range<i64> = 1..13;
/// In each chat and round: before the fault, and while it lasts.
const BEFORE: usize = 3;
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
    dice: StdRng,
    /// By each chat.
    written: usize,
}

#[tokio::test]
async fn three_nodes_lose_repeat_and_reorder_no_turn_under_any_fault() {
    let (seed, rounds) = (
        setting("LANEGATE_FAULT_SEED", 1),
        setting("LANEGATE_FAULT_ROUNDS", 5) as usize,
    );
    let config =
        "telegram.allow_all = true\ntelegram.streaming = false\nagent.history_chars = 10000000";
    let Some(cluster) = Cluster::new(&format!("{SHORT_LEASE}\n{config}")).await else {
        return;
    };
    let (cables, mut nodes) = ([(); 3].map(|()| Cable::to(&cluster.database)), Vec::new());
    for cable in &cables {
        nodes.push(cluster.node_at(&cable.url()).await);
    }
    let mut run = Run {
        cluster,
        cables,
        nodes,
        dice: StdRng::seed_from_u64(seed),
        written: 0,
    };

    let kinds = [
        Fault::Kill,
        Fault::Freeze,
        Fault::CutCable,
        Fault::LoseAnswers,
        Fault::CrashDatabase,
    ];
    let mut faults = Vec::from_iter(kinds.into_iter().cycle().take(rounds));
    faults.shuffle(&mut run.dice);
    for fault in faults {
        run.round(fault).await;
    }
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
            CHATS.for_each(|chat| {
                drop(self.cluster.telegram.say(chat, &format!("{chat}.{number}")))
            });
        }
        self.written += count;
    }

    async fn all_answered(&self) {
        let has_answer = |chat| {
            self.cluster
                .texts_in(chat)
                .contains(&format!("re: {chat}.{}", self.written - 1))
        };
        eventually("every chat's last answer", async || {
            CHATS.into_iter().all(has_answer).then_some(())
        })
        .await;
    }

    async fn round(&mut self, fault: Fault) {
        // The fault comes in the thick of the work: after some of the answers, and before the last.
        let (victim, answers) = (
            self.dice.random_range(0..3),
            self.dice.random_range(0..CHATS.count() * (BEFORE - 1)),
        );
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
            Fault::LoseAnswers => self.cables.iter().for_each(Cable::lose_a_commits_answer),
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
            _ => self.cables[victim].mend(),
        }
        self.cluster.has_nodes(3).await;
    }

    /// Gives the number of answers that were shown again.
    fn check_history(&self, faults: usize) -> usize {
        let (cluster, mut copies) = (&self.cluster, 0);
        let exchanges =
            |chat: i64, count: usize| {
                Vec::from_iter((0..count).flat_map(|number| {
                    [format!("{chat}.{number}"), format!("re: {chat}.{number}")]
                }))
            };
        let total = self.written * CHATS.count();
        assert_eq!(
            cluster
                .database
                .sql("SELECT outcome, count(*) FROM inbox GROUP BY 1"),
            format!("replied|{total}")
        );
        assert_eq!(
            cluster.database.sql("SELECT count(*) FROM outbox"),
            total.to_string()
        );

        for chat in CHATS {
            let committed = cluster.database.sql(&format!(
                "SELECT content FROM transcript WHERE user_id = '{chat}' ORDER BY id"
            ));
            assert_eq!(
                Vec::from_iter(committed.lines()),
                exchanges(chat, self.written),
                "each turn is committed once, in order"
            );

            let (shown, mut first_showings) = (cluster.texts_in(chat), Vec::new());
            for text in &shown {
                if !first_showings.contains(text) {
                    first_showings.push(text.clone());
                }
            }
            assert_eq!(
                first_showings,
                Vec::from_iter(exchanges(chat, self.written).into_iter().skip(1).step_by(2))
            );
            assert!(
                shown.len() - self.written <= faults,
                "a fault copies at most one send of a chat: {shown:?}"
            );
            copies += shown.len() - self.written;
        }

        // A turn that ran beside an earlier one of its session would not have seen that one's answer.
        for request in cluster.model.requests() {
            let messages = request["body"]["messages"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["role"] != "system");
            let seen = Vec::from_iter(messages.map(crate::support::said));
            let (chat, number) = seen.last().unwrap().split_once('.').unwrap();
            assert_eq!(
                seen[..seen.len() - 1],
                exchanges(chat.parse().unwrap(), number.parse().unwrap())
            );
        }
        copies
    }
}
