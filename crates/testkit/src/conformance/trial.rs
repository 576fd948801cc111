//! The gateway that a case runs, with its agent and plugin.

use std::sync::Arc;
use std::time::Duration;

use lanegate::{
    Agent, AgentError, Answer, Attachment, Button, Change, File, Reply, Running, Turn, async_trait,
    plugin_fn,
};
use tempfile::TempDir;
use tokio::sync::watch;

use super::{Ability, Person, Place, StandIn};
use crate::Posted;
use crate::server::{change, patiently, when};

const CONFIG: &str = "media.max_mib = 1\n";
const LISTENER: &str = "http.public_listen = '127.0.0.1:0'\n";
const POLL: Duration = Duration::from_millis(10);

pub(super) struct Trial {
    pub(super) platform: Box<dyn StandIn>,
    pub(super) bot: Bot,
    running: Option<Running>,
    home: TempDir,
    untried: Vec<Ability>,
}

#[derive(Clone, Default)]
pub(super) struct Bot(pub(super) Arc<watch::Sender<Memory>>);

#[derive(Default)]
pub(super) struct Memory {
    pub(super) heard: Vec<String>,
    pub(super) changes: Vec<(Change, String)>,
    /// Whether the turn that was asked to stream has a draft.
    pub(super) has_draft: Option<bool>,
    /// What that turn is to show, and its answer once there is one.
    pub(super) draft: String,
    pub(super) answer: Option<String>,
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

    pub(super) async fn resume(&mut self) {
        let bot = self.bot.clone();
        let plugin = plugin_fn("conformance", move |hooks| {
            let bot = bot.clone();
            hooks.on_message_change(move |changed, _| {
                change(&bot.0, |it| {
                    it.changes.push((
                        changed.change().clone(),
                        changed.message().text().to_owned(),
                    ))
                });
                async { Ok(()) }
            });
            hooks.command("choose", "Offers a choice", |_, _| async {
                Ok(Some(
                    Reply::plain("Which one")
                        .with_button(Button::new("Left", "went left"))
                        .with_button(Button::new("Right", "went right")),
                ))
            });
            hooks.on_button(
                |press, _| async move { Ok(Some(Reply::plain(press.button().value()))) },
            );
            hooks.on_session_finalize(|end, _| async move {
                Ok((end.reason() == lanegate::FinalizeReason::NewSession)
                    .then(|| Reply::plain("Farewell")))
            });
            Ok(())
        });
        let started = self
            .platform
            .gateway()
            .agent(self.bot.clone())
            .plugin(plugin)
            .start(self.home.path())
            .await;
        let running = started.unwrap_or_else(|error| panic!("the gateway did not start: {error}"));
        if let Some(webhook) = self.platform.webhook() {
            webhook.aim_at(running.public_address());
        }
        self.running = Some(running);
    }

    pub(super) async fn stop(&mut self) {
        if let Some(webhook) = self.platform.webhook() {
            webhook.aim_at(None);
        }
        if let Some(running) = self.running.take() {
            running.shutdown().await.expect("the gateway stops");
        }
    }

    pub(super) async fn end(mut self) -> Vec<Ability> {
        change(&self.bot.0, |memory| {
            memory.answer = Some("over".to_owned())
        });
        self.stop().await;
        self.untried
    }

    /// Gives `could` back, and notes what was left untried.
    pub(super) fn tried(&mut self, could: bool, ability: Ability) -> bool {
        self.untried.extend((!could).then_some(ability));
        could
    }

    pub(super) async fn say(&self, place: Place, text: &str) -> String {
        self.platform.write(Person::Member, place, text).await
    }

    /// Says `text`, and waits until it is answered and the gateway has nothing left to do.
    pub(super) async fn exchange(&self, place: Place, text: &str) -> String {
        let id = self.say(place, text).await;
        self.shows(place, &format!("re: {text}")).await;
        self.settled().await;
        id
    }

    pub(super) async fn settled(&self) {
        let running = self.running.as_ref().expect("the gateway runs");
        patiently("the gateway to settle", running.settled())
            .await
            .expect("the store is readable");
    }

    pub(super) async fn shows(&self, place: Place, text: &str) -> Posted {
        let found = async {
            let mut poll = tokio::time::interval(POLL);
            loop {
                poll.tick().await;
                if let Some(posted) = self
                    .platform
                    .shown(place)
                    .await
                    .into_iter()
                    .find(|posted| posted.text.contains(text))
                {
                    return posted;
                }
            }
        };
        patiently(&format!("{text:?} in {place:?}"), found).await
    }

    pub(super) async fn texts(&self, place: Place) -> Vec<String> {
        self.platform
            .shown(place)
            .await
            .into_iter()
            .map(|posted| posted.text)
            .collect()
    }

    pub(super) async fn until<T>(&self, what: &str, find: impl FnMut(&Memory) -> Option<T>) -> T {
        patiently(what, when(&self.bot.0, find)).await
    }

    pub(super) fn heard(&self) -> Vec<String> {
        self.bot.0.borrow().heard.clone()
    }
}

/// Numbered words, with characters that platforms escape or count twice.
pub(super) fn prose(words: usize) -> String {
    (0..words)
        .map(|number| {
            format!(
                "w{number}é😀 a < b && c{}",
                if number % 9 == 8 { "\n" } else { " " }
            )
        })
        .collect()
}

#[async_trait]
impl Agent for Bot {
    async fn respond(&self, turn: Turn) -> Result<Answer, AgentError> {
        let text = turn.message().text();
        change(&self.0, |memory| memory.heard.push(text.to_owned()));
        let mut echo = format!("re: {text}");
        for path in turn
            .message()
            .attachments()
            .iter()
            .filter_map(Attachment::path)
        {
            let (content, folder) = (
                tokio::fs::read_to_string(path).await,
                path.parent().and_then(|folder| folder.file_name()),
            );
            echo += &format!(
                " with {} in {}",
                content.expect("the file is there"),
                folder.unwrap_or_default().display()
            );
        }
        Ok(Answer::new(match text {
            "long" => Reply::markdown(prose(2000) + "end"),
            "attach" => Reply::plain(echo)
                .with_file(File::new("report.txt", "figures"))
                .with_reaction("👍"),
            "stream" => Reply::markdown(self.stream(&turn).await),
            _ => Reply::plain(echo),
        }))
    }

    fn reads(&self, _: &Attachment) -> bool {
        true
    }
}

impl Bot {
    async fn stream(&self, turn: &Turn) -> String {
        change(&self.0, |memory| {
            memory.has_draft = Some(turn.draft().is_some())
        });
        when(&self.0, |memory| {
            turn.draft().into_iter().for_each(|draft| {
                draft.clear();
                draft.push(&memory.draft);
            });
            memory.answer.clone()
        })
        .await
    }
}
