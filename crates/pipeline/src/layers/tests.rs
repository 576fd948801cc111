//! Each layer alone, over an inner service that the test controls.

use std::future::{pending, ready};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use lanegate_core::{
    Admission as Verdict, ChatType, Dispatch, Inbound, Outcome, Platform, SessionSource,
};
use lanegate_store::CrashRecord;
use lanegate_util::Millis;
use tower::limit::ConcurrencyLimitLayer;
use tower::timeout::TimeoutLayer;
use tower::{Layer, Service, ServiceExt, service_fn};

use super::admission::Admission;
use super::agent::Agent;
use super::auth::Auth;
use super::collect::Collect;
use super::control::Control;
use super::finish::Finish;
use super::lane::Lane;
use super::pre_dispatch::PreDispatch;
use super::replay::Replay;
use super::trace::TraceLayer;
use crate::request::{Authorized, Prompted, Traced};
use crate::stage::{Decision, Next, Stage};
use crate::testing::{Fixture, USER, dm, echo, said};
use crate::*;

fn requests() -> impl Next<Request> {
    echo(|request: &Request| request.message.text().to_owned())
}

fn passed(text: &str) -> (Outcome, Vec<String>) {
    (Outcome::Replied, vec![text.to_owned()])
}

fn notified(outcome: Outcome, notice: Notice) -> (Outcome, Vec<String>) {
    (outcome, vec![notice.default_text().to_owned()])
}

#[tokio::test]
async fn trace_stores_what_inner_stages_record() {
    let fixture = Fixture::new();
    let inner = service_fn(|traced: Traced| {
        traced.trace.begin("inner").end("seen");
        ready(Decision::Ok(Response::handled()))
    });
    TraceLayer
        .layer(inner)
        .oneshot(Entering {
            services: fixture.services.clone(),
            pending: fixture.pending("hi").await,
        })
        .await
        .unwrap();
    assert_eq!(fixture.last_explained().await.steps[0].verdict, "seen");
}

#[tokio::test]
async fn ticket_takes_the_place_before_anything_is_polled_and_leaves_on_drop() {
    let fixture = Fixture::new();
    let _first = fixture.request("a").await;
    let second = fixture.request("b").await;
    assert!(second.job.place.front().now_or_never().is_none());
    fixture.release();
    assert_eq!(second.job.place.front().now_or_never(), Some(Ok(())));
    fixture.release();
    assert!(fixture.services.lanes.is_empty());
}

#[tokio::test]
async fn finish_turns_a_panic_into_a_failure_that_only_known_senders_are_notified_of() {
    let fixture = Fixture::new();
    let panics = service_fn(|_: Request| async { panic!("boom") });
    for (user, sends) in [(USER, 1), ("stranger", 0)] {
        let request = fixture.ticketed(fixture.accept(Inbound::new(dm(user), "1", "hi")).await);
        Finish.layer().layer(panics).oneshot(request).await.unwrap();
        let explained = fixture.last_explained().await;
        assert_eq!(
            (explained.outcome, explained.sends.len()),
            (Outcome::Failed, sends)
        );
        assert_eq!(
            explained.steps.last().unwrap().detail.as_deref(),
            Some("panic: boom")
        );
    }
}

#[tokio::test]
async fn finish_commits_nothing_for_a_deferred_message() {
    let fixture = Fixture::new();
    let defers = service_fn(|_: Request| ready(Ok(Response::deferred())));
    Finish
        .layer()
        .layer(defers)
        .oneshot(fixture.request("hi").await)
        .await
        .unwrap();
    assert_eq!(fixture.last_explained().await.outcome, Outcome::Pending);
}

#[tokio::test]
async fn replay_runs_again_only_what_is_safe() {
    let cases = [
        ((1, 0, false), passed("hi")),
        (
            (1, 0, true),
            notified(Outcome::Interrupted, Notice::CutByRestart),
        ),
        ((4, 2, false), notified(Outcome::Failed, Notice::SetAside)),
        ((6, 4, false), (Outcome::Failed, Vec::new())),
    ];
    for ((crashes, solo_runs, side_effects), expected) in cases {
        let fixture = Fixture::new();
        let crash_record = CrashRecord {
            crashes,
            solo_runs,
            side_effects,
        };
        let request = fixture.ticketed(lanegate_store::Pending {
            crash_record,
            ..fixture.pending("hi").await
        });
        assert_eq!(said(Replay.run(request, requests()).await), expected);
    }
}

