//! `lanegate doctor`.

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
use serde_json::{Value, json};

use super::hooks::Examined;
use super::report::Report;

const EXAMINE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print an array of findings
    #[arg(long)]
    json: bool,
}

/// Each with the part of the gateway that it is about.
type Findings = Vec<(String, Finding)>;

type ToolsByProfile = BTreeMap<String, Vec<ToolSpec>>;

fn about(part: &str, findings: impl IntoIterator<Item = Finding>) -> Findings {
    findings
        .into_iter()
        .map(|finding| (part.to_owned(), finding))
        .collect()
}

pub(crate) fn doctor(gateway: Extensions, home: &Path, args: &Args) -> Result<Report> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let (of_store, is_running) = runtime
        .block_on(store(home))
        .unwrap_or_else(|fault| (vec![Finding::Fault(fault.to_string())], false));
    let (mut findings, mut secrets) = (about("config", loose_secrets(home)), Secrets::default());
    match assemble(gateway, home) {
        Err(fault) => findings.extend(about("config", [Finding::Fault(fault.to_string())])),
        Ok(mut assembly) => {
            secrets = assembly.settings.secrets.clone();
            findings.extend(about(
                "config",
                [Finding::Fine(format!("read from {}", assembly.origin))],
            ));
            findings.extend(about(
                "config",
                assembly.warnings.drain(..).map(Finding::Warning),
            ));
            findings.extend(runtime.block_on(platforms(&assembly)));
            let of_listener = about("http", listeners(&assembly, is_running));
            let agents = assembly
                .settings
                .all_profiles()
                .map(|profile| (profile.name.to_string(), profile.agent.clone()));
            let agents = Vec::from_iter(agents);
            // The plugins go first, because a turn offers their tools to the model too.
            let (of_hooks, plugin_tools) = hooks(assembly);
            findings.extend(runtime.block_on(examine_agents(&agents, &plugin_tools)));
            findings.extend(of_listener);
            findings.extend(about("hooks", of_hooks));
        }
    }
    findings.extend(about("store", of_store));

    let faults = findings
        .iter()
        .filter(|(_, finding)| finding.is_fault())
        .count();
    let rows = findings.iter().map(|(part, it)| {
        [
            it.state().to_owned(),
            part.clone(),
            secrets.redact(it.text()).into_owned(),
        ]
    });
    if args.json {
        let objects =
            rows.map(|[state, part, text]| json!({ "state": state, "part": part, "text": text }));
        return Ok(Report::json(Value::from_iter(objects)).failing_if(faults > 0));
    }
    let (mut report, width) = (
        Report::default(),
        findings
            .iter()
            .map(|(part, _)| part.len())
            .max()
            .unwrap_or(0),
    );
    rows.for_each(|[state, part, text]| {
        report.push(format!(
            "{state:8} {part:width$}  {}",
            text.replace('\n', "\n    ")
        ))
    });
    report.push(if faults == 0 {
        "No faults found.".to_owned()
    } else {
        format!("Faults found: {faults}")
    });
    Ok(report.failing_if(faults > 0))
}

async fn platforms(assembly: &Assembly) -> Findings {
    if assembly.adapters.is_empty() {
        return about(
            "platform",
            [Finding::Fault(
                "none is configured; `lanegate init` sets one up".to_owned(),
            )],
        );
    }
    let chats = assembly
        .adapters
        .iter()
        .filter(|adapter| adapter.account().platform().as_str() != HTTP_PLATFORM);
    let examined = chats.map(async |adapter| {
        let account = adapter.account();
        let mut findings = examine(&**adapter).await;
        if assembly.built.get(&account).is_some_and(|built| built.needs_listener) {
            let path = webhook_path(&account);
            findings.push(Finding::Fine(format!("its webhook is at {path} on the listener")));
        }
        if assembly.settings.policy(&account).admins.is_empty() {
            let words = "it has no admin, so nobody can /pause or approve for others. Put the id from /whoami into `admins`";
            findings.push(Finding::Warning(words.to_owned()));
        }
        about(&account.to_string(), findings)
    });
    join_all(examined).await.concat()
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

pub(crate) fn webhook_path(account: &Account) -> String {
    let platform = account.platform();
    if account.is_default() {
        format!("/platforms/{platform}")
    } else {
        format!("/platforms/{platform}/{}", account.name())
    }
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
        about(
            &part,
            agent
                .examine(plugin_tools.get(profile).cloned().unwrap_or_default())
                .await,
        )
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
                 or the token can be read on the way"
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

fn bind_failure(address: SocketAddr, key: &str, is_running: bool) -> Option<Finding> {
    let error = TcpListener::bind(address).err()?;
    if is_running && error.kind() == std::io::ErrorKind::AddrInUse {
        return None;
    }
    Some(Finding::Fault(format!(
        "cannot listen on {address}: {error}. Free it, or change {key}"
    )))
}

fn hooks(assembly: Assembly) -> (Vec<Finding>, ToolsByProfile) {
    let examined = match Examined::new(assembly) {
        Ok(examined) => examined,
        Err(fault) => {
            return (
                vec![Finding::Fault(fault.to_string())],
                ToolsByProfile::new(),
            );
        }
    };
    let faults = examined.faults();
    let fine = faults.is_empty().then(|| {
        Finding::Fine(format!(
            "plugins and hook files that load: {}",
            examined.count()
        ))
    });
    let warnings = examined.warnings().into_iter().map(Finding::Warning);
    let findings = fine
        .into_iter()
        .chain(warnings)
        .chain(faults.into_iter().map(Finding::Fault))
        .collect();
    (findings, examined.tools)
}

/// Also says whether a gateway is running on it.
async fn store(home: &Path) -> Result<(Vec<Finding>, bool)> {
    if !home.is_dir() {
        return Ok((
            vec![Finding::Fine(format!(
                "the first run makes {}",
                home.display()
            ))],
            false,
        ));
    }
    let storage = Storage::of_home(home)?;
    storage.verify()?;
    let store = storage.open()?;
    store.probe().await?;
    let (depths, is_running) = (store.depths().await?, super::is_served(&store, home).await?);
    let mut findings = vec![Finding::Fine(match storage.is_shared() {
        true => format!(
            "{storage} takes writes. Nodes: {}",
            store.nodes().await?.len()
        ),
        false => "every page is sound, and it takes writes".to_owned(),
    })];
    if depths.sends_failed > 0 {
        let words = format!(
            "sends that have failed: {}. `lanegate outbox` shows why, and retries them",
            depths.sends_failed
        );
        findings.push(Finding::Warning(words));
    }
    if !is_running && depths.queued + depths.sends_pending > 0 {
        let words = format!(
            "messages and sends that wait for `lanegate run`: {}",
            depths.queued + depths.sends_pending
        );
        findings.push(Finding::Fine(words));
    }
    Ok((findings, is_running))
}

#[cfg(unix)]
fn loose_secrets(home: &Path) -> Option<Finding> {
    let path = home.join(ENV_FILE);
    let is_loose = std::os::unix::fs::MetadataExt::mode(&path.metadata().ok()?) & 0o007 != 0;
    is_loose.then(|| {
        Finding::Warning(format!(
            "others can read {0}. Run: chmod 600 {0}",
            path.display()
        ))
    })
}

#[cfg(not(unix))]
fn loose_secrets(_: &Path) -> Option<Finding> {
    None
}
