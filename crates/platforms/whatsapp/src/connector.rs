//! WhatsApp's config keys, and how an account is built from them.

use std::sync::Arc;
use std::time::Duration;

use hashlink::LruCache;
use lanegate_adapter::connector::{
    BuildContext, ConfigError, Connector, Descriptor, HermesImport, IdKind, Key, Secret, Url,
    UserLists,
};
use lanegate_core::{Account, Adapter, ChatType, SessionSource};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::WhatsApp;
use crate::api::Api;
use crate::contacts::{Contacts, IdForm};

pub(crate) const WHERE_ID_IS: &str =
    "Copy the Phone number ID from WhatsApp, API Setup, in the app's dashboard";
const CHATS_WITH_TYPING: usize = 1000;

/// Builds the accounts under `[whatsapp]`.
#[derive(Clone, Copy, Debug)]
pub struct WhatsAppConnector;

/// One account's keys.
#[derive(Debug, PartialEq, Deserialize)]
pub struct Config {
    pub(crate) phone_number_id: String,
    pub(crate) token: Secret,
    pub(crate) app_secret: Secret,
    pub(crate) verify_token: Secret,
    pub(crate) api_url: Url,
    pub(crate) api_version: String,
    pub(crate) template: Option<String>,
    pub(crate) template_language: String,
    pub(crate) owner_pause: Duration,
    pub(crate) list_label: String,
}

impl Connector for WhatsAppConnector {
    type Config = Config;

    fn describe(&self) -> Descriptor {
        let phone_number_id = Key::text("phone_number_id")
            .required()
            .unique()
            .variable("WHATSAPP_PHONE_NUMBER_ID")
            .help("The id of the business number. It is not the phone number.")
            .if_missing(WHERE_ID_IS)
            .question("The Phone number ID, from WhatsApp, API Setup (not the phone number)");
        let token = Key::secret("token")
            .required()
            .variable("WHATSAPP_TOKEN")
            .help("A system user's access token.")
            .question("A system user's access token, EAA…");
        let app_secret = Key::secret("app_secret")
            .required()
            .variable("WHATSAPP_APP_SECRET")
            .help("The app secret, with which Meta signs its requests.")
            .question("The app secret, from App settings, Basic");
        let verify_token = Key::webhook_secret("verify_token")
            .required()
            .variable("WHATSAPP_VERIFY_TOKEN")
            .help("A secret of your choice, which you also enter with the webhook's address.")
            .question("A verify token of your choice, which you also give to Meta");
        let api_url = Key::url("api_url")
            .default("https://graph.facebook.com")
            .variable("WHATSAPP_API_URL")
            .help("A server to use instead of Meta's own.");
        let api_version = Key::text("api_version")
            .default("v25.0")
            .help("The version of the Graph API.");
        let template = Key::text("template")
            .help("An approved template with one variable, for sends outside the 24-hour window.");
        let template_language = Key::text("template_language")
            .default("en")
            .help("That template's language, such as en_US.");
        let owner_pause = Key::duration("owner_pause")
            .default("2h")
            .help("How long the agent is silent in a chat after you answer in the Business app.");
        let list_label = Key::text("list_label")
            .default("Choose")
            .help("The button that opens a list of choices.");
        let hermes = HermesImport::new("chats")
            .named("whatsapp_cloud")
            .credential("phone_number_id", "phone_number_id")
            .credential("access_token", "token")
            .credential("app_secret", "app_secret")
            .credential("verify_token", "verify_token")
            .user_lists(UserLists::OwnElseGateway)
            .recognizes_ids(|id| check_id(IdKind::User, id).is_ok());

        Descriptor::new("whatsapp", "WhatsApp")
            .key(phone_number_id)
            .key(token)
            .key(app_secret)
            .key(verify_token)
            .key(api_url)
            .key(api_version)
            .key(template)
            .key(template_language)
            .key(owner_pause)
            .key(list_label)
            .needs_listener()
            .check_ids(check_id)
            .chat_source(chat_source)
            .recognizes_token(|token| token.starts_with("EAA"))
            .dm_id_is_user_id()
            .hermes(hermes)
    }

    fn build(&self, config: Config, cx: &BuildContext) -> Result<Arc<dyn Adapter>, ConfigError> {
        if !is_digits(&config.phone_number_id) {
            let message = format!("this is not an id, which has only digits. {WHERE_ID_IS}");
            return Err(ConfigError::new("phone_number_id", message));
        }
        let version = config.api_version.strip_prefix('v');
        if !version.is_some_and(|number| number.split('.').all(is_digits)) {
            return Err(ConfigError::new(
                "api_version",
                "expected a version such as v25.0",
            ));
        }
        if !(1..=20).contains(&config.list_label.chars().count()) {
            return Err(ConfigError::new(
                "list_label",
                "expected 1 to 20 characters",
            ));
        }
        Ok(Arc::new(WhatsApp {
            account: cx.account().clone(),
            api: Api::new(&config),
            contacts: Contacts::new(cx.data()),
            typed_at: Mutex::new(LruCache::new(CHATS_WITH_TYPING)),
            config,
        }))
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_digit())
}

fn check_id(kind: IdKind, id: &str) -> Result<(), &'static str> {
    match (kind, IdForm::of(id)) {
        (IdKind::Role, _) => Err("WhatsApp has no roles"),
        (IdKind::Thread, _) => Err("WhatsApp has no threads"),
        (IdKind::Chat, IdForm::Group) | (_, IdForm::Scoped) => Ok(()),
        _ if is_digits(id) && !id.starts_with('0') => Ok(()),
        _ => Err(
            "Write a phone number with its country code and only digits, such as 15551230001, \
             or an id such as US.1349",
        ),
    }
}

fn chat_source(account: Account, chat_id: &str, _: Option<&str>) -> SessionSource {
    let chat_type = match IdForm::of(chat_id) {
        IdForm::Group => ChatType::Group,
        _ => ChatType::Dm,
    };
    SessionSource::new(account, chat_type, chat_id)
}
