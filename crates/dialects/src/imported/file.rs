//! Finding every handler in a file, in its place or not.

use std::path::Path;

use lanegate_hooks::text_file;
use serde_json::Value;

use super::FileError;
use super::handler::{Definition, Handler, State};
use super::tree::{Kind, Node};
use crate::dialect::Dialect;

const MAX_HANDLERS: usize = 2000;
/// Each handler has a copy of its matcher and of the file's `env`.
const MAX_COPIED_BYTES: usize = 8 << 20;
const STANDS_TWICE: &str = "its key stands twice, and only the later counts. Merge the two";

pub struct HookFile {
    pub dialect: &'static Dialect,
    /// In the order of their lines.
    pub handlers: Vec<Handler>,
    /// It has rules that deny tools, which are no hooks.
    pub(super) has_denials: bool,
}

/// A handler's node, with what stands around it.
struct Found<'a> {
    node: &'a Node,
    event: &'a str,
    group: Option<&'a Node>,
    misplaced: Option<&'static str>,
}

impl HookFile {
    pub fn read(path: &Path, dialect: &'static Dialect) -> Result<Self, FileError> {
        Self::parse(path, &Self::text(path)?, dialect)
    }

    pub(super) fn text(path: &Path) -> Result<String, FileError> {
        let text = text_file::read(path)
            .and_then(|text| text.ok_or_else(|| "there is no such file".to_owned()));
        text.map_err(|fault| FileError(format!("{}: {fault}", path.display())))
    }

    pub(crate) fn parse(
        path: &Path,
        text: &str,
        dialect: &'static Dialect,
    ) -> Result<Self, FileError> {
        let is_toml = path
            .extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("toml"));
        let root = if is_toml {
            Node::from_toml(text)
        } else {
            Node::from_json(text, dialect.allows_comments)
        };
        root.and_then(|root| Self::from_tree(&root, dialect))
            .map_err(|(line, fault)| FileError(format!("{}:{line}: {fault}", path.display())))
    }

    fn from_tree(root: &Node, mut dialect: &'static Dialect) -> Result<Self, (usize, String)> {
        let (whole, mut found) = (root.value(), Vec::new());
        if !whole.is_object() {
            return Err((
                root.line,
                r#"expected an object, as in {"hooks": …}"#.to_owned(),
            ));
        }
        for (key, node, counts) in root.fields() {
            let outdone = (!counts).then_some(STANDS_TWICE);
            match &node.kind {
                Kind::Table(_) if key == "hooks" => {
                    for (event, node, counts) in node
                        .fields()
                        .into_iter()
                        .filter(|(key, ..)| !dialect.settings.contains(key))
                    {
                        under_event(
                            dialect,
                            event,
                            node,
                            outdone.or((!counts).then_some(STANDS_TWICE)),
                            &mut found,
                        );
                    }
                }
                Kind::List(_) if key == "hooks" => {
                    let foreign = "`hooks` is a list, as only TalkOps has it. Keep the file in .talkops, or name that dialect";
                    anywhere(
                        node,
                        "",
                        outdone.or(dialect.list_style.is_none().then_some(foreign)),
                        &mut found,
                    );
                    dialect = dialect.list_style.filter(|_| counts).unwrap_or(dialect);
                }
                Kind::Plain(value) if key == "hooks" && !value.is_null() => {
                    return Err((
                        node.line,
                        "`hooks` must hold events, each with a list".to_owned(),
                    ));
                }
                _ if key.trim().eq_ignore_ascii_case("hooks") => {
                    anywhere(node, key, Some("write the key `hooks` just so"), &mut found)
                }
                _ if dialect.event(key).is_some() => anywhere(
                    node,
                    key,
                    Some("its event stands outside `hooks`"),
                    &mut found,
                ),
                _ => {}
            }
        }
        if let Some(past) = found.get(MAX_HANDLERS) {
            return Err((
                past.node.line,
                format!("a file may hold {MAX_HANDLERS} handlers"),
            ));
        }
        let (shared, mut copied) = (whole["env"].to_string().len(), 0);
        for it in &found {
            copied += shared + it.in_group("matcher").to_string().len();
            if copied > MAX_COPIED_BYTES {
                return Err((
                    it.node.line,
                    "its `env` and matchers are too long for so many handlers".to_owned(),
                ));
            }
        }
        found.sort_by_key(|it| it.node.line);
        let handlers = found
            .into_iter()
            .map(|it| it.into_handler(dialect, &whole))
            .collect();
        Ok(Self {
            dialect,
            handlers,
            has_denials: whole["permissions"]["deny"]
                .as_array()
                .is_some_and(|rules| !rules.is_empty()),
        })
    }
}

