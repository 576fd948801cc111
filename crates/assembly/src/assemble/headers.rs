//! The HTTP headers that the config gives to an MCP server or a webhook.

use std::collections::BTreeMap;

use lanegate_config::values::Text;

use super::Assembler;

/// A header whose name contains one of these holds a secret.
const SECRET_HEADER_WORDS: [&str; 3] = ["auth", "key", "token"];

impl Assembler<'_> {
    /// Returns the headers of a request, and notes the secrets in them for masking.
    pub(super) fn headers(
        &mut self,
        written: &Option<BTreeMap<String, Text>>,
    ) -> Vec<(String, String)> {
        let mut headers = Vec::new();
        for (name, Text(value)) in written.iter().flatten() {
            let lower_name = name.to_lowercase();
            let is_secret = SECRET_HEADER_WORDS
                .iter()
                .any(|word| lower_name.contains(word));
            // In a value such as `Bearer abc`, the secret is the last word.
            if is_secret && let Some(secret) = value.rsplit(' ').next() {
                self.secrets.push(secret.to_owned());
            }
            headers.push((name.clone(), value.clone()));
        }
        headers
    }
}
