//! An MCP server's tools, through rmcp. It is started when a turn first needs it, and again after its death.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use lanegate_core::host::TurnHost;
use lanegate_core::{BoxError, Finding, ToolSpec};
use lanegate_process::{Launch, Server};
use lanegate_util::{causes, excerpt};
use rmcp::ServiceExt;
use rmcp::model::{CallToolRequestParams, Tool};
use rmcp::service::{RoleClient, RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Value, json};
use tokio::sync::{Mutex, oneshot};
use tokio::time::{Instant, timeout};

use crate::mcp_changes::Watched;

const START_DEADLINE: Duration = Duration::from_secs(30);
/// A server that has failed to start is tried again in the background, so that it costs no other turn that deadline.
const RETRY_GAP: Duration = Duration::from_secs(10);
/// How long a server over HTTP is taken to be there, and how long it then has to show it.
const TRUSTED_FOR: Duration = Duration::from_secs(2);
const CHECK_DEADLINE: Duration = Duration::from_secs(3);

pub enum McpTransport {
    Stdio(Launch),
    Http {
        url: String,
        headers: Vec<(String, String)>,
    },
}

/// Which of a server's tools need an approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum McpAsk {
    Always,
    #[default]
    UnlessReadOnly,
    Never,
}

pub struct McpServer {
    name: String,
    transport: McpTransport,
    ask: McpAsk,
    /// `None` offers all.
    only: Option<Vec<String>>,
    timeout: Duration,
    state: Mutex<State>,
    /// How often it has announced other tools.
    changes: Arc<AtomicU64>,
}

#[derive(Default)]
struct State {
    connection: Option<Arc<Connection>>,
    failed: Option<String>,
    /// `None` while an attempt is under way.
    retry_due: Option<Instant>,
    /// When it must next show that it is there. A process needs no such check, unless it has let a call time out.
    check_due: Option<Instant>,
    /// The count of announced changes when its tools were last listed.
    changes_seen: u64,
}

struct Connection {
    service: RunningService<RoleClient, ()>,
    tools: parking_lot::Mutex<Vec<Tool>>,
    process: Option<Server>,
}

impl McpServer {
    pub fn new(
        name: &str,
        transport: McpTransport,
        ask: McpAsk,
        only: Option<Vec<String>>,
        timeout: Duration,
    ) -> Self {
        Self {
            name: name.to_owned(),
            transport,
            ask,
            only,
            timeout,
            state: Mutex::default(),
            changes: Arc::default(),
        }
    }

    pub(crate) async fn examine(&self) -> (Finding, Vec<(ToolSpec, String)>) {
        let name = &self.name;
        match self.connect().await {
            Ok(connection) => {
                let count = connection.tools.lock().len();
                (
                    Finding::Fine(format!("the MCP server `{name}` has {count} tools")),
                    self.specs(&connection),
                )
            }
            Err(cause) => {
                let problem =
                    format!("the MCP server `{name}` is not running: {cause}. Check [mcp.{name}]");
                (Finding::Fault(problem), Vec::new())
            }
        }
    }

    /// Each with its name on the server. A server that is down has none, and the turn goes on.
    pub(crate) async fn tools(self: &Arc<Self>, host: &dyn TurnHost) -> Vec<(ToolSpec, String)> {
        match self.connection(host).await {
            Ok(connection) => self.specs(&connection),
            Err(_) => Vec::new(),
        }
    }

    pub(crate) fn changes(&self) -> u64 {
        self.changes.load(Ordering::Relaxed)
    }

    fn specs(&self, connection: &Connection) -> Vec<(ToolSpec, String)> {
        let is_wanted = |tool: &&Tool| {
            self.only
                .as_ref()
                .is_none_or(|only| only.iter().any(|name| *name == tool.name))
        };
        let tools = connection.tools.lock();
        tools
            .iter()
            .filter(is_wanted)
            .map(|tool| (self.spec(tool), tool.name.to_string()))
            .collect()
    }

