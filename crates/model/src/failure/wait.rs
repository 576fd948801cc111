//! How long a provider asks us to wait. Each says it in another place.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

use super::Report;

pub(super) fn in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    if let Some(wait) = header("retry-after-ms").and_then(seconds) {
        return Some(wait / 1000);
    }
    let retry_after = header("retry-after")?;
    seconds(retry_after).or_else(|| {
        let date = httpdate::parse_http_date(retry_after).ok()?;
        date.duration_since(SystemTime::now()).ok()
    })
}

/// Gemini has a field for it. OpenAI and Groq write "try again in 1m4.5s".
pub(super) fn in_report(report: &Report) -> Option<Duration> {
    let span = in_details(report).or_else(|| in_text(&report.text))?;
    span.strip_suffix('s')
        .and_then(seconds)
        .or_else(|| humantime::parse_duration(span).ok())
}

fn in_details(report: &Report) -> Option<&str> {
    let details = report.error["details"].as_array()?;
    details
        .iter()
        .find_map(|detail| detail["retryDelay"].as_str())
}

fn in_text(text: &str) -> Option<&str> {
    let (_, rest) = text
        .split_once("try again in ")
        .or_else(|| text.split_once("retry in "))?;
    Some(rest.split(' ').next()?.trim_end_matches(['.', ',']))
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}
