//! The providers, and the defaults for each.

use strum::VariantArray;

use crate::MediaKind;

/// A family of model APIs.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum Provider {
    /// OpenAI, and every other server that speaks its chat completions API.
    OpenAi,
    Anthropic,
    Gemini,
    Ollama,
}

impl Provider {
    pub fn default_url(self) -> &'static str {
        match self {
            Self::OpenAi => "https://api.openai.com/v1",
            Self::Anthropic => "https://api.anthropic.com/v1",
            Self::Gemini => "https://generativelanguage.googleapis.com/v1beta",
            Self::Ollama => "http://localhost:11434",
        }
    }

    /// The variable that usually holds its key.
    pub fn key_variable(self) -> Option<&'static str> {
        match self {
            Self::OpenAi => Some("OPENAI_API_KEY"),
            Self::Anthropic => Some("ANTHROPIC_API_KEY"),
            Self::Gemini => Some("GEMINI_API_KEY"),
            Self::Ollama => None,
        }
    }

    /// A small model, for a first run with nothing but a key.
    pub fn default_model(self) -> Option<&'static str> {
        match self {
            Self::OpenAi => Some("gpt-6-luna"),
            Self::Anthropic => Some("claude-haiku-5-5"),
            Self::Gemini => Some("gemini-3.5-flash-lite"),
            Self::Ollama => None,
        }
    }

    /// The kinds of file that its current models accept.
    pub fn default_media(self) -> &'static [MediaKind] {
        match self {
            Self::OpenAi | Self::Anthropic => &[MediaKind::Image, MediaKind::Pdf, MediaKind::Text],
            Self::Gemini => MediaKind::VARIANTS,
            Self::Ollama => &[MediaKind::Image, MediaKind::Text],
        }
    }
}