#[tokio::test]
async fn a_pairing_that_was_read_with_a_message_is_read_again_after_a_wait() {
    let fixture = Fixture::new();
    let message = Inbound::new(dm("revoked"), "1", "/status");
    let mut pending = fixture.accept(message).await;
    pending.sender.is_paired = true;
    tokio::time::pause();
    pending.read_at = tokio::time::Instant::now();
    let access = fixture.services.access();
    let grant = async || {
        let job = fixture.ticketed(pending.clone()).job;
        let grant = access.grant_knowing(&job.original, job.sender_now());
        grant.await.unwrap()
    };
    assert!(grant().await.is_some());
    tokio::time::advance(Duration::from_secs(1)).await;
    assert!(grant().await.is_none());
}

#[tokio::test]
async fn pre_dispatch_rewrites_text_and_never_sees_chatter() {
    let fixture = Fixture::with(
        |_| {},
        |hooks| hooks.pre_gateway_dispatch(|_, _| async { Ok(Dispatch::rewrite("new")) }),
    );
    let stage = PreDispatch::new();
    assert_eq!(
        said(stage.run(fixture.request("old").await, requests()).await),
        passed("new")
    );

    let group = SessionSource::new(Platform::TELEGRAM, ChatType::Group, "-1").with_user(USER);
    let chatter = fixture.ticketed(
        fixture
            .accept(Inbound::new(group, "1", "private words"))
            .await,
    );
    let job = chatter.job.clone();
    assert_eq!(
        said(stage.run(chatter, requests()).await).0,
        Outcome::NotMentioned
    );
    assert_eq!(job.original.text(), "");
    assert!(
        job.hook_context
            .trace
            .take_steps()
            .iter()
            .all(|step| step.hook.is_none())
    );
}

#[tokio::test]
async fn pre_dispatch_bounds_the_strangers_in_a_lane_but_not_its_members() {
    let fixture = Fixture::new();
    let stage = PreDispatch::new();
    let mut outcomes = Vec::new();
    for user in std::iter::repeat_n("stranger", 101).chain([USER]) {
        let topic = SessionSource::new(Platform::TELEGRAM, ChatType::Forum, "-1")
            .with_thread("5")
            .with_user(user);
        let request = fixture.ticketed(fixture.accept(Inbound::new(topic, "1", "/help")).await);
        outcomes.push(said(stage.run(request, requests()).await).0);
    }
    assert_eq!(
        outcomes[99..],
        [Outcome::Replied, Outcome::Refused, Outcome::Replied]
    );
}

#[tokio::test]
async fn auth_admits_a_bot_only_if_it_is_listed_and_bots_are_allowed() {
    for (allow_bots, user, expected) in [
        (AllowBots::None, USER, Outcome::Unauthorized),
        (AllowBots::Mentions, USER, Outcome::Replied),
        (AllowBots::All, "stranger", Outcome::Unauthorized),
    ] {
        let configure = |settings: &mut Settings| {
            for policy in settings.policies.values_mut() {
                policy.allow_bots = allow_bots;
            }
        };
        let fixture = Fixture::with(configure, |_| {});
        let request = fixture.ticketed(
            fixture
                .accept(Inbound::new(dm(user).with_bot(true), "1", "hi"))
                .await,
        );
        let decision = Auth::default()
            .run(request, echo(|_: &Authorized| String::new()))
            .await;
        assert_eq!(said(decision).0, expected, "{allow_bots:?}");
    }
}

#[tokio::test]
async fn control_answers_commands_refuses_old_backlog_and_defers_while_draining() {
    let fixture = Fixture::new();
    let stage = Control;
    let next = echo(|sender: &Authorized| sender.request.message.text().to_owned());
    let run = async |authorized| said(stage.run(authorized, next.clone()).await);
    assert_eq!(
        run(fixture.authorized("!important").await).await,
        passed("!important")
    );
    assert_eq!(
        run(fixture.authorized("/pause").await).await.0,
        Outcome::Unauthorized
    );

    let old = Inbound::new(dm(USER), "1", "hi")
        .with_sent_at(SystemTime::now() - Duration::from_secs(25 * 3600));
    let old = Authorized {
        request: fixture.ticketed(fixture.accept(old).await),
        is_admin: true,
    };
    assert_eq!(run(old).await, notified(Outcome::Refused, Notice::TooOld));

    fixture.services.drain();
    assert_eq!(
        run(fixture.authorized("hi").await).await.0,
        Outcome::Pending
    );
    assert_eq!(
        run(fixture.authorized("!stop").await).await.0,
        Outcome::Command
    );
}

