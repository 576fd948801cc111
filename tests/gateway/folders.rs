//! Putting Python plugins, gateway hooks and scripts into a home folder, and reading what they
//! record.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::eventually;
use crate::world::World;

const PRELUDE: &str = r#"import json, os, sys, time
def record(**seen):
    with open(os.path.join(os.environ.get("LANEGATE_HOME", ""), "records.jsonl"), "a") as file:
        file.write(json.dumps(seen) + "\n")
"#;

impl World {
    /// Writes a file in the home, and makes its folders.
    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// Writes an executable shell script.
    pub(crate) fn script(&self, name: &str, code: &str) {
        self.write(name, &format!("#!/bin/sh\n{code}\n"));
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Writes a Python plugin. Its `code` may call `record(**values)`.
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

    /// Writes a `HOOK.yaml` gateway hook. Its `code` may call `record(**values)`.
    pub(crate) fn gateway_hook(&self, folder: &str, events: &str, code: &str) {
        self.write(&format!("{folder}/HOOK.yaml"), &format!("events: {events}"));
        self.write(&format!("{folder}/handler.py"), &format!("{PRELUDE}{code}"));
    }

    /// Waits until hooks have made at least `count` records, and returns them all.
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
