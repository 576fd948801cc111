//! A world whose agent has tools.

use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::support::eventually;
use crate::world::{USER, World};

pub(crate) const UNASKED: &str = "approvals.mode = 'off'";

impl World {
    /// Every built-in tool is on, in the folder `work`.
    pub(crate) async fn with_tools(config: &str) -> Self {
        let tools = "agent.tools = ['terminal', 'read_file', 'write_file', 'patch', 'clarify', 'delegate_task']";
        let world = Self::new(&format!("{tools}\nagent.workspace = 'work'\n{config}")).await;
        std::fs::create_dir(world.path("work")).unwrap();
        world
    }

    /// The user writes, and the model asks for a tool.
    pub(crate) fn begin_call(&self, tool: &str, args: Value) -> Value {
        self.model.script("go on", Script::call(tool, args));
        self.telegram.say(USER, "go on")
    }

    pub(crate) fn begin_command(&self, command: &str) -> Value {
        self.begin_call("terminal", json!({ "command": command }))
    }

    /// What the model was last told, once the message's turn is over.
    pub(crate) async fn result_of(&self, message: &Value) -> Value {
        self.outcome_is(message, "replied").await;
        let result = self.model.questions().pop().unwrap();
        serde_json::from_str(&result).unwrap_or(Value::String(result))
    }

    pub(crate) async fn call(&self, tool: &str, args: Value) -> Value {
        self.result_of(&self.begin_call(tool, args)).await
    }

    pub(crate) async fn error_of(&self, tool: &str, args: Value) -> String {
        let result = self.call(tool, args).await;
        result["error"]
            .as_str()
            .unwrap_or_else(|| panic!("no error in {result}"))
            .to_owned()
    }

    /// Empty if there is no such file.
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
            .filter(|it| it["role"] != "system");
        messages.map(crate::support::said).collect()
    }

    /// Waits for the bot's `number`th request for an approval on Telegram, until it can be answered.
    pub(crate) async fn prompt(&self, number: usize) -> lanegate_testkit::Posted {
        let asked = async || {
            self.telegram
                .posted()
                .into_iter()
                .filter(|it| it.text().starts_with("May I"))
                .nth(number - 1)
        };
        let prompt = eventually("a prompt", asked).await;
        self.all_sent().await;
        prompt
    }

    /// A typed answer counts only once the gateway has heard that its prompt is out.
    pub(crate) async fn all_sent(&self) {
        eventually("the outbox to empty", async || {
            (self.json(&["outbox"]).await == json!([])).then_some(())
        })
        .await;
    }
}
