//! A handler where it runs, with its trust.

use std::sync::Arc;

use lanegate_hooks::{ImportedHandler, LastReported};

use super::scripts::{self, Marks, Scripts};
use super::trust::Grant;
use super::{Handler, HookFile, Site, State, Trust, TrustFile};

pub struct Installed {
    pub handler: Handler,
    pub site: Arc<Site>,
    /// It was trusted, and its file no longer has it. Until the owner has seen that, a guard counts as failing.
    pub is_gone: bool,
    pub(super) registered: ImportedHandler,
    pub(super) scripts: Scripts,
    pub(super) as_loaded: Grant,
    /// The scripts that it was trusted with, or why it is not.
    pub(crate) granted: Result<Marks, Trust>,
}

/// An imported file in one profile.
pub(super) struct Entry {
    pub(super) site: Arc<Site>,
    pub(super) profile: Arc<str>,
    /// The end of its path, enough to tell it from the others.
    pub(super) label: String,
    /// Shared, so that the owner hears once of a file, and not of each handler.
    pub(super) reported: LastReported,
}

impl Entry {
    pub(super) fn install(&self, file: HookFile, trust: &TrustFile) -> Vec<Installed> {
        let site = &self.site;
        let grants = Vec::from_iter(
            trust
                .trusted
                .iter()
                .filter(|it| it.file == site.path && it.dialect == site.dialect.name),
        );
        let written = Vec::from_iter(
            file.handlers
                .iter()
                .filter(|it| it.state == State::Active)
                .map(|it| it.definition.masked()),
        );
        let mut stale = Vec::from_iter(
            grants
                .iter()
                .map(|grant| &grant.definition)
                .filter(|it| !written.contains(it)),
        );
        stale.dedup();

        let install = |handler: Handler, is_gone: bool| {
            let (definition, scripts) = (handler.definition.masked(), Scripts::of(site, &handler));
            let marks = scripts::marks(&scripts.found);
            let same = Vec::from_iter(
                grants
                    .iter()
                    .filter(|grant| grant.definition == definition && !is_gone),
            );
            // In another project it is the same hook, if it runs the very same scripts.
            let granted = match same
                .iter()
                .find(|it| it.project == site.project)
                .or(same.iter().find(|it| it.scripts == marks))
            {
                Some(grant) => Ok(grant.scripts.clone()),
                None if !same.is_empty() => Err(Trust::Withdrawn(
                    "its project, which is agent.workspace,".to_owned(),
                )),
                None if stale.iter().any(|it| it.event == definition.event) => {
                    Err(Trust::Withdrawn(site.path.display().to_string()))
                }
                None => Err(Trust::Never),
            };
            let fail_closed =
                handler.is_guard() && (handler.says_fail_closed() || site.fail_closed);
            let name = format!(
                "{}:{}",
                self.label,
                if is_gone {
                    "gone".to_owned()
                } else {
                    handler.line.to_string()
                }
            );
            let (file, dialect, project) = (
                site.path.clone(),
                site.dialect.name.to_owned(),
                site.project.clone(),
            );
            Installed {
                registered: ImportedHandler::new(
                    &name,
                    &self.profile,
                    handler.timeout,
                    fail_closed,
                    &self.reported,
                ),
                as_loaded: Grant {
                    file,
                    dialect,
                    project,
                    definition,
                    scripts: marks,
                },
                site: site.clone(),
                handler,
                is_gone,
                scripts,
                granted,
            }
        };
        let gone = stale.iter().map(|&definition| {
            let dialect = site
                .dialect
                .list_style
                .filter(|_| definition.event.is_empty())
                .unwrap_or(site.dialect);
            install(Handler::new(dialect, definition.clone(), 0), true)
        });
        file.handlers
            .into_iter()
            .map(|handler| install(handler, false))
            .chain(gone)
            .collect()
    }
}

impl Installed {
    /// What `why` calls it.
    pub fn name(&self) -> &str {
        self.registered.name()
    }

    pub fn id(&self) -> String {
        self.as_loaded.id()
    }

    pub fn is_fail_closed(&self) -> bool {
        self.registered.is_fail_closed()
    }

    /// As it was when its file was read.
    pub fn trust(&self) -> Trust {
        self.trust_with(&self.as_loaded.scripts)
    }

    /// Each script's path, and whether it is there.
    pub fn scripts(&self) -> impl Iterator<Item = (&str, bool)> {
        self.as_loaded
            .scripts
            .iter()
            .map(|(path, mark)| (path.as_str(), mark.is_some()))
    }

    /// All else that its file says about it, and that trust covers.
    pub fn settings(&self) -> serde_json::Map<String, serde_json::Value> {
        let definition = &self.as_loaded.definition;
        let mut rest = definition.handler.as_object().cloned().unwrap_or_default();
        rest.retain(|key, _| {
            ![
                "type",
                "command",
                "args",
                "url",
                "prompt",
                "matcher",
                "events",
                "statusMessage",
            ]
            .contains(&key.as_str())
        });
        rest.extend(
            (!definition.env.is_null())
                .then(|| ("the file's env".to_owned(), definition.env.clone())),
        );
        rest
    }

    pub(super) fn trust_with(&self, now: &Marks) -> Trust {
        match &self.granted {
            Err(trust) => trust.clone(),
            Ok(then) => match now
                .keys()
                .chain(then.keys())
                .find(|path| now.get(*path) != then.get(*path))
            {
                Some(path) => Trust::Withdrawn(path.clone()),
                None => Trust::Given,
            },
        }
    }

    /// What it runs that trust cannot be bound to.
    pub fn unbound(&self) -> &[String] {
        &self.scripts.unbound
    }

    /// One that cannot run takes part only in order to deny, or to tell that a guard has gone.
    pub(super) fn takes_part(&self) -> bool {
        match self.handler.state {
            State::Off(_) => false,
            State::Active if !self.is_gone => true,
            _ => self.is_fail_closed() || (self.is_gone && self.handler.is_guard()),
        }
    }
}
