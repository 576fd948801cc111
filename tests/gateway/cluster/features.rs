//! What must cross from the node that receives and sends to the node that runs the turn, and back.

use lanegate_testkit::Script;
use lanegate_testkit::conformance::{Person, Place, StandIn};
use serde_json::json;

use super::{Cluster, LONG_LEASE};
use crate::listener::{Api, LISTENING, answer};
use crate::public::budgets::budget;
use crate::support::{nth_shown, wait_until};
use crate::workspace::UNASKED;
use crate::world::{OTHER, STRANGER, TAKES_WEBHOOKS, USER, World};

#[tokio::test]
async fn a_stream_a_stop_a_file_a_pause_and_a_new_session_cross_nodes() {
    let goodbye = "hooks.shell = [{ event = 'on_session_finalize', command = 'echo Goodbye.' }]";
    let Some(cluster) = Cluster::new(&format!(
        "{LONG_LEASE}\n{goodbye}\ntelegram.admins = [{OTHER}]"
    ))
    .await
    else {
        return;
    };
    let (holder, runner) = cluster.split(&["telegram 1001"]).await;
    cluster.place("telegram 1002", &holder);
    let telegram = &cluster.telegram;
    cluster.model.script(
        "story",
        Script::Pieces(vec!["Once".into(), " upon a time".into()]),
    );
    let _hold = cluster.model.hold("upon");
    let story = telegram.say(USER, "story");
    telegram.wait_for("Once").await;
    let nodes = cluster.json(&["nodes"]).await;
    assert_eq!(nodes[0]["accounts"], json!(["telegram", "webhook"]));
    assert_eq!(nodes[1]["accounts"], json!([]));
    assert_eq!(nodes[0]["lanes"], 0);
    assert_eq!(nodes[1]["lanes"], 1);
    cluster.delivered(&telegram.say(USER, "/stop")).await;
    cluster.outcome_is(&story, "cancelled").await;

    let file = telegram.file("x.jpg", "image/jpeg", b"\xff\xd8\xffpixels");
    let photo = json!({ "text": null, "photo": [file] });
    cluster.delivered(&telegram.say_with(USER, "", photo)).await;
    assert!(
        cluster.model.requests()[1]
            .to_string()
            .contains("base64,/9j/cGl4ZWxz")
    );

    cluster.delivered(&telegram.say(OTHER, "/pause")).await;
    let message = telegram.say(USER, "anyone?");
    cluster.outcome_is(&message, "refused").await;
    cluster.delivered(&telegram.say(OTHER, "/pause off")).await;
    cluster.delivered(&telegram.say(USER, "/new")).await;
    assert!(
        cluster
            .texts_in(USER)
            .ends_with(&["Goodbye.".into(), "Started a new conversation.".into()])
    );
    assert!(!runner.log().contains("connected"), "{}", runner.log());
}

#[tokio::test]
async fn approvals_cross_nodes_on_every_platform() {
    let config = format!(
        "{LONG_LEASE}\ntelegram.allow_users = [7]\ndiscord.pace = false\nslack.pace = false"
    );
    let Some(cluster) = Cluster::around(World::with_tools(&config).await) else {
        return;
    };
    let (mut holder, runner) = cluster.split(&[]).await;
    holder.logs("discord: connected").await;
    // A node that is not serving is given no new chat.
    cluster.database.sql(&format!(
        "UPDATE nodes SET state = 'draining' WHERE id = {}",
        holder.id
    ));
    let place = Place::Thread(1);
    for platform in [
        &cluster.telegram as &dyn StandIn,
        &cluster.discord,
        &cluster.slack,
    ] {
        for (number, is_typed) in [false, true].into_iter().enumerate() {
            let shown = async |words| nth_shown(platform, place, words, number).await;
            cluster.script_command("work", "echo ran >> count");
            platform.write(Person::Member, place, "work").await;
            let prompt = shown("May I use terminal?").await;
            if is_typed {
                cluster.all_sent().await;
                platform.write(Person::Member, place, "!approve").await;
            } else {
                platform
                    .press_button(Person::Member, place, &prompt, "Approve once")
                    .await;
            }
            shown("re: ").await;
        }
    }
    assert_eq!(cluster.read("work/count").lines().count(), 6);
    assert_eq!(
        cluster
            .database
            .sql("SELECT DISTINCT node FROM inbox WHERE node IS NOT NULL"),
        runner.id
    );
}

