//! Slack's names for emoji, which a reaction needs.

/// Each line has an emoji and its name.
const OWN_NAMES: &str = include_str!("emoji_names.txt");
const VARIATION_SELECTOR: char = '\u{fe0f}';
/// Slack numbers these from 2.
const SKIN_TONES: [char; 5] = ['🏻', '🏼', '🏽', '🏾', '🏿'];

/// The name of an emoji. Any other text is taken to be a name already, such as `:party:`.
pub(crate) fn name(emoji: &str) -> String {
    let base = emoji.replace(SKIN_TONES, "");
    let Some(name) = name_of_base(&base) else {
        return emoji.trim_matches(':').to_owned();
    };
    match SKIN_TONES.iter().position(|tone| emoji.contains(*tone)) {
        Some(index) => format!("{name}::skin-tone-{}", index + 2),
        None => name,
    }
}

fn name_of_base(emoji: &str) -> Option<String> {
    let bare = emoji.replace(VARIATION_SELECTOR, "");
    for line in OWN_NAMES.lines().filter(|line| !line.starts_with("# ")) {
        if let Some((listed, name)) = line.split_once(' ')
            && listed == bare
        {
            return Some(name.to_owned());
        }
    }
    let country: Option<String> = bare.chars().map(letter_of_flag).collect();
    if let Some(country) = country
        && country.len() == 2
    {
        return Some(format!("flag-{country}"));
    }
    let known = emojis::get(emoji).or(emojis::get(&bare))?;
    known.shortcode().map(str::to_owned)
}

/// A flag is a country's code, written in letters of its own.
fn letter_of_flag(symbol: char) -> Option<char> {
    let index = u32::from(symbol).checked_sub(u32::from('🇦'))?;
    ('a'..='z').nth(index as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emoji_get_the_names_that_slack_knows() {
        for (emoji, expected) in [
            ("👍", "+1"),
            ("👍🏽", "+1::skin-tone-4"),
            ("🤔", "thinking_face"),
            ("🤖", "robot_face"),
            ("🌧️", "rain_cloud"),
            ("❤", "heart"),
            ("🇵🇹", "flag-pt"),
            (":our_logo:", "our_logo"),
        ] {
            assert_eq!(name(emoji), expected);
        }
    }
}
