//! Mutations of each sender's webhook body.

use lanegate_core::ChatType;

use super::*;

const BODIES: [(Sender, &str); 5] = [
    (
        Sender::Alertmanager,
        r#"{"status": "firing", "groupKey": "g", "commonAnnotations": {"summary": "Disk full"},
            "alerts": [{"status": "firing", "labels": {"alertname": "Disk", "severity": "page"}}]}"#,
    ),
    (
        Sender::GitHub,
        r#"{"action": "completed", "repository": {"full_name": "a/b", "url": "u"},
            "workflow_run": {"id": 1, "name": "CI", "conclusion": "failure"}}"#,
    ),
    (
        Sender::PagerDuty,
        r#"{"event": {"id": "e", "event_type": "incident.triggered",
                      "data": {"id": "i", "title": "Down", "priority": {"summary": "P1"}}}}"#,
    ),
    (
        Sender::Slack,
        r#"{"event_id": "e", "event": {"type": "message", "ts": "1.2", "attachments": [{"title": "Down"}]}}"#,
    ),
    (
        Sender::Generic,
        r#"{"id": "1", "title": "Down", "severity": "high", "incident_id": 7}"#,
    ),
];

#[test]
fn a_fuzzed_body_is_refused_or_gives_an_alert_within_the_limits() {
    let mut headers = HeaderMap::new();
    headers.insert("x-github-event", "workflow_run".parse().unwrap());
    headers.insert("x-github-delivery", "d".parse().unwrap());
    for (sender, sample) in BODIES {
        let source = Source {
            name: "ops".to_owned(),
            sender,
            secret: String::new(),
            chat: SessionSource::new(Platform::TELEGRAM, ChatType::Group, "-1"),
            events: None,
            prompt: String::new(),
        };
        let read = |text: &str| match source.receive(&headers, &serde_json::from_str(text).ok()?) {
            Ok(Received::Alert(message)) => Some(message),
            _ => None,
        };
        assert!(read(sample).is_some(), "{sender}");

        lanegate_test_support::fuzz(&[sample], |text| {
            let Some(message) = read(text) else { return };
            assert!(message.message_id().chars().count() <= 2 * MAX_WORD_CHARS);
            assert!(message.text().chars().count() <= MAX_DETAIL_CHARS + 2000);
        });
    }
}