impl Found<'_> {
    /// A handler without a group has these keys itself.
    fn in_group(&self, key: &str) -> Value {
        let fields = self.group.unwrap_or(self.node).fields();
        fields
            .iter()
            .rfind(|(its, ..)| *its == key)
            .map(|(_, node, _)| node.value())
            .unwrap_or_default()
    }

    fn into_handler(self, dialect: &'static Dialect, file: &Value) -> Handler {
        let handler = self.node.value();
        let off = (dialect.switched_off)(file, &handler);
        let definition = Definition {
            event: self.event.to_owned(),
            matcher: self.in_group("matcher"),
            sequential: self.in_group("sequential") == true,
            env: file["env"].clone(),
            handler,
        };
        let mut handler = Handler::new(dialect, definition, self.node.line);
        let keys = self
            .group
            .into_iter()
            .flat_map(Node::fields)
            .map(|(key, ..)| key);
        handler.stray_keys = keys
            .filter(|key| !["hooks", "matcher", "sequential"].contains(key))
            .take(10)
            .map(str::to_owned)
            .collect();
        if let Some(reason) = self.misplaced {
            handler.state = State::Ignored(reason.to_owned());
        }
        if let Some(switch) = off {
            handler.state = State::Off(format!("`{switch}` turns it off"));
        }
        handler
    }
}

fn under_event<'a>(
    dialect: &Dialect,
    event: &'a str,
    node: &'a Node,
    misplaced: Option<&'static str>,
    found: &mut Vec<Found<'a>>,
) {
    let Kind::List(entries) = &node.kind else {
        let reason = if dialect.event(event).is_some() {
            "its event must hold a list, in [ ]"
        } else {
            "its key is no event"
        };
        return anywhere(node, event, misplaced.or(Some(reason)), found);
    };
    for entry in entries {
        if !entry.has("hooks") {
            let is_handler = is_handler(entry) || matches!(entry.kind, Kind::Plain(_));
            let reason = dialect
                .has_groups
                .then_some(r#"it must stand in a group, as in {"matcher": …, "hooks": [ … ]}"#);
            found.extend(is_handler.then(|| Found {
                node: entry,
                event,
                group: None,
                misplaced: misplaced.or(reason),
            }));
            continue;
        }
        let misplaced = misplaced.or((!dialect.has_groups)
            .then_some("this format has no groups; put it right under its event"));
        for (key, node, counts) in entry
            .fields()
            .into_iter()
            .filter(|(key, ..)| key.eq_ignore_ascii_case("hooks"))
        {
            let misplaced = misplaced.or((!counts).then_some(STANDS_TWICE));
            match &node.kind {
                Kind::List(nodes) if key == "hooks" => {
                    found.extend(nodes.iter().map(|node| Found {
                        node,
                        event,
                        group: Some(entry),
                        misplaced,
                    }));
                }
                _ => anywhere(
                    node,
                    event,
                    Some("its group needs a list under `hooks`"),
                    found,
                ),
            }
        }
    }
}

fn is_handler(node: &Node) -> bool {
    ["command", "type", "url", "prompt", "events"]
        .iter()
        .any(|key| node.has(key))
}

fn anywhere<'a>(
    node: &'a Node,
    event: &'a str,
    misplaced: Option<&'static str>,
    found: &mut Vec<Found<'a>>,
) {
    match &node.kind {
        Kind::Table(_) if is_handler(node) && !node.has("hooks") => found.push(Found {
            node,
            event,
            group: None,
            misplaced,
        }),
        Kind::Table(fields) => fields.iter().for_each(|(_, node)| {
            anywhere(
                node,
                event,
                misplaced.or(Some("it is nested too deep")),
                found,
            )
        }),
        Kind::List(nodes) => nodes
            .iter()
            .for_each(|node| anywhere(node, event, misplaced, found)),
        Kind::Plain(_) => {}
    }
}
