//! Under `busy = "collect"`, makes one turn of the messages that are waiting.

use lanegate_core::Outcome;

use crate::request::Prompted;
use crate::stage::{Decision, Next, Stage};
use crate::{Busy, Response};

pub(crate) struct Collect;

impl Stage for Collect {
    type In = Prompted;
    type Out = Prompted;

    async fn run(&self, mut prompted: Prompted, next: impl Next<Prompted>) -> Decision {
        let job = prompted.admitted.request.job.clone();
        if job
            .services
            .settings
            .profile(&job.hook_context.profile)
            .busy
            != Busy::Collect
            || job.original.is_internal()
            || job.is_resumed
        {
            return next.run(prompted).await;
        }
        let mut step = job.step("collect");
        if job.place.is_guest() {
            match job.place.join(prompted.prompt.clone()).await {
                Ok(true) => {
                    step.end("merged");
                    return Ok(Response::new(Outcome::Merged));
                }
                Ok(false) => {}
                Err(_) => return Ok(Response::deferred()),
            }
        }

        let Ok(joined) = job.place.gather().await else {
            return Ok(Response::deferred());
        };
        step.end_with("gathered", format_args!("later messages: {}", joined.len()));
        for (id, prompt) in joined {
            job.notes.lock().merged.push(id);
            prompted.prompt += &format!("\n\n{prompt}");
        }
        next.run(prompted).await
    }
}
