//! Joins each handler with the place where it runs and with its trust.

use std::sync::Arc;

use lanegate_hooks::{ImportedHandler, LastReported};
use serde_json::{Map, Value};

use super::handler::Definition;
use super::scripts::{Fingerprints, Scripts};
use super::trust::Grant;
use super::{Handler, HookFile, Site, State, Trust, TrustFile};

/// The keys that [`Installed::settings`] leaves out, because they are shown separately or have no
/// effect.
const NOT_SETTINGS: [&str; 8] = [
    "type",
    "command",
    "args",
    "url",
    "prompt",
    "matcher",
    "events",
    "statusMessage",
];

/// A handler in one profile, with its trust.
pub struct Installed {
    pub handler: Handler,
    pub site: Arc<Site>,
    /// Whether it was trusted and has since left its file. Such a guard counts as failing until the
    /// owner has confirmed the change.
    pub is_gone: bool,
    pub(super) registered: ImportedHandler,
    pub(super) scripts: Scripts,
    /// The handler and its scripts at the time when the file was read.
    pub(super) as_loaded: Grant,
    /// The scripts as they were when the handler was trusted, or why it is not trusted.
    pub(crate) granted: Result<Fingerprints, Trust>,
}

/// One imported file in one profile.
pub(super) struct Import {
    pub(super) site: Arc<Site>,
    pub(super) profile: Arc<str>,
    /// The end of the file's path, long enough to tell it from the other files.
    pub(super) label: String,
    /// The handlers share this, so that the owner is notified once for the whole file.
    pub(super) reported: LastReported,
}

/// What the trust file says about one hook file.
struct FileTrust<'a> {
    grants: Vec<&'a Grant>,
    /// The trusted definitions that are no longer active in the file.
    gone: Vec<&'a Definition>,
}

impl<'a> FileTrust<'a> {
    fn new(trust: &'a TrustFile, site: &Site, file: &HookFile) -> Self {
        let grants: Vec<_> = trust
            .trusted
            .iter()
            .filter(|grant| grant.file == site.path && grant.dialect == site.dialect.name)
            .collect();
        let active: Vec<_> = file
            .handlers
            .iter()
            .filter(|handler| handler.state == State::Active)
            .map(|handler| handler.definition.masked())
            .collect();
        let mut gone: Vec<_> = grants
            .iter()
            .map(|grant| &grant.definition)
            .filter(|definition| !active.contains(definition))
            .collect();
        gone.dedup();
        Self { grants, gone }
    }

    /// The scripts that a handler was trusted with, or why it is not trusted.
    fn look_up(&self, loaded: &Grant, is_gone: bool) -> Result<Fingerprints, Trust> {
        let same: Vec<_> = self
            .grants
            .iter()
            .filter(|grant| grant.definition == loaded.definition && !is_gone)
            .collect();
        let in_this_project = same.iter().find(|grant| grant.project == loaded.project);
        // A grant for another project counts too, if the handler runs exactly the same scripts.
        let with_same_scripts = same.iter().find(|grant| grant.scripts == loaded.scripts);
        if let Some(grant) = in_this_project.or(with_same_scripts) {
            return Ok(grant.scripts.clone());
        }
        if !same.is_empty() {
            return Err(Trust::Withdrawn(
                "its project, which is agent.workspace,".to_owned(),
            ));
        }
        // If a trusted handler of the same event has gone, this is probably its edited form.
        if self
            .gone
            .iter()
            .any(|gone| gone.event == loaded.definition.event)
        {
            return Err(Trust::Withdrawn(loaded.file.display().to_string()));
        }
        Err(Trust::Never)
    }
}

