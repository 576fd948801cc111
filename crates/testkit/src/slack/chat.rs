//! The stand-in's methods that post, edit and stream the bot's messages.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Answer, required};
use super::{FakeSlack, Slack};
use crate::server::{items, overlaid, text};
use crate::{Posted, Record};

/// A new message's text may have this many characters, and an update's this many bytes.
const MAX_TEXT: usize = 4000;
const MAX_SECTION: usize = 3000;
const MAX_MARKDOWN: usize = 12_000;
const MAX_RESPONSES: usize = 5;
/// How many streams may be started in a minute, and how many stopped.
const STREAMS_PER_MINUTE: usize = 20;

/// What Slack knows of the bot's messages, beyond what they show.
#[derive(Default)]
pub(super) struct Messages {
    /// The Markdown of each stream that is open.
    streams: HashMap<String, String>,
    /// The recent calls that start or stop a stream.
    stream_calls: Vec<(&'static str, Instant)>,
    /// The messages that have only rich text, as which Slack keeps Markdown.
    rich_texts: HashSet<String>,
    /// The channel of each command, and how many responses it has had.
    commands: HashMap<String, (String, usize)>,
}

impl Messages {
    pub(super) fn expect_responses(&mut self, command: &str, channel: &str) {
        self.commands
            .insert(command.to_owned(), (channel.to_owned(), 0));
    }

    pub(super) fn expire_streams(&mut self) {
        self.streams.clear();
    }

    fn count_call(&mut self, kind: &'static str) -> Result<(), &'static str> {
        let calls = &mut self.stream_calls;
        calls.retain(|(_, at)| at.elapsed() < Duration::from_secs(60));
        if calls.iter().filter(|(other, _)| *other == kind).count() >= STREAMS_PER_MINUTE {
            return Err("ratelimited");
        }
        calls.push((kind, Instant::now()));
        Ok(())
    }

    fn note_blocks(&mut self, ts: &str, request: &Value) {
        let has_blocks = items(&request["blocks"]).next().is_some();
        let has_only_rich_text = has_blocks && items(&request["blocks"]).all(is_rich_text);
        if has_only_rich_text || request["markdown_text"].is_string() && !has_blocks {
            self.rich_texts.insert(ts.to_owned());
        } else {
            self.rich_texts.remove(ts);
        }
    }

    fn check_not_streaming(&self, ts: &str) -> Result<(), &'static str> {
        if self.streams.contains_key(ts) {
            return Err("streaming_state_conflict");
        }
        Ok(())
    }
}

fn is_rich_text(block: &Value) -> bool {
    block["type"] == "markdown" || block["type"] == "rich_text"
}

pub(super) fn post(slack: &mut Slack, record: &Record, request: &Value) -> Answer {
    let mut posted = posted(slack.next_ts(), request)?;
    // A reply to a deleted thread shows in the channel.
    if let Some(thread) = &posted.thread_id
        && slack.deleted_threads.contains(thread)
    {
        posted.thread_id = None;
    }
    slack.messages.note_blocks(&posted.id, request);
    let message = json!({
        "type": "message",
        "user": FakeSlack::BOT,
        "bot_id": "B1",
        "text": request["text"].as_str().unwrap_or(&posted.text),
        "ts": posted.id,
    });
    let message = overlaid(
        message,
        json!({ "thread_ts": posted.thread_id, "channel": posted.chat_id }),
    );
    slack.push(message.clone());
    record.post(posted);
    Ok(json!({ "ts": message["ts"], "message": message }))
}

pub(super) fn update(slack: &mut Slack, record: &Record, request: &Value) -> Answer {
    let ts = required(request, "ts")?;
    slack.messages.check_not_streaming(&ts)?;
    if request["text"].as_str().unwrap_or_default().len() > MAX_TEXT {
        return Err("msg_too_long");
    }
    let has_blocks = items(&request["blocks"]).next().is_some();
    let has_rich_text = items(&request["blocks"]).any(is_rich_text);
    if slack.messages.rich_texts.contains(&ts) && has_blocks && !has_rich_text {
        return Err("block_mismatch");
    }
    let edited = posted(ts.clone(), request)?;
    slack.messages.note_blocks(&ts, request);
    changed_if(record.edit(edited))
}

pub(super) fn delete(slack: &mut Slack, record: &Record, request: &Value) -> Answer {
    let ts = required(request, "ts")?;
    slack.messages.check_not_streaming(&ts)?;
    slack.history.retain(|message| message["ts"] != ts);
    changed_if(record.remove(&ts))
}

pub(super) fn start_stream(slack: &mut Slack, record: &Record, request: &Value) -> Answer {
    if slack
        .deleted_threads
        .contains(&required(request, "thread_ts")?)
    {
        return Err("invalid_thread_ts");
    }
    if !required(request, "channel")?.starts_with('D') {
        let user = text(&request["recipient_user_id"]).ok_or("missing_recipient_user_id")?;
        let team = text(&request["recipient_team_id"]).ok_or("missing_recipient_team_id")?;
        if slack.workspace.user(&user)["team_id"] != team {
            return Err("user_not_found");
        }
    }
    let markdown = required(request, "markdown_text")?;
    slack.messages.count_call("start")?;
    let started = post(slack, record, request)?;
    let ts = required(&started, "ts")?;
    slack.messages.streams.insert(ts, markdown);
    Ok(started)
}

pub(super) fn append_stream(slack: &mut Slack, record: &Record, request: &Value) -> Answer {
    required(request, "markdown_text")?;
    extend_stream(slack, record, request)
}

pub(super) fn stop_stream(slack: &mut Slack, record: &Record, request: &Value) -> Answer {
    slack.messages.count_call("stop")?;
    let stopped = extend_stream(slack, record, request)?;
    let ts = required(request, "ts")?;
    slack.messages.streams.remove(&ts);
    if request["blocks"].is_array() {
        slack.messages.note_blocks(&ts, request);
    }
    Ok(stopped)
}

fn extend_stream(slack: &mut Slack, record: &Record, request: &Value) -> Answer {
    let ts = required(request, "ts")?;
    let markdown = slack
        .messages
        .streams
        .get_mut(&ts)
        .ok_or("message_not_in_streaming_state")?;
    *markdown += request["markdown_text"].as_str().unwrap_or_default();
    if markdown.chars().count() > MAX_MARKDOWN {
        return Err("msg_too_long");
    }
    changed_if(record.edit(Posted {
        id: ts,
        chat_id: required(request, "channel")?,
        text: as_seen(markdown),
        buttons: buttons(request)?,
        request: request.clone(),
        ..Posted::default()
    }))
}

/// Takes a message at a command's response URL, which does not take `markdown` blocks.
pub(super) fn respond(slack: &mut Slack, record: &Record, command: &str, body: &Value) -> Answer {
    let ts = slack.next_ts();
    let commands = &mut slack.messages.commands;
    let (channel, responses) = commands.get_mut(command).ok_or("expired_url")?;
    *responses += 1;
    if *responses > MAX_RESPONSES {
        return Err("used_url");
    }
    if items(&body["blocks"]).any(|block| block["type"] == "markdown") {
        return Err("invalid_blocks");
    }
    let request = overlaid(body.clone(), json!({ "channel": channel }));
    record.post(posted(ts, &request)?);
    Ok(json!({}))
}

fn changed_if(was_found: bool) -> Answer {
    if was_found {
        Ok(json!({}))
    } else {
        Err("message_not_found")
    }
}

fn posted(id: String, request: &Value) -> Result<Posted, &'static str> {
    Ok(Posted {
        id,
        chat_id: text(&request["channel"]).ok_or("channel_not_found")?,
        thread_id: text(&request["thread_ts"]),
        text: shown_text(request)?,
        buttons: buttons(request)?,
        file: None,
        request: request.clone(),
    })
}

