//! Splits a reply into outbox rows. Whatever a platform cannot show is sent as text.

use std::path::Path;

use lanegate_core::{Button, File, FileContent, PRESS_COMMAND, Reply, Route, SessionId};
use lanegate_hooks::HookContext;
use lanegate_settings::{Notice, Settings};
use lanegate_store::{Buttons, Extras, Instead, Part};
use lanegate_util::excerpt;
use rand::RngExt;
use tokio::io::AsyncReadExt;

use crate::Post;

const MAX_BUTTONS: usize = 25;
const MAX_MENTIONS: usize = 20;
/// With its ellipsis, this is within every platform's limit.
const MAX_LABEL_CHARS: usize = 70;
/// Tokens may have to be typed, so no two of these look alike.
const TOKEN_LETTERS: &[u8; 31] = b"abcdefghjkmnpqrstuvwxyz23456789";
const TOKEN_LENGTH: usize = 10;

/// The reply's buttons, each with a fresh token.
pub(crate) fn assign_tokens(
    reply: &Reply,
    hook_context: &HookContext,
    session_id: Option<SessionId>,
) -> Option<Buttons> {
    let count = reply.buttons().len();
    if count > MAX_BUTTONS {
        hook_context.trace.begin("buttons").end_with(
            "cut",
            format_args!("{count} are over the limit of {MAX_BUTTONS}"),
        );
    }
    if count == 0 {
        return None;
    }
    let buttons = reply.buttons().iter().take(MAX_BUTTONS);
    Some(Buttons {
        profile: hook_context.profile.to_string(),
        plugin: reply.owner().map(str::to_owned),
        session_id,
        by_token: buttons
            .map(|button| (new_token(), button.clone()))
            .collect(),
    })
}

fn new_token() -> String {
    let mut random = rand::rng();
    (0..TOKEN_LENGTH)
        .map(|_| char::from(TOKEN_LETTERS[random.random_range(..TOKEN_LETTERS.len())]))
        .collect()
}

/// Splits a reply into the parts that its platform can show.
pub(crate) struct Renderer<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) post: &'a dyn Post,
}

