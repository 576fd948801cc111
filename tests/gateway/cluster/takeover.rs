//! Nodes that die, freeze, stop, or lose their database.

use lanegate_test_support::Cable;
use lanegate_testkit::Fault;
use serde_json::json;

use super::{Cluster, LONG_LEASE, SHORT_LEASE};
use crate::listener::{Api, LISTENING};
use crate::support::wait_until;
use crate::workspace::UNASKED;
use crate::world::{OTHER, USER, World};

const GOODBYE: &str =
    "hooks.shell = [{ event = 'on_session_finalize', command = 'echo Goodbye.' }]";

#[tokio::test]
async fn a_frozen_node_is_replaced_commits_nothing_when_it_wakes_and_joins_again() {
    let Some(cluster) = Cluster::new(&format!("{SHORT_LEASE}\ntelegram.streaming = false")).await
    else {
        return;
    };
    let (mut frozen, _heir) = cluster.split(&[]).await;
    cluster.place("telegram 1001", &frozen);
    cluster
        .model
        .script("first", lanegate_testkit::Script::Answer("stale".into()));
    let hold = cluster.model.hold("first");
    cluster.telegram.say(USER, "first");
    cluster.model.asked("first", 1).await;
    frozen.signal("STOP").await;
    drop(hold);
    let message = cluster.telegram.say(USER, "second");
    cluster.delivered(&message).await;

    frozen.signal("CONT").await;
    frozen.logged_after("joined the cluster as node ", 2).await;
    let message = cluster.telegram.say(USER, "third");
    cluster.delivered(&message).await;
    assert_eq!(
        cluster.texts_in(USER),
        ["re: first", "re: second", "re: third"]
    );
    assert!(
        !cluster
            .database
            .sql("SELECT content FROM transcript")
            .contains("stale")
    );
}

#[tokio::test]
async fn a_tool_that_a_dead_node_began_does_not_run_again() {
    let Some(cluster) =
        Cluster::around(World::with_tools(&format!("{SHORT_LEASE}\n{UNASKED}")).await)
    else {
        return;
    };
    let (_holder, runner) = cluster.split(&["telegram 1001"]).await;
    let message = cluster.begin_command("echo ran >> count; sleep 600");
    cluster.line_in("work/count").await;
    runner.process.kill().await;
    cluster.outcome_is(&message, "interrupted").await;
    cluster.delivered(&message).await;
    assert_eq!(cluster.read("work/count"), "ran\n");
}

#[tokio::test]
async fn a_rolling_restart_ends_no_session_and_the_last_node_finalizes_for_all() {
    let Some(cluster) = Cluster::new(&format!("{LONG_LEASE}\n{GOODBYE}")).await else {
        return;
    };
    let (holder, runner) = cluster.split(&["telegram 1001"]).await;
    cluster.place("telegram 1002", &holder);
    let message = cluster.telegram.say(OTHER, "early");
    cluster.delivered(&message).await;
    let hold = cluster.model.hold("slow");
    cluster.telegram.say(USER, "slow");
    cluster.model.asked("slow", 1).await;
    runner.signal("TERM").await;
    wait_until("the drain", async || {
        cluster.json(&["nodes"]).await[1]["state"] == "draining"
    })
    .await;
    let behind = cluster.telegram.say(USER, "behind");
    cluster.telegram.all_confirmed().await;
    drop(hold);
    runner.process.terminate().await;
    let last = cluster.node().await;
    holder.process.terminate().await;

    // The lease is far longer than this wait, so all was handed over.
    cluster.delivered(&behind).await;
    let message = cluster.telegram.say(USER, "after");
    cluster.delivered(&message).await;
    last.process.terminate().await;
    assert_eq!(
        cluster.texts_in(USER),
        ["re: slow", "re: behind", "re: after", "Goodbye."]
    );
    assert_eq!(cluster.texts_in(OTHER), ["re: early", "Goodbye."]);
    assert_eq!(cluster.json(&["nodes"]).await, json!([]));
}

#[tokio::test]
async fn nodes_that_stop_together_finalize_once() {
    let Some(cluster) = Cluster::new(&format!("{LONG_LEASE}\n{GOODBYE}")).await else {
        return;
    };
    let (holder, runner) = cluster.split(&["telegram 1001"]).await;
    cluster.delivered(&cluster.telegram.say(USER, "hi")).await;
    tokio::join!(holder.process.terminate(), runner.process.terminate());
    assert_eq!(cluster.texts_in(USER), ["re: hi", "Goodbye."]);
}

#[tokio::test]
async fn a_send_that_a_dead_holder_left_goes_out_from_the_next() {
    let Some(cluster) = Cluster::new(&format!("{SHORT_LEASE}\ntelegram.streaming = false")).await
    else {
        return;
    };
    let (holder, _runner) = cluster.split(&["telegram 1001"]).await;
    cluster.telegram.fail_next("sendMessage", Fault::Stall);
    let message = cluster.telegram.say(USER, "hi");
    cluster.telegram.called("sendMessage", 1).await;
    holder.process.kill().await;
    cluster.delivered(&message).await;
    assert_eq!(cluster.texts_in(USER), ["re: hi"]);
    assert_eq!(cluster.model.requests().len(), 1);
}

