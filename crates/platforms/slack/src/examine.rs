//! The checks of `lanegate doctor`, which open no socket.

use lanegate_core::Finding;

use crate::api::Api;

/// Without these scopes, messages are not received or not answered.
const ESSENTIAL: &[&str] = &["app_mentions:read", "chat:write", "im:history"];
/// Without these, some features do not work.
const USEFUL: &[&str] = &[
    "channels:history",
    "channels:read",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "groups:read",
    "im:read",
    "mpim:history",
    "mpim:read",
    "reactions:read",
    "reactions:write",
    "usergroups:read",
    "users:read",
];

pub(crate) async fn examine(api: &Api) -> Vec<Finding> {
    let mut findings = Vec::new();
    match api.test_auth().await {
        Ok((me, scopes)) => {
            let user = me["user"].as_str().unwrap_or_default();
            let team = me["team"].as_str().unwrap_or_default();
            findings.push(Finding::Fine(format!("signed in as {user} in {team}")));
            findings.extend(check_scopes(scopes.as_deref()));
        }
        Err(failure) if failure.is_unavailable() => {
            let advice = "Check the network, HTTPS_PROXY and any api_url";
            return vec![Finding::Fault(format!("{failure}. {advice}"))];
        }
        Err(failure) => findings.push(Finding::Fault(failure.to_string())),
    }
    findings.push(match api.socket_url().await {
        Ok(_) => Finding::Fine("the app token opens Socket Mode".to_owned()),
        Err(failure) => Finding::Fault(failure.to_string()),
    });
    findings
}

/// `granted` lists the bot's scopes, with commas between them.
fn check_scopes(granted: Option<&str>) -> Vec<Finding> {
    let Some(granted) = granted else {
        let warning = "Slack did not list the app's scopes. Compare them with the manifest";
        return vec![Finding::Warning(warning.to_owned())];
    };
    let mut findings = Vec::new();
    if let Some(problem) = describe_missing(ESSENTIAL, granted) {
        findings.push(Finding::Fault(problem));
    }
    if let Some(problem) = describe_missing(USEFUL, granted) {
        findings.push(Finding::Warning(problem));
    }
    if findings.is_empty() {
        findings.push(Finding::Fine("it has every scope".to_owned()));
    }
    findings
}

fn describe_missing(wanted: &[&str], granted: &str) -> Option<String> {
    let granted: Vec<&str> = granted.split(',').map(str::trim).collect();
    let mut missing = wanted.to_vec();
    missing.retain(|scope| !granted.contains(scope));
    if missing.is_empty() {
        return None;
    }
    Some(format!(
        "the app lacks the scopes {}. Add them under OAuth & Permissions, and reinstall the app",
        missing.join(", ")
    ))
}
