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
        let mut arrival = classify(services, message, false, takes_part);
        if !keeps_text(services, &arrival)
            && !may_be_for_desk(services, &arrival.message, &arrivals).await?
        {
            arrival.message = arrival.message.without_text();
        }
        arrivals.push(arrival);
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
    let mut arrival = classify(services, message, internal, false);
    if !keeps_text(services, &arrival) {
        arrival.message = arrival.message.without_text();
    }
    arrival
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
    let is_in_a_role = |id: &str| {
        let platform = message.source().platform();
        services
            .settings
            .roles
            .iter()
            .any(|role| role.includes(platform, id))
    };
    let roles = message
        .source()
        .roles()
        .iter()
        .filter(|id| policy.allow_roles.contains(id) || is_in_a_role(id));
    let source = message
        .source()
        .clone()
        .with_roles(roles)
        .with_profile(&profile.name);
    let message = message.with_source(source);
    let source = message.source();

    let lane = services.moves.key_under(source, profile.key_rules);
    let is_from_sender = !internal && message.change().is_none();
    let is_command =
        is_from_sender && Invocation::parse(services, &profile.name, &message.own_text()).is_some();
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
    Arrival {
        lane,
        is_command: (is_command || is_answer) && addressed,
        addressed,
        internal,
        message,
    }
}

/// What people say among themselves is not stored, unless a hook or a transcript is to get it.
fn keeps_text(services: &Services, arrival: &Arrival) -> bool {
    let source = arrival.message.source();
    let listen_only = &services.settings.policy(source.account()).listen_only;
    let is_read = || {
        services.settings.profile(source.profile()).see_unaddressed
            || services.moves.lists_chat(listen_only, source)
    };
    arrival.addressed || (services.router().serves_chat(source) && is_read())
}

/// Whether a message that is not addressed to the bot may have to be relayed all the same.
async fn may_be_for_desk(
    services: &Services,
    message: &Inbound,
    batch: &[Arrival],
) -> Result<bool, StoreError> {
    let source = message.source();
    let Some(desk) = services.desk() else {
        return Ok(false);
    };
    if message.change().is_some() || !services.router().serves_chat(source) {
        return Ok(false);
    }
    if desk.is_staff_chat(source) {
        return Ok(message.quote().is_some());
    }
    let may_open_one = |earlier: &Arrival| {
        let earlier_source = earlier.message.source();
        earlier.addressed
            && earlier_source.user_id() == source.user_id()
            && earlier_source.chat_id() == source.chat_id()
    };
    Ok(batch.iter().any(may_open_one) || services.store.may_be_handed_off(source).await?)
}
