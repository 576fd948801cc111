//! Platforms that a program adds as connectors.

mod pager;

use std::process::{ExitCode, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use lanegate::connector::{BuildContext, ConfigError, Connector, Descriptor, Key, Request};
use lanegate::{Adapter, Gateway, async_trait};
use lanegate_testkit::Posted;
use lanegate_testkit::conformance::{
    self, Ability, Person, Place, StandIn, Trouble, WebhookSender,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use self::pager::PagerConnector;
use crate::listener::{Api, TOKEN, answer};
use crate::support::{eventually, patiently};
use crate::world::{Process, World};

const PROOF: &str = "CANARY-signing-0123456789";
const PAGER: &str = "\
http.public_listen = '127.0.0.1:0'
pager.token = 'CANARY-pager-id'
pager.signing_secret = 'CANARY-signing-0123456789'
pager.allow_users = ['ann', 'bob']
";

#[test]
#[ignore = "not a test: the entry point of a program that has the connector"]
fn program() {
    let Ok(args) = std::env::var("PROGRAM_ARGS") else {
        return;
    };
    let gateway = Gateway::new().connector(PagerConnector);
    let code = gateway.main_from(["program"].into_iter().chain(args.lines()));
    std::process::exit(i32::from(code != ExitCode::SUCCESS));
}

fn command(world: &World, args: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "connectors::program", "--ignored", "--nocapture"])
        .env_clear()
        .env("LANEGATE_HOME", world.home.path())
        .env("PROGRAM_ARGS", args.join("\n"))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    command
}

