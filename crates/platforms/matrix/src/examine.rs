//! The checks of `lanegate doctor`.

use lanegate_adapter::Failure;
use lanegate_core::Finding;
use ruma::api::client::session::logout;
use ruma::{DeviceId, UserId};

use crate::api::{Api, VERSION};
use crate::connector::Config;
use crate::encryption::{SELF_SIGNING_SECRET, recover_keys};
use crate::login::{log_in, use_token};

pub(crate) async fn examine(config: &Config, user_id: &UserId) -> Vec<Finding> {
    // The gateway's own token must not be replaced.
    let api = Api::new(&config.homeserver);
    let mut findings = Vec::new();
    if let Err(failure) = check(&api, config, user_id, &mut findings).await {
        findings.push(Finding::Fault(failure.to_string()));
    }
    findings
}

async fn check(
    api: &Api,
    config: &Config,
    user_id: &UserId,
    findings: &mut Vec<Finding>,
) -> Result<(), Failure> {
    findings.extend(check_server(api).await?);
    if let Some(password) = &config.password {
        // This device has no keys, and is gone again at once.
        log_in(api, user_id, password, &DeviceId::new()).await?;
    } else if let Some(token) = &config.token {
        use_token(api, user_id, token).await?;
    }
    findings.push(Finding::Fine(format!("signed in as {user_id}")));
    let signing = check_signing(api, config, user_id).await;
    if config.password.is_some() {
        api.call(logout::v3::Request::new()).await?;
    }
    findings.extend(signing?);
    Ok(())
}

async fn check_server(api: &Api) -> Result<Option<Finding>, Failure> {
    let get = async |path: &str| {
        let request = api.http.get(format!("{}{path}", api.homeserver)).await?;
        Ok::<_, Failure>(api.http.send(request).await?.json())
    };
    let answer = get("/_matrix/client/versions").await?;
    let Some(versions) = answer["versions"].as_array() else {
        let known = get("/.well-known/matrix/client").await?;
        let advice = match known["m.homeserver"]["base_url"].as_str() {
            Some(url) => format!(
                "It names {} as its homeserver",
                lanegate_adapter::excerpt(url, 200)
            ),
            None => "Check `homeserver`".to_owned(),
        };
        return Err(Failure::rejected(format!(
            "there is no homeserver at that URL. {advice}"
        )));
    };
    let warning =
        format!("the homeserver lacks Matrix {VERSION}, so files and cross-signing may fail");
    Ok((!versions.contains(&VERSION.into())).then_some(Finding::Warning(warning)))
}

async fn check_signing(
    api: &Api,
    config: &Config,
    user_id: &UserId,
) -> Result<Option<Finding>, Failure> {
    if let Some(recovery_key) = &config.recovery_key {
        recover_keys(api, user_id, recovery_key).await?;
        return Ok(Some(Finding::Fine(
            "recovery_key opens the account's keys".to_owned(),
        )));
    }
    let has_secret = api.account_data(user_id, SELF_SIGNING_SECRET).await?["encrypted"].is_object();
    let warning = "another client has set up this account's encryption. Put its recovery key into recovery_key, \
                   or the bot's device cannot be cross-signed";
    Ok(has_secret.then(|| Finding::Warning(warning.to_owned())))
}