    fn spec(&self, tool: &Tool) -> ToolSpec {
        let name = format!("mcp__{}__{}", self.name, tool.name)
            .replace(|c| !ToolSpec::is_name_char(c), "_");
        let is_read_only = tool
            .annotations
            .as_ref()
            .and_then(|hints| hints.read_only_hint)
            == Some(true);
        let needs_approval =
            self.ask == McpAsk::Always || (self.ask == McpAsk::UnlessReadOnly && !is_read_only);
        ToolSpec {
            name: name.chars().take(ToolSpec::MAX_NAME).collect(),
            description: tool.description.as_deref().unwrap_or_default().to_owned(),
            parameters: Value::Object((*tool.input_schema).clone()),
            needs_approval,
            is_read_only: is_read_only && !needs_approval,
        }
    }

    /// It is never sent twice, since a server that has died may have done it.
    pub(crate) async fn call(
        self: &Arc<Self>,
        host: &dyn TurnHost,
        tool: &str,
        args: &Value,
    ) -> Result<String, String> {
        let (server, connection) = (&self.name, self.connection(host).await?);
        let request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(args.as_object().cloned().unwrap_or_default());
        let result = match timeout(self.timeout, connection.service.call_tool(request)).await {
            Ok(Ok(result)) => json!(result),
            Ok(Err(ServiceError::McpError(error))) => return Err(error.message.into_owned()),
            Ok(Err(_)) => {
                connection.service.cancellation_token().cancel();
                return Err(format!(
                    "The MCP server `{server}` has died or cannot be reached. The call may have taken effect."
                ));
            }
            Err(_) => {
                self.state.lock().await.check_due = Some(Instant::now());
                return Err(format!(
                    "The MCP server `{server}` gave no answer in {:?}. The call may have taken effect.",
                    self.timeout
                ));
            }
        };
        read_result(&result)
    }

    async fn connection(self: &Arc<Self>, host: &dyn TurnHost) -> Result<Arc<Connection>, String> {
        let (server, mut state) = (&self.name, self.state.lock().await);
        let mut is_silent = false;
        let changes = self.changes();
        let is_check_due = state.check_due.is_some_and(|due| due <= Instant::now());
        if let Some(connection) = &state.connection
            && (changes != state.changes_seen || is_check_due)
        {
            // Some servers answer a session from before their restart with an error that matches no request.
            let deadline = if is_check_due {
                CHECK_DEADLINE
            } else {
                START_DEADLINE
            };
            match timeout(deadline, connection.service.list_all_tools()).await {
                Ok(Ok(tools)) => *connection.tools.lock() = tools,
                _ => is_silent = true,
            }
            state.changes_seen = changes;
            state.check_due = self.next_check();
        }
        let is_dead = |it: &mut Arc<Connection>| {
            is_silent || it.service.is_closed() || it.service.is_transport_closed()
        };
        if let Some(dead) = state.connection.take_if(is_dead) {
            let death = format!(
                "the MCP server `{server}` has died{}",
                dead.process
                    .as_ref()
                    .map(Server::last_words)
                    .unwrap_or_default()
            );
            tracing::warn!("{death}");
            host.step("mcp", &death)("started again", "");
        }
        if let Some(connection) = &state.connection {
            return Ok(connection.clone());
        }
        let end = host.step("mcp", server);
        if state.failed.is_none() {
            self.take_up(&mut state, self.connect().await);
        } else if state
            .retry_due
            .take_if(|due| *due <= Instant::now())
            .is_some()
        {
            let (tell, told) = oneshot::channel();
            let this = self.clone();
            tokio::spawn(async move {
                let connection = this.connect().await;
                this.take_up(&mut *this.state.lock().await, connection);
                tell.send(())
            });
            drop(state);
            let _ = timeout(CHECK_DEADLINE, told).await;
            state = self.state.lock().await;
        }
        let failure = state
            .failed
            .as_ref()
            .map(|cause| format!("{server}: {cause}"));
        end(
            if failure.is_some() { "down" } else { "started" },
            &failure.unwrap_or_default(),
        );
        state
            .connection
            .clone()
            .ok_or_else(|| format!("The MCP server `{server}` is not running."))
    }

