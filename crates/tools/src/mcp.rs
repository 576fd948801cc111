//! An MCP server's tools, through rmcp. It is started when a turn first needs it, and again after
//! its death.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use lanegate_core::host::TurnHost;
use lanegate_core::{BoxError, Finding, ToolSpec};
use lanegate_process::{Launch, Server};
use lanegate_util::{causes, excerpt, has_too_many_values};
use rmcp::model::{CallToolRequestParams, Tool};
use rmcp::service::{RoleClient, RunningService, ServiceError, serve_client};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::mcp_changes::Watched;

const START_DEADLINE: Duration = Duration::from_secs(30);
/// How long to wait before a server that failed to start is tried again. That happens in the
/// background, so that no other turn waits for `START_DEADLINE`.
const RETRY_GAP: Duration = Duration::from_secs(10);
/// How long a server over HTTP is assumed to be up after it last answered a check.
const TRUSTED_FOR: Duration = Duration::from_secs(2);
/// How long a server has to answer a check.
const CHECK_DEADLINE: Duration = Duration::from_secs(3);
/// Over HTTP, rmcp parses a message before its values could be counted. So this is low enough for a
/// message that has nothing but small values.
const MAX_HTTP_MESSAGE_BYTES: usize = 4 << 20;

/// How an MCP server is reached.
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

/// One configured MCP server, and the connection to it.
pub struct McpServer {
    name: String,
    transport: McpTransport,
    ask: McpAsk,
    /// The names of the tools to offer. With `None`, all are offered.
    only: Option<Vec<String>>,
    timeout: Duration,
    state: Mutex<State>,
    /// How often the server has announced that its tools have changed.
    changes: Arc<AtomicU64>,
}

#[derive(Default)]
struct State {
    connection: Option<Arc<Connection>>,
    /// Why the last attempt to start the server failed.
    failed: Option<String>,
    /// When to try again after a failure. It is `None` while an attempt is under way.
    retry_due: Option<Instant>,
    /// When to check that the server is still up. A child process is checked only after a call has
    /// timed out.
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

    /// Starts the server for `lanegate doctor`, and returns a finding and the server's tools.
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

