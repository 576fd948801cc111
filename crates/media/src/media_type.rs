//! Finds a file's media type from its bytes.

use infer::MatcherType;

const UNKNOWN: &str = "application/octet-stream";
/// How much of a file is read to decide whether it is text.
const SAMPLE_BYTES: usize = 8 << 10;

/// Whether a file of this media type is text.
pub fn is_text_type(media_type: &str) -> bool {
    matches!(
        media_type.split_once('/'),
        Some(("text", _))
            | Some((
                "application",
                "json" | "xml" | "yaml" | "x-yaml" | "toml" | "sql" | "x-sh"
            ))
    )
}

/// The type of a file with these bytes. The `stated` type is used only where they leave a choice.
pub(crate) fn identify<'a>(bytes: &[u8], stated: &'a str) -> &'a str {
    let text_type = if is_text_type(stated) {
        stated
    } else {
        "text/plain"
    };
    // This follows a byte order mark, and so reads UTF-16 too.
    let (sample, ..) = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(SAMPLE_BYTES)]);
    // The sample may end in the middle of a character.
    let is_unicode = !sample
        .trim_end_matches(char::REPLACEMENT_CHARACTER)
        .contains(['\0', char::REPLACEMENT_CHARACTER]);
    // Text comes first, because some signatures are ordinary letters, such as a bitmap's "BM".
    if is_unicode && !sample.starts_with("%PDF-") {
        return text_type;
    }
    if let Some(found) = infer::get(bytes)
        && found.matcher_type() != MatcherType::Text
    {
        return usual_name(found.mime_type(), stated);
    }
    // Text in an older encoding, such as Latin-1, is mostly readable all the same.
    if !sample.contains(|c: char| c.is_ascii_control() && !c.is_ascii_whitespace()) {
        return text_type;
    }
    let would_be_known =
        stated.starts_with("image/") || stated == "application/pdf" || is_text_type(stated);
    if would_be_known { UNKNOWN } else { stated }
}

/// The name that platforms and models use for a type that `infer` has found.
fn usual_name<'a>(found: &'static str, stated: &'a str) -> &'a str {
    let is_audio = stated.starts_with("audio/");
    match found {
        // A container's signature does not say whether it holds pictures or only sound.
        "video/mp4" if is_audio => "audio/mp4",
        "video/webm" | "video/x-matroska" if stated == "audio/webm" => stated,
        "video/webm" if is_audio => "audio/webm",
        "audio/ogg" if stated == "video/ogg" => stated,
        "audio/opus" => "audio/ogg",
        "audio/x-aiff" => "audio/aiff",
        "audio/x-flac" => "audio/flac",
        "audio/x-wav" => "audio/wav",
        _ => found,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_decide_and_the_stated_type_only_fills_in() {
        let opus = [&b"OggS"[..], &[0; 24], b"OpusHead"].concat();
        let cut_in_a_character = "語".repeat(SAMPLE_BYTES);
        let cases: &[(&[u8], &str, &str)] = &[
            (b"\x89PNG\r\n\x1a\n\0\0", "image/webp", "image/png"),
            (b"\x89PNG\r\n\x1a\n\0\0", "text/plain", "image/png"),
            (b"%PDF-1.4\n1 0 obj", UNKNOWN, "application/pdf"),
            (b"PK\x03\x04\0\0", "image/png", "application/zip"),
            (b"\0\x01\x02\x03\x04", "image/png", UNKNOWN),
            (b"\0\x01\x02\x03\x04", "application/pdf", UNKNOWN),
            (b"\0\x01\x02\x03\x04", "application/json", UNKNOWN),
            (b"\0\x01\x02\x03\x04", "video/mp2t", "video/mp2t"),
            (b"let a = 1;", "video/mp2t", "text/plain"),
            (b"<svg/>", "image/svg+xml", "text/plain"),
            (b"{}", "application/json", "application/json"),
            (b"BMW,Audi\n1,2", "text/csv", "text/csv"),
            (b"MAGIC = b'%PDF-'", UNKNOWN, "text/plain"),
            (b"\x1b[31mfailed\x1b[0m", UNKNOWN, "text/plain"),
            (b"\xef\xbb\xbfhi", UNKNOWN, "text/plain"),
            (b"\xff\xfeh\0i\0", UNKNOWN, "text/plain"),
            (b"\xfe\xff\0h\0i", UNKNOWN, "text/plain"),
            (b"caf\xe9 noir\n", "application/vnd.ms-excel", "text/plain"),
            (cut_in_a_character.as_bytes(), UNKNOWN, "text/plain"),
            (b"", UNKNOWN, "text/plain"),
            (&opus, UNKNOWN, "audio/ogg"),
            (b"\0\0\0\x18ftypisom\0", "audio/mp4", "audio/mp4"),
            (b"\0\0\0\x18ftypisom\0", "image/gif", "video/mp4"),
            (b"\x1a\x45\xdf\xa3\0", "audio/webm", "audio/webm"),
        ];
        for (number, (bytes, stated, expected)) in cases.iter().enumerate() {
            assert_eq!(identify(bytes, stated), *expected, "case {number}");
        }
    }
}
