//! A plugin's own request to a model, and its answer.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Context, ContextError, Entry, Usage};

/// A request to a model, outside any conversation. [`Context::ask_model_with`] has an example.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ModelRequest {
    /// What the model is to answer.
    pub prompt: String,
    /// The system prompt. The profile's own is not used.
    pub system: Option<String>,
    /// Earlier messages, oldest first.
    pub history: Vec<Entry>,
    /// One of the profile's fallback models, or another model of its provider. By default it is
    /// the profile's model, with its fallbacks.
    pub model: Option<String>,
    /// A JSON Schema. An answer that does not fit it is an error.
    pub schema: Option<Value>,
    /// The most tokens for the answer, in place of `agent.max_tokens`.
    pub max_tokens: Option<u32>,
    /// It is left out if the model refuses it.
    pub temperature: Option<f64>,
}

impl ModelRequest {
    /// A request that has only a prompt.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self {
            prompt: prompt.into(),
            ..Self::default()
        }
    }

    /// Sets the [system prompt](Self::system).
    #[must_use]
    pub fn with_system(mut self, system: impl Into<String>) -> Self {
        self.system = Some(system.into());
        self
    }

    /// Sets the [model](Self::model).
    #[must_use]
    pub fn with_model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// Sets the [schema](Self::schema) of the answer.
    #[must_use]
    pub fn with_schema(mut self, schema: Value) -> Self {
        self.schema = Some(schema);
        self
    }
}

/// The answer to a [`ModelRequest`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ModelAnswer {
    /// Its text. If the request has a schema, this is JSON that fits it, and nothing else.
    pub text: String,
    /// The model that answered.
    pub model: String,
    /// That model's provider, such as `openai`. It is empty for an agent of your own.
    pub provider: String,
    /// The tokens of every request that was needed.
    pub usage: Usage,
    #[doc(hidden)]
    pub ending: crate::Ending,
}

impl ModelAnswer {
    /// Reads the text as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.text)
    }
}

impl Context {
    /// Asks the profile's model one question, outside any conversation.
    pub async fn ask_model(&self, prompt: &str) -> Result<String, ContextError> {
        Ok(self.ask_model_with(ModelRequest::new(prompt)).await?.text)
    }

    /// Like [`ask_model`](Self::ask_model), with a system prompt, another model, or a schema for
    /// the answer.
    ///
    /// ```
    /// # use lanegate_core::{Context, HookResult, ModelRequest};
    /// # use serde_json::{Value, json};
    /// async fn is_spam(ctx: &Context, text: &str) -> HookResult<bool> {
    ///     let schema = json!({
    ///         "type": "object",
    ///         "properties": { "spam": { "type": "boolean" } },
    ///         "required": ["spam"],
    ///     });
    ///     let request = ModelRequest::new(text)
    ///         .with_system("Say whether this message is spam.")
    ///         .with_schema(schema);
    ///     let verdict: Value = ctx.ask_model_with(request).await?.json()?;
    ///     Ok(verdict["spam"] == true)
    /// }
    /// ```
    pub async fn ask_model_with(&self, request: ModelRequest) -> Result<ModelAnswer, ContextError> {
        self.host()?.ask_model(&self.caller, request).await
    }
}
