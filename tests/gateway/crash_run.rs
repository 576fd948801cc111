//! The process dies in every window, and at seeded moments under load, on the three platforms at once.
//! `LANEGATE_FAULT_SEED` and `LANEGATE_KILLS` make another or a longer run.

// Fail points exist only there.
#![cfg(debug_assertions)]

use std::collections::HashSet;
use std::time::Duration;

use lanegate_test_support::setting;
use lanegate_testkit::Record;
use lanegate_testkit::conformance::{Person, Place, StandIn};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::world::{Process, World};

const FAIL_POINTS: [&str; 7] = [
    "before_accept",
    "after_accept",
    "before_commit",
    "after_commit",
    "before_send",
    "after_send",
    "after_receipt",
];
const PLACES: [Place; 3] = [Place::Dm, Place::Thread(1), Place::Thread(2)];
const ON_ALL_PLATFORMS: &str = "telegram.allow_users = [7]\ndiscord.pace = false\nslack.pace = false\nslack.thread_dms = false";
const COUNTER: &str = r#"
def register(ctx):
    ctx.register_hook("pre_gateway_dispatch", lambda event: {"action": "allow"})
    ctx.register_hook("post_gateway_admission", lambda: ctx.state.increment("admitted") and None)
    ctx.register_hook("pre_gateway_send", lambda: None)
    ctx.register_command("count", lambda args: f"Admitted: {ctx.state.get('admitted')}.")
"#;

struct Run {
    world: World,
    /// In each place of each platform.
    written: usize,
}

fn token(place: Place, number: usize) -> String {
    format!("zP{}N{number}z", place.thread().unwrap_or(0))
}

impl Run {
    /// Discord keeps nothing for a bot that it has never seen, so each place has had one answer.
    async fn warmed_up(world: World) -> Self {
        let (gateway, mut run) = (world.run(), Self { world, written: 0 });
        run.world.discord.connected().await;
        run.everyone_writes().await;
        run.all_answered().await;
        gateway.terminate().await;
        run
    }

