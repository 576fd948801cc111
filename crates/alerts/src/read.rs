//! What each sender's body says.

use axum::http::HeaderMap;
use lanegate_util::Millis;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Sender;

/// A generic alert with no id is a copy of one with the same body in the same span of this many milliseconds.
const SAME_BODY_SPAN: i64 = 300_000;
/// The fields in which GitHub's events name their subject.
const GITHUB_SUBJECTS: [&str; 11] = [
    "alert",
    "workflow_job",
    "workflow_run",
    "check_run",
    "check_suite",
    "deployment_status",
    "pull_request",
    "issue",
    "release",
    "discussion",
    "head_commit",
];

#[derive(Default)]
pub(crate) struct Report {
    /// The same for each copy of it.
    pub(crate) id: String,
    pub(crate) event_type: String,
    pub(crate) severity: String,
    pub(crate) title: String,
    pub(crate) incident_id: Option<String>,
    /// For the agent.
    pub(crate) details: Value,
    pub(crate) is_no_alert: Option<&'static str>,
}

pub(crate) fn report(
    sender: Sender,
    headers: &HeaderMap,
    body: &Value,
) -> Result<Report, &'static str> {
    let report =
        match sender {
            Sender::Alertmanager => alertmanager(body)
                .ok_or("expected Alertmanager's webhook body, with `alerts` and `status`"),
            Sender::GitHub => github(headers, body)
                .ok_or("expected the headers X-GitHub-Event and X-GitHub-Delivery"),
            Sender::PagerDuty => pagerduty(&body["event"])
                .ok_or("expected a v3 webhook, with `event.id` and `event.event_type`"),
            Sender::Slack => slack(body)
                .ok_or("expected an Events API callback, with `event_id` and `event.type`"),
            Sender::Generic => {
                generic(headers, body).ok_or("expected an object with a `title` or a `text`")
            }
        }?;
    let or = |given: String, usual: &str| {
        if given.trim().is_empty() {
            usual.to_owned()
        } else {
            given
        }
    };
    Ok(Report {
        severity: or(report.severity, "unrated"),
        title: or(report.title, &report.event_type),
        ..report
    })
}

/// It gives no id. A retry, a twin in a cluster and a reminder all tell of the same alerts in the same states.
fn alertmanager(body: &Value) -> Option<Report> {
    let (alerts, status) = (body["alerts"].as_array()?, word([&body["status"]])?);
    let state =
        |alert: &Value| json!([alert["labels"], alert["status"], alert["startsAt"]]).to_string();
    let mut states = Vec::from_iter(alerts.iter().map(state));
    states.sort();
    let (first, group) = (&body["alerts"][0], body["groupKey"].to_string());
    let name = word([
        &body["commonLabels"]["alertname"],
        &first["labels"]["alertname"],
    ]);
    let summary = word([
        &body["commonAnnotations"]["summary"],
        &first["annotations"]["summary"],
    ]);
    let more = (alerts.len() > 1).then(|| format!(" (and {} more)", alerts.len() - 1));
    Some(Report {
        id: digest(&format!("{group} {}", states.concat())),
        event_type: status,
        severity: word([
            &body["commonLabels"]["severity"],
            &first["labels"]["severity"],
        ])
        .unwrap_or_default(),
        title: Vec::from_iter(name.into_iter().chain(summary)).join(": ")
            + &more.unwrap_or_default(),
        incident_id: Some(digest(&group)),
        details: json!({ "alerts": alerts, "externalURL": body["externalURL"], "truncatedAlerts": body["truncatedAlerts"] }),
        is_no_alert: None,
    })
}

