//! Running one handler for one event.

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
use super::{Installed, State, Trust, scripts};
use crate::dialect::tools::Shown;
use crate::dialect::{Ended, Event, Facts, Variable};

const MAX_TEXT_CHARS: usize = 10_000;
const MAX_CONTENT_BYTES: u64 = 20 << 20;
const PROMPT_FORM: &str =
    r#"Answer with JSON alone: {"ok": true}, or {"ok": false, "reason": "why not"}."#;

static CLIENT: OnceCell<reqwest::Client> = OnceCell::const_new();

#[derive(Clone)]
pub(super) struct Invocation {
    pub(super) installed: Arc<Installed>,
    pub(super) event: &'static Event,
    pub(super) conversation: Arc<Conversation>,
    pub(super) moment: Arc<Moment>,
    pub(super) tool: Shown,
    pub(super) transcript: String,
}

impl Invocation {
    /// The registry has the deadline, and dropping this ends the program.
    pub(super) async fn run(self, context: Context) -> HookResult<Effect> {
        let Self {
            installed,
            event,
            conversation,
            moment,
            tool,
            transcript,
        } = &self;
        let (handler, site) = (&installed.handler, &installed.site);
        if let State::Unsupported(reason) | State::Ignored(reason) = &handler.state {
            return Err(reason.as_str().into());
        }
        let content = self.prepare().await?;
        let server = tool
            .mcp()
            .and_then(|(server, _)| site.servers.get(server))
            .unwrap_or(&Value::Null);
        let (cause, project) = (handler.dialect.word(moment.cause), &site.project);
        let facts = Facts {
            event: event.name,
            moment,
            cause,
            conversation,
            tool,
            project,
            transcript,
            content: &content,
            server,
        };
        let input = (handler.dialect.stdin)(&facts).to_string();

        let (code, stdout, stderr) = match (
            &handler.runner,
            site.launch(handler, site.variables(handler, Some(&facts))),
        ) {
            (Runner::Prompt(prompt), _) => return ask_model(&context, prompt, &input).await,
            (Runner::Http(url), _) => (0, self.post(url, input).await?, String::new()),
            (_, Some(launch)) => {
                // `read` in a script needs the line break, which TalkOps's list leaves out.
                let input = if handler.dialect.only_observes {
                    input
                } else {
                    input + "\n"
                };
                let finished = command::run(&launch, &input).await?;
                if finished.exit_code() == 0 && !finished.stdout.is_whole() && !event.is_observer {
                    return Err(command::too_much_output());
                }
                (
                    finished.exit_code(),
                    finished.stdout.text(),
                    finished.stderr.text(),
                )
            }
            _ => return Err("it has nothing to run".into()),
        };
        let (stdout, stderr) = (stdout.trim_start_matches('\u{feff}').trim(), stderr.trim());
        if let Some(source) = conversation
            .wakes
            .as_ref()
            .filter(|_| code == 2 && handler.is_on("asyncRewake"))
        {
            let lead = handler.definition.handler["rewakeMessage"]
                .as_str()
                .unwrap_or("A hook in the background reports:");
            let text = format!(
                "{lead}\n{}",
                cut(if stderr.is_empty() { stdout } else { stderr })
            );
            context.inject_message(source, &text, None).await?;
            return Ok(Effect::default());
        }
        let ended = Ended {
            event: event.name,
            point: moment.point,
            fail_closed: installed.is_fail_closed(),
            code,
            stdout,
            stderr,
        };
        let mut effect = (handler.dialect.reply)(&ended)?;
        let texts = effect
            .context
            .iter_mut()
            .chain(&mut effect.notices)
            .chain(&mut effect.block)
            .chain(&mut effect.ask);
        texts
            .chain(&mut effect.halt)
            .for_each(|text| *text = cut(text));
        effect.output = effect
            .output
            .map(|output| output.chars().take(10 * MAX_TEXT_CHARS).collect());
        Ok(effect)
    }