    fn take_up(&self, state: &mut State, attempt: Result<Connection, String>) {
        let server = &self.name;
        *state = match attempt {
            Ok(connection) => {
                let names = Vec::from_iter(
                    connection
                        .tools
                        .lock()
                        .iter()
                        .map(|tool| tool.name.to_string()),
                );
                for unknown in self
                    .only
                    .iter()
                    .flatten()
                    .filter(|name| !names.contains(name))
                {
                    tracing::warn!(
                        "the MCP server `{server}` has no tool `{unknown}`. It has: {}",
                        names.join(", ")
                    );
                }
                State {
                    connection: Some(Arc::new(connection)),
                    check_due: self.next_check(),
                    ..State::default()
                }
            }
            Err(cause) => {
                tracing::warn!("the MCP server `{server}` is not running: {cause}");
                State {
                    failed: Some(cause),
                    retry_due: Some(Instant::now() + RETRY_GAP),
                    ..State::default()
                }
            }
        };
    }

    fn next_check(&self) -> Option<Instant> {
        matches!(self.transport, McpTransport::Http { .. }).then(|| Instant::now() + TRUSTED_FOR)
    }

    async fn connect(&self) -> Result<Connection, String> {
        let mut process = None;
        let start = async {
            let service = match &self.transport {
                McpTransport::Stdio(launch) => {
                    let (server, stdin, stdout) = launch.serve()?;
                    process = Some(server);
                    ().serve(Watched::new(
                        AsyncRwTransport::new_client(stdout, stdin),
                        &self.changes,
                    ))
                    .await?
                }
                McpTransport::Http { url, headers } => {
                    let header =
                        |(name, value): &(String, String)| Ok((name.parse()?, value.parse()?));
                    let headers = headers
                        .iter()
                        .map(header)
                        .collect::<Result<HashMap<_, _>, BoxError>>()?;
                    let client = tokio::task::spawn_blocking(|| {
                        reqwest::Client::builder()
                            .redirect(reqwest::redirect::Policy::none())
                            .build()
                    })
                    .await??;
                    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                        .custom_headers(headers);
                    ().serve(Watched::new(
                        StreamableHttpClientTransport::with_client(client, config),
                        &self.changes,
                    ))
                    .await?
                }
            };
            Ok::<_, BoxError>((service.list_all_tools().await?, service))
        };
        match timeout(START_DEADLINE, start)
            .await
            .unwrap_or_else(|_| Err(format!("no answer in {START_DEADLINE:?}").into()))
        {
            Ok((tools, service)) => Ok(Connection {
                service,
                tools: tools.into(),
                process,
            }),
            Err(error) => {
                // A URL may hold a key, and rmcp names its own types.
                let cause = causes(&*error)
                    .split(' ')
                    .filter(|word| !word.contains("://") && !word.contains("::"))
                    .collect::<Vec<_>>()
                    .join(" ");
                Err(excerpt(&cause, 300)
                    + &process.as_ref().map(Server::last_words).unwrap_or_default())
            }
        }
    }
}

/// What the model is told of a call's result.
fn read_result(result: &Value) -> Result<String, String> {
    let mut texts = Vec::from_iter(
        result["content"]
            .as_array()
            .into_iter()
            .flatten()
            .map(part_as_text),
    );
    let data = &result["structuredContent"];
    // The protocol suggests repeating the data as text, but many servers give only a summary there.
    let is_repeated = texts
        .iter()
        .any(|text| serde_json::from_str::<Value>(text).is_ok_and(|json| json == *data));
    let data = Some(data).filter(|data| !data.is_null() && !is_repeated);
    if result["isError"] == true {
        texts.extend(data.map(Value::to_string));
        return Err(texts.join("\n"));
    }
    let told = match data {
        Some(data) if texts.is_empty() => json!({ "result": data }),
        Some(data) => json!({ "result": texts.join("\n"), "structuredContent": data }),
        None => json!({ "result": texts.join("\n") }),
    };
    Ok(told.to_string())
}

fn part_as_text(part: &Value) -> String {
    match [&part["text"], &part["resource"]["text"], &part["uri"]]
        .into_iter()
        .find_map(Value::as_str)
    {
        Some(text) => text.to_owned(),
        None => format!(
            "[{} content, which cannot be shown]",
            part["type"].as_str().unwrap_or("other")
        ),
    }
}
