//! Puts the stages in order.

use tower::ServiceBuilder;
use tower::util::BoxCloneSyncService;

use crate::layers::admission::Admission;
use crate::layers::agent::Agent;
use crate::layers::alerts::Alerts;
use crate::layers::auth::Auth;
use crate::layers::budgets::Budgets;
use crate::layers::changes::Changes;
use crate::layers::collect::Collect;
use crate::layers::control::Control;
use crate::layers::finish::Finish;
use crate::layers::handoff::{LateRelay, Relay};
use crate::layers::lane::Lane;
use crate::layers::media::Media;
use crate::layers::pre_dispatch::PreDispatch;
use crate::layers::replay::Replay;
use crate::layers::ticket::TicketLayer;
use crate::layers::trace::TraceLayer;
use crate::stage::Stage;
use crate::{Admitted, Entering, Fault, Request, Response, Settings, Slot};

/// Always ready. Call it in inbox order; the futures may then run in any order.
pub type Stack = BoxCloneSyncService<Entering, Response, Fault>;

/// A library user's own layers.
#[derive(Clone, Default)]
pub struct Slots {
    pub after_pre_dispatch: Slot<Request>,
    pub after_lane: Slot<Admitted>,
}

/// Builds the stages that a message passes through, from the inbox to the agent. The stack is kept
/// across reloads, so it reads only those `settings` that need a restart to change.
pub fn stack(settings: &Settings, slots: Slots) -> Stack {
    let stack = ServiceBuilder::new()
        .layer(TraceLayer)
        // Before anything is awaited, so that a slow hook on one message never lets the next
        // overtake it.
        .layer(TicketLayer)
        // Outside Finish, so that an alert's hooks receive the outcome that was committed.
        .layer(Alerts.layer())
        // Inside Ticket, so that the lane is held until the commit. Outside the rest, so that
        // whatever ends them (a stop, a panic, a layer's timeout) still gets an outcome.
        .layer(Finish.layer())
        // Before any hook, because a hook may be what crashed the process.
        .layer(Replay.layer())
        .layer(Changes.layer())
        // Before Auth and Control, so that hooks see strangers, commands and mid-turn messages
        // alike.
        .layer(PreDispatch::new().layer())
        .layer(slots.after_pre_dispatch)
        .layer(Auth::default().layer())
        // Before Control and Lane, so that what staff are to get neither interrupts a turn nor waits
        // for one.
        .layer(Relay.layer())
        // Before Lane, so that a command never waits for the turn that it is meant to stop.
        .layer(Control.layer())
        .layer(Lane.layer())
        .layer(LateRelay.layer())
        // Before Media, so that a message past a budget causes no download and no transcription.
        .layer(Budgets.layer())
        // After Auth, so that no stranger's file is fetched. Inside the lane, so that a download
        // keeps its place.
        .layer(Media.layer())
        .layer(slots.after_lane)
        .layer(Admission.layer())
        // After Admission, so that hooks see each message before any are merged.
        .layer(Collect.layer())
        .service(Agent::new(settings));
    BoxCloneSyncService::new(stack)
}