#[tokio::test]
async fn without_its_database_a_node_acknowledges_nothing_and_then_goes_on_by_itself() {
    let Some(cluster) = Cluster::new(&format!(
        "{SHORT_LEASE}\n{LISTENING}\ntelegram.streaming = false"
    ))
    .await
    else {
        return;
    };
    let cable = Cable::to(&cluster.database);
    let mut node = cluster.node_at(&cable.url()).await;
    let api = Api::of(&mut node).await;
    let hold = cluster.model.hold("before");
    cluster.telegram.say(USER, "before");
    cluster.model.asked("before", 1).await;
    cluster.telegram.all_confirmed().await;
    cable.cut();
    drop(hold);
    let during = cluster.telegram.say(USER, "during");

    let status_is =
        async |wanted| wait_until("health", async || api.get("/healthz").await.0 == wanted).await;
    status_is(503).await;
    assert_eq!(api.say("hi").await.0, 503);
    let send = json!({ "route": { "platform": "telegram", "chat_id": USER }, "text": "hi" });
    assert_eq!(api.post("/v1/send", send).await.0, 503);
    wait_until("the lease to run out", async || {
        cluster.json(&["nodes"]).await[0]["state"] == "expired"
    })
    .await;
    assert_eq!(cluster.telegram.unconfirmed(), 1);
    assert_eq!(cluster.texts_in(USER).len(), 0);

    cable.reconnect();
    cluster.delivered(&during).await;
    status_is(200).await;
    assert_eq!(cluster.texts_in(USER), ["re: before", "re: during"]);
    assert_eq!(
        cluster.model.requests().len(),
        2,
        "the turn that was under way has kept its answer"
    );
    assert!(!node.log().contains("CANARY"), "{}", node.log());
}

#[tokio::test]
async fn a_woken_nodes_plugin_writes_only_for_messages_that_it_has_finished() {
    let Some(cluster) = Cluster::new(&format!("{SHORT_LEASE}\nplugins.enabled = ['late']")).await
    else {
        return;
    };
    cluster.plugin(
        "late",
        r#"
import contextvars, threading
def register(ctx):
    def write(key):
        while not os.path.exists("woken"):
            time.sleep(0.02)
        try:
            ctx.state.set(key, 1)
        except Exception as error:
            return record(key=key, error=str(error))
        record(key=key)

    def admit(text):
        if not os.path.exists(text):
            open(text, "w").write("begun\n")
            threading.Thread(target=contextvars.copy_context().run, args=(write, text)).start()
    ctx.register_hook("post_gateway_admission", admit)
"#,
    );
    let (_holder, mut frozen) = cluster.split(&["telegram 1001"]).await;
    let message = cluster.telegram.say(USER, "finished");
    cluster.delivered(&message).await;
    let hold = cluster.model.hold("cut");
    let cut = cluster.telegram.say(USER, "cut");
    cluster.model.asked("cut", 1).await;
    frozen.signal("STOP").await;
    drop(hold);
    cluster.delivered(&cut).await;
    frozen.signal("CONT").await;
    frozen.logged_after("joined the cluster as node ", 2).await;
    cluster.write("woken", "");
    assert!(
        json!(cluster.records(2).await)
            .to_string()
            .contains("lost its lease")
    );
    assert_eq!(
        cluster.database.sql("SELECT key FROM plugin_state"),
        "finished"
    );
}

#[tokio::test]
async fn what_waits_for_a_webhook_or_an_account_that_has_left_the_config_is_not_stranded() {
    let Some(cluster) = Cluster::new(LONG_LEASE).await else {
        return;
    };
    cluster.json(&["nodes"]).await;
    let message = json!({
        "message_id": 900,
        "date": 1,
        "text": "relayed",
        "chat": { "id": USER, "type": "private" },
        "from": { "id": USER, "is_bot": false, "first_name": "U" },
    });
    cluster.database.sql(&format!(
        "INSERT INTO relayed (platform, account, body) VALUES ('telegram', 'default', '{}');
         INSERT INTO cursors
             VALUES ('telegram', 'default', 'webhook_url', 'https://bot.invalid/', clock());
         INSERT INTO outbox (scope, platform, account, chat_id, kind, queued_at, text)
             VALUES ('gateway', 'telegram', 'gone', '1', 'plugin', clock(), 'x')",
        json!({ "update_id": 900, "message": message })
            .to_string()
            .replace(r#""date":1"#, r#""date":' || clock() / 1000 || '"#)
    ));
    let mut node = cluster.node().await;
    cluster.telegram.wait_for("re: relayed").await;
    node.logs("is not in the config").await;
}
