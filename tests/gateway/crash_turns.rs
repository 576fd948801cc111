//! The process dies at seeded moments while turns use tools, wait for approvals, and meet outages of
//! the model and of Telegram. `LANEGATE_FAULT_SEED` and `LANEGATE_KILLS` make another or a longer
//! run.

// Fail points exist only in debug builds.
#![cfg(debug_assertions)]

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use lanegate_test_support::{Postgres, setting};
use lanegate_testkit::Fault;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::support::{PATIENCE, wait_until};
use crate::world::{Process, World};

const USERS: [i64; 4] = [1, 2, 3, 4];
const FAIL_POINTS: [&str; 7] = [
    "after_journal",
    "after_park",
    "after_decision",
    "before_commit",
    "after_commit",
    "after_send",
    "after_accept",
];
/// How long a process may go without reaching its fail point, before it is killed instead.
const LONGEST_LIFE: Duration = Duration::from_millis(1500);

/// A model that runs two commands for each message, and then answers. It fails as many requests as
/// `failures` says.
async fn complete(
    State(failures): State<Arc<AtomicU32>>,
    Json(body): Json<Value>,
) -> Result<Json<Value>, StatusCode> {
    let count_down = |left: u32| left.checked_sub(1);
    if failures
        .fetch_update(Ordering::Relaxed, Ordering::Relaxed, count_down)
        .is_ok()
    {
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    }
    let messages = body["messages"].as_array().unwrap();
    let asked = messages
        .iter()
        .rposition(|message| message["role"] == "user")
        .unwrap();
    let token = messages[asked]["content"]
        .as_str()
        .unwrap()
        .split_whitespace()
        .last()
        .unwrap();
    let done = messages[asked..]
        .iter()
        .filter(|message| message["role"] == "tool")
        .count();
    let message = if done < 2 {
        let arguments = json!({ "command": format!("echo {token}-{done} >> ran") }).to_string();
        let function = json!({ "name": "terminal", "arguments": arguments });
        json!({ "tool_calls": [{ "id": "call", "type": "function", "function": function }] })
    } else {
        json!({ "content": format!("done {token}") })
    };
    Ok(Json(
        json!({ "choices": [{ "message": message, "finish_reason": "stop" }] }),
    ))
}

struct Run {
    world: World,
    model_failures: Arc<AtomicU32>,
    /// Each user's messages so far.
    written: [Vec<Value>; USERS.len()],
    pressed: HashSet<String>,
}

