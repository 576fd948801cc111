//! Converts Slack's messages into Lanegate's.
//!
//! A mention arrives as both a `message` and an `app_mention` event, in either order. So both must
//! give the same result.

use lanegate_adapter::excerpt;
use lanegate_core::{Addressee, ChatType, Inbound, SessionSource};
use serde::Deserialize;
use serde_json::Value;

use crate::Slack;
use crate::content::Content;
use crate::json::filled;
use crate::names::{Names, Purpose, Subject};
use crate::ts::Ts;

/// The subtypes of messages that a person or an app wrote. Slack itself writes the others.
const WRITTEN_SUBTYPES: [&str; 4] = [
    "file_share",
    "thread_broadcast",
    "me_message",
    "bot_message",
];
/// It posts what people have set up, such as reminders, so it counts as a bot.
const SLACKBOT: &str = "USLACKBOT";
/// The author of Slack's own notices.
const SYSTEM_USER: &str = "USLACK";

/// The bot's identity, as `auth.test` returns it.
#[derive(Deserialize)]
pub(crate) struct Me {
    #[serde(default)]
    pub(crate) user: String,
    #[serde(default)]
    pub(crate) team: String,
    pub(crate) team_id: String,
    /// The address of the workspace.
    pub(crate) url: Option<String>,
    user_id: String,
    bot_id: Option<String>,
}

impl Me {
    pub(crate) fn wrote(&self, raw: &Value) -> bool {
        let has_my_bot_id = self.bot_id.as_deref().is_some_and(|id| raw["bot_id"] == id);
        raw["user"] == self.user_id || has_my_bot_id
    }

    /// A mention is written `<@ID>` or `<@ID|name>`.
    fn is_mentioned_in(&self, text: &str) -> bool {
        text.split("<@")
            .skip(1)
            .any(|rest| rest.split(['>', '|']).next() == Some(&self.user_id))
    }
}

/// For a reply in a thread, the `ts` of the thread's first message.
pub(crate) fn thread_of(raw: &Value) -> Option<&str> {
    raw["thread_ts"].as_str().filter(|root| raw["ts"] != *root)
}

/// Converts the messages of one channel, with the names that have been looked up.
pub(crate) struct Converter<'a> {
    pub(crate) slack: &'a Slack,
    pub(crate) me: &'a Me,
    pub(crate) team: &'a str,
    pub(crate) channel: &'a str,
}

impl Converter<'_> {
    /// Looks up the names of the channel, of a user, and of what `mentioned` lists.
    pub(crate) async fn look_up(
        &self,
        user: Option<&str>,
        mentioned: Vec<Subject>,
        purpose: Purpose,
    ) {
        let mut subjects = Vec::new();
        subjects.extend(user.map(|id| Subject::User(id.to_owned())));
        if self.chat_type() == ChatType::Group {
            subjects.push(Subject::Channel(self.channel.to_owned()));
        }
        subjects.extend(mentioned);
        let Slack { names, api, .. } = self.slack;
        names.look_up(api, &subjects, purpose).await;
    }

    /// Converts a message from an event. The error says why it is ignored.
    pub(crate) async fn convert_event(&self, raw: &Value) -> Result<Inbound, String> {
        let content = Content::read(raw);
        let purpose = if is_through_app(raw) {
            Purpose::Sender
        } else {
            Purpose::Envelope
        };
        self.look_up(raw["user"].as_str(), content.subjects(), purpose)
            .await;
        self.convert(raw, content)
    }

    /// Converts messages from history, each as its event would have been.
    pub(crate) async fn convert_all(&self, messages: &[Value]) -> Vec<Result<Inbound, String>> {
        let mut through_apps = Vec::new();
        let mut authors = Vec::new();
        let mut mentioned = Vec::new();
        let mut contents = Vec::new();
        for raw in messages {
            let author = filled(&raw["user"]).map(|id| Subject::User(id.to_owned()));
            if is_through_app(raw) {
                through_apps.extend(author);
            } else {
                authors.extend(author);
            }
            let content = Content::read(raw);
            mentioned.extend(content.subjects());
            contents.push(content);
        }
        if !messages.is_empty() {
            let subjects = [through_apps, authors, mentioned].concat();
            self.look_up(None, subjects, Purpose::History).await;
        }
        let mut converted = Vec::new();
        for (raw, content) in messages.iter().zip(contents) {
            converted.push(self.convert(raw, content));
        }
        converted
    }

    fn convert(&self, raw: &Value, content: Content) -> Result<Inbound, String> {
        let settings = &self.slack.settings;
        let begins_thread = match self.chat_type() {
            ChatType::Dm => settings.thread_dms,
            _ => settings.reply_in_thread,
        };
        let mut source = self.source(raw["user"].as_str());
        if let Some(thread) = thread_of(raw) {
            source = source.with_thread(thread);
        } else if begins_thread && let Some(ts) = raw["ts"].as_str() {
            source = source.with_thread(ts);
        }
        read(source, self.me, raw, content, &self.slack.names)
    }

    /// A DM of several people has another prefix. It counts as a group, so that pairing and the
    /// rule on mentions treat it as one.
    fn chat_type(&self) -> ChatType {
        if self.channel.starts_with('D') {
            ChatType::Dm
        } else {
            ChatType::Group
        }
    }

    pub(crate) fn source(&self, user: Option<&str>) -> SessionSource {
        let names = &self.slack.names;
        let account = self.slack.account.clone();
        let mut source =
            SessionSource::new(account, self.chat_type(), self.channel).with_scope(self.team);
        if let Some(user) = user {
            source = source.with_user(user);
            if let Some(name) = names.of_user(user).name {
                source = source.with_user_name(name);
            }
        }
        let channel = Subject::Channel(self.channel.to_owned());
        if self.chat_type() == ChatType::Group
            && let Some(name) = names.profile(&channel).name
        {
            source = source.with_chat_name(name);
        }
        source
    }
}

