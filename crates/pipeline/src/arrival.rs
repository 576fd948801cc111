//! Decides three things about a message before it is stored: its profile, its lane, and whether it
//! is addressed to the bot.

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
        arrivals.push(classify(services, message, false, takes_part));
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
    // The inbox is read before the session, so a message that finishes in between is not missed.
    let waiting = services.store.waiting_in(lane.clone()).await?;
    let in_batch = batch
        .iter()
        .filter(|arrival| arrival.lane == lane && arrival.addressed && !arrival.is_command)
        .map(|arrival| &arrival.message);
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
    classify(services, message, internal, false)
}

/// Whether a message would reach the agent if it arrived now. Hooks are not asked.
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

/// Applies the same rules to every platform. `takes_part` says that the message is in a thread
/// where the bot has a session.
fn classify(services: &Services, message: Inbound, internal: bool, takes_part: bool) -> Arrival {
    let profile = services.router().profile(message.source());
    let policy = services.settings.policy(message.source().account());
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

    let lane = services.moves.key_under(source, profile.key_rules);
    let is_from_sender = !internal && message.change().is_none();
    let is_command = is_from_sender
        && Invocation::parse(&services.hooks, &profile.name, &message.own_text()).is_some();
    // An answer overtakes waiting messages, as a command does. It must still be addressed to the
    // bot, because a bare "yes" in a group may be meant for a person.
    let is_answer = is_from_sender && is_answer(services, &message, &lane);
    let is_served = internal || services.router().serves_chat(source);
    let is_listen_only = services.moves.lists_chat(&policy.listen_only, source);
    let is_reaction_or_deletion = message
        .change()
        .is_some_and(|change| *change != Change::Edited);
    let addressed = if !is_served {
        false
    } else if internal || source.chat_type() == ChatType::Dm || is_reaction_or_deletion {
        true
    } else {
        match message.addressee() {
            Addressee::Bot => true,
            Addressee::Other => false,
            _ if is_command => true,
            _ if is_listen_only => false,
            _ => {
                takes_part
                    || !policy.require_mention
                    || services.moves.lists_chat(&policy.free_response, source)
            }
        }
    };
    let keeps_text = is_served && (addressed || profile.see_unaddressed || is_listen_only);
    Arrival {
        lane,
        is_command: (is_command || is_answer) && addressed,
        addressed,
        internal,
        message: if keeps_text {
            message
        } else {
            message.without_text()
        },
    }
}