#[tokio::test]
async fn lane_waits_for_the_front_and_then_looks_at_the_pause() {
    let fixture = Fixture::new();
    let _first = fixture.request("a").await;
    let second = fixture.authorized("b").await;
    let stage = Lane;
    let mut waiting = Box::pin(stage.run(second, echo(|_: &Admitted| String::new())));
    assert!((&mut waiting).now_or_never().is_none());

    fixture
        .services
        .store
        .pause("gateway", Millis::FOREVER)
        .await
        .unwrap();
    fixture.release();
    assert_eq!(
        said(waiting.await),
        notified(Outcome::Refused, Notice::Paused)
    );
}

#[tokio::test]
async fn admission_skips_the_agent_and_records_only_when_asked() {
    let fixture = Fixture::with(
        |_| {},
        |hooks| {
            hooks.post_gateway_admission(|message, _| async move {
                Ok(match message.text() {
                    "quiet" => Verdict::reply("ok"),
                    "kept" => Verdict::reply("ok").recorded(),
                    _ => Verdict::Pass,
                })
            });
        },
    );
    let stage = Admission;
    let next = echo(|prompted: &Prompted| prompted.prompt.clone());
    for (text, outcome, entries) in [
        ("quiet", Outcome::Handled, 0),
        ("kept", Outcome::Handled, 2),
        ("hi", Outcome::Replied, 0),
    ] {
        let response = stage
            .run(fixture.admitted(text).await, next.clone())
            .await
            .unwrap();
        assert_eq!(
            (response.outcome, response.entries.len()),
            (outcome, entries)
        );
    }
}

#[tokio::test]
async fn collect_joins_the_prompts_that_wait() {
    let fixture = Fixture::with(
        |settings| settings.default_profile.busy = Busy::Collect,
        |_| {},
    );
    let stage = Collect;
    let next = echo(|prompted: &Prompted| prompted.prompt.clone());
    let first = fixture.prompted("a").await;
    let second = fixture.prompted("b").await;
    first.admitted.request.job.place.front().await.unwrap();
    let guest = async {
        let place = &second.admitted.request.job.place;
        place.queue_for_front(true).await.unwrap();
        stage.run(second, next.clone()).await
    };
    tokio::select! {
        biased;
        _ = guest => panic!("the guest must wait for the holder's commit"),
        decision = stage.run(first, next.clone()) => assert_eq!(said(decision), passed("a\n\nb")),
    }
}

#[tokio::test]
async fn the_agent_has_a_deadline_and_may_stay_silent() {
    let fixture = Fixture::with(
        |settings| settings.default_profile.turn_timeout = Duration::from_millis(1),
        |_| {},
    );
    let run = async |text| {
        said(
            Agent::new(&fixture.services.settings)
                .oneshot(fixture.prompted(text).await)
                .await,
        )
    };
    assert_eq!(run("hi").await, passed("hi"));
    assert_eq!(run(" NO_REPLY\n").await, (Outcome::Withheld, Vec::new()));
    assert_eq!(
        run("hang").await,
        notified(Outcome::Failed, Notice::ModelTimedOut)
    );
}

#[tokio::test]
async fn a_limit_in_the_first_slot_is_entered_in_lane_order_and_stop_bypasses_it() {
    let fixture = Fixture::new();
    let mut slot = Slot::<Request>::default();
    slot.push(ConcurrencyLimitLayer::new(1));
    let mut service = slot.layer(requests());
    let first = fixture.request("a").await;
    let second = fixture.request("b").await;
    let stop = fixture.request("/stop").await;

    let mut second = service.call(second);
    assert!(
        (&mut second).now_or_never().is_none(),
        "it would take the permit that the first needs"
    );
    assert_eq!(said(service.call(stop).await), passed("/stop"));
    assert_eq!(said(service.call(first).await), passed("a"));
    assert_eq!(said(second.await), passed("b"));
}

#[tokio::test]
async fn a_slots_error_is_a_fault_of_that_message() {
    let fixture = Fixture::new();
    let mut slot = Slot::<Admitted>::default();
    slot.push(TimeoutLayer::new(Duration::from_millis(1)));
    let stuck = service_fn(|_: Admitted| pending::<Decision>());
    assert!(matches!(
        slot.layer(stuck)
            .oneshot(fixture.admitted("hi").await)
            .await,
        Err(Fault::Layer(_))
    ));
}