#[tokio::test]
async fn pairing_plugin_state_and_expiry_are_the_clusters() {
    let config =
        "plugins.enabled = ['count']\nsessions.idle_expiry = '1s'\nnotices.on_expiry = true";
    let Some(cluster) = Cluster::new(&format!("{LONG_LEASE}\n{config}")).await else {
        return;
    };
    cluster.plugin(
        "count",
        r#"
def register(ctx):
    ctx.register_hook("post_gateway_admission",
        lambda: {"action": "handled", "reply": f"No. {ctx.state.increment('n')}"})
    ctx.register_hook("on_session_finalize", lambda reason: record(reason=reason) or "Goodbye.")
"#,
    );
    let (holder, _runner) = cluster.split(&["telegram 6666"]).await;
    cluster.place("telegram 1001", &holder);
    let message = cluster.telegram.say(STRANGER, "hi");
    cluster.outcome_is(&message, "pairing_offered").await;
    let requests = cluster.json(&["pairing", "list"]).await;
    let id = requests["pending"][0]["request_id"]
        .as_str()
        .unwrap_or_else(|| panic!("{requests}"));
    let output = cluster.cli(&["pairing", "approve", "telegram", id]).await;
    assert_eq!(output.code, Some(0));
    cluster.telegram.wait_for("You are let in").await;
    cluster.delivered(&cluster.telegram.say(USER, "hi")).await;
    let message = cluster.telegram.say(STRANGER, "hi");
    cluster.delivered(&message).await;

    wait_until("both to expire", async || {
        cluster.json(&["sessions", "--open"]).await == json!([])
    })
    .await;
    cluster.all_sent().await;
    assert_eq!(cluster.texts_in(USER), ["No. 1", "Goodbye."]);
    assert_eq!(cluster.texts_in(STRANGER)[2..], ["No. 2", "Goodbye."]);
    assert_eq!(
        cluster.records(2).await,
        [
            json!({ "reason": "session_expired" }),
            json!({ "reason": "session_expired" })
        ]
    );
}

#[tokio::test]
async fn any_nodes_listener_takes_messages_answers_alerts_and_telegrams_updates() {
    const SECRET: &str = "CANARY-secret-of-webhooks";
    let config = format!(
        "{LONG_LEASE}\n{LISTENING}
         telegram.webhook_url = 'https://bot.invalid/telegram'
         telegram.webhook_secret = '{SECRET}'

         [alerts.disk]
         kind = 'generic'
         secret = '{SECRET}'
         platform = 'telegram'
         chat_id = {OTHER}"
    );
    let Some(cluster) = Cluster::around(World::with_tools(&config).await) else {
        return;
    };
    let (_holder, _runner) = cluster
        .split(&["http c", "telegram 1001", "telegram 1002"])
        .await;
    let mut bystander = cluster.node().await;
    let api = Api::of(&mut bystander).await;
    assert_eq!(api.say("hi").await.1["replies"], json!(["re: hi"]));

    cluster.model.script(
        "ask",
        Script::call("clarify", json!({ "question": "Which?" })),
    );
    let (status, asking) = api.say("ask").await;
    assert_eq!(status, 202);
    assert_eq!(asking["replies"], json!(["Which?"]));
    let state = api.get("/dashboard/state").await.1;
    assert_eq!(
        [
            &state["lanes"]["oldest"][0]["first"],
            &state["lanes"]["asking"][0]
        ],
        [&asking["inbox_id"]; 2]
    );
    assert_eq!(state["nodes"]["all"].as_array().unwrap().len(), 3);
    assert_eq!(api.say("this one").await.1["outcome"], "answered");

    let messages = ["one", "two", "three"].map(|text| cluster.telegram.say(USER, text));
    for message in &messages {
        let update = json!({ "update_id": message["message_id"], "message": message });
        let request = api
            .request("POST", "/telegram")
            .header("X-Telegram-Bot-Api-Secret-Token", SECRET);
        assert_eq!(answer(request.json(&update)).await.0, 200);
    }
    cluster.delivered(&messages[2]).await;
    assert_eq!(cluster.texts_in(USER), ["re: one", "re: two", "re: three"]);

    let alert = api
        .request("POST", "/alerts/disk")
        .bearer_auth(SECRET)
        .json(&json!({ "title": "Disk is full" }));
    assert_eq!(answer(alert).await.0, 202);
    let posted = cluster.telegram.wait_for("Disk is full").await;
    assert_eq!(posted.chat_id(), OTHER.to_string());
    let is_connected = async || api.get("/healthz").await.1["accounts"][0]["state"] == "connected";
    wait_until("the holder's health to show here", async || {
        is_connected().await
    })
    .await;
}

