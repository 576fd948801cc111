//! Messages and commands that arrive during a turn.

use std::time::Duration;

use lanegate::{Admission, Dispatch, Gateway, Inbound, Outcome};
use lanegate_testkit::Harness;
use tower::limit::ConcurrencyLimitLayer;
use tower::timeout::TimeoutLayer;

use crate::support::{NO_HOOK_TIMEOUT, Seen, probed, wait_until, with};

/// A harness whose agent is in the middle of a turn for `user`.
async fn mid_turn(gateway: Gateway, seen: &Seen, config: &str) -> (Harness, Inbound) {
    let harness = Harness::with_config(gateway, config).await;
    let slow = harness.post(Harness::dm("user"), "slow").await;
    seen.until("agent: slow").await;
    (harness, slow)
}

/// Posts messages, and returns once `/status` has seen that many in the queue.
async fn queue_up(harness: &Harness, texts: &[&str]) -> Vec<Inbound> {
    let mut queued = Vec::new();
    for text in texts {
        queued.push(harness.post(Harness::dm("user"), text).await);
    }
    let expected = format!("with {} waiting", texts.len().min(100));
    wait_until("the queue to fill", async || {
        harness.post(Harness::dm("user"), "/status").await;
        harness
            .sent()
            .iter()
            .any(|sent| sent.text().contains(&expected))
    })
    .await;
    queued
}

#[tokio::test]
async fn stop_passes_a_held_lane_a_full_queue_and_exhausted_permits() {
    let seen = Seen::default();
    let (harness, slow) = mid_turn(
        Gateway::new().agent(seen.clone()),
        &seen,
        "limits.concurrent_turns = 1",
    )
    .await;
    let queued = queue_up(&harness, &["queued"; 105]).await;
    for late in &queued[100..] {
        wait_until("it to be refused", async || {
            harness.outcome(late).await == Outcome::Refused
        })
        .await;
    }

    let stop = harness.post(Harness::dm("user"), "/stop").await;
    assert_eq!(harness.say("next").await.texts(), ["re: next"]);
    let exchange = harness.exchange(&stop).await;
    assert_eq!(
        exchange.texts(),
        ["Stopped the running turn.\nWaiting messages dropped: 100."]
    );
    assert_eq!(
        [
            harness.outcome(&slow).await,
            harness.outcome(&queued[99]).await
        ],
        [Outcome::Cancelled; 2]
    );
    assert_eq!(seen.all("agent: "), ["slow", "next"]);
    let count = harness
        .sent()
        .iter()
        .filter(|sent| sent.text().starts_with("Too many"))
        .count();
    assert_eq!(count, 1);
}

#[tokio::test]
async fn stop_and_new_cancel_a_message_that_is_still_in_a_hook() {
    for command in ["/stop", "/new"] {
        let seen = Seen::default();
        let gateway = probed(&seen, |hooks, seen| {
            hooks.pre_gateway_dispatch(with(
                &seen,
                |seen, message: lanegate::MessageEvent, _| async move {
                    if message.text() == "stuck" {
                        seen.add("in hook");
                        std::future::pending::<()>().await;
                    }
                    Ok(Dispatch::Abstain)
                },
            ));
        });
        let harness = Harness::start(gateway).await;
        let stuck = harness.post(Harness::dm("user"), "stuck").await;
        seen.until("in hook").await;
        harness.post(Harness::dm("user"), command).await;
        assert_eq!(harness.say("next").await.outcome(), Outcome::Replied);
        assert_eq!(harness.outcome(&stuck).await, Outcome::Cancelled);
        assert_eq!(seen.all("agent: "), ["next"]);
    }
}

#[tokio::test]
async fn interrupt_cuts_the_turn_and_the_next_one_sees_what_was_asked() {
    let seen = Seen::default();
    let (harness, slow) = mid_turn(
        Gateway::new().agent(seen.clone()),
        &seen,
        "sessions.busy = 'interrupt'",
    )
    .await;
    assert_eq!(harness.say("instead").await.texts(), ["re: instead"]);
    assert_eq!(harness.outcome(&slow).await, Outcome::Interrupted);
    assert_eq!(seen.all("history: "), ["", "slow"]);
}

#[tokio::test]
async fn a_flood_in_interrupt_mode_still_ends_in_an_answer() {
    let seen = Seen::default();
    let gateway = probed(&seen, |hooks, seen| {
        hooks.post_gateway_admission(with(&seen, |seen, _, _| async move {
            seen.until("go").await;
            Ok(Admission::Pass)
        }));
    });
    let config = format!("{NO_HOOK_TIMEOUT}\nsessions.busy = 'interrupt'");
    let harness = Harness::with_config(gateway, &config).await;
    let flood = queue_up(&harness, &["flood"; 110]).await;
    wait_until("a refusal", async || {
        harness.outcome(&flood[109]).await == Outcome::Refused
    })
    .await;
    seen.add("go");
    assert_eq!(harness.exchange(&flood[100]).await.texts(), ["re: flood"]);
}

