//! Matrix, against a real Synapse and with matrix-nio as the people.

mod conformance;
mod crashes;
mod encryption;
mod people;
mod rooms;
mod set_up;
mod synapse;

use self::people::People;
use self::synapse::Synapse;
use crate::world::{Process, World};

/// Starts a gateway, and waits until it has read the history that it will not answer.
async fn connected(world: &World) -> Process {
    let mut gateway = world.run();
    gateway.logs("matrix: connected").await;
    gateway
}

async fn running(server: &Synapse, config: &str) -> (People, World, Process) {
    let people = People::on(server).await;
    let world = World::with_tools(&(people.config() + config)).await;
    let gateway = connected(&world).await;
    (people, world, gateway)
}
