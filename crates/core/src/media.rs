//! Files that come with messages, and files that go with replies.

use std::path::{Path, PathBuf};

use lanegate_util::plain_file_name;
use serde::{Deserialize, Serialize};

/// Something other than text that came with a message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachment {
    kind: String,
    name: Option<String>,
    media_type: Option<String>,
    size: Option<u64>,
    reference: Option<String>,
    description: Option<String>,
    /// The index of the message's part that it belongs to, unless it is the sender's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) part: Option<usize>,
    #[serde(skip)]
    pub(crate) path: Option<PathBuf>,
}

impl Attachment {
    /// An attachment of a kind such as `photo`, `voice` or `document`.
    pub fn new(kind: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            ..Self::default()
        }
    }

    /// A file whose kind follows from its media type: `photo`, `audio`, `video`, or else
    /// `document`.
    pub fn of_type(media_type: &str) -> Self {
        let kind = match media_type.split('/').next() {
            Some("image") => "photo",
            Some(kind @ ("audio" | "video")) => kind,
            _ => "document",
        };
        Self::new(kind).with_media_type(media_type)
    }

    /// Sets the name that its sender gave it. Folders and unusual characters are taken out.
    #[must_use]
    pub fn with_name(self, name: &str) -> Self {
        Self {
            name: Some(plain_file_name(name)),
            ..self
        }
    }

    /// Sets its media type, such as `image/png`. Parameters are left out, and so is a malformed
    /// type.
    #[must_use]
    pub fn with_media_type(self, media_type: &str) -> Self {
        let essence = media_type
            .split(';')
            .next()
            .unwrap_or_default()
            .trim()
            .to_lowercase();
        let is_plain = essence
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "/+-._".contains(c));
        Self {
            media_type: (is_plain && essence.contains('/') && essence.len() <= 255)
                .then_some(essence),
            ..self
        }
    }

    /// Sets the size that the platform reports. With it, a file that is too large is refused
    /// without a download.
    #[must_use]
    pub fn with_size(self, bytes: u64) -> Self {
        Self {
            size: Some(bytes),
            ..self
        }
    }

    /// Sets what [`Files::fetch`](crate::Files::fetch) needs to download it, such as an id or a
    /// URL.
    #[must_use]
    pub fn with_reference(self, reference: impl Into<String>) -> Self {
        Self {
            reference: Some(reference.into()),
            ..self
        }
    }

    /// Describes something that is not a file, such as a location. The agent reads the description.
    #[must_use]
    pub fn with_description(self, words: impl Into<String>) -> Self {
        Self {
            description: Some(words.into()),
            ..self
        }
    }

    /// Its kind, such as `photo`, `voice` or `document`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Its file's name.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Its media type, or `application/octet-stream`. Until the file has a [`path`](Self::path),
    /// this is what its sender or the platform states. From then on, its bytes decide.
    pub fn media_type(&self) -> &str {
        self.media_type
            .as_deref()
            .unwrap_or("application/octet-stream")
    }

    /// Its size in bytes.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// The id or URL that the adapter needs to download it.
    pub fn reference(&self) -> Option<&str> {
        self.reference.as_deref()
    }

    /// Its description, if it is not a file. For a voice note, this says whether it has been
    /// transcribed.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// Where the file is on disk, for as long as `media.keep` says. It is fetched when its message
    /// reaches the front of its lane, so `pre_gateway_dispatch` and commands never see a path.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }
}

/// A file to send with a [`Reply`](crate::Reply). If it cannot be sent, the chat is notified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    name: String,
    /// The name before unusual characters were removed. Removing them could hide an address or a
    /// secret from a hook that looks for one.
    #[serde(default)]
    pub(crate) given_name: String,
    pub(crate) content: FileContent,
}

#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileContent {
    Bytes(Vec<u8>),
    At(PathBuf),
}

impl File {
    /// A file with this name and content.
    pub fn new(name: &str, content: impl Into<Vec<u8>>) -> Self {
        Self::named(name, FileContent::Bytes(content.into()))
    }

    /// A file on disk. It is copied into the outbox with its reply, and must exist until then.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self::named(&path.to_string_lossy(), FileContent::At(path.clone()))
    }

    pub(crate) fn named(name: &str, content: FileContent) -> Self {
        let given_name = name
            .rsplit(['/', '\\'])
            .next()
            .unwrap_or_default()
            .to_owned();
        Self {
            name: plain_file_name(name),
            given_name,
            content,
        }
    }

    /// The name that the chat sees.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl File {
    pub fn content(&self) -> &FileContent {
        &self.content
    }

    /// A file's name as its sender wrote it.
    pub fn given_name(&self) -> &str {
        &self.given_name
    }

    pub fn renamed(&self, name: &str) -> Self {
        Self::named(name, self.content.clone())
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Attachment {
    pub fn stored_at(mut self, path: PathBuf, size: usize) -> Self {
        self.path = Some(path);
        self.with_size(size as u64)
    }
}
