//! Tests of the registry's order, deadlines and failure policies, with compiled plugins. Those that
//! measure time use a paused clock.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{
    Admission, ChatType, CommandCall, CommandVerdict, Dispatch, FinalizeReason, HookResult, Hooks,
    Inbound, InboxId, MessageEvent, Outcome, Platform, Reply, SendKind, SessionFinalize, SessionId,
    SessionKey, SessionRecord, SessionSource, TurnEnd, TurnStart, Usage, plugin_fn,
};
use lanegate_util::{Millis, Secrets};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{AdmissionVerdict, Code, Dispatched, Filtered, HookContext, PluginSpec, Registry};

const TIMEOUT: Duration = Duration::from_secs(30);

fn spec(name: &str, register: impl Fn(&mut Hooks) + Send + Sync + 'static) -> PluginSpec {
    let plugin = plugin_fn(name, move |hooks| {
        register(hooks);
        Ok(())
    });
    PluginSpec {
        code: Code::Compiled(Arc::new(plugin)),
        profile: "default".into(),
        timeout: TIMEOUT,
        fail_closed: false,
        fails_open: false,
        config: ().into(),
    }
}

fn load(specs: Vec<PluginSpec>) -> Arc<Registry> {
    Arc::new(Registry::load(specs, &["stop"], Secrets::default()).unwrap())
}

/// A plugin whose `pre_gateway_dispatch` hook gives `verdict` after some seconds.
fn deciding(name: &str, seconds: u64, verdict: Dispatch) -> PluginSpec {
    spec(name, move |hooks| {
        let verdict = verdict.clone();
        hooks.pre_gateway_dispatch(move |_, _| {
            let verdict = verdict.clone();
            async move {
                sleep(Duration::from_secs(seconds)).await;
                Ok(verdict)
            }
        });
    })
}

async fn fail<T>(how: &str) -> HookResult<T> {
    match how {
        "error" => Err("boom".into()),
        "panic" => panic!("boom"),
        _ => pending().await,
    }
}

/// A plugin whose guards all fail, with an "error", a "panic" or a "timeout".
fn broken(how: &'static str, fail_closed: bool) -> PluginSpec {
    let spec = spec("broken", move |hooks| {
        hooks.pre_gateway_dispatch(move |_, _| fail(how));
        hooks.post_gateway_admission(move |_, _| fail(how));
        hooks.pre_gateway_send(move |_, _| fail(how));
    });
    PluginSpec {
        fail_closed,
        fails_open: !fail_closed,
        ..spec
    }
}

fn message(text: &str) -> MessageEvent {
    let source = SessionSource::new(Platform::TELEGRAM, ChatType::Dm, "7");
    let inbound = Inbound::new(source, "1", text);
    let key = SessionKey::new("key");
    MessageEvent::new(InboxId::new(1), key, inbound, true, false)
}

fn turn_end(text: &str) -> TurnEnd {
    let start = TurnStart::new(message(text), SessionId::new("id"));
    TurnEnd::new(
        start,
        "model".into(),
        Outcome::Replied,
        None,
        Usage::default(),
    )
}

fn finalize_event() -> SessionFinalize {
    let record = SessionRecord {
        id: SessionId::new("id"),
        key: SessionKey::new("key"),
        source: message("").source().clone(),
        started: true,
        turns: 0,
        usage: Usage::default(),
        created_at: Millis(0),
        last_active: Millis(0),
    };
    SessionFinalize::new(record.into(), FinalizeReason::NewSession, true, None)
}

/// Each step of the trace as "PLUGIN VERDICT DETAIL".
fn trace_lines(hook_context: &HookContext) -> Vec<String> {
    let mut lines = Vec::new();
    for step in hook_context.trace.take_steps() {
        let detail = step.detail.unwrap_or_default();
        let line = format!("{} {} {detail}", step.hook.unwrap(), step.verdict);
        lines.push(line.trim().to_owned());
    }
    lines
}

