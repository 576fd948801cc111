//! The gateway that a case runs, with its agent and plugin.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lanegate::{
    Agent, AgentError, Answer, Attachment, Button, Change, File, FinalizeReason, Plugin, Reply,
    Running, Turn, async_trait, plugin_fn,
};
use tempfile::TempDir;
use tokio::sync::watch;

use super::{Ability, Person, Place, StandIn};
use crate::Posted;
use crate::server::{patiently, when};

const CONFIG: &str = "media.max_mib = 1\n";
const LISTENER: &str = "http.public_listen = '127.0.0.1:0'\n";
const POLL_GAP: Duration = Duration::from_millis(10);

/// One run of one case: a gateway in a temporary home, and the stand-in that it talks to.
pub(super) struct Trial {
    pub(super) platform: Box<dyn StandIn>,
    pub(super) bot: Bot,
    /// `None` while the gateway is stopped.
    running: Option<Running>,
    home: TempDir,
    untried: Vec<Ability>,
}

/// The gateway's agent. It echoes each message, except for `long`, `attach` and `stream`.
#[derive(Clone, Default)]
pub(super) struct Bot {
    pub(super) state: Arc<watch::Sender<BotState>>,
}

#[derive(Default)]
pub(super) struct BotState {
    /// The text of each message that has reached the agent.
    received: Vec<String>,
    /// Each change that has reached the plugin, with the text of the changed message.
    pub(super) changes: Vec<(Change, String)>,
    /// Whether the turn for `stream` has a draft. It is `None` until that turn begins.
    pub(super) has_draft: Option<bool>,
    /// What that turn shows while it runs.
    draft: String,
    /// That turn ends once this is set.
    answer: Option<String>,
}

impl Trial {
    pub(super) async fn start(platform: Box<dyn StandIn>) -> Self {
        let home = TempDir::new().expect("a temporary folder");
        let mut config = CONFIG.to_owned();
        if platform.webhook().is_some() {
            config += LISTENER;
        }
        config += &platform.config();
        std::fs::write(home.path().join("config.toml"), config).expect("the config is written");
        let mut trial = Self {
            platform,
            bot: Bot::default(),
            running: None,
            home,
            untried: Vec::new(),
        };
        trial.resume().await;
        trial.platform.connected().await;
        trial
    }

    /// Starts the gateway, for the first time or after [`stop`](Self::stop).
    pub(super) async fn resume(&mut self) {
        let gateway = self
            .platform
            .gateway()
            .agent(self.bot.clone())
            .plugin(plugin(self.bot.clone()));
        let started = gateway.start(self.home.path()).await;
        let running = started.unwrap_or_else(|error| panic!("the gateway did not start: {error}"));
        if let Some(webhook) = self.platform.webhook() {
            webhook.set_address(running.public_address());
        }
        self.running = Some(running);
    }

    pub(super) async fn stop(&mut self) {
        if let Some(webhook) = self.platform.webhook() {
            webhook.set_address(None);
        }
        if let Some(running) = self.running.take() {
            running.shutdown().await.expect("the gateway stops");
        }
    }

    /// Stops the gateway, and returns the abilities that the case could not try.
    pub(super) async fn end(mut self) -> Vec<Ability> {
        // A case that has failed may have left a turn streaming, which would delay the shutdown.
        self.bot.set_answer("over".to_owned());
        self.stop().await;
        self.untried
    }

    /// Returns `is_supported`, and notes the ability as untried if that is false.
    pub(super) fn tried(&mut self, is_supported: bool, ability: Ability) -> bool {
        if !is_supported {
            self.untried.push(ability);
        }
        is_supported
    }

    /// Writes as the member, and returns the message's id.
    pub(super) async fn say(&self, place: Place, text: &str) -> String {
        self.platform.write(Person::Member, place, text).await
    }

    /// Says `text`, and waits until it is answered and the gateway has nothing left to do.
    pub(super) async fn exchange(&self, place: Place, text: &str) -> String {
        let id = self.say(place, text).await;
        self.wait_for(place, &format!("re: {text}")).await;
        self.settled().await;
        id
    }

    pub(super) async fn settled(&self) {
        let running = self.running.as_ref().expect("the gateway runs");
        patiently("the gateway to settle", running.settled())
            .await
            .expect("the store is readable");
    }

