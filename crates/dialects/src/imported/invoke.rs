//! Runs one handler for one event: as a command, an HTTP request, or a question to the model.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{BoxError, Context, HookResult};
use lanegate_hooks::command::{self, MAX_OUTPUT_BYTES};
use lanegate_hooks::{Conversation, Effect, Moment, Untrusted};
use lanegate_util::{causes, excerpt};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::handler::Runner;
use super::site::expand;
use super::{Installed, State, Trust};
use crate::dialect::tools::ToolView;
use crate::dialect::{Event, Facts, HookOutput};

/// The limit for each reason, notice and piece of context from a hook.
const MAX_TEXT_CHARS: usize = 10_000;
/// The limit for a text that replaces a tool's result.
const MAX_TOOL_OUTPUT_CHARS: usize = 100_000;
/// The largest file whose content a hook is shown.
const MAX_CONTENT_BYTES: u64 = 20 << 20;
const ANSWER_FORMAT: &str =
    r#"Answer with JSON alone: {"ok": true}, or {"ok": false, "reason": "why not"}."#;

static CLIENT: OnceCell<reqwest::Client> = OnceCell::const_new();

#[derive(Clone)]
pub(super) struct Invocation {
    pub(super) installed: Arc<Installed>,
    pub(super) event: &'static Event,
    pub(super) conversation: Arc<Conversation>,
    pub(super) moment: Arc<Moment>,
    pub(super) tool: ToolView,
    /// The path of the transcript file.
    pub(super) transcript: String,
}

/// What a command or a request returned.
#[derive(Default)]
struct RawOutput {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Invocation {
    /// The registry enforces the deadline by dropping this future, which kills the program.
    pub(super) async fn run(self, context: Context) -> HookResult<Effect> {
        let handler = &self.installed.handler;
        if let State::Unsupported(reason) | State::Ignored(reason) = &handler.state {
            return Err(reason.as_str().into());
        }
        let content = self.prepare().await?;
        let facts = self.facts(&content);
        let input = (handler.dialect.stdin)(&facts).to_string();

        let raw = match &handler.runner {
            Runner::Prompt(prompt) => return ask_model(&context, prompt, &input).await,
            Runner::Http(url) => RawOutput {
                stdout: self.post(url, input).await?,
                ..RawOutput::default()
            },
            _ => self.run_command(&facts, input).await?,
        };
        let output = HookOutput {
            event: self.event.name,
            point: self.moment.point,
            fail_closed: self.installed.is_fail_closed(),
            code: raw.code,
            stdout: raw.stdout.trim_start_matches('\u{feff}').trim(),
            stderr: raw.stderr.trim(),
        };

        if output.code == 2
            && handler.is_on("asyncRewake")
            && let Some(source) = &self.conversation.wakes
        {
            context
                .inject_message(source, &self.wake_message(&output), None)
                .await?;
            return Ok(Effect::default());
        }
        let mut effect = (handler.dialect.reply)(&output)?;
        limit_texts(&mut effect);
        Ok(effect)
    }

    /// Does the work that blocks on the disk: checks that the scripts are still trusted, and
    /// creates the plugin's data folder. Returns the content of the tool's file, if the event
    /// includes it.
    async fn prepare(&self) -> HookResult<String> {
        let installed = self.installed.clone();
        let file_to_show = match self.tool.input["file_path"].as_str() {
            Some(path) if self.event.shows_content => Some(path.to_owned()),
            _ => None,
        };
        let prepare = move || -> HookResult<String> {
            let trust = installed.trust_with(&installed.scripts.fingerprints());
            if trust != Trust::Given {
                return Err(Untrusted(trust.to_string()).into());
            }
            let site = &installed.site;
            if site.needs_data_folder() {
                std::fs::create_dir_all(site.data_folder())?;
            }
            let content =
                file_to_show.and_then(|path| read_within(&site.project, Path::new(&path)));
            Ok(content.unwrap_or_default())
        };
        tokio::task::spawn_blocking(prepare).await?
    }

    fn facts<'a>(&'a self, content: &'a str) -> Facts<'a> {
        let site = &self.installed.site;
        let server = self
            .tool
            .mcp()
            .and_then(|(server, _)| site.servers.get(server));
        Facts {
            event: self.event.name,
            moment: &self.moment,
            cause: self.installed.handler.dialect.cause_name(self.moment.cause),
            conversation: &self.conversation,
            tool: &self.tool,
            project: &site.project,
            transcript: &self.transcript,
            content,
            server: server.unwrap_or(&Value::Null),
        }
    }

