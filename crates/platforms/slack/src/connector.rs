//! Slack's config keys, and how an account is built from them.
