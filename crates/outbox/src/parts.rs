//! From a reply to outbox rows. What a platform cannot show becomes text.

use std::path::Path;

use lanegate_core::{Button, File, FileContent, PRESS_COMMAND, Reply, Route, SessionId};
use lanegate_hooks::Occasion;
use lanegate_settings::{Notice, Settings};
use lanegate_store::{Buttons, Extras, Instead, Part};
use lanegate_util::excerpt;
use rand::Rng;
use tokio::io::AsyncReadExt;

use crate::Post;

const MAX_BUTTONS: usize = 25;
/// With its ellipsis, this is within every platform's limit.
const MAX_LABEL_CHARS: usize = 70;
/// Tokens may have to be typed, so no two of these look alike.
const TOKEN_LETTERS: &[u8; 31] = b"abcdefghjkmnpqrstuvwxyz23456789";
const TOKEN_LENGTH: usize = 10;

/// The reply's buttons, each with a fresh token.
pub(crate) fn tokenized(
    reply: &Reply,
    occasion: &Occasion,
    session_id: Option<SessionId>,
) -> Option<Buttons> {
    let count = reply.buttons().len();
    if count > MAX_BUTTONS {
        occasion.trace.begin("buttons").end_with(
            "cut",
            format_args!("{count} are over the limit of {MAX_BUTTONS}"),
        );
    }
    let letter = |_| char::from(TOKEN_LETTERS[rand::rng().random_range(..TOKEN_LETTERS.len())]);
    let with_token = |button: &Button| ((0..TOKEN_LENGTH).map(letter).collect(), button.clone());
    (count > 0).then(|| Buttons {
        profile: occasion.profile.to_string(),
        plugin: reply.owner().map(str::to_owned),
        session_id,
        by_token: reply
            .buttons()
            .iter()
            .take(MAX_BUTTONS)
            .map(with_token)
            .collect(),
    })
}

/// Splits a reply into the parts that its platform can show.
pub(crate) struct Renderer<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) post: &'a dyn Post,
}

impl Renderer<'_> {
    /// The reaction, then the text with its buttons, then the files.
    pub(crate) async fn parts(
        &self,
        occasion: &Occasion,
        route: &Route,
        reply: &Reply,
        buttons: Option<&Buttons>,
    ) -> Vec<Part> {
        let mut parts = Vec::new();
        if let Some(emoji) = reply.reaction() {
            parts.extend(self.in_place_of(route, emoji, Instead::React(emoji.to_owned()), None));
        }

        let (notices, buttons) = (
            &self.settings.notices,
            buttons.map_or(&[][..], |it| &it.by_token),
        );
        let mut text = if reply.text().trim().is_empty() {
            Vec::new()
        } else {
            self.text_parts(route, reply)
        };
        let shown = |(token, button): &(String, Button)| Button::new(label(button), token);
        if buttons.len()
            > self
                .post
                .adapter(route.account())
                .map_or(0, |adapter| adapter.max_buttons())
        {
            let line = |it: Button| {
                let command = format!("!{PRESS_COMMAND} {}", it.value());
                notices.fill(
                    Notice::ButtonAsText,
                    &[("label", &it.label()), ("command", &command)],
                )
            };
            let lines: Vec<_> = buttons.iter().map(shown).map(line).collect();
            text.extend(self.text_parts(route, &Reply::plain(lines.join("\n"))));
        } else if !buttons.is_empty() {
            if text.is_empty() {
                let words = Some(notices.text(Notice::Choose)).filter(|words| !words.is_empty());
                text = self.text_parts(route, &Reply::plain(words.unwrap_or("…")));
            }
            text.last_mut()
                .into_iter()
                .for_each(|last| last.extras.buttons = buttons.iter().map(shown).collect());
        }
        parts.extend(text);

        for file in reply.files() {
            let excuse = notices.fill(Notice::FileNotSent, &[("name", &file.name())]);
            match self.content(route, file).await {
                Ok(content) => parts.extend(self.in_place_of(
                    route,
                    &excuse,
                    Instead::File(file.name().to_owned()),
                    Some(content),
                )),
                Err(cause) => {
                    tracing::warn!("{route}: {} was not sent: {cause}", file.name());
                    occasion
                        .trace
                        .begin("file")
                        .end_with("not sent", format_args!("{}: {cause}", file.name()));
                    parts.extend(
                        self.text_parts(route, &Reply::plain(excuse))
                            .into_iter()
                            .filter(|it| !it.text.is_empty()),
                    );
                }
            }
        }
        parts
    }

    fn text_parts(&self, route: &Route, reply: &Reply) -> Vec<Part> {
        let extras = Extras {
            is_plain: !reply.is_markdown(),
            ..Extras::default()
        };
        self.post
            .render(route, reply)
            .iter()
            .map(|chunk| Part {
                extras: extras.clone(),
                ..chunk.into()
            })
            .collect()
    }

    /// A row whose text goes out only if the platform will not do the other thing.
    fn in_place_of(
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

    /// For a reply that has to wait, since a file on disk may not.
    pub(crate) async fn with_files_read(&self, route: &Route, reply: Reply) -> Reply {
        let mut files = Vec::new();
        for file in reply.files() {
            let content = self.content(route, file).await;
            files.push(content.map_or_else(
                |_| file.clone(),
                |bytes| File::new(file.given_name(), bytes),
            ));
        }
        reply.with_files(files)
    }

    async fn content(&self, route: &Route, file: &File) -> Result<Vec<u8>, String> {
        let media = &self.settings.media;
        if self
            .post
            .adapter(route.account())
            .and_then(|adapter| adapter.files())
            .is_none()
        {
            return Err(format!("{} takes no files", route.account()));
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
    Some(excerpt(button.label(), MAX_LABEL_CHARS))
        .filter(|label| !label.is_empty())
        .unwrap_or_else(|| "…".to_owned())
}

async fn read(path: &Path, at_most: usize) -> std::io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !tokio::fs::metadata(path).await?.is_file() {
        return Err(std::io::Error::other("it is no ordinary file"));
    }
    let mut content = Vec::new();
    tokio::fs::File::open(path)
        .await?
        .take(at_most as u64)
        .read_to_end(&mut content)
        .await?;
    Ok(content)
}
