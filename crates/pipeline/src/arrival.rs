//! What is decided of a message before it is stored: its profile, its lane, and whether it is for the bot.

use lanegate_core::{Addressee, Change, ChatType, Inbound, SessionSource};
use lanegate_store::{Arrival, StoreError};

use crate::Services;
use crate::answers::is_answer;
use crate::invocation::Invocation;
use crate::pauses::is_paused_here;

/// Works out what the inbox stores beside each message of a batch.
pub async fn arrivals(
    services: &Services,
    messages: Vec<Inbound>,
) -> Result<Vec<Arrival>, StoreError> {
    let mut arrivals: Vec<Arrival> = Vec::new();
    for message in messages {
        let takes_part = message.addressee() == Addressee::Thread
            && takes_part(services, message.source(), &arrivals).await?;
        arrivals.push(gate(services, message, false, takes_part));
    }
    Ok(arrivals)
}

/// Whether a thread has a session, or an allowed sender's message that is about to open one.
async fn takes_part(
    services: &Services,
    source: &SessionSource,
    batch: &[Arrival],
) -> Result<bool, StoreError> {
    let lane = services.router().session_key(source);
    // In this order, a message that finishes meanwhile has left its session behind.
    let waiting = services.store.waiting_in(lane.clone()).await?;
    let in_batch = batch
        .iter()
        .filter(|it| it.lane == lane && it.addressed && !it.is_command)
        .map(|it| &it.message);
    for message in waiting.iter().chain(in_batch) {
        if message.change().is_none() && services.access().grant(message.source()).await?.is_some()
        {
            return Ok(true);
        }
    }
    Ok(services.store.session(lane).await?.is_some())
}

/// Like [`arrivals`], for a message that no platform sent.
pub fn arrival(services: &Services, message: Inbound, internal: bool) -> Arrival {
    gate(services, message, internal, false)
}

pub async fn would_answer(services: &Services, message: Inbound) -> Result<bool, StoreError> {
    let Some(arrival) = arrivals(services, vec![message]).await?.pop() else {
        return Ok(false);
    };
    let source = arrival.message.source();
    let policy = services.settings.policy(source.account());
    Ok(arrival.addressed
        && !arrival.is_command
        && (!source.is_bot() || policy.admits_bot(source, arrival.message.addressee()))
        && services.access().grant(source).await?.is_some()
        && !is_paused_here(services, source).await?)
}

/// The one gate for all platforms. `takes_part` says that the message is in a thread where the bot has a session.
fn gate(services: &Services, message: Inbound, internal: bool, takes_part: bool) -> Arrival {
    let (profile, policy) = (
        services.router().profile(message.source()),
        services.settings.policy(message.source().account()),
    );
    let roles = message
        .source()
        .roles()
        .iter()
        .filter(|role| policy.allow_roles.contains(role));
    let source = message
        .source()
        .clone()
        .with_roles(roles)
        .with_profile(&profile.name);
    let message = message.with_source(source);
    let source = message.source();

    let (lane, is_spoken) = (
        services.moves.key_under(source, profile.key_rules),
        !internal && message.change().is_none() && !message.is_forwarded(),
    );
    let is_command =
        is_spoken && Invocation::parse(&services.hooks, &profile.name, message.text()).is_some();
    // It passes waiting messages as a command does. A bare "yes" in a group may be meant for a person, though.
    let is_answer = is_spoken && is_answer(services, source, &lane, message.text());
    let is_served = internal || services.router().serves_chat(source);
    let addressed = match message.addressee() {
        _ if !is_served => false,
        _ if internal || source.chat_type() == ChatType::Dm => true,
        _ if message
            .change()
            .is_some_and(|change| *change != Change::Edited) =>
        {
            true
        }
        Addressee::Bot => true,
        Addressee::Other => false,
        _ if is_command => true,
        _ if services.moves.lists_chat(&policy.listen_only, source) => false,
        _ => {
            takes_part
                || !policy.require_mention
                || services.moves.lists_chat(&policy.free_response, source)
        }
    };
    let wanted = is_served
        && (addressed
            || profile.see_unaddressed
            || services.moves.lists_chat(&policy.listen_only, source));
    Arrival {
        lane,
        is_command: (is_command || is_answer) && addressed,
        addressed,
        internal,
        message: if wanted {
            message
        } else {
            message.without_text()
        },
    }
}
