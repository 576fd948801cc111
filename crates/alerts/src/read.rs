//! Reads each sender's webhook body into one common form.

use axum::http::HeaderMap;
use lanegate_util::Millis;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Sender;

/// A generic alert with no id is a copy of one with the same body in the same span of this many
/// milliseconds.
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

/// What a webhook says, whoever sent it.
#[derive(Default)]
pub(crate) struct Report {
    /// Identifies the alert. It is the same for each copy that is delivered.
    pub(crate) id: String,
    pub(crate) event_type: String,
    pub(crate) severity: String,
    pub(crate) title: String,
    pub(crate) incident_id: Option<String>,
    /// The part of the body that the agent is shown.
    pub(crate) details: Value,
    /// Set if the request is not an alert at all.
    pub(crate) skip_reason: Option<&'static str>,
}

pub(crate) fn report(
    sender: Sender,
    headers: &HeaderMap,
    body: &Value,
) -> Result<Report, &'static str> {
    let mut report =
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
    if report.severity.trim().is_empty() {
        report.severity = "unrated".to_owned();
    }
    if report.title.trim().is_empty() {
        report.title = report.event_type.clone();
    }
    Ok(report)
}

/// Alertmanager gives no id, so one is made from the alerts and their states. Those are the same in
/// a retry, in a copy from another node of its cluster, and in a reminder.
fn alertmanager(body: &Value) -> Option<Report> {
    let alerts = body["alerts"].as_array()?;
    let status = first_text([&body["status"]])?;
    let state =
        |alert: &Value| json!([alert["labels"], alert["status"], alert["startsAt"]]).to_string();
    let mut states: Vec<_> = alerts.iter().map(state).collect();
    states.sort();
    let first = &body["alerts"][0];
    let group = body["groupKey"].to_string();
    let name = first_text([
        &body["commonLabels"]["alertname"],
        &first["labels"]["alertname"],
    ]);
    let summary = first_text([
        &body["commonAnnotations"]["summary"],
        &first["annotations"]["summary"],
    ]);
    let mut title = join_title(name, summary);
    if alerts.len() > 1 {
        title += &format!(" (and {} more)", alerts.len() - 1);
    }
    Some(Report {
        id: digest(&format!("{group} {}", states.concat())),
        event_type: status,
        severity: first_text([
            &body["commonLabels"]["severity"],
            &first["labels"]["severity"],
        ])
        .unwrap_or_default(),
        title,
        incident_id: Some(digest(&group)),
        details: json!({
            "alerts": alerts,
            "externalURL": body["externalURL"],
            "truncatedAlerts": body["truncatedAlerts"],
        }),
        skip_reason: None,
    })
}

fn github(headers: &HeaderMap, body: &Value) -> Option<Report> {
    let event = first_text([&header(headers, "x-github-event").into()])?;
    let id = first_text([&header(headers, "x-github-delivery").into()])?;
    let subject = github_subject(&event, body);
    let advisory = &subject["security_advisory"];
    let rule = &subject["rule"];
    let outcome = first_text([
        &subject["conclusion"],
        &subject["state"],
        &subject["status"],
    ]);
    let default_severity = match outcome.as_deref() {
        Some("failure" | "error" | "errored" | "timed_out" | "startup_failure") => "error",
        _ => "info",
    };
    let name = first_text([
        &subject["title"],
        // The `name` of a commit's status is that of its repository.
        &subject["context"],
        &subject["name"],
        &advisory["summary"],
        &rule["description"],
        &subject["message"],
        &subject["environment"],
    ]);
    let repository = first_text([&body["repository"]["full_name"]]);

    // The repository's own settings would fill most of the room.
    let mut details = without_noise(body);
    details
        .as_object_mut()?
        .retain(|key, _| !["repository", "organization", "installation"].contains(&key.as_str()));
    Some(Report {
        id,
        skip_reason: (event == "ping").then_some("it only tests the URL"),
        event_type: match first_text([&body["action"]]) {
            Some(action) => format!("{event}.{action}"),
            None => event,
        },
        severity: first_text([&advisory["severity"], &rule["severity"]])
            .unwrap_or_else(|| default_severity.to_owned()),
        title: join_title(repository, name),
        incident_id: first_text([&subject["number"], &subject["id"]]),
        details,
    })
}

