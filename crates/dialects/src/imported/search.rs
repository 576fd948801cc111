//! Finds everything in a hook file that looks like a handler.
//!
//! A handler in the wrong place is found too, with the reason why it will not run. Otherwise a
//! misplaced guard would be skipped without anyone noticing.

use serde_json::Value;

use super::tree::{Field, Kind, LineError, Node};
use crate::dialect::Dialect;

const DUPLICATE_KEY: &str = "its key appears twice, and only the last one is used. Merge the two";
const UNEXPECTED_LIST: &str = "`hooks` is a list, which only TalkOps allows. \
    Keep the file in .talkops, or name that dialect";
const MISSPELLED_HOOKS: &str = "the key must be spelled exactly `hooks`";
const OUTSIDE_HOOKS: &str = "its event is outside `hooks`";
const EVENT_WITHOUT_LIST: &str = "its event must hold a list, in [ ]";
const NOT_AN_EVENT: &str = "its key is not an event";
const MISSING_GROUP: &str = r#"it must be in a group, as in {"matcher": …, "hooks": [ … ]}"#;
const UNEXPECTED_GROUP: &str = "this format has no groups; put it right under its event";
const GROUP_WITHOUT_LIST: &str = "its group needs a list under `hooks`";
const TOO_DEEP: &str = "it is nested too deep";

/// Why a handler will not run where it is, or `None` if it is in the right place.
type Misplaced = Option<&'static str>;

/// A handler's node, and where in the file it is.
pub(super) struct Found<'a> {
    pub(super) node: &'a Node,
    pub(super) event: &'a str,
    pub(super) group: Option<&'a Node>,
    pub(super) misplaced: Misplaced,
}

impl Found<'_> {
    /// The value of a key in the handler's group. A handler without a group has such keys itself.
    pub(super) fn group_value(&self, key: &str) -> Value {
        let fields = self.group.unwrap_or(self.node).fields();
        match fields.iter().rfind(|field| field.key == key) {
            Some(field) => field.node.value(),
            None => Value::Null,
        }
    }
}

pub(super) struct Search<'a> {
    /// It changes to the dialect's list style if `hooks` turns out to be a list.
    pub(super) dialect: &'static Dialect,
    pub(super) found: Vec<Found<'a>>,
}

impl<'a> Search<'a> {
    pub(super) fn run(root: &'a Node, dialect: &'static Dialect) -> Result<Self, LineError> {
        let mut search = Self {
            dialect,
            found: Vec::new(),
        };
        for field in root.fields() {
            if field.key == "hooks" {
                search.in_hooks(&field)?;
            } else if field.key.trim().eq_ignore_ascii_case("hooks") {
                search.at_any_depth(field.node, field.key, Some(MISSPELLED_HOOKS));
            } else if search.dialect.event(field.key).is_some() {
                search.at_any_depth(field.node, field.key, Some(OUTSIDE_HOOKS));
            }
        }
        Ok(search)
    }

    fn in_hooks(&mut self, hooks: &Field<'a>) -> Result<(), LineError> {
        let misplaced = if_overridden(hooks);
        match &hooks.node.kind {
            Kind::Table(_) => {
                for event in hooks.node.fields() {
                    if !self.dialect.setting_keys.contains(&event.key) {
                        self.in_event(event.node, event.key, misplaced.or(if_overridden(&event)));
                    }
                }
            }
            Kind::List(_) => match self.dialect.list_style {
                Some(list_style) if !hooks.is_overridden => {
                    self.dialect = list_style;
                    self.at_any_depth(hooks.node, "", None);
                }
                _ => self.at_any_depth(hooks.node, "", misplaced.or(Some(UNEXPECTED_LIST))),
            },
            Kind::Plain(Value::Null) => {}
            Kind::Plain(_) => {
                let message = "`hooks` must hold events, each with a list";
                return Err(LineError::new(hooks.node.line, message));
            }
        }
        Ok(())
    }

    fn in_event(&mut self, node: &'a Node, event: &'a str, misplaced: Misplaced) {
        let Kind::List(entries) = &node.kind else {
            let reason = match self.dialect.event(event) {
                Some(_) => EVENT_WITHOUT_LIST,
                None => NOT_AN_EVENT,
            };
            self.at_any_depth(node, event, misplaced.or(Some(reason)));
            return;
        };
        for entry in entries {
            if entry.has("hooks") {
                self.in_group(entry, event, misplaced);
            } else if looks_like_handler(entry) || matches!(entry.kind, Kind::Plain(_)) {
                self.found.push(Found {
                    node: entry,
                    event,
                    group: None,
                    misplaced: misplaced.or(self.dialect.has_groups.then_some(MISSING_GROUP)),
                });
            }
        }
    }

    fn in_group(&mut self, group: &'a Node, event: &'a str, mut misplaced: Misplaced) {
        if !self.dialect.has_groups {
            misplaced = misplaced.or(Some(UNEXPECTED_GROUP));
        }
        for field in group.fields() {
            if field.key == "hooks"
                && let Kind::List(handlers) = &field.node.kind
            {
                for node in handlers {
                    self.found.push(Found {
                        node,
                        event,
                        group: Some(group),
                        misplaced: misplaced.or(if_overridden(&field)),
                    });
                }
            } else if field.key.eq_ignore_ascii_case("hooks") {
                self.at_any_depth(field.node, event, Some(GROUP_WITHOUT_LIST));
            }
        }
    }

    fn at_any_depth(&mut self, node: &'a Node, event: &'a str, misplaced: Misplaced) {
        match &node.kind {
            Kind::Table(_) if looks_like_handler(node) && !node.has("hooks") => {
                self.found.push(Found {
                    node,
                    event,
                    group: None,
                    misplaced,
                });
            }
            Kind::Table(fields) => {
                for (_, child) in fields {
                    self.at_any_depth(child, event, misplaced.or(Some(TOO_DEEP)));
                }
            }
            Kind::List(children) => {
                for child in children {
                    self.at_any_depth(child, event, misplaced);
                }
            }
            Kind::Plain(_) => {}
        }
    }
}

fn if_overridden(field: &Field) -> Misplaced {
    field.is_overridden.then_some(DUPLICATE_KEY)
}

fn looks_like_handler(node: &Node) -> bool {
    ["command", "type", "url", "prompt", "events"]
        .iter()
        .any(|key| node.has(key))
}
