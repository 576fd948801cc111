//! A plugin's questions to the model, and the check of an answer against its schema.

use std::sync::Arc;

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use lanegate_core::host::Caller;
use lanegate_core::{
    AgentError, AgentErrorKind, ContextError, Entry, ModelAnswer, ModelRequest, Role,
};
use lanegate_pipeline::{Ledger, Services};
use lanegate_util::excerpt;
use serde_json::Value;
use tokio::time::timeout;

use super::Result;

const MAX_MISTAKE_CHARS: usize = 500;

pub(super) async fn ask(
    services: &Arc<Services>,
    caller: &Caller,
    request: ModelRequest,
) -> Result<ModelAnswer> {
    let profile = services.settings.profile(&caller.profile);
    let ledger = Ledger::of_plugin(services, &caller.profile, caller.inbox_id);
    let ask = |request| services.settings.ask_model(profile, request, &ledger);
    let answer = async {
        match request.schema.clone() {
            Some(schema) => ask_for_json(request, &schema, ask).await,
            None => Ok(ask(request).await?),
        }
    };
    timeout(profile.turn_timeout, answer).await.map_err(|_| {
        AgentError::new(AgentErrorKind::TimedOut, "the model did not answer in time")
    })?
}

/// Asks once more, naming the mistake, if the answer does not fit the schema.
async fn ask_for_json<F>(
    mut request: ModelRequest,
    schema: &Value,
    ask: impl Fn(ModelRequest) -> F,
) -> Result<ModelAnswer>
where
    F: Future<Output = std::result::Result<ModelAnswer, AgentError>>,
{
    let checker = Checker::new(schema)?;
    // Not every server holds its model to a schema.
    let own = request.system.take().unwrap_or_default();
    let rule = format!("Answer with JSON that fits this schema, and nothing else: {schema}");
    request.system = Some(format!("{own}\n\n{rule}"));

    let mut first = ask(request.clone()).await?;
    let mistake = match checker.json_in(&first.text) {
        Ok(json) => {
            first.text = json;
            return Ok(first);
        }
        Err(mistake) => mistake,
    };
    let correction = format!("That does not fit the schema: {mistake}. Answer again.");
    let prompt = std::mem::replace(&mut request.prompt, correction);
    request.history.push(Entry::new(Role::User, prompt));
    request
        .history
        .push(Entry::new(Role::Assistant, first.text));

    let mut second = ask(request).await?;
    second.usage += first.usage;
    second.text = checker.json_in(&second.text).map_err(|mistake| {
        let detail = format!("the model's answer does not fit the schema: {mistake}");
        AgentError::new(AgentErrorKind::Other, detail)
    })?;
    Ok(second)
}

struct Checker {
    schemas: Schemas,
    index: SchemaIndex,
}

impl Checker {
    fn new(schema: &Value) -> Result<Self> {
        let invalid = |error| ContextError::Invalid(format!("the schema is not valid: {error:#}"));
        let mut schemas = Schemas::new();
        let mut compiler = Compiler::new();
        // By default a `$ref` could read any file.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let name = "urn:schema";
        compiler
            .add_resource(name, schema.clone())
            .map_err(invalid)?;
        let index = compiler.compile(name, &mut schemas).map_err(invalid)?;
        Ok(Self { schemas, index })
    }

    /// The JSON in an answer, or else what is wrong with it. Models like to put JSON in a code block.
    fn json_in(&self, answer: &str) -> std::result::Result<String, String> {
        let in_block = answer.split("```").nth(1).unwrap_or(answer);
        let value: Value = serde_json::from_str(answer)
            .or_else(|_| serde_json::from_str(in_block.trim_start_matches("json")))
            .map_err(|error| format!("it is not JSON ({error})"))?;
        match self.schemas.validate(&value, self.index) {
            Ok(()) => Ok(value.to_string()),
            Err(error) => Err(excerpt(&error.to_string(), MAX_MISTAKE_CHARS)),
        }
    }
}
