//! The built-in platforms. Nothing else outside their own crates names them.

use crate::Gateway;

/// Adds each connector whose Cargo feature is on. The feature has the platform's name.
macro_rules! built_in {
    ($($name:literal => $connector:expr,)*) => {
        pub(crate) fn add_to(mut gateway: Gateway) -> Gateway {
            $(
                #[cfg(feature = $name)]
                {
                    gateway = gateway.connector($connector);
                }
                #[cfg(not(feature = $name))]
                gateway.extensions.connectors.note_not_built($name);
            )*
            gateway
        }
    };
}

built_in! {
    "telegram" => telegram::connector::TelegramConnector,
    "discord" => discord::connector::DiscordConnector,
    "slack" => slack::connector::SlackConnector,
    "whatsapp" => whatsapp::connector::WhatsAppConnector,
    "teams" => teams::connector::TeamsConnector,
    "matrix" => matrix::connector::MatrixConnector,
}
