//! `lanegate doctor`: tries every part of the gateway for real, and reports what it finds.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::{Assembly, assemble};
use lanegate_assembly::error::Result;
use lanegate_config::ENV_FILE;
use lanegate_config::storage::Storage;
use lanegate_core::{Account, Adapter, Agent, Finding, HTTP_PLATFORM, ToolSpec};
use lanegate_util::Secrets;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::hooks::Inventory;
use crate::report::Report;

const EXAMINE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print a JSON array of findings
    #[arg(long)]
    json: bool,
}

/// Findings, each with the name of the part of the gateway that it is about.
type Findings = Vec<(String, Finding)>;

type ToolsByProfile = BTreeMap<String, Vec<ToolSpec>>;

fn about(part: &str, findings: impl IntoIterator<Item = Finding>) -> Findings {
    findings
        .into_iter()
        .map(|finding| (part.to_owned(), finding))
        .collect()
}

pub(crate) fn doctor(extensions: Extensions, home: &Path, args: &Args) -> Result<Report> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let mut is_running = false;
    let store_findings = match runtime.block_on(store(home)) {
        Ok(examined) => {
            is_running = examined.is_running;
            examined.findings
        }
        Err(fault) => vec![Finding::Fault(fault.to_string())],
    };
    let mut findings = about("config", readable_secrets(home));
    let mut secrets = Secrets::default();
    match assemble(extensions, home) {
        Ok(assembly) => {
            secrets = assembly.settings.secrets.clone();
            findings.extend(examine_assembly(&runtime, assembly, is_running));
        }
        Err(fault) => findings.extend(about("config", [Finding::Fault(fault.to_string())])),
    }
    findings.extend(about("store", store_findings));
    Ok(report(&findings, &secrets, args.json))
}

fn report(findings: &Findings, secrets: &Secrets, as_json: bool) -> Report {
    let faults = findings
        .iter()
        .filter(|(_, finding)| finding.is_fault())
        .count();
    if as_json {
        let mut objects = Vec::new();
        for (part, finding) in findings {
            let text = secrets.redact(finding.text());
            objects.push(json!({ "state": finding.state(), "part": part, "text": text }));
        }
        return Report::json(objects).failing_if(faults > 0);
    }
    // This is not a table, because a finding may have several lines.
    let width = findings
        .iter()
        .map(|(part, _)| part.len())
        .max()
        .unwrap_or(0);
    let mut report = Report::default();
    for (part, finding) in findings {
        let text = secrets.redact(finding.text()).replace('\n', "\n    ");
        report.push(format!("{:8} {part:width$}  {text}", finding.state()));
    }
    report.with_fault_count(faults)
}

fn examine_assembly(runtime: &Runtime, mut assembly: Assembly, is_running: bool) -> Findings {
    let mut config = vec![Finding::Fine(format!("read from {}", assembly.origin))];
    // The warnings are taken out, so that they are not repeated with those of the hooks.
    config.extend(assembly.warnings.drain(..).map(Finding::Warning));
    let mut findings = about("config", config);
    findings.extend(runtime.block_on(platforms(&assembly)));
    findings.extend(runtime.block_on(transcribers(&assembly)));

    let listener_findings = listeners(&assembly, is_running);
    let agents: Vec<_> = assembly
        .settings
        .all_profiles()
        .map(|profile| (profile.name.to_string(), profile.agent.clone()))
        .collect();
    // The plugins are loaded first, because a turn offers their tools to the model too.
    let (hook_findings, plugin_tools) = hooks(assembly);
    findings.extend(runtime.block_on(examine_agents(&agents, &plugin_tools)));
    findings.extend(about("http", listener_findings));
    findings.extend(about("hooks", hook_findings));
    findings
}

async fn platforms(assembly: &Assembly) -> Findings {
    if assembly.adapters.is_empty() {
        let text = "none is configured; `lanegate init` sets one up";
        return about("platform", [Finding::Fault(text.to_owned())]);
    }
    let checks = assembly
        .adapters
        .iter()
        .filter(|adapter| adapter.account().platform().as_str() != HTTP_PLATFORM)
        .map(|adapter| examine_account(assembly, &**adapter));
    join_all(checks).await.concat()
}

async fn examine_account(assembly: &Assembly, adapter: &dyn Adapter) -> Findings {
    let account = adapter.account();
    let mut findings = examine(adapter).await;
    if has_webhook(assembly, &account) {
        let path = webhook_path(&account);
        findings.push(Finding::Fine(format!(
            "its webhook is at {path} on the listener"
        )));
    }
    if assembly.settings.policy(&account).admins.is_empty() {
        let text = "it has no admin, so nobody can /pause or approve for others. \
                    Put the id from /whoami into `admins`";
        findings.push(Finding::Warning(text.to_owned()));
    }
    about(&account.to_string(), findings)
}

/// Runs an adapter's own checks.
pub(crate) async fn examine(adapter: &dyn Adapter) -> Vec<Finding> {
    let findings = tokio::time::timeout(EXAMINE_TIMEOUT, adapter.examine()).await;
    findings.unwrap_or_else(|_| {
        let seconds = EXAMINE_TIMEOUT.as_secs();
        vec![Finding::Fault(format!(
            "its checks timed out after {seconds} s"
        ))]
    })
}

pub(crate) fn has_webhook(assembly: &Assembly, account: &Account) -> bool {
    let built = assembly.built.get(account);
    built.is_some_and(|built| built.needs_listener)
}