    /// All that touches the disk: the check of its scripts, its folder for data, and the content that it is shown.
    async fn prepare(&self) -> HookResult<String> {
        let (installed, shown) = (
            self.installed.clone(),
            self.tool.input["file_path"].as_str().map(str::to_owned),
        );
        let shown = shown.filter(|_| self.event.shows_content);
        let prepare = move || -> HookResult<String> {
            let site = &installed.site;
            match installed.trust_with(&scripts::marks(&installed.scripts.found)) {
                Trust::Given => {}
                lacking => return Err(Untrusted(lacking.to_string()).into()),
            }
            if site.plugin_root().is_some()
                && site
                    .dialect
                    .variables
                    .iter()
                    .any(|(_, it)| *it == Variable::PluginData)
            {
                std::fs::create_dir_all(site.data_folder())?;
            }
            Ok(shown
                .and_then(|path| content_within(&site.project, Path::new(&path)))
                .unwrap_or_default())
        };
        tokio::task::spawn_blocking(prepare).await?
    }

    async fn post(&self, url: &str, input: String) -> HookResult<String> {
        let (handler, site) = (
            &self.installed.handler.definition.handler,
            &self.installed.site,
        );
        let build = || {
            reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .pool_idle_timeout(Duration::from_secs(4))
                .build()
        };
        let client = CLIENT
            .get_or_try_init(|| async {
                Ok::<_, BoxError>(tokio::task::spawn_blocking(build).await??)
            })
            .await?;
        // The owner has trusted this very list, so it may name secrets.
        let allowed = |name: &str| {
            let is_listed = handler["allowedEnvVars"]
                .as_array()
                .is_some_and(|names| names.iter().any(|it| it == name));
            Some(
                site.env
                    .get(name)
                    .or(site.withheld.get(name))
                    .filter(|_| is_listed)
                    .cloned()
                    .unwrap_or_default(),
            )
        };
        let headers = handler["headers"].as_object().into_iter().flatten();
        let request = headers.fold(
            client.post(url).header("content-type", "application/json"),
            |request, (name, value)| {
                request.header(name, expand(value.as_str().unwrap_or_default(), allowed))
            },
        );
        let without_url = |error: reqwest::Error| causes(&error.without_url());
        let (mut response, mut body) = (
            request.body(input).send().await.map_err(without_url)?,
            Vec::new(),
        );
        if !response.status().is_success() {
            return Err(format!("it answered with HTTP {}", response.status().as_u16()).into());
        }
        while let Some(chunk) = response.chunk().await.map_err(without_url)? {
            body.extend(chunk);
            if body.len() > MAX_OUTPUT_BYTES {
                return Err(command::too_much_output());
            }
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }
}

async fn ask_model(context: &Context, prompt: &str, input: &str) -> HookResult<Effect> {
    let prompt = if prompt.contains("$ARGUMENTS") {
        prompt.replace("$ARGUMENTS", input)
    } else {
        format!("{prompt}\n\n{input}")
    };
    let answer = context
        .ask_model(&format!("{prompt}\n\n{PROMPT_FORM}"))
        .await?;
    // Models like to put a fence round it.
    let object: Value = serde_json::from_str(
        answer
            .trim_start_matches(|c| c != '{')
            .trim_end_matches(|c| c != '}'),
    )
    .unwrap_or_default();
    match object["ok"].as_bool() {
        Some(true) => Ok(Effect::default()),
        Some(false) => Ok(Effect::blocking(cut(object["reason"]
            .as_str()
            .unwrap_or_default()))),
        None => Err(format!("the model gave no verdict: {}", excerpt(&answer, 120)).into()),
    }
}

/// Only what the tool itself could read.
fn content_within(project: &Path, path: &Path) -> Option<String> {
    let path = path
        .canonicalize()
        .ok()
        .filter(|path| path.starts_with(project))?;
    path.metadata()
        .ok()
        .filter(|about| about.is_file() && about.len() <= MAX_CONTENT_BYTES)?;
    std::fs::read_to_string(path).ok()
}

fn cut(text: &str) -> String {
    text.chars().take(MAX_TEXT_CHARS).collect()
}