/// Where a message has blocks, its `text` is not shown.
fn shown_text(request: &Value) -> Result<String, &'static str> {
    if request["markdown_text"].is_string() {
        if !request["text"].is_null() || !request["blocks"].is_null() {
            return Err("markdown_text_conflict");
        }
        return within(&request["markdown_text"], MAX_MARKDOWN, "msg_too_long");
    }
    let mut paragraphs = Vec::new();
    for block in items(&request["blocks"]) {
        match block["type"].as_str() {
            Some("markdown") => {
                paragraphs.push(within(&block["text"], MAX_MARKDOWN, "invalid_blocks")?);
            }
            Some("section") => {
                let words = &block["text"]["text"];
                paragraphs.push(within(words, MAX_SECTION, "invalid_blocks")?);
            }
            Some("rich_text") => {
                let words = text(&block["elements"][0]["elements"][0]["text"]);
                paragraphs.push(words.ok_or("invalid_blocks")?);
            }
            Some("actions" | "context") => {}
            _ => return Err("invalid_blocks"),
        }
    }
    if paragraphs.is_empty() {
        return within(&request["text"], MAX_TEXT, "msg_too_long");
    }
    Ok(paragraphs.join("\n"))
}

/// What a field shows, or the error `code` if it has more than `limit` characters.
fn within(field: &Value, limit: usize, code: &'static str) -> Result<String, &'static str> {
    match field.as_str() {
        None | Some("") => Err("no_text"),
        Some(source) if source.chars().count() > limit => Err(code),
        Some(source) => Ok(as_seen(source)),
    }
}

fn as_seen(source: &str) -> String {
    source
        .replace('\u{200b}', "")
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}

fn buttons(request: &Value) -> Result<Vec<(String, String)>, &'static str> {
    items(&request["blocks"])
        .filter(|block| block["type"] == "actions")
        .flat_map(|block| items(&block["elements"]))
        .map(|button| text(&button["text"]["text"]).zip(text(&button["value"])))
        .collect::<Option<_>>()
        .ok_or("invalid_blocks")
}