pub(crate) fn webhook_path(account: &Account) -> String {
    let platform = account.platform();
    if account.is_default() {
        format!("/platforms/{platform}")
    } else {
        format!("/platforms/{platform}/{}", account.name())
    }
}

async fn transcribers(assembly: &Assembly) -> Findings {
    let settings = &assembly.settings;
    let examined = settings.all_profiles().map(async |profile| {
        let Some(transcriber) = &profile.transcriber else {
            return Findings::new();
        };
        let part = if settings.profiles.is_empty() {
            "transcription".to_owned()
        } else {
            format!("transcription {}", profile.name)
        };
        about(&part, [transcriber.examine().await])
    });
    join_all(examined).await.concat()
}

async fn examine_agents(
    agents: &[(String, Arc<dyn Agent>)],
    plugin_tools: &ToolsByProfile,
) -> Findings {
    let examined = agents.iter().map(async |(profile, agent)| {
        let part = if agents.len() == 1 {
            "agent".to_owned()
        } else {
            format!("agent {profile}")
        };
        let tools = plugin_tools.get(profile).cloned().unwrap_or_default();
        about(&part, agent.examine(tools).await)
    });
    join_all(examined).await.concat()
}

fn listeners(assembly: &Assembly, is_running: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(http) = &assembly.endpoints.http {
        let address = http.listen;
        let usable = if address.ip().is_loopback() {
            Finding::Fine(format!(
                "the dashboard is at http://{address}/ while the gateway runs"
            ))
        } else {
            Finding::Warning(format!(
                "{address} speaks plain HTTP beyond this machine. Put a proxy with TLS in front, \
                 or others on the network can read the token"
            ))
        };
        findings.push(bind_failure(address, "http.listen", is_running).unwrap_or(usable));
    }
    if let Some(address) = assembly.endpoints.public_listen {
        let usable = Finding::Fine(format!(
            "http://{address} takes webhooks and alerts while the gateway runs. \
             Platforms need a proxy with TLS in front of it"
        ));
        findings.push(bind_failure(address, "http.public_listen", is_running).unwrap_or(usable));
    }
    findings
}

/// A fault if the address cannot be used. A gateway that is running may be using it already.
fn bind_failure(address: SocketAddr, key: &str, is_running: bool) -> Option<Finding> {
    let error = TcpListener::bind(address).err()?;
    if is_running && error.kind() == std::io::ErrorKind::AddrInUse {
        return None;
    }
    Some(Finding::Fault(format!(
        "cannot listen on {address}: {error}. Free it, or change {key}"
    )))
}

/// Also returns the tools that plugins add.
fn hooks(assembly: Assembly) -> (Vec<Finding>, ToolsByProfile) {
    let inventory = match Inventory::load(assembly) {
        Ok(inventory) => inventory,
        Err(fault) => {
            return (
                vec![Finding::Fault(fault.to_string())],
                ToolsByProfile::new(),
            );
        }
    };
    let faults = inventory.faults();
    let mut findings = Vec::new();
    if faults.is_empty() {
        let count = inventory.plugin_count();
        findings.push(Finding::Fine(format!(
            "plugins and hook files that load: {count}"
        )));
    }
    findings.extend(inventory.warnings().into_iter().map(Finding::Warning));
    findings.extend(faults.into_iter().map(Finding::Fault));
    (findings, inventory.tools)
}

struct ExaminedStore {
    findings: Vec<Finding>,
    /// Whether a gateway is running on the store.
    is_running: bool,
}

async fn store(home: &Path) -> Result<ExaminedStore> {
    if !home.is_dir() {
        let text = format!("the first run creates {}", home.display());
        return Ok(ExaminedStore {
            findings: vec![Finding::Fine(text)],
            is_running: false,
        });
    }
    let storage = Storage::of_home(home)?;
    storage.verify()?;
    let store = storage.open()?;
    store.probe().await?;
    let depths = store.depths().await?;
    let is_running = crate::is_gateway_running(&store, home).await?;

    let health = if storage.is_shared() {
        format!(
            "{storage} takes writes. Nodes: {}",
            store.nodes().await?.len()
        )
    } else {
        "the database is intact, and it takes writes".to_owned()
    };
    let mut findings = vec![Finding::Fine(health)];
    if depths.sends_failed > 0 {
        findings.push(Finding::Warning(format!(
            "sends that have failed: {}. `lanegate outbox` shows why, and retries them",
            depths.sends_failed
        )));
    }
    let waiting = depths.queued + depths.sends_pending;
    if !is_running && waiting > 0 {
        findings.push(Finding::Fine(format!(
            "messages and sends that wait for `lanegate run`: {waiting}"
        )));
    }
    Ok(ExaminedStore {
        findings,
        is_running,
    })
}

/// A warning if every user of the machine has access to `.env`.
#[cfg(unix)]
fn readable_secrets(home: &Path) -> Option<Finding> {
    use std::os::unix::fs::MetadataExt;

    let path = home.join(ENV_FILE);
    if path.metadata().ok()?.mode() & 0o007 == 0 {
        return None;
    }
    let path = path.display();
    Some(Finding::Warning(format!(
        "others can read {path}. Run: chmod 600 {path}"
    )))
}

#[cfg(not(unix))]
fn readable_secrets(_: &Path) -> Option<Finding> {
    None
}