/// The object that an event is about. Others may stand beside it, such as the workflow that is
/// still running beside a deployment that has failed.
fn github_subject<'a>(event: &str, body: &'a Value) -> &'a Value {
    match event {
        "status" => body,
        "page_build" => &body["build"],
        _ if body[event].is_object() && event != "repository" => &body[event],
        _ => GITHUB_SUBJECTS
            .iter()
            .map(|key| &body[key])
            .find(|subject| subject.is_object())
            .unwrap_or(&Value::Null),
    }
}

fn pagerduty(event: &Value) -> Option<Report> {
    let data = &event["data"];
    let event_type = first_text([&event["event_type"]])?;
    Some(Report {
        id: first_text([&event["id"]])?,
        skip_reason: (event_type == "pagey.ping").then_some("it only tests the URL"),
        event_type,
        severity: first_text([&data["priority"]["summary"], &data["urgency"]]).unwrap_or_default(),
        title: first_text([
            &data["title"],
            &data["incident"]["summary"],
            &data["summary"],
        ])
        .unwrap_or_default(),
        incident_id: first_text([&data["incident"]["id"], &data["id"]]),
        details: without_noise(data),
    })
}

fn slack(body: &Value) -> Option<Report> {
    let event = &body["event"];
    let attachment = &event["attachments"][0];
    Some(Report {
        id: first_text([&body["event_id"]])?,
        event_type: first_text([&event["type"]])?,
        title: first_text([
            &event["text"],
            &attachment["title"],
            &attachment["fallback"],
        ])
        .unwrap_or_default(),
        incident_id: first_text([&event["thread_ts"], &event["ts"]]),
        details: without_noise(event),
        skip_reason: (event["hidden"] == true).then_some("it is an edit or a deletion"),
        ..Report::default()
    })
}

fn generic(headers: &HeaderMap, body: &Value) -> Option<Report> {
    let by_body = || digest(&format!("{} {body}", Millis::now().0 / SAME_BODY_SPAN));
    Some(Report {
        id: first_text([&body["id"], &header(headers, "idempotency-key").into()])
            .unwrap_or_else(by_body),
        event_type: first_text([&body["event_type"]]).unwrap_or_else(|| "alert".to_owned()),
        severity: first_text([&body["severity"]]).unwrap_or_default(),
        title: first_text([&body["title"], &body["text"], &body["message"]])?,
        incident_id: first_text([&body["incident_id"]]),
        details: body.clone(),
        skip_reason: None,
    })
}

fn join_title(subject: Option<String>, summary: Option<String>) -> String {
    match (subject, summary) {
        (Some(subject), Some(summary)) => format!("{subject}: {summary}"),
        (Some(only), None) | (None, Some(only)) => only,
        (None, None) => String::new(),
    }
}

/// The first value that is a number or a string that is not blank, as text.
fn first_text<const N: usize>(values: [&Value; N]) -> Option<String> {
    values.into_iter().find_map(|value| match value {
        Value::String(text) if !text.trim().is_empty() => Some(text.trim().to_owned()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    })
}

/// Copies a value without its nulls, internal ids and links into an API.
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
    hex::encode(&Sha256::digest(text)[..12])
}

/// A header's value, or an empty string if it is missing.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_github_events_severity_is_that_of_its_own_subject() {
        let running = json!({ "name": "Release", "status": "in_progress", "conclusion": null });
        let failed = json!({ "name": "Release", "conclusion": "failure" });
        let deployed = |state| json!({ "state": state, "environment": "production" });
        let cases = [
            (
                "deployment_status",
                json!({ "deployment_status": deployed("failure"), "workflow_run": running }),
                ("error", "o/r: production"),
            ),
            (
                "deployment_status",
                json!({ "deployment_status": deployed("success"), "check_run": failed }),
                ("info", "o/r: production"),
            ),
            (
                "status",
                json!({ "name": "o/r", "context": "ci/build", "state": "error" }),
                ("error", "o/r: ci/build"),
            ),
            (
                "page_build",
                json!({ "build": { "status": "errored" } }),
                ("error", "o/r"),
            ),
        ];
        for (event, mut body, expected) in cases {
            body["repository"] = json!({ "full_name": "o/r" });
            let mut headers = HeaderMap::new();
            headers.insert("x-github-event", event.parse().unwrap());
            headers.insert("x-github-delivery", "d1".parse().unwrap());
            let report = github(&headers, &body).unwrap();
            assert_eq!((&*report.severity, &*report.title), expected, "{event}");
        }
    }
}