fn github(headers: &HeaderMap, body: &Value) -> Option<Report> {
    let [event, id] =
        ["x-github-event", "x-github-delivery"].map(|name| word([&header(headers, name).into()]));
    let (event, id) = (event?, id?);
    let subject = GITHUB_SUBJECTS
        .iter()
        .find_map(|key| body.get(key).filter(|it| it.is_object()))
        .unwrap_or(&Value::Null);
    let (advisory, rule) = (&subject["security_advisory"], &subject["rule"]);
    let outcome = word([&subject["conclusion"], &subject["state"]]).unwrap_or_default();
    let of_outcome = if matches!(
        &*outcome,
        "failure" | "error" | "timed_out" | "startup_failure"
    ) {
        "error"
    } else {
        "info"
    };
    let name = word([
        &subject["title"],
        &subject["name"],
        &advisory["summary"],
        &rule["description"],
        &subject["message"],
    ]);
    let repository = word([&body["repository"]["full_name"]]);

    // The repository's own settings would fill most of the room.
    let mut details = without_noise(body);
    details
        .as_object_mut()?
        .retain(|key, _| !["repository", "organization", "installation"].contains(&key.as_str()));
    Some(Report {
        id,
        is_no_alert: (event == "ping").then_some("it only tests the URL"),
        event_type: word([&body["action"]])
            .map_or(event.clone(), |action| format!("{event}.{action}")),
        severity: word([&advisory["severity"], &rule["severity"]])
            .unwrap_or_else(|| of_outcome.to_owned()),
        title: Vec::from_iter(repository.into_iter().chain(name)).join(": "),
        incident_id: word([&subject["number"], &subject["id"]]),
        details,
    })
}

fn pagerduty(event: &Value) -> Option<Report> {
    let (data, event_type) = (&event["data"], word([&event["event_type"]])?);
    Some(Report {
        id: word([&event["id"]])?,
        is_no_alert: (event_type == "pagey.ping").then_some("it only tests the URL"),
        event_type,
        severity: word([&data["priority"]["summary"], &data["urgency"]]).unwrap_or_default(),
        title: word([
            &data["title"],
            &data["incident"]["summary"],
            &data["summary"],
        ])
        .unwrap_or_default(),
        incident_id: word([&data["incident"]["id"], &data["id"]]),
        details: without_noise(data),
    })
}

fn slack(body: &Value) -> Option<Report> {
    let (event, attachment) = (&body["event"], &body["event"]["attachments"][0]);
    Some(Report {
        id: word([&body["event_id"]])?,
        event_type: word([&event["type"]])?,
        title: word([
            &event["text"],
            &attachment["title"],
            &attachment["fallback"],
        ])
        .unwrap_or_default(),
        incident_id: word([&event["thread_ts"], &event["ts"]]),
        details: without_noise(event),
        is_no_alert: (event["hidden"] == true).then_some("it is an edit or a deletion"),
        ..Report::default()
    })
}

fn generic(headers: &HeaderMap, body: &Value) -> Option<Report> {
    let by_body = || digest(&format!("{} {body}", Millis::now().0 / SAME_BODY_SPAN));
    Some(Report {
        id: word([&body["id"], &header(headers, "idempotency-key").into()]).unwrap_or_else(by_body),
        event_type: word([&body["event_type"]]).unwrap_or_else(|| "alert".to_owned()),
        severity: word([&body["severity"]]).unwrap_or_default(),
        title: word([&body["title"], &body["text"], &body["message"]])?,
        incident_id: word([&body["incident_id"]]),
        details: body.clone(),
        is_no_alert: None,
    })
}

/// The first of them that is a number, or a string with something in it.
fn word<const N: usize>(values: [&Value; N]) -> Option<String> {
    values.into_iter().find_map(|value| match value {
        Value::String(text) if !text.trim().is_empty() => Some(text.trim().to_owned()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    })
}

/// Without nulls, internal ids, and links into an API.
fn without_noise(value: &Value) -> Value {
    let is_noise = |key: &str| {
        key != "html_url" && (key.ends_with("url") || matches!(key, "self" | "node_id" | "_links"))
    };
    match value {
        Value::Array(items) => items.iter().map(without_noise).collect(),
        Value::Object(fields) => {
            let kept = fields
                .iter()
                .filter(|(key, value)| !is_noise(key) && !value.is_null());
            kept.map(|(key, value)| (key, without_noise(value)))
                .collect()
        }
        other => other.clone(),
    }
}

pub(crate) fn digest(text: &str) -> String {
    format!("{:.24x}", Sha256::digest(text))
}

/// Empty if there is none.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}