#[tokio::test(start_paused = true)]
async fn the_first_registered_verdict_decides_though_another_is_quicker() {
    let registry = load(vec![
        deciding("a", 0, Dispatch::Abstain),
        deciding("b", 5, Dispatch::rewrite("new")),
        deciding("c", 4, Dispatch::skip("spam")),
    ]);
    let hook_context = HookContext::without_message("default");
    let began = Instant::now();

    let verdict = registry
        .dispatch(&hook_context, &message("old"), Duration::MAX)
        .await;

    assert_eq!(verdict, Dispatched::Rewritten("new".into()));
    assert_eq!(
        trace_lines(&hook_context),
        ["a abstain", "b rewrite", "c skip overridden by b"]
    );
    assert_eq!(began.elapsed(), Duration::from_secs(5));
}

#[tokio::test(start_paused = true)]
async fn each_fault_passes_when_open_and_denies_when_closed() {
    for how in ["error", "panic", "timeout"] {
        for (closed, policy) in [(false, "open"), (true, "closed")] {
            let registry = load(vec![
                deciding("first", 0, Dispatch::Allow),
                broken(how, closed),
            ]);
            let hook_context = HookContext::without_message("default");
            let message = message("hi");
            let route = message.route();

            let dispatched = registry
                .dispatch(&hook_context, &message, Duration::MAX)
                .await;
            let admitted = registry.admit(&hook_context, &message).await;
            let filtered = registry
                .filter_send(&hook_context, &[], &route, SendKind::Reply, "hi".into())
                .await;

            assert_eq!(dispatched == Dispatched::Denied, closed, "{how}");
            assert_eq!(admitted == AdmissionVerdict::Denied, closed, "{how}");
            assert_eq!(filtered == Filtered::Held("broken".into()), closed, "{how}");
            let expected = format!("broken {how} failed {policy}");
            let lines = trace_lines(&hook_context);
            let failures = lines.iter().filter(|line| line.starts_with(&expected));
            assert_eq!(failures.count(), 3);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_cap_shortens_the_deadline_and_missing_it_denies_nothing() {
    let registry = load(vec![broken("timeout", true)]);
    let hook_context = HookContext::without_message("default");
    let cap = Duration::from_secs(1);
    let began = Instant::now();

    let verdict = registry
        .dispatch(&hook_context, &message("/stop"), cap)
        .await;

    assert_eq!(verdict, Dispatched::Unchanged);
    assert_eq!(began.elapsed(), cap);
    assert_eq!(
        trace_lines(&hook_context),
        ["broken timeout failed open: timed out after 1 s"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_first_handler_ends_the_admission_chain() {
    let handling = |name| {
        spec(name, |hooks| {
            hooks.post_gateway_admission(|_, _| async { Ok(Admission::reply("  ")) })
        })
    };
    let registry = load(vec![handling("a"), handling("b")]);
    let hook_context = HookContext::without_message("default");

    let verdict = registry.admit(&hook_context, &message("hi")).await;

    let expected = AdmissionVerdict::Handled {
        reply: None,
        record: false,
    };
    assert_eq!(verdict, expected);
    assert_eq!(trace_lines(&hook_context), ["a handled"]);
}

#[tokio::test(start_paused = true)]
async fn observers_see_a_session_in_order_and_finalize_waits_for_them() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let registry = load(vec![spec("tally", move |hooks| {
        let seen_by_turns = seen.clone();
        hooks.on_session_end(move |turn, _| {
            let seen = seen_by_turns.clone();
            async move {
                sleep(Duration::from_secs(turn.message().text().parse()?)).await;
                seen.lock().push(turn.message().text().to_owned());
                Ok(())
            }
        });
        let seen = seen.clone();
        hooks.on_session_finalize(move |_, _| {
            let notice = format!(" {} ", seen.lock().join(","));
            ready(Ok(Some(notice.into())))
        });
    })]);
    let hook_context = HookContext::without_message("default");

    for seconds in ["3", "1", "2"] {
        registry.turn_ended(&hook_context, &turn_end(seconds));
    }
    let finalized = registry
        .finalize(&hook_context, &finalize_event(), Duration::MAX)
        .await;

    assert_eq!(finalized.notices, [Reply::from("3,1,2")]);
    assert_eq!(registry.persistent.observers.sessions(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_stuck_observer_costs_no_notice_and_its_backlog_is_bounded() {
    let registry = load(vec![spec("stuck", |hooks| {
        hooks.on_session_end(|_, _| pending());
        hooks.on_session_finalize(|_, _| async { Ok(Some("bye".into())) });
    })]);
    let hook_context = HookContext::without_message("default");
    let began = Instant::now();

    // This is one more event than a session's queue holds.
    for _ in 0..1001 {
        registry.turn_ended(&hook_context, &turn_end(""));
    }
    assert_eq!(trace_lines(&hook_context), ["stuck dropped too far behind"]);

    let finalized = registry
        .finalize(&hook_context, &finalize_event(), Duration::MAX)
        .await;
    assert_eq!(finalized.notices, [Reply::from("bye")]);
    assert!(began.elapsed() < TIMEOUT);
}

#[test]
fn a_command_cannot_shadow_another() {
    let with_command = |plugin, name: &'static str| {
        spec(plugin, move |hooks| {
            hooks.command(name, "", |_, _| async { Ok(None) });
        })
    };
    let load_error = |specs| {
        let loaded = Registry::load(specs, &["stop"], Secrets::default());
        loaded.err().unwrap().to_string()
    };

    let builtin = load_error(vec![with_command("a", "stop")]);
    assert!(builtin.contains("/stop already belongs to the gateway"));
    let invalid = load_error(vec![with_command("a", "/Audit")]);
    assert!(invalid.contains("not a valid command name"));
    let both = load_error(vec![with_command("a", "audit"), with_command("b", "audit")]);
    assert!(both.contains("`a`") && both.contains("`b`"), "{both}");
}

#[tokio::test(start_paused = true)]
async fn a_command_hook_has_a_second_and_an_exact_name_comes_before_a_wildcard() {
    let after = |millis, verdict: CommandVerdict| {
        move |_, _| {
            let verdict = verdict.clone();
            async move {
                sleep(Duration::from_millis(millis)).await;
                Ok(verdict)
            }
        }
    };
    let registry = load(vec![spec("judge", move |hooks| {
        hooks.on_command("*", after(0, CommandVerdict::deny(None)));
        hooks.on_command("quick", after(900, CommandVerdict::handled(None)));
        hooks.on_command("slow", after(5000, CommandVerdict::handled(None)));
    })]);
    let cases = [
        ("quick", true, CommandVerdict::handled(None), 900),
        ("slow", true, CommandVerdict::deny(None), 1000),
        ("stop", false, CommandVerdict::Allow, 0),
    ];
    for (name, may_decide, expected, millis) in cases {
        let hook_context = HookContext::without_message("default");
        let call = CommandCall::new(message(""), name, "", false);
        let began = Instant::now();

        let verdict = registry
            .judge_command(&hook_context, call, may_decide)
            .await;

        assert_eq!(verdict, expected);
        assert_eq!(began.elapsed().as_millis(), millis);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fail_closed_command_hook_is_waited_for_and_denies_if_it_hangs() {
    let mut hung = spec("hung", |hooks| hooks.on_command("new", |_, _| pending()));
    hung.fail_closed = true;
    let registry = load(vec![hung]);
    let hook_context = HookContext::without_message("default");
    let call = CommandCall::new(message(""), "new", "", false);

    let verdict = registry.judge_command(&hook_context, call, true).await;

    assert_eq!(verdict, CommandVerdict::deny(None));
}
