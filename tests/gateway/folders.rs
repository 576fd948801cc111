//! Putting Python plugins and gateway hooks into a home folder, and hearing from them.

use serde_json::Value;

use crate::support::eventually;
use crate::world::World;

const PRELUDE: &str = r#"import json, os, sys, time
def record(**seen):
    with open("records.jsonl", "a") as file:
        file.write(json.dumps(seen) + "\n")
"#;

impl World {
    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// `code` may call `record(**values)`.
    pub(crate) fn plugin(&self, name: &str, code: &str) {
        self.write(
            &format!("plugins/{name}/plugin.yaml"),
            &format!("name: {name}\nversion: 1.0.0\n"),
        );
        self.write(
            &format!("plugins/{name}/__init__.py"),
            &format!("{PRELUDE}{code}"),
        );
    }

    pub(crate) fn gateway_hook(&self, folder: &str, events: &str, code: &str) {
        self.write(&format!("{folder}/HOOK.yaml"), &format!("events: {events}"));
        self.write(&format!("{folder}/handler.py"), &format!("{PRELUDE}{code}"));
    }

    /// Waits until there are at least `count`.
    pub(crate) async fn records(&self, count: usize) -> Vec<Value> {
        eventually(&format!("{count} records"), async || {
            let text = std::fs::read_to_string(self.path("records.jsonl")).ok()?;
            let records: Vec<Value> = text
                .lines()
                .map_while(|line| serde_json::from_str(line).ok())
                .collect();
            (records.len() >= count).then_some(records)
        })
        .await
    }
}