/// All that a command of the program prints.
async fn output(world: &World, args: &[&str]) -> String {
    let output = patiently("the command to end", command(world, args).output())
        .await
        .unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

async fn world_with(more: &str) -> World {
    World::new(&format!("{PAGER}{more}")).await
}

/// Starts the program, and gives a client for its public listener.
async fn run(world: &World) -> (Process, Api) {
    let mut gateway = Process::spawn(command(world, &["run"]));
    let api = Api::public(&mut gateway).await;
    (gateway, api)
}

fn page(from: &str, text: &str) -> Value {
    json!({ "id": text, "from": from, "text": text })
}

fn signed(api: &Api, path: &str, event: &Value) -> reqwest::RequestBuilder {
    api.request("POST", path)
        .header("X-Proof", PROOF)
        .json(event)
}

async fn post(api: &Api, event: &Value) {
    assert_eq!(answer(signed(api, "/platforms/pager", event)).await.0, 200);
}

/// Waits until the adapter has sent the answer to `text`.
async fn answer_to(world: &World, text: &str) -> Value {
    let expected = format!("re: {text}");
    eventually(&expected, async || {
        let sent = pager::sent(&world.path("sent.jsonl"));
        sent.into_iter().find(|line| line["text"] == expected)
    })
    .await
}

fn database(world: &World) -> rusqlite::Connection {
    rusqlite::Connection::open(world.path("lanegate.db")).unwrap()
}

#[tokio::test]
async fn a_mistake_in_a_connectors_table_is_reported_with_its_line() {
    let world = World::new("").await;
    let cases = [
        (
            "pager.volme = 1",
            ":5: `pager.volme`: unknown key. Did you mean `volume`?",
        ),
        (
            "pagr.volume = 1",
            ":5: `pagr`: unknown key. Did you mean `pager`?",
        ),
        (
            "pager.volume = 'loud'",
            ":5: `pager.volume`: expected a whole number",
        ),
        (
            "pager.volume = 300",
            ":5: `pager.volume`: invalid value: integer `300`, expected u8",
        ),
        ("pager.volume = 12", ":5: `pager.volume`: it goes up to 11"),
        (
            "pager.expiry = 5",
            ":5: `pager.expiry`: expected a time with its unit",
        ),
        (
            "pager.auto_thread = true",
            ":5: `pager.auto_thread`: this key belongs to [discord]",
        ),
        (
            "slack.volume = 1",
            ":5: `slack.volume`: this key belongs to [pager]",
        ),
        (
            "pager.accounts.b.volume = 1",
            ":5: `pager.accounts.b.token`: this key needs a value",
        ),
        (
            "pager.accounts.b.token = 'CANARY-pager-id'",
            "another account has this token",
        ),
        (
            "pager.accounts.b = { token = 'b', signing_secret = 'abc' }",
            "it is too short",
        ),
        (
            "pager.admins = ['@ann']",
            "`@ann` matches nothing. Pager has no names",
        ),
    ];
    for (line, expected) in cases {
        world.write("config.toml", &format!("{PAGER}{line}"));
        let said = output(&world, &["check"]).await;
        assert!(
            said.contains(expected) && !said.contains("CANARY"),
            "{line}: {said}"
        );
    }
    world.write("config.toml", &PAGER.replace("127.0.0.1:0", ""));
    assert!(
        output(&world, &["check"])
            .await
            .contains("`pager`: this needs a listener")
    );
}

#[tokio::test]
async fn values_are_read_leniently_and_doctor_runs_the_adapters_checks() {
    let world = world_with(
        "pager.is_urgent = 'Yes'\npager.expiry = '2M'\npager.tags = 'a, b'\npager.admins = 7\n\
         pager.accounts.night = { token = 'n', volume = '${VOLUME}' }\n\
         pager.accounts.old.token = 'CANARY-revoked'",
    )
    .await;
    world.write(".env", "VOLUME=9");
    let said = output(&world, &["doctor"]).await;
    for expected in [
        r#"true 120s 3 ["a", "b"] ["7"]"#,
        r#"true 120s 9 ["a", "b"] ["7"]"#,
        "the token [secret] is revoked",
        "/platforms/pager/night",
        "Faults found: 1",
    ] {
        assert!(said.contains(expected), "no {expected} in {said}");
    }
}

#[tokio::test]
async fn a_required_key_falls_back_on_its_variable_and_another_variable_is_reported() {
    let world = World::new("").await;
    world.write(
        ".env",
        &format!("PAGER_ID=p\nPAGER_SIGNING={PROOF}\nPAGER_URGENT=maybe"),
    );
    world.write("config.toml", "http.public_listen = '127.0.0.1:0'\n[pager]");
    let said = output(&world, &["check"]).await;
    assert!(said.contains("Platforms: pager"), "{said}");
    assert!(
        said.contains("PAGER_URGENT is ignored") && !said.contains("PAGER_ID"),
        "{said}"
    );

    std::fs::remove_file(world.path("config.toml")).unwrap();
    let said = output(&world, &["check"]).await;
    assert!(
        said.contains("PAGER_URGENT: expected true or false"),
        "{said}"
    );
}

#[tokio::test]
async fn init_sets_up_a_connector_from_its_descriptor() {
    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    let init = async |flags: &str| {
        let line = format!("init --platform pager --provider none {flags}");
        output(&world, &line.split(' ').collect::<Vec<_>>()).await
    };
    let said = init("--token CANARY-id").await;
    assert!(said.contains("Give --set signing_secret=VALUE"), "{said}");
    let said = init(&format!(
        "--token CANARY-revoked --set signing_secret={PROOF}"
    ))
    .await;
    assert!(
        said.contains("is revoked") && !world.path("config.toml").exists(),
        "{said}"
    );

    let said = init(&format!(
        "--token CANARY-id --set signing_secret={PROOF} --set volume=5"
    ))
    .await;
    assert!(
        said.contains("false 60s 5") && said.contains("/platforms/pager"),
        "{said}"
    );
    let config = world.read("config.toml");
    assert!(
        config.contains("public_listen") && !config.contains("CANARY"),
        "{config}"
    );
    assert_eq!(
        world.read(".env"),
        format!("PAGER_ID=CANARY-id\nPAGER_SIGNING={PROOF}\n")
    );
}

#[tokio::test]
async fn the_schema_has_a_connectors_keys_beside_the_policy_keys() {
    let said = output(&World::new("").await, &["schema"]).await;
    let schema: Value = serde_json::from_str(said.trim_start_matches(|c| c != '{')).unwrap();
    let reference = schema["properties"]["pager"]["allOf"][0]["$ref"]
        .as_str()
        .unwrap();
    let keys = &schema.pointer(reference.trim_start_matches('#')).unwrap()["properties"];
    assert_eq!(keys["volume"]["description"], "How loud it beeps.");
    assert_eq!(keys["volume"]["default"], 3);
    assert_eq!(keys["accounts"]["additionalProperties"]["$ref"], reference);
    assert!(keys["allow_users"].is_object() && keys["poll_timeout"].is_null());
}

#[tokio::test]
async fn the_published_schema_is_what_the_stock_binary_prints() {
    let printed = World::new("").await.cli(&["schema"]).await.out;
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/config/config.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, &printed).unwrap();
    }
    assert!(
        printed == std::fs::read_to_string(path).unwrap(),
        "run this test with UPDATE_SCHEMA=1, and commit the file"
    );
}

