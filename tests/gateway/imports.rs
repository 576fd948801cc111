//! A world that imports another tool's hook file.

use serde_json::{Value, json};

use crate::support::{assert_fields, eventually};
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

/// A hook file with one handler in a group, as every dialect but Cursor's writes it.
pub(crate) fn nested(event: &str, matcher: &str, handler: Value) -> Value {
    json!({ "hooks": { event: [{ "matcher": matcher, "hooks": [handler] }] } })
}

/// A hook file that runs the recorder on each of these events.
pub(crate) fn recording(events: &str, has_groups: bool) -> Value {
    let handler = json!({ "command": "./record", "timeout": 20_000 });
    let entry = if has_groups {
        json!({ "hooks": [handler] })
    } else {
        handler
    };
    let mut hooks = json!({});
    for event in events.split_whitespace() {
        hooks[event] = json!([entry]);
    }
    json!({ "hooks": hooks })
}

impl World {
    /// A world with tools that imports `file`, whose path is relative to the workspace.
    pub(crate) async fn importing(file: &str, content: &Value, config: &str) -> Self {
        let import = if config.contains("hooks.import") {
            String::new()
        } else {
            format!("hooks.import = ['work/{file}']")
        };
        let world = Self::with_tools(&format!("{import}\n{config}")).await;
        world.write(&format!("work/{file}"), &format!("{content:#}"));
        // This makes the file executable.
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

    /// Sets the recorder's reply to an event. A string is printed as plain text.
    pub(crate) fn reply(&self, event: &str, reply: Value) {
        let text = match reply {
            Value::String(text) => text,
            other => other.to_string(),
        };
        self.write(&format!("work/{event}.reply"), &text);
    }

    /// Whether a command that has `words` in it gets to run.
    pub(crate) async fn lets_run(&self, words: &str) -> bool {
        let message = self.begin_command(&format!("touch ran # {words}"));
        self.outcome_is(&message, "replied").await;
        std::fs::remove_file(self.path("work/ran")).is_ok()
    }

    /// Waits for the recorder to see an event, and checks that its first record has these fields.
    pub(crate) async fn saw(&self, event: &str, fields: Value) -> Value {
        let find = async || {
            self.records(1)
                .await
                .into_iter()
                .find(|record| record["event"] == event)
        };
        let record = eventually(event, find).await;
        assert_fields(&record, &fields);
        record
    }

    /// The absolute path of a file in the workspace, as hooks see it.
    pub(crate) fn in_workspace(&self, name: &str) -> String {
        let path = self.path("work").canonicalize().unwrap().join(name);
        path.to_str().unwrap().trim_end_matches('/').to_owned()
    }
}