    /// Lists the tools, each with its name on the server. A server that is down has none, and the
    /// turn goes on.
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
            parameters: Arc::new(Value::Object((*tool.input_schema).clone())),
            needs_approval,
            is_read_only: is_read_only && !needs_approval,
        }
    }

    /// Calls a tool. The call is never repeated, since a server that has died may already have run
    /// it.
    pub(crate) async fn call(
        self: &Arc<Self>,
        host: &dyn TurnHost,
        tool: &str,
        args: &Value,
    ) -> Result<String, String> {
        let server = &self.name;
        let connection = self.connection(host).await?;
        let request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(args.as_object().cloned().unwrap_or_default());
        let result = match timeout(self.timeout, connection.service.call_tool(request)).await {
            Ok(Ok(result)) => json!(result),
            Ok(Err(ServiceError::McpError(error))) => return Err(error.message.into_owned()),
            Ok(Err(error)) => {
                connection.service.cancellation_token().cancel();
                let fault = connection.describe_fault(&error);
                return Err(format!(
                    "The MCP server `{server}` {fault}. The call may have taken effect."
                ));
            }
            Err(_) => {
                self.state.lock().await.check_due = Some(Instant::now());
                return Err(format!(
                    "The MCP server `{server}` timed out after {} s. The call may have \
                     taken effect.",
                    self.timeout.as_secs_f32()
                ));
            }
        };
        read_result(&result)
    }

    /// Returns a working connection, and starts the server if there is none.
    async fn connection(self: &Arc<Self>, host: &dyn TurnHost) -> Result<Arc<Connection>, String> {
        let server = &self.name;
        let mut state = self.state.lock().await;
        let is_responsive = self.refresh_tools(&mut state).await;
        let is_dead = |connection: &mut Arc<Connection>| !is_responsive || connection.is_closed();
        if let Some(dead) = state.connection.take_if(is_dead) {
            let last_words = last_words(dead.process.as_ref());
            let death = format!("the MCP server `{server}` has died{last_words}");
            tracing::warn!("{death}");
            host.step("mcp", &death)("started again", "");
        }
        if let Some(connection) = &state.connection {
            return Ok(connection.clone());
        }

        let end_step = host.step("mcp", server);
        if state.failed.is_none() {
            self.record_attempt(&mut state, self.connect().await);
        } else if state.retry_due.is_some_and(|due| due <= Instant::now()) {
            state.retry_due = None;
            drop(state);
            self.retry_in_background().await;
            state = self.state.lock().await;
        }
        match &state.failed {
            Some(cause) => end_step("down", &format!("{server}: {cause}")),
            None => end_step("started", ""),
        }
        state
            .connection
            .clone()
            .ok_or_else(|| format!("The MCP server `{server}` is not running."))
    }

    /// Lists the tools again if they have changed or a check is due. Returns false if the server
    /// did not answer.
    async fn refresh_tools(&self, state: &mut State) -> bool {
        let Some(connection) = state.connection.clone() else {
            return true;
        };
        let changes = self.changes();
        let is_check_due = state.check_due.is_some_and(|due| due <= Instant::now());
        if changes == state.changes_seen && !is_check_due {
            return true;
        }
        // Some servers answer a session from before their restart with an error that matches no
        // request, so only a deadline ends the wait.
        let deadline = if is_check_due {
            CHECK_DEADLINE
        } else {
            START_DEADLINE
        };
        let listed = timeout(deadline, connection.service.list_all_tools()).await;
        state.changes_seen = changes;
        state.check_due = self.next_check();
        let Ok(Ok(tools)) = listed else {
            return false;
        };
        *connection.tools.lock() = tools;
        true
    }

    /// Tries to start the server on a task of its own, and waits a short time for that.
    async fn retry_in_background(self: &Arc<Self>) {
        let server = self.clone();
        let retry = tokio::spawn(async move {
            let attempt = server.connect().await;
            server.record_attempt(&mut *server.state.lock().await, attempt);
        });
        let _ = timeout(CHECK_DEADLINE, retry).await;
    }

    fn record_attempt(&self, state: &mut State, attempt: Result<Connection, String>) {
        let server = &self.name;
        *state = match attempt {
            Ok(connection) => {
                self.warn_of_unknown_tools(&connection);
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

    /// Warns of each tool that the config lists and the server does not have.
    fn warn_of_unknown_tools(&self, connection: &Connection) {
        let Some(wanted) = &self.only else { return };
        let tools = connection.tools.lock();
        let names: Vec<_> = tools.iter().map(|tool| tool.name.to_string()).collect();
        for name in wanted {
            if !names.contains(name) {
                tracing::warn!(
                    "the MCP server `{}` has no tool `{name}`. It has: {}",
                    self.name,
                    names.join(", ")
                );
            }
        }
    }

    fn next_check(&self) -> Option<Instant> {
        matches!(self.transport, McpTransport::Http { .. }).then(|| Instant::now() + TRUSTED_FOR)
    }

    /// Starts or reaches the server, and lists its tools.
    async fn connect(&self) -> Result<Connection, String> {
        let mut process = None;
        let start = async {
            let service = match &self.transport {
                McpTransport::Stdio(launch) => {
                    let (server, stdin, stdout) = launch.serve()?;
                    process = Some(server);
                    // `stdout` has a limit of its own.
                    let transport = AsyncRwTransport::new_client(stdout, stdin)
                        .with_max_line_length(usize::MAX);
                    serve_client((), Watched::new(transport, &self.changes)).await?
                }
                McpTransport::Http { url, headers } => {
                    let transport = http_transport(url, headers).await?;
                    serve_client((), Watched::new(transport, &self.changes)).await?
                }
            };
            Ok::<_, BoxError>((service.list_all_tools().await?, service))
        };
        let cause = match timeout(START_DEADLINE, start).await {
            Ok(Ok((tools, service))) => {
                return Ok(Connection {
                    service,
                    tools: tools.into(),
                    process,
                });
            }
            Ok(Err(error)) => plain_cause(&error),
            Err(_) => format!("timed out after {} s", START_DEADLINE.as_secs()),
        };
        Err(cause + &last_words(process.as_ref()))
    }
}

impl Connection {
    fn is_closed(&self) -> bool {
        self.service.is_closed() || self.service.is_transport_closed()
    }

    /// Says why a request got no answer, in words that follow the server's name.
    fn describe_fault(&self, error: &ServiceError) -> String {
        if let Some(excess) = self.process.as_ref().and_then(Server::excess) {
            return format!("has sent {excess}, which is too much");
        }
        // rmcp reports a body that is too large only in words, and just ends a stream at such an
        // event.
        let cause = causes(error);
        let limit = MAX_HTTP_MESSAGE_BYTES >> 20;
        if cause.contains("exceeded the maximum size") {
            return format!("has sent a message of over {limit} MiB, which is too much");
        }
        if self.process.is_none() && matches!(error, ServiceError::TransportClosed) {
            return format!("has broken off its answer, or sent a message of over {limit} MiB");
        }
        "has died or cannot be reached".to_owned()
    }
}

async fn http_transport(
    url: &str,
    headers: &[(String, String)],
) -> Result<StreamableHttpClientTransport<reqwest::Client>, BoxError> {
    let mut parsed = HashMap::new();
    for (name, value) in headers {
        parsed.insert(name.parse()?, value.parse()?);
    }
    // Building a client reads the system's certificates, which blocks.
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let client = tokio::task::spawn_blocking(|| builder.build()).await??;
    let config = StreamableHttpClientTransportConfig::with_uri(url)
        .custom_headers(parsed)
        .max_json_response_size(MAX_HTTP_MESSAGE_BYTES)
        .max_sse_event_size(MAX_HTTP_MESSAGE_BYTES);
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

/// An error's text without URLs, which may hold a key, and without the names of rmcp's types.
fn plain_cause(error: &BoxError) -> String {
    let text = causes(&**error);
    let words: Vec<_> = text
        .split(' ')
        .filter(|word| !word.contains("://") && !word.contains("::"))
        .collect();
    excerpt(&words.join(" "), 300)
}

fn last_words(process: Option<&Server>) -> String {
    process.map(Server::last_words).unwrap_or_default()
}

/// What the model is told of a call's result.
fn read_result(result: &Value) -> Result<String, String> {
    let mut texts: Vec<_> = match result["content"].as_array() {
        Some(parts) => parts.iter().map(part_as_text).collect(),
        None => Vec::new(),
    };
    let data = &result["structuredContent"];
    // The protocol suggests repeating the data as text, but many servers give only a summary there.
    let repeats_data = |text: &String| {
        !has_too_many_values(text.as_bytes())
            && serde_json::from_str::<Value>(text).is_ok_and(|json| json == *data)
    };
    let has_new_data = !data.is_null() && !texts.iter().any(repeats_data);
    if result["isError"] == true {
        if has_new_data {
            texts.push(data.to_string());
        }
        return Err(texts.join("\n"));
    }
    let for_model = if !has_new_data {
        json!({ "result": texts.join("\n") })
    } else if texts.is_empty() {
        json!({ "result": data })
    } else {
        json!({ "result": texts.join("\n"), "structuredContent": data })
    };
    Ok(for_model.to_string())
}

fn part_as_text(part: &Value) -> String {
    let places = [&part["text"], &part["resource"]["text"], &part["uri"]];
    match places.into_iter().find_map(Value::as_str) {
        Some(text) => text.to_owned(),
        None => format!(
            "[{} content, which cannot be shown]",
            part["type"].as_str().unwrap_or("other")
        ),
    }
}