    /// Waits until the bot has a message in `place` that contains `text`.
    pub(super) async fn wait_for(&self, place: Place, text: &str) -> Posted {
        let found = async {
            let mut poll = tokio::time::interval(POLL_GAP);
            loop {
                poll.tick().await;
                for posted in self.platform.shown(place).await {
                    if posted.text.contains(text) {
                        return posted;
                    }
                }
            }
        };
        patiently(&format!("{text:?} in {place:?}"), found).await
    }

    /// The texts of the bot's messages in `place`.
    pub(super) async fn texts(&self, place: Place) -> Vec<String> {
        let shown = self.platform.shown(place).await;
        shown.into_iter().map(|posted| posted.text).collect()
    }

    /// Waits until `find` returns a value for the bot's state.
    pub(super) async fn until<T>(&self, what: &str, find: impl FnMut(&BotState) -> Option<T>) -> T {
        patiently(what, when(&self.bot.state, find)).await
    }

    /// The text of each message that has reached the agent.
    pub(super) fn received(&self) -> Vec<String> {
        self.bot.state.borrow().received.clone()
    }
}

/// A plugin that records changes, offers buttons for `choose`, and says farewell after `new`.
fn plugin(bot: Bot) -> impl Plugin {
    plugin_fn("conformance", move |hooks| {
        let bot = bot.clone();
        hooks.on_message_change(move |event, _| {
            let change = event.change().clone();
            let text = event.message().text().to_owned();
            bot.state
                .send_modify(|state| state.changes.push((change, text)));
            async { Ok(()) }
        });
        hooks.command("choose", "Offers a choice", |_, _| async {
            let offer = Reply::plain("Which one")
                .with_button(Button::new("Left", "went left"))
                .with_button(Button::new("Right", "went right"));
            Ok(Some(offer))
        });
        hooks.on_button(|press, _| async move { Ok(Some(Reply::plain(press.button().value()))) });
        hooks.on_session_finalize(|end, _| async move {
            match end.reason() {
                FinalizeReason::NewSession => Ok(Some(Reply::plain("Farewell"))),
                _ => Ok(None),
            }
        });
        Ok(())
    })
}

/// Makes a text of `count` numbered phrases, with characters that platforms escape or count twice.
pub(super) fn prose(count: usize) -> String {
    let mut text = String::new();
    for number in 0..count {
        let separator = if number % 9 == 8 { '\n' } else { ' ' };
        text += &format!("w{number}é😀 a < b && c{separator}");
    }
    text
}

/// Whether the messages together have exactly the words of `expected`, in order.
pub(super) fn has_same_words(messages: &[String], expected: &str) -> bool {
    let text = messages.join(" ");
    text.split_whitespace().eq(expected.split_whitespace())
}

#[async_trait]
impl Agent for Bot {
    async fn respond(&self, turn: Turn) -> Result<Answer, AgentError> {
        let text = turn.message().text();
        self.state
            .send_modify(|state| state.received.push(text.to_owned()));
        let reply = match text {
            "long" => Reply::markdown(prose(2000) + "end"),
            "attach" => Reply::plain(echo(&turn).await)
                .with_file(File::new("report.txt", "figures"))
                .with_reaction("👍"),
            "stream" => Reply::markdown(self.stream(&turn).await),
            _ => Reply::plain(echo(&turn).await),
        };
        Ok(Answer::new(reply))
    }

    fn reads(&self, _: &Attachment) -> bool {
        true
    }
}

/// Repeats the message's text, and for each of its files the content and the folder's name.
async fn echo(turn: &Turn) -> String {
    let message = turn.message();
    let mut echo = format!("re: {}", message.text());
    for path in message.attachments().iter().filter_map(Attachment::path) {
        let content = tokio::fs::read_to_string(path)
            .await
            .expect("the file is there");
        let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
        echo += &format!(" with {content} in {}", folder.display());
    }
    echo
}

impl Bot {
    /// Replaces what the streaming turn shows.
    pub(super) fn set_draft(&self, text: String) {
        self.state.send_modify(|state| state.draft = text);
    }

    /// Ends the streaming turn with this answer.
    pub(super) fn set_answer(&self, text: String) {
        self.state.send_modify(|state| state.answer = Some(text));
    }

    /// Shows each draft that the case sets, until it sets the answer.
    async fn stream(&self, turn: &Turn) -> String {
        let has_draft = turn.draft().is_some();
        self.state
            .send_modify(|state| state.has_draft = Some(has_draft));
        when(&self.state, |state| {
            if let Some(draft) = turn.draft() {
                draft.clear();
                draft.push(&state.draft);
            }
            state.answer.clone()
        })
        .await
    }
}