/// Whether an app has posted it for a user. That is the app's own bot, or else a person.
fn is_through_app(raw: &Value) -> bool {
    raw["bot_id"].is_string() && raw["user"].is_string() && raw["subtype"] != "bot_message"
}

fn is_from_bot(raw: &Value, names: &Names) -> bool {
    match raw["user"].as_str() {
        Some(SLACKBOT) => true,
        // While Slack has not said which it is, it counts as a bot, so that bots cannot loop.
        Some(user) if is_through_app(raw) => !names.of_user(user).is_person,
        _ => raw["bot_id"].is_string(),
    }
}

fn read(
    mut source: SessionSource,
    me: &Me,
    raw: &Value,
    mut content: Content,
    names: &Names,
) -> Result<Inbound, String> {
    if let Some(subtype) = filled(&raw["subtype"])
        && !WRITTEN_SUBTYPES.contains(&subtype)
    {
        return Err(format!("a system message of kind {}", excerpt(subtype, 60)));
    }
    if raw["user"] == SYSTEM_USER {
        return Err("a notice from Slack itself".to_owned());
    }
    let ts = raw["ts"]
        .as_str()
        .ok_or("a message without a readable ts")?;
    if source.user_id().is_none() {
        let bot_id = raw["bot_id"]
            .as_str()
            .ok_or("a message without an author")?;
        source = source.with_user(bot_id);
        if let Some(name) = filled(&raw["username"]).or(filled(&raw["bot_profile"]["name"])) {
            source = source.with_user_name(name);
        }
    }
    if content.is_empty() {
        return Err("a message with nothing readable in it".to_owned());
    }

    let is_bot = is_from_bot(raw, names);
    let addressee = addressee(me, raw, &content, is_bot);
    // A mention that stands alone is kept, so that the message is not empty.
    if let Some(rest) = after_leading_mention(me, &content.own_text)
        && (!rest.is_empty() || !content.other_text().is_empty())
    {
        content.own_text = rest.to_owned();
    }
    if content.own_text.starts_with(['!', '/']) {
        content.drop_previews();
    }
    let inbound = content
        .into_inbound(source.with_bot(is_bot), ts, names)
        .with_edited(raw["edited"].is_object())
        .with_addressee(addressee);
    Ok(match Ts::parse(ts) {
        Some(ts) => inbound.with_sent_at(ts.time()),
        None => inbound,
    })
}

fn addressee(me: &Me, raw: &Value, content: &Content, is_bot: bool) -> Addressee {
    if raw["type"] == "app_mention" || me.is_mentioned_in(&content.own_text) {
        return Addressee::Bot;
    }
    // Apps also write in blocks and attachments. A person's attachments are other people's words.
    if is_bot && me.is_mentioned_in(&content.other_text()) {
        return Addressee::Bot;
    }
    match thread_of(raw) {
        Some(_) if raw["parent_user_id"] == me.user_id && !is_bot => Addressee::Bot,
        Some(_) => Addressee::Thread,
        None => Addressee::Anyone,
    }
}

/// If a text begins with a mention of the bot, returns what follows it.
fn after_leading_mention<'a>(me: &Me, text: &'a str) -> Option<&'a str> {
    let (mention, rest) = text.trim_start().split_once('>')?;
    if !mention.starts_with("<@") || !me.is_mentioned_in(mention) {
        return None;
    }
    Some(rest.trim_start_matches([',', ':']).trim_start())
}

#[cfg(test)]
mod tests {
    use lanegate_core::Platform;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_addressee_follows_from_the_message_alone() {
        let me = serde_json::from_value(json!({ "team_id": "T1", "user_id": "UBOT" })).unwrap();
        let card = json!([{ "text": "<@UBOT> disk full" }]);
        let cases = [
            (
                json!({ "text": "<@UBOT|bot>: !new" }),
                Addressee::Bot,
                "!new",
            ),
            (
                json!({ "text": "ask <@UBOT>" }),
                Addressee::Bot,
                "ask <@UBOT>",
            ),
            (
                json!({ "text": "<@UBOTTLE> hi" }),
                Addressee::Anyone,
                "<@UBOTTLE> hi",
            ),
            (
                json!({ "text": "hi", "thread_ts": "1.1" }),
                Addressee::Thread,
                "hi",
            ),
            (
                json!({ "text": "hi", "thread_ts": "1.1", "parent_user_id": "UBOT" }),
                Addressee::Bot,
                "hi",
            ),
            (
                json!({ "bot_id": "B2", "attachments": card }),
                Addressee::Bot,
                "> <@UBOT> disk full",
            ),
            (
                json!({ "text": "see", "attachments": card }),
                Addressee::Anyone,
                "see\n> <@UBOT> disk full",
            ),
        ];
        for (mut raw, addressee, text) in cases {
            raw["ts"] = "2.2".into();
            let source = SessionSource::new(Platform::SLACK, ChatType::Group, "C1").with_user("U1");
            let inbound = read(source, &me, &raw, Content::read(&raw), &Names::new()).unwrap();
            assert_eq!((inbound.addressee(), inbound.text()), (addressee, text));
        }
    }
}
