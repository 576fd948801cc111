//! Finds the message and the codes in an error, wherever its provider has put them.

use serde_json::Value;

/// Enough for any real message, and it bounds the searches in one.
const MAX_CHARS: usize = 4000;

/// What a provider said about a failure.
#[derive(Debug, Default)]
pub struct Report {
    /// The provider's own words.
    pub(super) message: String,
    /// The message and every code, in lower case, for searching.
    pub(super) text: String,
    /// The error's object.
    pub(super) error: Value,
    /// The HTTP status that an error inside a stream stands for.
    pub(super) status: Option<u16>,
}

impl Report {
    pub(super) fn of_body(body: &str) -> Self {
        let Ok(json) = serde_json::from_str::<Value>(body) else {
            return Self::of_error(&body.into());
        };
        // Gemini's compatible endpoint puts its error in a list.
        let json = json.get(0).unwrap_or(&json);
        // Some servers name the status under `error`, and explain beside it.
        if json["error"].is_string() && json["message"].is_string() {
            return Self::of_error(json);
        }
        Self::within(json).unwrap_or_else(|| Self::of_error(json))
    }

    /// Finds an error in an answer or an event, if there is one.
    pub(super) fn within(json: &Value) -> Option<Self> {
        let places = [
            &json["error"],
            &json["response"]["error"],
            &json["choices"][0]["error"],
            &json["x_groq"]["error"],
        ];
        let nested = places.into_iter().find(|error| match error {
            Value::Object(fields) => !fields.is_empty(),
            Value::String(message) => !message.is_empty(),
            _ => false,
        });
        if let Some(error) = nested {
            return Some(Self::of_error(error));
        }
        let is_error = json["type"] == "error" || json["object"] == "error";
        is_error.then(|| Self::of_error(json))
    }

    fn of_error(error: &Value) -> Self {
        let message: String = message_of(error).chars().take(MAX_CHARS).collect();
        let code_pointers = [
            "/code",
            "/type",
            "/status",
            "/param",
            "/metadata/error_type",
            "/details/0/reason",
        ];
        let mut parts = vec![message.as_str()];
        for pointer in code_pointers {
            if let Some(Value::String(code)) = error.pointer(pointer) {
                parts.push(code);
            }
        }
        let text = parts.join(" | ").to_lowercase();
        let status = error["code"].as_u64().and_then(|code| code.try_into().ok());
        Self {
            message,
            text,
            error: error.clone(),
            status: status.filter(|status| (400..600).contains(status)),
        }
    }

    /// Whether the message or a code contains `phrase`, which must be in lower case.
    pub fn has(&self, phrase: &str) -> bool {
        self.text.contains(phrase)
    }

    pub(crate) fn has_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.has(phrase))
    }

    /// Whether it says that this request needs OpenAI's Responses API.
    pub(crate) fn asks_for_responses(&self) -> bool {
        self.has_any(&["v1/responses", "responses api"]) && self.has_any(&["support", "use "])
    }

    /// Whether `name` stands by itself, and not inside a longer name.
    pub fn names(&self, name: &str) -> bool {
        let mut words = self
            .text
            .split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-'));
        words.any(|word| word.eq_ignore_ascii_case(name))
    }

    /// The number that directly follows the first of these phrases to have one.
    pub fn number_after(&self, phrases: &[&str]) -> Option<u64> {
        for phrase in phrases {
            for rest in self.text.split(phrase).skip(1) {
                let digits: String = rest
                    .chars()
                    .take_while(|c| c.is_ascii_digit() || *c == ',')
                    .filter(char::is_ascii_digit)
                    .collect();
                if let Ok(number) = digits.parse() {
                    return Some(number);
                }
            }
        }
        None
    }
}

fn message_of(error: &Value) -> String {
    // Servers built on FastAPI list each invalid field with its value. The values hold the users'
    // words.
    if let Some(problems) = error["detail"]
        .as_array()
        .or(error["message"]["detail"].as_array())
    {
        let problems = problems
            .iter()
            .map(|problem| format!("{} at {}", problem["msg"], problem["loc"]));
        return problems.collect::<Vec<_>>().join("; ");
    }
    let message = [error, &error["message"], &error["detail"], &error["code"]]
        .into_iter()
        .find_map(Value::as_str);
    let message = message.unwrap_or("an error with no message");
    // OpenRouter says only "Provider returned error", and passes on that provider's body.
    match error["metadata"]["raw"].as_str() {
        Some(raw) => format!("{message}: {}", Report::of_body(raw).message),
        None => message.to_owned(),
    }
}
