//! The schedule of one socket's heartbeats.

use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::Disconnect;

/// Discord allows 120 messages a minute, so no real heartbeat interval is shorter than this.
const MIN_HEARTBEAT: Duration = Duration::from_millis(500);
pub(super) const MAX_HEARTBEAT: Duration = Duration::from_secs(600);

pub(super) struct Heartbeat {
    timer: Interval,
    pub(super) is_acknowledged: bool,
}

impl Heartbeat {
    pub(super) fn new(period: Duration) -> Self {
        let period = period.clamp(MIN_HEARTBEAT, MAX_HEARTBEAT);
        // Discord asks for a random first delay, so that clients do not all beat at once.
        let first = Instant::now() + period.mul_f64(rand::random());
        let mut timer = interval_at(first, period);
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            timer,
            is_acknowledged: true,
        }
    }

    /// Waits until the next heartbeat is due. Fails if the last one has not been acknowledged.
    pub(super) async fn wait_until_due(&mut self) -> Result<(), Disconnect> {
        self.timer.tick().await;
        if !self.is_acknowledged {
            return Err(Disconnect::resumable(
                "Discord's socket has stopped responding",
            ));
        }
        self.is_acknowledged = false;
        Ok(())
    }
}
