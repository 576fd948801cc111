//! Matrix's config keys, and how an account is built from them.

use std::sync::Arc;

use hashlink::LruCache;
use lanegate_adapter::connector::{
    BuildContext, ConfigError, Connector, Descriptor, HermesImport, IdKind, Key, Secret, Url,
};
use lanegate_core::Adapter;
use parking_lot::Mutex;
use ruma::{RoomId, UserId};
use serde::Deserialize;

use crate::Matrix;
use crate::api::Api;
use crate::encryption::Encryption;
use crate::offers::Offers;
use crate::rooms::Rooms;

const REACTIONS_KEPT: usize = 1000;

/// Builds the accounts under `[matrix]`.
#[derive(Clone, Copy, Debug)]
pub struct MatrixConnector;

/// One account's keys.
#[derive(Debug, PartialEq, Deserialize)]
pub struct Config {
    pub(crate) user_id: String,
    pub(crate) homeserver: Url,
    pub(crate) password: Option<Secret>,
    pub(crate) token: Option<Secret>,
    pub(crate) recovery_key: Option<Secret>,
    pub(crate) auto_thread: bool,
}

impl Connector for MatrixConnector {
    type Config = Config;

    fn describe(&self) -> Descriptor {
        let user_id = Key::text("user_id")
            .required()
            .unique()
            .variable("MATRIX_USER_ID")
            .help("The bot's user, such as @bot:example.org.")
            .question("The bot's user, such as @bot:example.org");
        let homeserver = Key::url("homeserver")
            .required()
            .variable("MATRIX_HOMESERVER")
            .help("The URL of the bot's homeserver.")
            .question("The URL of its homeserver, such as https://matrix.example.org");
        let password = Key::password("password")
            .not_inherited()
            .variable("MATRIX_PASSWORD")
            .help("The bot's password, with which the gateway signs in as a device of its own.")
            .question("The bot's password");
        let token = Key::secret("token")
            .not_inherited()
            .variable("MATRIX_ACCESS_TOKEN")
            .help(
                "Instead of a password: the access token of a device that no other program uses.",
            );
        let recovery_key = Key::password("recovery_key")
            .not_inherited()
            .variable("MATRIX_RECOVERY_KEY")
            .help("The account's recovery key, if another client has set up its encryption.");
        let auto_thread = Key::flag("auto_thread")
            .default(true)
            .variable("MATRIX_AUTO_THREAD")
            .help("Whether the bot answers a message in a room in a new thread.");
        let hermes = HermesImport::new("rooms")
            .credential("user_id", "user_id")
            .credential("homeserver", "homeserver")
            .credential("password", "password")
            .credential("access_token", "token")
            .credential("recovery_key", "recovery_key")
            .flag("auto_thread", "auto_thread")
            .recognizes_ids(|id| UserId::parse(id).is_ok() || RoomId::parse(id).is_ok());

        Descriptor::new("matrix", "Matrix")
            .key(user_id)
            .key(homeserver)
            .key(password)
            .key(token)
            .key(recovery_key)
            .key(auto_thread)
            .policy_variable("free_response", "MATRIX_FREE_RESPONSE_ROOMS")
            .check_ids(check_id)
            .drops_cursors_on_restore()
            .hermes(hermes)
    }

    fn build(&self, config: Config, cx: &BuildContext) -> Result<Arc<dyn Adapter>, ConfigError> {
        let Ok(user_id) = UserId::parse(config.user_id.trim()) else {
            return Err(ConfigError::new(
                "user_id",
                "expected a whole id, such as @bot:example.org",
            ));
        };
        if config.password.is_none() && config.token.is_none() {
            return Err(ConfigError::new(
                "password",
                "give the bot's password, or else a token",
            ));
        }
        let api = Arc::new(Api::new(&config.homeserver));
        let records = cx.data().records();
        Ok(Arc::new(Matrix {
            account: cx.account().clone(),
            encryption: Encryption::new(api.clone(), records.clone()),
            rooms: Rooms::new(api.clone(), user_id.clone()),
            rate: Default::default(),
            offers: Offers::new(),
            failed_reads: Mutex::default(),
            reactions: Mutex::new(LruCache::new(REACTIONS_KEPT)),
            config,
            user_id,
            api,
            records,
        }))
    }
}

fn check_id(kind: IdKind, id: &str) -> Result<(), &'static str> {
    match kind {
        IdKind::Role => Err("Matrix has no roles"),
        IdKind::User if UserId::parse(id).is_err() => {
            Err("Write a whole id, such as @ann:example.org")
        }
        IdKind::Chat if RoomId::parse(id).is_err() => {
            Err("Name a room by its id, which begins with ! and which !whoami shows")
        }
        _ => Ok(()),
    }
}
