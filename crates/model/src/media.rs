//! Which files a model takes, and in what form.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lanegate_core::Attachment;
use lanegate_core::memory::Picture;
use lanegate_util::Secrets;

/// About 50,000 tokens.
const MAX_TEXT_BYTES: u64 = 200_000;

/// A kind of file that a model may accept.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames, strum::VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum MediaKind {
    Image,
    Pdf,
    Text,
    Audio,
    Video,
}

impl MediaKind {
    /// Returns `None` for a file that no model accepts.
    pub fn of(attachment: &Attachment) -> Option<Self> {
        let is_short = attachment.size() <= Some(MAX_TEXT_BYTES);
        if lanegate_media::is_text_type(attachment.media_type()) {
            return is_short.then_some(Self::Text);
        }
        Some(match attachment.media_type().split_once('/')? {
            ("image", "png" | "jpeg" | "gif" | "webp") => Self::Image,
            ("application", "pdf") => Self::Pdf,
            ("audio", _) => Self::Audio,
            ("video", _) => Self::Video,
            _ => return None,
        })
    }
}

/// An attachment as a model takes it.
#[derive(Clone)]
pub enum File {
    /// Goes into the message's text.
    Text(String),
    Binary(Binary),
}

/// An attachment that is sent as Base64.
#[derive(Clone)]
pub struct Binary {
    pub(crate) kind: MediaKind,
    pub(crate) media_type: String,
    pub(crate) name: String,
    pub(crate) base64: Arc<str>,
}

impl File {
    /// Reads a stored attachment, and masks the secrets in a text file. This blocks.
    pub fn read(attachment: &Attachment, secrets: &Secrets) -> Option<Self> {
        let bytes = std::fs::read(attachment.path()?).ok()?;
        let name = attachment.name().unwrap_or(attachment.kind());
        let kind = MediaKind::of(attachment)?;
        if kind == MediaKind::Text {
            let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
            let text = secrets.redact(&text);
            return Some(Self::Text(format!("[Content of \"{name}\"]\n{text}")));
        }
        // Platforms often name the wrong type of image, and Anthropic refuses one that does not
        // match its bytes.
        let real_type = infer::get(&bytes).map(|found| found.mime_type());
        let real_type =
            real_type.filter(|found| kind == MediaKind::Image && found.starts_with("image/"));
        Some(Self::Binary(Binary {
            kind,
            media_type: real_type.unwrap_or(attachment.media_type()).to_owned(),
            name: name.to_owned(),
            base64: STANDARD.encode(bytes).into(),
        }))
    }

    /// Reads an earlier turn's picture, if this node still has it. This blocks.
    pub fn read_picture(picture: &Picture) -> Option<Self> {
        // After a backup has been restored, the path may belong to another message's file.
        if std::fs::metadata(&picture.path).ok()?.len() != picture.size {
            return None;
        }
        let attachment = Attachment::of_type(&picture.media_type)
            .stored_at(picture.path.clone(), picture.size.try_into().ok()?);
        Self::read(&attachment, &Secrets::default())
    }

    pub fn kind(&self) -> MediaKind {
        match self {
            Self::Text(_) => MediaKind::Text,
            Self::Binary(binary) => binary.kind,
        }
    }
}

impl Binary {
    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

pub(crate) fn binaries(files: &[File]) -> impl Iterator<Item = &Binary> {
    files.iter().filter_map(|file| match file {
        File::Binary(binary) => Some(binary),
        File::Text(_) => None,
    })
}
