//! A world whose agent has tools.

use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::support::{eventually, said, wait_until};
use crate::world::{USER, World};

/// A line of config that lets tools run without an approval.
pub(crate) const UNASKED: &str = "approvals.mode = 'off'";

impl World {
    /// Every built-in tool is on, in the folder `work`.
    pub(crate) async fn with_tools(config: &str) -> Self {
        let tools = "'terminal', 'read_file', 'write_file', 'patch', 'clarify', 'delegate_task'";
        let config = format!("agent.tools = [{tools}]\nagent.workspace = 'work'\n{config}");
        let world = Self::new(&config).await;
        std::fs::create_dir(world.path("work")).unwrap();
        world
    }

    /// Has the user write and the model ask for a tool. Returns the user's message.
    pub(crate) fn begin_call(&self, tool: &str, args: Value) -> Value {
        self.model.script("go on", Script::call(tool, args));
        self.telegram.say(USER, "go on")
    }

    /// Has the model ask for a terminal command when it next reads `word`.
    pub(crate) fn script_command(&self, word: &str, command: &str) {
        let args = json!({ "command": command });
        self.model.script(word, Script::call("terminal", args));
    }

    /// Like [`begin_call`](Self::begin_call), for a terminal command.
    pub(crate) fn begin_command(&self, command: &str) -> Value {
        self.begin_call("terminal", json!({ "command": command }))
    }

    /// Waits for the message's turn to end, and returns the last tool result that the model got.
    pub(crate) async fn result_of(&self, message: &Value) -> Value {
        self.outcome_is(message, "replied").await;
        let result = self.model.questions().pop().unwrap();
        serde_json::from_str(&result).unwrap_or(Value::String(result))
    }

    /// Runs a turn with one tool call, and returns its result.
    pub(crate) async fn call(&self, tool: &str, args: Value) -> Value {
        self.result_of(&self.begin_call(tool, args)).await
    }

    /// Like [`call`](Self::call), for a call that must fail. Returns its error.
    pub(crate) async fn error_of(&self, tool: &str, args: Value) -> String {
        let result = self.call(tool, args).await;
        result["error"]
            .as_str()
            .unwrap_or_else(|| panic!("no error in {result}"))
            .to_owned()
    }

    /// The text of a file in the home. It is empty if there is no such file.
    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The text of a file without its last line break, or `None` until that has been written.
    pub(crate) fn finished_line(&self, name: &str) -> Option<String> {
        self.read(name).strip_suffix('\n').map(str::to_owned)
    }

    /// Waits until a file ends in a line break, and returns the text before it.
    pub(crate) async fn line_in(&self, name: &str) -> String {
        eventually(name, async || self.finished_line(name)).await
    }

    /// The contents of the latest request's messages, without the system prompt.
    pub(crate) fn conversation(&self) -> Vec<String> {
        let request = self.model.requests().pop().unwrap();
        let messages = request["body"]["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] != "system");
        messages.map(said).collect()
    }

    /// The latest session's transcript, as paragraphs of `role: content`.
    pub(crate) async fn shown_transcript(&self) -> String {
        let sessions = self.json(&["sessions"]).await;
        let id = sessions[0]["session_id"].as_str().unwrap();
        let shown = self.json(&["sessions", "show", id]).await;
        let paragraph = |entry: &serde_json::Value| {
            let [role, content] = ["role", "content"].map(|key| entry[key].as_str().unwrap());
            format!("{role}: {content}\n\n")
        };
        let entries = shown["transcript"].as_array().unwrap();
        entries.iter().map(paragraph).collect()
    }

    /// Waits for the bot's `number`th request for an approval on Telegram, until it can be
    /// answered.
    pub(crate) async fn prompt(&self, number: usize) -> lanegate_testkit::Posted {
        let asked = async || {
            self.telegram
                .posted()
                .into_iter()
                .filter(|posted| posted.text().starts_with("May I"))
                .nth(number - 1)
        };
        let prompt = eventually("a prompt", asked).await;
        self.all_sent().await;
        prompt
    }

    /// Waits until the outbox is empty. A typed answer to a prompt counts only from then on.
    pub(crate) async fn all_sent(&self) {
        wait_until("the outbox to empty", async || {
            self.json(&["outbox"]).await == json!([])
        })
        .await;
    }
}
