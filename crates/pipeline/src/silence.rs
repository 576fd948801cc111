//! Recognizes the answers by which an agent says that it has nothing to say. Hermes uses the same
//! ones, so its prompts work here too.

/// These mean silence in any letter case.
const MARKERS: [&str; 2] = ["[SILENT]", "NO_REPLY"];
/// These mean silence only in upper case. Otherwise they can be a real answer.
const WORDS: [&str; 2] = ["SILENT", "NO REPLY"];
/// Longer than any marker or word, even with Markdown around it.
const MAX_BYTES: usize = 64;

pub(crate) fn is_silence(text: &str) -> bool {
    matches(text, |word, text| word == text)
}

/// Whether more text could still make it silence.
pub(crate) fn may_become_silence(text: &str) -> bool {
    matches(text, |word, text| word.starts_with(text))
}

fn matches(text: &str, compare: fn(&str, &str) -> bool) -> bool {
    let text = text.trim();
    if text.len() > MAX_BYTES {
        return false;
    }
    // Models often add Markdown, quotation marks or a full stop.
    let bare = text.replace('\\', "");
    let bare = bare.trim_matches(|c: char| c.is_whitespace() || "*_~`\"'“”„«»「」.!。".contains(c));
    let upper = bare.to_uppercase();
    WORDS.iter().any(|word| compare(word, bare))
        || MARKERS.iter().any(|marker| compare(marker, &upper))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formatted_silence_word_is_silence_and_no_start_of_it_is_shown() {
        for text in [
            "NO_REPLY",
            "**NO_REPLY**",
            " no_reply.\n",
            "`[SILENT]`",
            "_SILENT_",
            "NO\\_REPLY",
            "\"NO REPLY\".",
        ] {
            assert!(is_silence(text), "{text}");
            let mut start = String::new();
            for c in text.chars() {
                start.push(c);
                assert!(may_become_silence(&start), "{start}");
            }
        }
    }

    #[test]
    fn an_answer_that_only_resembles_one_is_kept() {
        for text in [
            "Silent.",
            "No reply.",
            "NO",
            "NO_REPLY is the word.",
            "SILENT?",
            "...",
            "",
        ] {
            assert!(!is_silence(text), "{text}");
        }
    }
}
