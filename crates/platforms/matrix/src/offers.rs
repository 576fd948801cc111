//! Puts the numbers of a message's choices on it as reactions, so that one tap chooses.
//!
//! Each counts toward the rate limit, so they follow the message without holding up its chat. People
//! can also add a number themselves, so none of this needs to survive a restart.

use std::convert::Infallible;
use std::time::Duration;

use lanegate_adapter::Failure;
use lanegate_core::{Outbound, Route};
use tokio::sync::{Mutex, mpsc};
use tokio::time::sleep;

use crate::Matrix;
use crate::buttons::NUMBERS;

const MAX_WAITING: usize = 100;
const ATTEMPTS: u32 = 5;
const MAX_WAIT: Duration = Duration::from_secs(10);

struct Offer {
    route: Route,
    message_id: String,
    choices: usize,
}

pub(crate) struct Offers {
    sender: mpsc::Sender<Offer>,
    waiting: Mutex<mpsc::Receiver<Offer>>,
}

impl Offers {
    pub(crate) fn new() -> Self {
        let (sender, waiting) = mpsc::channel(MAX_WAITING);
        Self {
            sender,
            waiting: Mutex::new(waiting),
        }
    }

    pub(crate) fn add(&self, message_id: &str, message: &Outbound) {
        if message.buttons().is_empty() {
            return;
        }
        let offer = Offer {
            route: message.route().clone(),
            message_id: message_id.to_owned(),
            choices: message.buttons().len(),
        };
        if self.sender.try_send(offer).is_err() {
            tracing::info!(
                "{}: too many choices wait for their reactions",
                message.route()
            );
        }
    }
}

impl Matrix {
    pub(crate) async fn keep_offering(&self) -> Infallible {
        let mut waiting = self.offers.waiting.lock().await;
        while let Some(offer) = waiting.recv().await {
            if let Err(failure) = self.add_numbers(&offer).await {
                tracing::info!(
                    "{}: a message lacks the reactions for its choices: {failure}",
                    offer.route
                );
            }
        }
        std::future::pending().await
    }

    async fn add_numbers(&self, offer: &Offer) -> Result<(), Failure> {
        for number in NUMBERS.iter().take(offer.choices) {
            for attempt in 1..=ATTEMPTS {
                let target = self.target(&offer.route).await?;
                let Err(failure) = self.put_reaction(&target, &offer.message_id, number).await
                else {
                    break;
                };
                match failure.retry_after() {
                    Some(wait) if attempt < ATTEMPTS => sleep(wait.min(MAX_WAIT)).await,
                    _ => return Err(failure),
                }
            }
        }
        Ok(())
    }
}