impl Renderer<'_> {
    /// The reaction, then the text with its buttons, then the files, then the mentions.
    pub(crate) async fn parts(
        &self,
        hook_context: &HookContext,
        route: &Route,
        reply: &Reply,
        buttons: Option<&Buttons>,
    ) -> Vec<Part> {
        let mut parts = Vec::new();
        if let Some(emoji) = reply.reaction() {
            parts.extend(self.with_fallback(route, emoji, Instead::React(emoji.to_owned()), None));
        }

        parts.extend(self.text_with_buttons(route, reply, buttons));
        for file in reply.files() {
            parts.extend(Box::pin(self.file_parts(hook_context, route, file)).await);
        }
        let ids: Vec<_> = reply
            .mentions()
            .iter()
            .take(MAX_MENTIONS)
            .cloned()
            .collect();
        if !ids.is_empty() {
            parts.extend(self.with_fallback(route, &ids.join(" "), Instead::Mention(ids), None));
        }
        parts
    }

    fn text_with_buttons(
        &self,
        route: &Route,
        reply: &Reply,
        buttons: Option<&Buttons>,
    ) -> Vec<Part> {
        let mut parts = if reply.text().trim().is_empty() {
            Vec::new()
        } else {
            self.text_parts(route, reply)
        };
        let mut shown = Vec::new();
        if let Some(buttons) = buttons {
            for (token, button) in &buttons.by_token {
                shown.push(Button::new(label(button), token));
            }
        }
        if shown.is_empty() {
            return parts;
        }

        let adapter = self.post.adapter(route.account());
        if shown.len() > adapter.map_or(0, |adapter| adapter.max_buttons()) {
            let lines: Vec<_> = shown
                .iter()
                .map(|button| self.button_as_text(button))
                .collect();
            parts.extend(self.text_parts(route, &Reply::plain(lines.join("\n"))));
            return parts;
        }
        // Buttons need a message to be attached to.
        if parts.is_empty() {
            let text = self.settings.notices.text(Notice::Choose);
            let text = if text.is_empty() { "…" } else { text };
            parts = self.text_parts(route, &Reply::plain(text));
        }
        if let Some(last) = parts.last_mut() {
            last.extras.buttons = shown;
        }
        parts
    }

    fn button_as_text(&self, button: &Button) -> String {
        let command = format!("!{PRESS_COMMAND} {}", button.value());
        self.settings.notices.fill(
            Notice::ButtonAsText,
            &[("label", &button.label()), ("command", &command)],
        )
    }

    /// The row that carries a file, or else a notice that the file could not be sent.
    async fn file_parts(
        &self,
        hook_context: &HookContext,
        route: &Route,
        file: &File,
    ) -> Vec<Part> {
        let notices = &self.settings.notices;
        let fallback = notices.fill(Notice::FileNotSent, &[("name", &file.name())]);
        match self.content(route, file).await {
            Ok(content) => {
                let instead = Instead::File(file.name().to_owned());
                let part = self.with_fallback(route, &fallback, instead, Some(content));
                part.into_iter().collect()
            }
            Err(cause) => {
                tracing::warn!("{route}: {} was not sent: {cause}", file.name());
                hook_context
                    .trace
                    .begin("file")
                    .end_with("not sent", format_args!("{}: {cause}", file.name()));
                let mut parts = self.text_parts(route, &Reply::plain(fallback));
                parts.retain(|part| !part.text.is_empty());
                parts
            }
        }
    }

    fn text_parts(&self, route: &Route, reply: &Reply) -> Vec<Part> {
        let mut parts = Vec::new();
        for chunk in self.post.render(route, reply) {
            let mut part = Part::from(&chunk);
            part.extras.is_plain = !reply.is_markdown();
            parts.push(part);
        }
        parts
    }

    /// Makes a row for a reaction, a file or mentions. Its `fallback` text is sent only if the platform
    /// refuses that.
    fn with_fallback(
        &self,
        route: &Route,
        fallback: &str,
        instead: Instead,
        content: Option<Vec<u8>>,
    ) -> Option<Part> {
        let Part { text, extras, .. } = self
            .text_parts(route, &Reply::plain(fallback))
            .into_iter()
            .next()?;
        Some(Part {
            text,
            extras: Extras {
                instead: Some(instead),
                ..extras
            },
            content,
        })
    }

    /// Reads the files of a held reply into memory, because they may be gone when it is released.
    pub(crate) async fn with_files_read(&self, route: &Route, reply: Reply) -> Reply {
        let mut files = Vec::new();
        for file in reply.files() {
            files.push(match self.content(route, file).await {
                Ok(bytes) => File::new(file.given_name(), bytes),
                Err(_) => file.clone(),
            });
        }
        reply.with_files(files)
    }

    async fn content(&self, route: &Route, file: &File) -> Result<Vec<u8>, String> {
        let media = &self.settings.media;
        let adapter = self.post.adapter(route.account());
        if adapter.is_none_or(|adapter| adapter.files().is_none()) {
            return Err(format!("{} does not accept files", route.account()));
        }
        let content = match file.content() {
            FileContent::Bytes(bytes) => bytes.clone(),
            FileContent::At(path) => read(path, media.max_bytes() + 1)
                .await
                .map_err(|error| error.to_string())?,
        };
        match content.len() {
            0 => Err("it is empty".to_owned()),
            size if size > media.max_bytes() => {
                Err(format!("it is over media.max_mib = {}", media.max_mib))
            }
            _ => Ok(content),
        }
    }
}

fn label(button: &Button) -> String {
    let label = excerpt(button.label(), MAX_LABEL_CHARS);
    if label.is_empty() {
        "…".to_owned()
    } else {
        label
    }
}

async fn read(path: &Path, at_most: usize) -> std::io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !tokio::fs::metadata(path).await?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    let mut content = Vec::new();
    tokio::fs::File::open(path)
        .await?
        .take(at_most as u64)
        .read_to_end(&mut content)
        .await?;
    Ok(content)
}