#[tokio::test]
async fn a_descriptor_that_clashes_with_the_gateway_is_refused() {
    struct Clashing(Descriptor);

    impl Connector for Clashing {
        type Config = Value;

        fn describe(&self) -> Descriptor {
            self.0.clone()
        }

        fn build(
            &self,
            _: Value,
            _: &BuildContext,
        ) -> Result<std::sync::Arc<dyn Adapter>, ConfigError> {
            panic!("it is refused before this")
        }
    }

    let own = || Descriptor::new("own", "Own");
    let home = TempDir::new().unwrap();
    for (descriptor, expected) in [
        (Descriptor::new("agent", "Agent"), "uses this name itself"),
        (
            Descriptor::new("metrics", "Metrics"),
            "uses this name itself",
        ),
        (
            Descriptor::new("My/Chat", "Mine"),
            "only lower-case letters",
        ),
        (own().key(Key::list("admins")), "`admins` is a policy key"),
        (
            own().key(Key::flag("loud").default(7)),
            "the default of `loud`",
        ),
        (own().policy_list("pace"), "holds a list"),
    ] {
        let gateway = Gateway::new().connector(Clashing(descriptor));
        let error = gateway.start(home.path()).await.err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn the_public_listener_serves_webhooks_and_alerts_and_nothing_else() {
    let world = world_with(&format!(
        "pager.accounts.night.token = 'n'\n\
         alerts.ops = {{ kind = 'generic', secret = '{TOKEN}', platform = 'pager', chat_id = 'ops' }}"
    ))
    .await;
    let (_gateway, api) = run(&world).await;
    let challenge = || api.request("GET", "/platforms/pager?challenge=a%20b");
    assert_eq!(
        answer(challenge().header("X-Proof", PROOF)).await,
        (200, json!("a b"))
    );
    assert_eq!(
        answer(challenge()).await,
        (401, json!({ "error": "X-Proof is wrong" }))
    );
    assert_eq!(
        answer(signed(&api, "/platforms/pager", &json!(1))).await.0,
        400
    );

    let event = page("ann", "hi");
    assert_eq!(
        answer(signed(&api, "/platforms/pager/night", &event))
            .await
            .0,
        200
    );
    assert_eq!(answer_to(&world, "hi").await["account"], "night");
    assert_eq!(
        api.post("/alerts/ops", json!({ "title": "Disk" })).await.0,
        202
    );

    for path in [
        "/platforms/pager/day",
        "/platforms/none",
        "/pager",
        "/v1/messages",
    ] {
        assert_eq!(answer(signed(&api, path, &event)).await.0, 404, "{path}");
    }
    for path in ["/", "/healthz", "/metrics", "/dashboard/state"] {
        assert_eq!(api.get(path).await.0, 404, "{path}");
    }
}

#[tokio::test]
async fn a_request_is_on_disk_without_its_secrets_before_its_200() {
    let world = world_with("").await;
    world.write("fail hi", "");
    let (gateway, api) = run(&world).await;
    let request = signed(
        &api,
        &format!("/platforms/pager?key={PROOF}&zone=7"),
        &page("ann", "hi"),
    )
    .header("Authorization", "Bearer CANARY-unknown")
    .header("X-Other", "CANARY-unwanted")
    .header("X-Tower", "north");
    assert_eq!(answer(request).await.0, 200);
    gateway.kill().await;

    let head: String = database(&world)
        .query_row("SELECT head FROM relayed", [], |row| row.get(0))
        .unwrap();
    assert!(head.contains("zone") && !head.contains("CANARY"), "{head}");
    std::fs::remove_file(world.path("fail hi")).unwrap();
    let _gateway = run(&world).await;
    assert_eq!(answer_to(&world, "hi").await["tower"], "north");
}

#[tokio::test]
async fn a_request_that_keeps_failing_lets_later_ones_pass_and_is_dropped_after_a_day() {
    let world = world_with("").await;
    world.write("fail poison", "");
    world.write("fail late", "");
    let (_gateway, api) = run(&world).await;
    for text in ["poison", "late", "fine"] {
        post(&api, &page("ann", text)).await;
    }
    answer_to(&world, "fine").await;
    std::fs::remove_file(world.path("fail late")).unwrap();
    answer_to(&world, "late").await;

    let age =
        "UPDATE relayed SET received_at = received_at - 90000000, postponed = 10, not_before = 0";
    eventually("the request to be dropped", async || {
        (database(&world).execute(age, []).unwrap() == 0).then_some(())
    })
    .await;
    world
        .explains("failed for a day: this page cannot be read")
        .await;
}

#[tokio::test]
async fn a_chats_data_outlives_a_restart_and_is_erased_with_its_person() {
    let world = world_with("").await;
    let (gateway, api) = run(&world).await;
    for user in ["ann", "bob"] {
        let request = signed(&api, "/platforms/pager", &page(user, user));
        answer(request.header("X-Tower", format!("near {user}"))).await;
        answer_to(&world, user).await;
    }
    gateway.terminate().await;
    let export = world
        .json(&["users", "export", "pager", "ann"])
        .await
        .to_string();
    assert!(
        export.contains("near ann") && !export.contains("near bob"),
        "{export}"
    );
    world
        .json(&["users", "erase", "pager", "ann", "--yes"])
        .await;

    let (_gateway, api) = run(&world).await;
    post(&api, &page("ann", "erased")).await;
    post(&api, &page("bob", "kept")).await;
    assert_eq!(answer_to(&world, "erased").await["tower"], Value::Null);
    assert_eq!(answer_to(&world, "kept").await["tower"], "near bob");
}

#[tokio::test]
async fn a_delivery_that_fails_later_shows_in_why_and_in_the_outbox() {
    let world = world_with("").await;
    let (_gateway, api) = run(&world).await;
    post(&api, &page("ann", "hi")).await;
    let receipt = &answer_to(&world, "hi").await["receipt"];
    post(
        &api,
        &json!({ "to": "bob", "receipt": receipt, "reason": "another chat's" }),
    )
    .await;
    post(
        &api,
        &json!({ "to": "ann", "receipt": receipt, "reason": "out of range" }),
    )
    .await;
    world.explains("out of range").await;
    let outbox = world.json(&["outbox"]).await;
    assert_eq!(outbox[0]["state"], "failed");
    assert_eq!(outbox[0]["error"], "out of range");

    world.cli(&["outbox", "retry", "--all"]).await;
    world.all_sent().await;
    assert_eq!(pager::sent(&world.path("sent.jsonl"))[1]["text"], "re: hi");
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_cluster_takes_over_stored_data_and_follows_reloads() {
    use crate::reload::reload;

    let Some(postgres) = lanegate_test_support::Postgres::start() else {
        return;
    };
    let world = world_with("").await;
    let (gateway, api) = run(&world).await;
    answer(signed(&api, "/platforms/pager", &page("ann", "one")).header("X-Tower", "north")).await;
    answer_to(&world, "one").await;
    gateway.terminate().await;
    let clustered = format!("{PAGER}store.url = '{}?sslmode=disable'\n", postgres.url());
    world.configure(&clustered);
    let migrated = world.cli(&["store", "migrate"]).await;
    assert_eq!(migrated.code, Some(0), "{}", migrated.err);

    let (mut first, first_api) = run(&world).await;
    first.logs("pager: connected").await;
    let (mut second, second_api) = run(&world).await;
    post(&second_api, &page("ann", "two")).await;
    assert_eq!(answer_to(&world, "two").await["tower"], "north");

    world.configure(&format!("{clustered}pager.accounts.night.token = 'n'"));
    reload(&mut first).await;
    first.logs("pager@night: connected").await;
    reload(&mut second).await;
    answer(signed(
        &second_api,
        "/platforms/pager/night",
        &page("ann", "three"),
    ))
    .await;
    assert_eq!(answer_to(&world, "three").await["account"], "night");

    // The holder gives the account up, and the node that still has it in its config takes it.
    world.configure(&clustered);
    reload(&mut first).await;
    second.logs("pager@night: connected").await;
    let refused = signed(&first_api, "/platforms/pager/night", &page("ann", "four"));
    assert_eq!(answer(refused).await.0, 404);
    assert_eq!(first.log().matches("pager: connected").count(), 1);
}

struct PagerStandIn {
    folder: TempDir,
    sender: WebhookSender,
    last_id: AtomicU64,
}

impl PagerStandIn {
    async fn start() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            sender: WebhookSender::new("/platforms/pager"),
            last_id: AtomicU64::new(0),
        }
    }

    fn sent(&self) -> Vec<Value> {
        pager::sent(&self.folder.path().join("sent"))
    }

    async fn post(&self, event: Value) {
        let request = Request::post(event.to_string()).with_header("X-Proof", PROOF);
        self.sender.send(request).await;
    }
}

fn room(place: Place) -> Option<String> {
    place.thread().map(|number| format!("room{number}"))
}

#[async_trait]
impl StandIn for PagerStandIn {
    fn config(&self) -> String {
        format!(
            "[pager]\ntoken = 't'\nsigning_secret = '{PROOF}'\nallow_users = ['Member']\n\
             sent_file = '{}/sent'",
            self.folder.path().display()
        )
    }

    fn gateway(&self) -> Gateway {
        Gateway::new().connector(PagerConnector)
    }

    fn webhook(&self) -> Option<&WebhookSender> {
        Some(&self.sender)
    }

    async fn write(&self, person: Person, place: Place, text: &str) -> String {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed).to_string();
        let from = format!("{person:?}");
        self.post(json!({ "id": id, "from": from, "room": room(place), "text": text }))
            .await;
        id
    }

    async fn shown(&self, place: Place) -> Vec<Posted> {
        let to = room(place).unwrap_or("Member".to_owned());
        let sent = self.sent().into_iter().filter(|line| line["to"] == to);
        sent.map(|line| Posted::new("", line["text"].as_str().unwrap()))
            .collect()
    }

    async fn count_shown(&self) -> usize {
        self.sent().len()
    }

    async fn cause(&self, trouble: Trouble) -> bool {
        match trouble {
            Trouble::Redelivery => self.sender.repeat_last().await,
            Trouble::Garbage => self.post(json!("not an event")).await,
            _ => return false,
        }
        true
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connector_that_receives_by_webhook_conforms() {
    conformance::run(PagerStandIn::start).await.require([
        Ability::Surviving(Trouble::Redelivery),
        Ability::Surviving(Trouble::Garbage),
    ]);
}
