//! The process dies in every window, and at seeded moments under load, on all platforms at
//! once. `LANEGATE_FAULT_SEED` and `LANEGATE_KILLS` make another or a longer run.

// Fail points exist only in debug builds.
#![cfg(debug_assertions)]

use std::collections::HashSet;
use std::time::Duration;

use lanegate_test_support::setting;
use lanegate_testkit::Record;
use lanegate_testkit::conformance::{Person, Place, StandIn};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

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
const ON_ALL_PLATFORMS: &str = "telegram.allow_users = [7]
    discord.pace = false
    slack.pace = false
    slack.thread_dms = false
    whatsapp.pace = false
    teams.pace = false";
const COUNTER: &str = r#"
def register(ctx):
    ctx.register_hook("pre_gateway_dispatch", lambda event: {"action": "allow"})
    ctx.register_hook("post_gateway_admission", lambda: ctx.state.increment("admitted") and None)
    ctx.register_hook("pre_gateway_send", lambda: None)
    ctx.register_command("count", lambda args: f"Admitted: {ctx.state.get('admitted')}.")
"#;

struct Run {
    world: World,
    /// How many messages have been written in each place of each platform.
    written: usize,
}

fn token(place: Place, number: usize) -> String {
    format!("zP{}N{number}z", place.thread().unwrap_or(0))
}

impl Run {
    /// Has one message answered in each place, since Discord keeps no backlog for a bot that it has
    /// never seen.
    async fn warmed_up(world: World) -> Self {
        let gateway = world.run();
        let mut run = Self { world, written: 0 };
        run.world.discord.connected().await;
        run.everyone_writes().await;
        run.all_answered().await;
        gateway.terminate().await;
        run
    }

    fn platforms(&self) -> [(&'static str, &dyn StandIn, &Record); 5] {
        let World {
            telegram,
            discord,
            slack,
            whatsapp,
            teams,
            ..
        } = &self.world;
        [
            ("telegram", telegram, telegram),
            ("discord", discord, discord),
            ("slack", slack, slack),
            ("whatsapp", whatsapp, whatsapp),
            ("teams", teams, teams),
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

    /// Checks that none is lost or out of order, and returns the number of copies. A copy follows
    /// its original at once.
    async fn copies_on(&self, name: &str, platform: &dyn StandIn) -> usize {
        let mut copies = 0;
        for place in PLACES {
            let shown = platform.shown(place).await;
            let mut tokens: Vec<_> = shown
                .iter()
                .map(|posted| posted.text().rsplit(' ').next().unwrap())
                .collect();
            tokens.dedup();
            let expected = (0..self.written).map(|number| token(place, number));
            let first_wrong = expected
                .zip(&tokens)
                .find(|(expected, shown)| expected != *shown);
            assert_eq!(first_wrong, None, "{name}, {place:?}");
            assert_eq!(tokens.len(), self.written, "{name}, {place:?}");
            copies += shown.len() - self.written;
        }
        copies
    }
}

impl World {
    /// Starts a gateway that exits with 86 when it reaches a fail point for the `passes`th time.
    fn run_until(&self, point: &str, passes: usize) -> Process {
        self.run_after(&format!("export LANEGATE_FAIL_POINT={point}:{passes}"))
    }
}

#[tokio::test]
async fn only_a_death_between_a_send_and_its_receipt_makes_a_copy() {
    let run = Run::warmed_up(World::new(ON_ALL_PLATFORMS).await).await;
    for (name, platform, record) in run.platforms() {
        // Only a place that has no session yet reaches the first of these points.
        let mut cases = vec![("after_session_start", Place::Thread(3))];
        cases.extend(FAIL_POINTS.map(|point| (point, Place::Dm)));
        for (number, (point, place)) in (3..).zip(cases) {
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
                run.world.slack.all_acknowledged(),
                run.world.whatsapp.sender().all_answered(),
                run.world.teams.sender().all_answered()
            );
            gateway.terminate().await;
            let times = record
                .posted()
                .iter()
                .filter(|posted| posted.text().contains(&token(place, number)))
                .count();
            let expected = match (point, name) {
                // Discord drops a repeat by its nonce.
                ("after_send", "discord") => 1..=1,
                // WhatsApp's status may settle the send before it is repeated.
                ("after_send", "whatsapp") => 1..=2,
                ("after_send", _) => 2..=2,
                _ => 1..=1,
            };
            assert!(expected.contains(&times), "{name}, {point}: {times}");
        }
    }
}

#[tokio::test]
async fn kills_under_load_lose_and_reorder_nothing() {
    let mut rng = StdRng::seed_from_u64(setting("LANEGATE_FAULT_SEED", 1));
    let kills = setting("LANEGATE_KILLS", 14);
    let world = World::new(&format!(
        "{ON_ALL_PLATFORMS}
         plugins.enabled = ['count']
         agent.history_chars = 200
         agent.compress = false"
    ))
    .await;
    world.plugin("count", COUNTER);
    let mut run = Run::warmed_up(world).await;

    // Every third run of the gateway finishes the backlog. A message that sees four deaths is
    // rightly suspected of causing them.
    let mut deaths = 0;
    let per_round = run.platforms().len() * PLACES.len();
    for point in FAIL_POINTS.into_iter().cycle().take(kills as usize / 2) {
        // After 500 sessions in a day, the gateway would rightly wait minutes for each next one.
        run.world.discord.set_sessions_today(0);
        // The pauses are the point here: they choose the moment, from a start's first steps to the
        // last receipt.
        for (is_caught_up, longest_ms) in [(true, 80), (false, 500)] {
            let gateway = run.world.run();
            if is_caught_up {
                run.all_answered().await;
            }
            run.everyone_writes().await;
            tokio::time::sleep(Duration::from_millis(rng.random_range(0..longest_ms))).await;
            gateway.kill().await;
        }
        // Platforms bring their messages in batches.
        let most_passes = if point == "after_accept" {
            3
        } else {
            per_round
        };
        let passes = rng.random_range(1..=most_passes);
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
    let total = run.written * per_round;
    let mut copies = Vec::new();
    for (name, platform, _) in run.platforms() {
        copies.push((name, run.copies_on(name, platform).await));
    }
    // One send of a chat is on its way at a time. Telegram's topics and Slack's threads share a
    // chat here.
    for &(name, count) in &copies {
        let allowed = if name == "discord" { 0 } else { 2 * deaths };
        assert!(count <= allowed, "{copies:?}");
    }
    run.world.telegram.say(7, "/count");
    assert_eq!(
        run.world.telegram.wait_for("Admitted:").await.text(),
        format!("Admitted: {total}.")
    );
    gateway.terminate().await;

    let database = rusqlite::Connection::open(run.world.path("lanegate.db")).unwrap();
    let query = "SELECT session_id || content FROM transcript WHERE role = 'assistant'";
    let mut statement = database.prepare(query).unwrap();
    let rows = statement.query_map([], |row| row.get(0)).unwrap();
    let answers: Vec<String> = rows.map(Result::unwrap).collect();
    let distinct: HashSet<_> = answers.iter().collect();
    assert_eq!(answers.len(), total, "each turn is committed once");
    assert_eq!(distinct.len(), total, "each turn is committed once");
    println!(
        "{deaths} deaths, {total} messages, {} model calls, copies: {copies:?}",
        run.world.model.questions().len()
    );
}
