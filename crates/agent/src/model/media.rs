//! Which files a model takes, and in what form.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use genai::chat::ContentPart;
use lanegate_core::Attachment;

/// About 50,000 tokens.
const MAX_TEXT_BYTES: u64 = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum MediaKind {
    Image,
    Pdf,
    Text,
    Audio,
    Video,
}

impl MediaKind {
    pub(crate) fn of(attachment: &Attachment) -> Option<Self> {
        let is_short = attachment.size() <= Some(MAX_TEXT_BYTES);
        Some(match attachment.media_type().split_once('/')? {
            ("image", "png" | "jpeg" | "gif" | "webp") => Self::Image,
            ("application", "pdf") => Self::Pdf,
            ("text", _) | ("application", "json" | "xml" | "yaml" | "x-yaml" | "toml" | "sql" | "x-sh")
                if is_short =>
            {
                Self::Text
            }
            ("audio", _) => Self::Audio,
            ("video", _) => Self::Video,
            _ => return None,
        })
    }
}

/// Reads the file, and so blocks.
pub(crate) fn part(attachment: &Attachment) -> Option<ContentPart> {
    let (bytes, name) =
        (std::fs::read(attachment.path()?).ok()?, attachment.name().unwrap_or(attachment.kind()));
    Some(match MediaKind::of(attachment)? {
        MediaKind::Text => ContentPart::from_text(format!(
            "[Content of \"{name}\"]\n{}",
            encoding_rs::UTF_8.decode(&bytes).0
        )),
        _ => ContentPart::from_binary_base64(
            attachment.media_type(),
            STANDARD.encode(bytes),
            Some(name.to_owned()),
        ),
    })
}
