//! Checks that a request comes from Teams, and is for this bot in this tenant.

use jsonwebtoken::{Algorithm, Validation, decode, decode_header, get_current_timestamp};
use lanegate_adapter::HttpClient;
use lanegate_adapter::connector::{Request, Verdict};
use serde::Deserialize;
use serde_json::Value;

use crate::connector::Config;
use crate::keys::Keys;

const LEEWAY_SECONDS: u64 = 300;
/// On the Bot Framework's other channels, such as Web Chat, a client names its own user and tenant.
const CHANNEL: &str = "msteams";

pub(crate) struct Verifier {
    pub(crate) keys: Keys,
    validation: Validation,
    tenant_id: String,
}

#[derive(Deserialize)]
struct Claims {
    serviceurl: Option<String>,
    iat: Option<u64>,
}

impl Verifier {
    pub(crate) fn new(config: &Config, http: HttpClient) -> Self {
        let id = &config.app_id;
        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[config.issuer()]);
        validation.set_audience(&[
            id.clone(),
            format!("api://{id}"),
            format!("api://botid-{id}"),
        ]);
        validation.validate_nbf = true;
        validation.leeway = LEEWAY_SECONDS;
        Self {
            keys: Keys::new(config.openid_url.clone(), http),
            validation,
            tenant_id: config.tenant_id.clone(),
        }
    }

    /// An error is the refusal to answer with.
    pub(crate) async fn check(&self, request: &Request) -> Result<(), Verdict> {
        let signed_url = self.check_token(request).await?;
        let activity: Value = request.json().map_err(|_| {
            Verdict::bad_request("expected an activity in JSON, nested at most 127 levels deep")
        })?;
        let service_url = activity["serviceUrl"].as_str().unwrap_or_default();
        if service_url.trim_end_matches('/') != signed_url.trim_end_matches('/') {
            return Err(Verdict::unauthorized("the token is for another serviceUrl"));
        }
        if activity["channelId"] != CHANNEL {
            return Err(Verdict::unauthorized("the activity is not from Teams"));
        }

        let named = [
            &activity["channelData"]["tenant"]["id"],
            &activity["conversation"]["tenantId"],
        ];
        let tenants: Vec<_> = named.into_iter().filter_map(Value::as_str).collect();
        let is_own = |tenant: &&str| tenant.eq_ignore_ascii_case(&self.tenant_id);
        if tenants.is_empty() || !tenants.iter().all(is_own) {
            return Err(Verdict::unauthorized(
                "the activity is from another tenant than tenant_id",
            ));
        }
        Ok(())
    }

    /// Returns the service URL that the token vouches for.
    async fn check_token(&self, request: &Request) -> Result<String, Verdict> {
        let refused =
            |reason: &str| Verdict::unauthorized(format!("the token is refused: {reason}"));
        let token = match request
            .header("Authorization")
            .and_then(|value| value.split_once(' '))
        {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("Bearer") => token,
            _ => return Err(Verdict::unauthorized("expected a bearer token")),
        };
        let key_id = decode_header(token).ok().and_then(|header| header.kid);
        let key_id = key_id.ok_or_else(|| refused("it names no key"))?;
        let key = match self.keys.find(&key_id).await {
            Ok(key) => key.ok_or_else(|| refused("its key is not one of Microsoft's"))?,
            Err(failure) => {
                return Err(Verdict::unavailable(format!(
                    "Microsoft's keys cannot be fetched: {failure}"
                )));
            }
        };
        if !key.endorsements.is_empty() && !key.endorsements.iter().any(|name| name == CHANNEL) {
            return Err(refused("its key does not sign for Teams"));
        }

        let claims = decode::<Claims>(token, &key.key, &self.validation)
            .map_err(|error| refused(&error.to_string()))?
            .claims;
        if claims.iat > Some(get_current_timestamp() + LEEWAY_SECONDS) {
            return Err(refused(
                "it was issued in the future. Check this machine's clock",
            ));
        }
        let url = claims.serviceurl.filter(|url| !url.is_empty());
        url.ok_or_else(|| refused("it has no serviceurl"))
    }
}
