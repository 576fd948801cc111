//! The config keys of Teams, and how an account is built from them.

use std::sync::Arc;

use lanegate_adapter::HttpClient;
use lanegate_adapter::connector::{
    BuildContext, ConfigError, Connector, Descriptor, HermesImport, IdKind, Key, Secret, Url,
};
use lanegate_core::{Account, Adapter, ChatType, SessionSource};
use serde::Deserialize;

use crate::Teams;
use crate::activity::is_dm;
use crate::api::Api;
use crate::consent::Offers;
use crate::verify::Verifier;

/// Builds the accounts under `[teams]`.
#[derive(Clone, Copy, Debug)]
pub struct TeamsConnector;

/// One account's keys.
#[derive(Debug, PartialEq, Deserialize)]
pub struct Config {
    pub(crate) app_id: String,
    pub(crate) app_secret: Secret,
    pub(crate) tenant_id: String,
    pub(crate) multi_tenant: bool,
    pub(crate) login_url: Url,
    pub(crate) openid_url: Url,
    pub(crate) service_url: Url,
    pub(crate) issuer: Url,
}

impl Config {
    /// The issuer as tokens name it, without the slash that a parsed URL ends with.
    pub(crate) fn issuer(&self) -> &str {
        self.issuer.as_str().trim_end_matches('/')
    }
}

impl Connector for TeamsConnector {
    type Config = Config;

    fn describe(&self) -> Descriptor {
        let app_id = Key::text("app_id")
            .required()
            .unique()
            .variable("TEAMS_APP_ID")
            .help("The bot's Microsoft App ID, which is also called the client ID.")
            .question("The bot's Microsoft App ID, from its Configuration page in Azure");
        let app_secret = Key::secret("app_secret")
            .required()
            .not_inherited()
            .variable("TEAMS_APP_SECRET")
            .help("The value of one of the app's client secrets.")
            .question("The value of a client secret, from Certificates & secrets");
        let tenant_id = Key::text("tenant_id")
            .required()
            .variable("TEAMS_TENANT_ID")
            .help("The id of the one tenant whose people may write to the bot.")
            .question("Your Directory (tenant) ID");
        let multi_tenant = Key::flag("multi_tenant")
            .default(false)
            .help("Whether the bot was registered with the old type Multi Tenant.");
        let login_url = Key::url("login_url")
            .default("https://login.microsoftonline.com")
            .help("Where the bot gets its token.");
        let openid_url = Key::url("openid_url")
            .default("https://login.botframework.com/v1/.well-known/openidconfiguration")
            .help("The document that leads to the keys which sign requests.");
        let service_url = Key::url("service_url")
            .default("https://smba.trafficmanager.net/teams")
            .help("Where sends go until Teams has named a service URL.");
        let issuer = Key::url("issuer")
            .default("https://api.botframework.com")
            .help("The issuer of requests' tokens. Government clouds have another.");
        let hermes = HermesImport::new("channels")
            .credential("client_id", "app_id")
            .credential("client_secret", "app_secret")
            .credential("tenant_id", "tenant_id")
            .recognizes_ids(|id| is_guid(id) || is_chat_id(id));

        Descriptor::new("teams", "Microsoft Teams")
            .key(app_id)
            .key(app_secret)
            .key(tenant_id)
            .key(multi_tenant)
            .key(login_url)
            .key(openid_url)
            .key(service_url)
            .key(issuer)
            .needs_listener()
            .check_ids(check_id)
            .chat_source(chat_source)
            .hermes(hermes)
    }

    fn build(
        &self,
        mut config: Config,
        cx: &BuildContext,
    ) -> Result<Arc<dyn Adapter>, ConfigError> {
        for (key, id) in [
            ("app_id", &mut config.app_id),
            ("tenant_id", &mut config.tenant_id),
        ] {
            if !is_guid(id) {
                let message = "expected an id such as 00000000-0000-0000-0000-000000000000, from the app's Overview page";
                return Err(ConfigError::new(key, message));
            }
            id.make_ascii_lowercase();
        }
        if is_guid(config.app_secret.expose()) {
            let message = "this is the secret's ID. Make a new secret, and copy its Value";
            return Err(ConfigError::new("app_secret", message));
        }
        let http = HttpClient::new("Teams");
        Ok(Arc::new(Teams {
            account: cx.account().clone(),
            api: Api::new(&config, http.clone(), cx.data()),
            verifier: Verifier::new(&config, http),
            offers: Offers::new(cx.data()),
        }))
    }
}

fn is_guid(text: &str) -> bool {
    let lengths = text.split('-').map(str::len);
    lengths.eq([8, 4, 4, 4, 12]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

fn is_chat_id(id: &str) -> bool {
    is_dm(id) || id.starts_with("19:")
}

fn check_id(kind: IdKind, id: &str) -> Result<(), &'static str> {
    match kind {
        IdKind::Role => Err("Teams has no roles"),
        IdKind::User if !is_guid(id) && !id.starts_with("28:") => {
            Err("Name a person by their Entra object id, which /whoami shows")
        }
        IdKind::User if id.contains(char::is_uppercase) => Err("Write the id in lower case"),
        IdKind::Chat if id.contains(";messageid=") => {
            Err("Leave out ;messageid= and what follows it, which is the thread's id")
        }
        IdKind::Chat if !is_chat_id(id) => {
            Err("A chat's id begins with 19: or a:, and /whoami shows it")
        }
        _ => Ok(()),
    }
}

fn chat_source(account: Account, chat_id: &str, _: Option<&str>) -> SessionSource {
    let chat_type = if is_dm(chat_id) {
        ChatType::Dm
    } else {
        ChatType::Group
    };
    SessionSource::new(account, chat_type, chat_id)
}
