//! Writes styled text as Telegram's HTML.

use lanegate_adapter::markup::{Span, Style, shared_depth};

/// Returns HTML in which every tag is closed.
pub(super) fn write(spans: &[Span]) -> String {
    let mut html = String::new();
    let mut open: &[Style] = &[];
    for span in spans {
        let kept = shared_depth(open, &span.styles);
        html.extend(open.iter().skip(kept).rev().map(closing_tag));
        html.extend(span.styles.iter().skip(kept).map(opening_tag));
        html += &escape(&span.text);
        open = &span.styles;
    }
    html.extend(open.iter().rev().map(closing_tag));
    html
}

/// Returns the text that people see of HTML from [`write()`].
pub(crate) fn without_tags(html: &str) -> String {
    let text: String = html
        .split('<')
        .map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text))
        .collect();
    text.replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}

fn opening_tag(style: &Style) -> String {
    match style {
        Style::Bold => "<b>".to_owned(),
        Style::Italic => "<i>".to_owned(),
        Style::Struck => "<s>".to_owned(),
        Style::Code => "<code>".to_owned(),
        Style::CodeBlock(language) if language.is_empty() => "<pre>".to_owned(),
        Style::CodeBlock(language) => format!("<pre><code class=\"language-{language}\">"),
        Style::Link(url) => format!("<a href=\"{}\">", escape(url).replace('"', "&quot;")),
        Style::Quote => "<blockquote>".to_owned(),
    }
}

fn closing_tag(style: &Style) -> &'static str {
    match style {
        Style::Bold => "</b>",
        Style::Italic => "</i>",
        Style::Struck => "</s>",
        Style::Code => "</code>",
        Style::CodeBlock(language) if language.is_empty() => "</pre>",
        Style::CodeBlock(_) => "</code></pre>",
        Style::Link(_) => "</a>",
        Style::Quote => "</blockquote>",
    }
}

pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