impl Import {
    /// The handlers of `file`, followed by the trusted ones that have gone from it.
    pub(super) fn install(&self, file: HookFile, trust: &TrustFile) -> Vec<Installed> {
        let trust = FileTrust::new(trust, &self.site, &file);
        let mut all = Vec::new();
        for handler in file.handlers {
            all.push(self.install_handler(handler, false, &trust));
        }
        for &definition in &trust.gone {
            let dialect = match self.site.dialect.list_style {
                Some(list_style) if definition.event.is_empty() => list_style,
                _ => self.site.dialect,
            };
            let handler = Handler::new(dialect, definition.clone(), 0);
            all.push(self.install_handler(handler, true, &trust));
        }
        all
    }

    fn install_handler(&self, handler: Handler, is_gone: bool, trust: &FileTrust) -> Installed {
        let site = &self.site;
        let scripts = Scripts::of(site, &handler);
        let as_loaded = Grant {
            file: site.path.clone(),
            dialect: site.dialect.name.to_owned(),
            project: site.project.clone(),
            definition: handler.definition.masked(),
            scripts: scripts.fingerprints(),
        };
        let name = if is_gone {
            format!("{}:gone", self.label)
        } else {
            format!("{}:{}", self.label, handler.line)
        };
        let fail_closed = handler.is_guard() && (handler.says_fail_closed() || site.fail_closed);
        Installed {
            registered: ImportedHandler::new(
                &name,
                &self.profile,
                handler.timeout,
                fail_closed,
                &self.reported,
            ),
            granted: trust.look_up(&as_loaded, is_gone),
            site: site.clone(),
            handler,
            is_gone,
            scripts,
            as_loaded,
        }
    }
}

impl Installed {
    /// Its name in `why` and in the log: the end of its file's path, and its line.
    pub fn name(&self) -> &str {
        self.registered.name()
    }

    /// The id that `hooks trust` takes. It changes when the handler or one of its scripts does.
    pub fn id(&self) -> String {
        self.as_loaded.id()
    }

    /// Whether it denies what it guards when it fails or cannot run.
    pub fn is_fail_closed(&self) -> bool {
        self.registered.is_fail_closed()
    }

    /// Whether it was trusted at the time when its file was read.
    pub fn trust(&self) -> Trust {
        self.trust_with(&self.as_loaded.scripts)
    }

    /// The path of each of its scripts, and whether that file exists.
    pub fn scripts(&self) -> impl Iterator<Item = (&str, bool)> {
        self.as_loaded
            .scripts
            .iter()
            .map(|(path, fingerprint)| (path.as_str(), fingerprint.is_some()))
    }

    /// The other settings that trust covers, besides its event, matcher and action.
    pub fn settings(&self) -> Map<String, Value> {
        let definition = &self.as_loaded.definition;
        let mut settings = definition.handler.as_object().cloned().unwrap_or_default();
        settings.retain(|key, _| !NOT_SETTINGS.contains(&key.as_str()));
        if !definition.env.is_null() {
            settings.insert("the file's env".to_owned(), definition.env.clone());
        }
        settings
    }

    /// Whether it is trusted, given the current fingerprints of its scripts.
    pub(super) fn trust_with(&self, current: &Fingerprints) -> Trust {
        let trusted = match &self.granted {
            Ok(trusted) => trusted,
            Err(reason) => return reason.clone(),
        };
        for path in current.keys().chain(trusted.keys()) {
            if current.get(path) != trusted.get(path) {
                return Trust::Withdrawn(path.clone());
            }
        }
        Trust::Given
    }

    /// The programs and scripts that trust cannot cover, because their paths are known only when
    /// the handler runs.
    pub fn unbound(&self) -> &[String] {
        &self.scripts.unbound
    }

    /// Whether events reach it. A handler that cannot run still gets them if it must deny, or if
    /// it is a guard whose removal must be reported.
    pub(super) fn takes_part(&self) -> bool {
        match self.handler.state {
            State::Off(_) => false,
            State::Active if !self.is_gone => true,
            _ => self.is_fail_closed() || (self.is_gone && self.handler.is_guard()),
        }
    }
}