impl Run {
    async fn new(store: &str) -> Self {
        let model_failures = Arc::new(AtomicU32::new(0));
        let model = Router::new()
            .route("/v1/chat/completions", post(complete))
            .with_state(model_failures.clone());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async { axum::serve(listener, model).await });
        let config = format!(
            "agent.base_url = 'http://{address}/v1'
             agent.history_chars = 200
             agent.compress = false
             approvals.timeout = '1d'
             telegram.streaming = false
             telegram.allow_users = {USERS:?}
             {store}"
        );
        Self {
            world: World::with_tools(&config).await,
            model_failures,
            written: Default::default(),
            pressed: HashSet::new(),
        }
    }

    /// How many of a user's messages have had an answer, or a notice that a restart has cut them.
    fn ended(&self, index: usize) -> usize {
        let texts = self.world.texts_in(USERS[index]);
        let last_token = texts.iter().rposition(|text| text.starts_with("done "));
        let answered = last_token.map_or(0, |at| number_in(&texts[at]) + 1);
        let later = &texts[last_token.map_or(0, |at| at + 1)..];
        // A notice may come twice, so this can count one too many. The user then writes early.
        answered + later.iter().filter(|text| is_cut_notice(text)).count()
    }

    /// Approves every new prompt.
    fn approve(&mut self) {
        for posted in self.world.telegram.posted() {
            if posted.token_of("Approve once").is_some()
                && self.pressed.insert(posted.id().to_owned())
            {
                let user = posted.chat_id().parse().unwrap();
                self.world.telegram.press(user, &posted, "Approve once");
            }
        }
    }

    /// Keeps every user busy: each has one message running and one waiting.
    async fn keep_busy(&mut self) {
        loop {
            self.approve();
            for (index, user) in USERS.into_iter().enumerate() {
                let count = self.written[index].len();
                if count < self.ended(index) + 2 {
                    let message = self.world.telegram.say(user, &format!("u{user}n{count}"));
                    self.written[index].push(message);
                }
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// Lets a gateway work until it dies at `point`, or is killed after `life`.
    async fn live(&mut self, point: &str, passes: u32, life: Duration) {
        let prelude = format!("export LANEGATE_FAIL_POINT={point}:{passes}");
        let mut gateway = Process::spawn(self.world.command(&prelude, &["run"]));
        let work = async {
            gateway.logs_or_ends("telegram: connected").await;
            timeout(life, gateway.exit_code()).await
        };
        tokio::select! {
            ended = work => match ended {
                Ok(code) => assert_eq!(code, Some(86), "{}", gateway.log()),
                Err(_) => gateway.kill().await,
            },
            () = self.keep_busy() => unreachable!(),
        }
    }

    /// Lets a gateway finish every message, and stops it.
    async fn catch_up(&mut self) {
        let gateway = self.world.run();
        let finish = async {
            for message in self.written.each_ref().map(|all| all.last().cloned()) {
                let Some(message) = message else { continue };
                let chat = message["chat"]["id"].to_string();
                let id = message["message_id"].to_string();
                loop {
                    self.approve();
                    let why = self
                        .world
                        .json(&["why", "--chat", &chat, "--message", &id])
                        .await;
                    if why[0].is_object() && why[0]["outcome"] != "pending" {
                        break;
                    }
                }
            }
        };
        let finished = timeout(PATIENCE * 2, finish).await;
        assert!(
            finished.is_ok(),
            "{:#}\n{}",
            self.world.json(&["why", "-n", "30"]).await,
            gateway.log()
        );
        wait_until("the outbox to empty", async || {
            !self
                .world
                .json(&["outbox"])
                .await
                .to_string()
                .contains("pending")
        })
        .await;
        gateway.terminate().await;
    }

    /// Checks every message's end. Returns how many were answered, and how many were cut.
    async fn check(&self) -> (usize, usize) {
        let ran = self.world.read("work/ran");
        let ran: Vec<_> = ran.lines().collect();
        let distinct: HashSet<_> = ran.iter().copied().collect();
        assert_eq!(distinct.len(), ran.len(), "a command has run twice");

        let mut answered = 0;
        let mut cut = 0;
        for (user, messages) in USERS.into_iter().zip(&self.written) {
            let texts = self.world.texts_in(user);
            let mut answers: Vec<_> = texts
                .iter()
                .filter(|text| text.starts_with("done "))
                .collect();
            answers.dedup();
            assert!(
                answers.is_sorted_by_key(|text| number_in(text)),
                "{answers:?}"
            );
            let mut cut_here = 0;
            for message in messages {
                let token = message["text"].as_str().unwrap();
                if answers.contains(&&format!("done {token}")) {
                    assert!(
                        (0..2).all(|step| distinct.contains(&*format!("{token}-{step}"))),
                        "{token}"
                    );
                    answered += 1;
                } else {
                    self.world.outcome_is(message, "interrupted").await;
                    cut_here += 1;
                }
            }
            assert!(texts.iter().filter(|text| is_cut_notice(text)).count() >= cut_here);
            cut += cut_here;
        }
        (answered, cut)
    }
}

fn number_in(answer: &str) -> usize {
    answer.rsplit('n').next().unwrap().parse().unwrap()
}

fn is_cut_notice(text: &str) -> bool {
    text.contains("restart")
}

async fn kill_repeatedly(store: &str, kills: u64) {
    let mut rng = StdRng::seed_from_u64(setting("LANEGATE_FAULT_SEED", 1));
    let mut run = Run::new(store).await;
    for (kill, point) in (1..=kills).zip(FAIL_POINTS.into_iter().cycle()) {
        if rng.random_ratio(1, 10) {
            run.model_failures.store(3, Ordering::Relaxed);
        }
        if rng.random_ratio(1, 5) {
            let fault = Fault::Refuse(502, "Bad Gateway".to_owned());
            run.world.telegram.fail_next("sendMessage", fault);
        }
        if rng.random() {
            run.live(point, rng.random_range(1..=8), LONGEST_LIFE).await;
        } else {
            run.live("none", 1, Duration::from_millis(rng.random_range(0..400)))
                .await;
        }
        // A message that is at work in four deaths is rightly suspected of causing them.
        if kill % 3 == 0 {
            run.catch_up().await;
        }
    }
    run.catch_up().await;
    let (answered, cut) = run.check().await;
    assert!(answered > 0);
    println!("{kills} deaths: {answered} messages answered, {cut} cut in a tool call");
}

#[tokio::test]
async fn kills_among_tools_approvals_and_outages_lose_nothing_and_repeat_no_command() {
    kill_repeatedly("", setting("LANEGATE_KILLS", 14)).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn takeovers_among_tools_approvals_and_outages_lose_nothing_and_repeat_no_command() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let store = format!("store = {{ url = '{}', lease = '1s' }}", server.url());
    kill_repeatedly(&store, setting("LANEGATE_KILLS", 7)).await;
}
