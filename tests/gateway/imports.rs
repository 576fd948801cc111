//! A world that imports another tool's hook file.

use serde_json::{Value, json};

use crate::world::{Process, World};

/// Keeps its stdin in `records.jsonl`, and replies with the file `EVENT.reply` if there is one.
const RECORDER: &str = r#"#!/usr/bin/env python3
import json, os, sys
given = json.load(sys.stdin)
event = given.get("hook_event_name") or os.environ["TALKOPS_HOOK_EVENT"]
with open("../records.jsonl", "a") as file:
    file.write(json.dumps({"event": event, **given}) + "\n")
if os.path.exists(event + ".reply") and not given.get("stop_hook_active"):
    print(open(event + ".reply").read())
"#;

/// One handler in a group, as all but Cursor have it.
pub(crate) fn nested(event: &str, matcher: &str, handler: Value) -> Value {
    json!({ "hooks": { event: [{ "matcher": matcher, "hooks": [handler] }] } })
}

/// The recorder on each of these events.
pub(crate) fn recording(events: &str, has_groups: bool) -> Value {
    let handler = json!({ "command": "./record", "timeout": 20_000 });
    let entry = if has_groups {
        json!({ "hooks": [handler] })
    } else {
        handler
    };
    json!({ "hooks": Value::from_iter(events.split_whitespace().map(|event| (event, json!([entry])))) })
}

impl World {
    /// `file` is inside the workspace.
    pub(crate) async fn importing(file: &str, content: &Value, config: &str) -> Self {
        let import = if config.contains("hooks.import") {
            String::new()
        } else {
            format!("hooks.import = ['work/{file}']")
        };
        let world = Self::with_tools(&format!("{import}\n{config}")).await;
        world.write(&format!("work/{file}"), &format!("{content:#}"));
        world.script("work/record", "");
        world.write("work/record", RECORDER);
        world
    }

    pub(crate) async fn trust_all(&self) {
        let output = self.cli(&["hooks", "trust", "--all"]).await;
        assert_eq!(output.code, Some(0), "{}", output.err);
    }

    pub(crate) async fn run_trusted(&self) -> Process {
        self.trust_all().await;
        self.run()
    }

    pub(crate) fn reply(&self, event: &str, reply: Value) {
        self.write(
            &format!("work/{event}.reply"),
            &reply
                .as_str()
                .map_or_else(|| reply.to_string(), str::to_owned),
        );
    }

    /// Whether a command that has `words` in it gets to run.
    pub(crate) async fn lets_run(&self, words: &str) -> bool {
        self.outcome_is(
            &self.begin_command(&format!("touch ran # {words}")),
            "replied",
        )
        .await;
        std::fs::remove_file(self.path("work/ran")).is_ok()
    }

    /// Waits for the recorder to see an event, and checks that its first record `holds` these values.
    pub(crate) async fn saw(&self, event: &str, holds: Value) -> Value {
        let find = async || {
            self.records(1)
                .await
                .into_iter()
                .find(|record| record["event"] == event)
        };
        let record = crate::support::eventually(event, find).await;
        holds
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| assert_eq!(&record[key], value, "{key} in {record}"));
        record
    }

    pub(crate) fn in_workspace(&self, name: &str) -> String {
        self.path("work")
            .canonicalize()
            .unwrap()
            .join(name)
            .to_str()
            .unwrap()
            .trim_end_matches('/')
            .to_owned()
    }
}