#[tokio::test]
async fn a_console_and_commands_work_beside_a_node_and_the_url_reaches_no_tool() {
    let Some(cluster) =
        Cluster::around(World::with_tools(&format!("{LONG_LEASE}\n{UNASKED}")).await)
    else {
        return;
    };
    let _node = cluster.node().await;
    assert_eq!(cluster.cli(&["chat", "-q", "hi"]).await.out, "re: hi\n");
    cluster.cli(&["chat", "--resume", "-q", "again"]).await;
    assert_eq!(cluster.conversation(), ["hi", "re: hi", "again"]);
    let output = cluster.cli(&["send", "--chat", "1001", "from cron"]).await;
    assert!(output.out.ends_with("1001.\n"));
    cluster.telegram.wait_for("from cron").await;
    let doctor = cluster.cli(&["doctor"]).await.out;
    assert!(doctor.contains("takes writes. Nodes: 1"), "{doctor}");
    let output = cluster.cli(&["backup", "../never"]).await;
    assert!(output.err.contains("pg_dump"));

    let variables = cluster
        .call("terminal", json!({ "command": "env" }))
        .await
        .to_string();
    assert!(
        variables.contains("PATH=") && !variables.contains("DATABASE_URL"),
        "{variables}"
    );
    assert!(!cluster.path("lanegate.db").exists());
}

#[tokio::test]
async fn a_bad_store_table_is_named_without_its_password() {
    for (config, words) in [
        ("store.url = 'mysql://u:CANARY@127.0.0.1/d'", "postgres://"),
        ("store.url = 'postgres://u:CANARY@x@127.0.0.1/d'", "%40"),
        ("store.url = ''", "it is empty"),
        ("store.lease = '10ms'", "from 1s"),
        ("store.uri = 'postgres://u:CANARY@127.0.0.1/d'", "url"),
    ] {
        for command in ["check", "why"] {
            let refused = World::new(config).await.cli(&[command]).await.err;
            assert!(
                refused.contains(words)
                    && refused.contains("config.toml:")
                    && !refused.contains("CANARY"),
                "{refused}"
            );
        }
    }
    assert!(
        World::new("")
            .await
            .cli(&["nodes"])
            .await
            .err
            .contains("store.url")
    );
}

#[tokio::test]
async fn two_nodes_do_not_multiply_a_budget() {
    let Some(cluster) = Cluster::new(&budget("gateway", "tokens = 60")).await else {
        return;
    };
    let (holder, _runner) = cluster.split(&["telegram -100"]).await;
    cluster.place("telegram 1002", &holder);
    let others = cluster.telegram.say(OTHER, "slow");
    let in_topics = cluster.answers_of_twenty().await;
    let why = cluster
        .why(&others, "an outcome", |why| why["outcome"] != "pending")
        .await;
    assert_eq!(in_topics + usize::from(why["outcome"] == "replied"), 3);
    assert_eq!(cluster.model.requests().len(), 3);
}

#[tokio::test]
async fn a_hand_off_crosses_nodes() {
    let config = "handoff = { platform = 'telegram', chat_id = 1002 }";
    let Some(cluster) = Cluster::new(config).await else {
        return;
    };
    let (holder, _runner) = cluster.split(&["telegram 1001"]).await;
    cluster.place("telegram 1002", &holder);
    cluster.telegram.say(USER, "/human");
    cluster.telegram.say(USER, "help me");
    cluster.telegram.wait_for("User1001: help me").await;
    cluster.telegram.say(OTHER, "/reply gladly");
    let answer = cluster.telegram.wait_for("Staff: gladly").await;
    assert_eq!(answer.chat_id(), "1001");
}

#[tokio::test]
async fn webhooks_may_reach_any_node_and_a_waiting_send_outlives_its_own() {
    let Some(cluster) = Cluster::new("whatsapp.pace = false\nteams.pace = false").await else {
        return;
    };
    let (mut holder, mut runner) = cluster.split(&["whatsapp 497", "teams a:7"]).await;
    holder.logs("whatsapp: connected").await;
    let address = runner.logged_after(TAKES_WEBHOOKS, 1).await.parse().ok();
    let (whatsapp, teams) = (&cluster.whatsapp, &cluster.teams);
    whatsapp.sender().set_address(address);
    teams.sender().set_address(address);
    cluster.delivered(&teams.say(7, "a:7", "hello")).await;
    cluster
        .cli(&["send", "--platform", "whatsapp", "--chat", "497", "news"])
        .await;
    cluster.outbox_has(1, "held").await;
    holder.process.terminate().await;

    let message = whatsapp.say("497", "hello");
    cluster
        .why(&message, "a status", |why| {
            why["sends"][0]["progress"] == "delivered"
        })
        .await;
    assert_eq!(cluster.last_lines(), ["news", "hello"]);
    teams.say(7, "a:7", "again");
    assert_eq!(teams.called("send", 2).await[1]["region"], "emea");
}