fn admitting(seen: &Seen) -> Gateway {
    probed(seen, |hooks, seen| {
        hooks.post_gateway_admission(with(
            &seen,
            |seen, message: lanegate::MessageEvent, _| async move {
                seen.add(format!("admission: {}", message.text()));
                Ok(if message.text() == "ticket" {
                    Admission::reply("Filed.")
                } else {
                    Admission::Pass
                })
            },
        ));
    })
}

#[tokio::test]
async fn an_interruption_that_no_turn_follows_gets_a_notice() {
    let seen = Seen::default();
    let (harness, _) = mid_turn(
        admitting(&seen),
        &seen,
        "sessions.busy = 'interrupt'\nnotices.text.interrupted = 'Cut.'",
    )
    .await;
    assert_eq!(harness.say("ticket").await.texts(), ["Filed.", "Cut."]);
}

#[tokio::test]
async fn stop_cancels_a_plugins_hung_command() {
    let gateway = probed(&Seen::default(), |hooks, _| {
        hooks.command("hang", "", |_, _| std::future::pending());
    });
    let harness = Harness::start(gateway).await;
    let hung = harness.post(Harness::dm("user"), "/hang").await;
    let exchange = harness.say("/stop").await;
    assert_eq!(exchange.texts(), ["Waiting messages dropped: 1."]);
    assert_eq!(harness.outcome(&hung).await, Outcome::Cancelled);
}

#[tokio::test]
async fn collect_admits_each_message_and_answers_them_as_one() {
    let seen = Seen::default();
    let (harness, _) = mid_turn(admitting(&seen), &seen, "sessions.busy = 'collect'").await;
    let queued = queue_up(&harness, &["a", "b", "ticket", "c", "ticket"]).await;
    seen.add("go");

    let mut outcomes = Vec::new();
    for message in &queued {
        outcomes.push(harness.exchange(message).await.outcome());
    }
    assert_eq!(
        outcomes,
        [
            Outcome::Replied,
            Outcome::Merged,
            Outcome::Handled,
            Outcome::Merged,
            Outcome::Handled
        ]
    );
    assert_eq!(
        seen.all("admission: "),
        ["slow", "a", "b", "ticket", "c", "ticket"]
    );
    assert_eq!(seen.all("agent: "), ["slow", "a\n\nb\n\nc"]);
}

#[tokio::test]
async fn collect_under_a_limit_of_one_takes_turns_instead_of_deadlocking() {
    let seen = Seen::default();
    let gateway = admitting(&seen).layer_after_lane(ConcurrencyLimitLayer::new(1));
    let (harness, _) = mid_turn(gateway, &seen, "sessions.busy = 'collect'").await;
    let queued = queue_up(&harness, &["a", "b"]).await;
    seen.add("go");
    assert_eq!(harness.exchange(&queued[1]).await.texts(), ["re: b"]);
}

#[tokio::test]
async fn a_layers_timeout_fails_one_message_and_frees_the_lane() {
    let seen = Seen::default();
    let gateway = Gateway::new()
        .agent(seen.clone())
        .layer_after_lane(TimeoutLayer::new(Duration::from_secs(5)));
    let (harness, slow) = mid_turn(gateway, &seen, "notices.text.internal_error = 'Oje.'").await;
    assert_eq!(harness.say("next").await.texts(), ["re: next"]);
    let slow = harness.exchange(&slow).await;
    assert_eq!(slow.outcome(), Outcome::Failed);
    assert_eq!(slow.texts(), ["Oje."]);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_chat_is_answered_in_order_through_uneven_hooks_and_limits() {
    let seen = Seen::default();
    let uneven = probed(&seen, |hooks, _| {
        hooks.pre_gateway_dispatch(|message, _| async move {
            for _ in 0..message.inbox_id().get() * 7919 % 200 {
                tokio::task::yield_now().await;
            }
            Ok(Dispatch::Abstain)
        });
    });
    let harness =
        Harness::start(uneven.layer_after_pre_dispatch(ConcurrencyLimitLayer::new(2))).await;
    for number in 0..150 {
        harness
            .post(Harness::dm(&(number % 5).to_string()), &number.to_string())
            .await;
    }
    harness.say("last").await;
    for chat in 0..5 {
        let in_chat = harness
            .sent()
            .into_iter()
            .filter(|sent| sent.route().chat_id() == chat.to_string());
        let expected: Vec<_> = (chat..150)
            .step_by(5)
            .map(|number| format!("re: {number}"))
            .collect();
        let found: Vec<_> = in_chat.map(|sent| sent.text().to_owned()).collect();
        assert_eq!(found, expected);
    }
}