    fn platforms(&self) -> [(&'static str, &dyn StandIn, &Record); 3] {
        let World {
            telegram,
            discord,
            slack,
            ..
        } = &self.world;
        [
            ("telegram", telegram, telegram),
            ("discord", discord, discord),
            ("slack", slack, slack),
        ]
    }

    async fn everyone_writes(&mut self) {
        for (_, platform, _) in self.platforms() {
            for place in PLACES {
                platform
                    .write(Person::Member, place, &token(place, self.written))
                    .await;
            }
        }
        self.written += 1;
    }

    async fn all_answered(&self) {
        for (.., record) in self.platforms() {
            for place in PLACES {
                record.wait_for(&token(place, self.written - 1)).await;
            }
        }
    }

    /// Checks that none is lost or out of order, and gives the number of copies. A copy follows its original at once.
    async fn copies_on(&self, name: &str, platform: &dyn StandIn) -> usize {
        let mut copies = 0;
        for place in PLACES {
            let shown = platform.shown(place).await;
            let mut tokens =
                Vec::from_iter(shown.iter().map(|it| it.text().rsplit(' ').next().unwrap()));
            tokens.dedup();
            let expected = (0..self.written).map(|number| token(place, number));
            let wrong = expected
                .zip(&tokens)
                .find(|(expected, shown)| expected != *shown);
            assert_eq!(
                (wrong, tokens.len()),
                (None, self.written),
                "{name}, {place:?}"
            );
            copies += shown.len() - self.written;
        }
        copies
    }
}

impl World {
    fn run_until(&self, point: &str, passes: usize) -> Process {
        Process::spawn(self.command(
            &format!("export LANEGATE_FAIL_POINT={point}:{passes}"),
            &["run"],
        ))
    }
}

#[tokio::test]
async fn only_a_death_between_a_send_and_its_receipt_makes_a_copy() {
    let run = Run::warmed_up(World::new(ON_ALL_PLATFORMS).await).await;
    for (name, platform, record) in run.platforms() {
        for (number, point) in (3..).zip(["after_session_start"].into_iter().chain(FAIL_POINTS)) {
            let place = if number == 3 {
                Place::Thread(3)
            } else {
                Place::Dm
            };
            let mut doomed = run.world.run_until(point, 1);
            doomed.logs(&format!("{name}: connected")).await;
            platform
                .write(Person::Member, place, &token(place, number))
                .await;
            assert_eq!(doomed.exit_code().await, Some(86), "{name}, {point}");

            let mut gateway = run.world.run();
            gateway.logs("is running").await;
            record.wait_for(&token(place, number)).await;
            tokio::join!(
                run.world.telegram.all_confirmed(),
                run.world.slack.all_acknowledged()
            );
            gateway.terminate().await;
            let times = record
                .posted()
                .iter()
                .filter(|it| it.text().contains(&token(place, number)))
                .count();
            // Discord drops a repeat by its nonce.
            assert_eq!(
                times,
                1 + usize::from(point == "after_send" && name != "discord"),
                "{name}, {point}"
            );
        }
    }
}

#[tokio::test]
async fn kills_under_load_lose_and_reorder_nothing() {
    let (mut dice, kills) = (
        StdRng::seed_from_u64(setting("LANEGATE_FAULT_SEED", 1)),
        setting("LANEGATE_KILLS", 14),
    );
    let world = World::new(&format!(
        "{ON_ALL_PLATFORMS}\nplugins.enabled = ['count']\nagent.history_chars = 200\nagent.compress = false"
    ))
    .await;
    world.plugin("count", COUNTER);
    let mut run = Run::warmed_up(world).await;

    // Every third life finishes the backlog. A message that sees four deaths is rightly suspected of causing them.
    let (mut deaths, per_round) = (0, 3 * PLACES.len());
    for point in FAIL_POINTS.into_iter().cycle().take(kills as usize / 2) {
        // After 500 sessions in a day, the gateway would rightly wait minutes for each next one.
        run.world.discord.set_sessions_today(0);
        // The pauses are the point here: they choose the moment, from a start's first steps to the last receipt.
        for (is_caught_up, longest_ms) in [(true, 80), (false, 500)] {
            let gateway = run.world.run();
            if is_caught_up {
                run.all_answered().await;
            }
            run.everyone_writes().await;
            tokio::time::sleep(Duration::from_millis(dice.random_range(0..longest_ms))).await;
            gateway.kill().await;
        }
        // Platforms bring their messages in batches.
        let passes = dice.random_range(
            1..=if point == "after_accept" {
                3
            } else {
                per_round
            },
        );
        let mut doomed = run.world.run_until(point, passes);
        run.everyone_writes().await;
        assert_eq!(
            doomed.exit_code().await,
            Some(86),
            "{point}: {}",
            doomed.log()
        );
        deaths += 3;
    }

    let gateway = run.world.run();
    run.all_answered().await;
    run.world.all_sent().await;
    let (total, mut copies) = (run.written * per_round, Vec::new());
    for (name, platform, _) in run.platforms() {
        copies.push((name, run.copies_on(name, platform).await));
    }
    // One send of a chat is on its way at a time. Telegram's topics and Slack's threads share a chat here.
    assert!(
        copies
            .iter()
            .all(|&(name, count)| count <= if name == "discord" { 0 } else { 2 * deaths }),
        "{copies:?}"
    );
    run.world.telegram.say(7, "/count");
    assert_eq!(
        run.world.telegram.wait_for("Admitted:").await.text(),
        format!("Admitted: {total}.")
    );
    gateway.terminate().await;

    let database = rusqlite::Connection::open(run.world.path("lanegate.db")).unwrap();
    let mut answers = database
        .prepare("SELECT session_id || content FROM transcript WHERE role = 'assistant'")
        .unwrap();
    let answers = Vec::from_iter(
        answers
            .query_map([], |row| row.get::<_, String>(0))
            .unwrap()
            .flatten(),
    );
    assert_eq!(
        [answers.len(), HashSet::<&String>::from_iter(&answers).len()],
        [total; 2],
        "each turn is committed once"
    );
    println!(
        "{deaths} deaths, {total} messages, {} model calls, copies: {copies:?}",
        run.world.model.questions().len()
    );
}