    async fn run_command(&self, facts: &Facts<'_>, mut input: String) -> HookResult<RawOutput> {
        let Installed { handler, site, .. } = &*self.installed;
        let Some(launch) = site.launch(handler, site.variables(handler, Some(facts))) else {
            return Err("it has nothing to run".into());
        };
        // A script's `read` needs a final line break. Only TalkOps's list style sends none.
        if !handler.dialect.only_observes {
            input.push('\n');
        }
        let finished = command::run(&launch, &input).await?;
        if finished.exit_code() == 0 && !finished.stdout.is_whole() && !self.event.is_observer {
            return Err(command::too_much_output());
        }
        Ok(RawOutput {
            code: finished.exit_code(),
            stdout: finished.stdout.text(),
            stderr: finished.stderr.text(),
        })
    }

    /// Posts `input` to `url`, and returns the body of the response.
    async fn post(&self, url: &str, input: String) -> HookResult<String> {
        let mut request = client()
            .await?
            .post(url)
            .header("content-type", "application/json");
        if let Some(headers) = self.installed.handler.definition.handler["headers"].as_object() {
            for (name, template) in headers {
                let template = template.as_str().unwrap_or_default();
                let value = expand(template, |name| Some(self.header_variable(name)));
                request = request.header(name, value);
            }
        }
        // The URL can contain a secret.
        let without_url = |error: reqwest::Error| causes(&error.without_url());
        let mut response = request.body(input).send().await.map_err(without_url)?;
        if !response.status().is_success() {
            return Err(format!("it answered with HTTP {}", response.status().as_u16()).into());
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(without_url)? {
            body.extend(chunk);
            if body.len() > MAX_OUTPUT_BYTES {
                return Err(command::too_much_output());
            }
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    /// The value of a variable in a header, which is empty unless `allowedEnvVars` lists it. That
    /// list may name secrets, because the owner trusted it together with the handler.
    fn header_variable(&self, name: &str) -> String {
        let Installed { handler, site, .. } = &*self.installed;
        let allowed = handler.definition.handler["allowedEnvVars"].as_array();
        if !allowed.is_some_and(|names| names.iter().any(|listed| listed == name)) {
            return String::new();
        }
        let value = site.env.get(name).or(site.withheld.get(name));
        value.cloned().unwrap_or_default()
    }

    /// The message with which an `asyncRewake` hook gives the agent another turn.
    fn wake_message(&self, output: &HookOutput) -> String {
        let heading = self.installed.handler.definition.handler["rewakeMessage"]
            .as_str()
            .unwrap_or("A hook in the background reports:");
        let report = if output.stderr.is_empty() {
            output.stdout
        } else {
            output.stderr
        };
        format!("{heading}\n{}", truncated(report, MAX_TEXT_CHARS))
    }
}

/// The client that all HTTP handlers share.
async fn client() -> Result<&'static reqwest::Client, BoxError> {
    let build = || {
        reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(Duration::from_secs(4))
            .build()
    };
    // Building a client reads the system's certificates from the disk.
    CLIENT
        .get_or_try_init(|| async { Ok(tokio::task::spawn_blocking(build).await??) })
        .await
}

async fn ask_model(context: &Context, prompt: &str, input: &str) -> HookResult<Effect> {
    let prompt = if prompt.contains("$ARGUMENTS") {
        prompt.replace("$ARGUMENTS", input)
    } else {
        format!("{prompt}\n\n{input}")
    };
    let answer = context
        .ask_model(&format!("{prompt}\n\n{ANSWER_FORMAT}"))
        .await?;
    // Models often put a code fence around the JSON.
    let json = answer
        .trim_start_matches(|c| c != '{')
        .trim_end_matches(|c| c != '}');
    let verdict: Value = serde_json::from_str(json).unwrap_or_default();
    match verdict["ok"].as_bool() {
        Some(true) => Ok(Effect::default()),
        Some(false) => {
            let reason = verdict["reason"].as_str().unwrap_or_default();
            Ok(Effect::blocking(truncated(reason, MAX_TEXT_CHARS)))
        }
        None => Err(format!("the model gave no verdict: {}", excerpt(&answer, 120)).into()),
    }
}

/// Reads a file only if it is inside `project`, so that a hook sees no more than the tool could.
fn read_within(project: &Path, path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    if !path.starts_with(project) {
        return None;
    }
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > MAX_CONTENT_BYTES {
        return None;
    }
    std::fs::read_to_string(path).ok()
}

fn limit_texts(effect: &mut Effect) {
    for text in effect.context.iter_mut().chain(&mut effect.notices) {
        *text = truncated(text, MAX_TEXT_CHARS);
    }
    let reasons = [&mut effect.block, &mut effect.ask, &mut effect.halt];
    for reason in reasons.into_iter().flatten() {
        *reason = truncated(reason, MAX_TEXT_CHARS);
    }
    if let Some(output) = &mut effect.output {
        *output = truncated(output, MAX_TOOL_OUTPUT_CHARS);
    }
}

fn truncated(text: &str, max_chars: usize) -> String {
    text.chars().take(max_chars).collect()
}
