//! Takes in an admitted message's files, and notifies the chat of any that the agent could not
//! read.

use lanegate_core::host::EndStep;
use lanegate_core::{Attachment, MessageEvent, Outcome, Reply, SendKind};
use lanegate_media::{Context, Intake, Problem, Received, title};

use crate::model_input::is_too_long;
use crate::stage::{Decision, Next, Stage};
use crate::{Admitted, Ledger, Notice, Profile, Response};

#[derive(Default)]
pub(crate) struct Media {
    intake: Intake,
}

impl Stage for Media {
    type In = Admitted;
    type Out = Admitted;

    async fn run(&self, mut admitted: Admitted, next: impl Next<Admitted>) -> Decision {
        if admitted.message().all_attachments().next().is_none() {
            return next.run(admitted).await;
        }
        let job = admitted.request.job.clone();
        admitted.request.message = self.receive(&admitted).await;
        let message = admitted.message().clone();
        let problems = job.notes.lock().file_problems.clone();

        let response = next.run(admitted).await?;
        // A plugin that handles a message speaks for itself.
        if !matches!(response.outcome, Outcome::Replied | Outcome::Withheld) {
            return Ok(response);
        }
        let settings = &job.services.settings;
        let profile = settings.profile(&job.hook_context.profile);
        let mut lines = Vec::new();
        // The sender did not choose to send a quoted message's files, so those get no notice.
        for (attachment, problem) in message.attachments().iter().zip(problems) {
            let notice = match problem {
                Some(Problem::TooLarge) => Notice::FileTooLarge,
                Some(Problem::NotFetched) => Notice::FileNotFetched,
                Some(Problem::NoRoom) => Notice::FileNoRoom,
                _ if got_file(attachment, profile, &response) => continue,
                Some(Problem::NotTranscribed) => Notice::FileNotTranscribed,
                None if attachment.description().is_some() => continue,
                None if is_too_long(attachment, profile) => Notice::FileTooLong,
                None => Notice::FileUnreadable,
            };
            lines.push(settings.notices.fill(
                notice,
                &[
                    ("name", &title(attachment)),
                    ("limit", &settings.media.max_mib),
                ],
            ));
        }
        Ok(response.saying(SendKind::Notice, Reply::plain(lines.join("\n"))))
    }
}

impl Media {
    async fn receive(&self, admitted: &Admitted) -> MessageEvent {
        let job = &admitted.request.job;
        let message = admitted.message();
        let services = &job.services;
        let settings = &services.settings;
        let profile = settings.profile(&job.hook_context.profile);
        let adapter = services.post.adapter(message.source().account());
        let ledger = Ledger::new(
            services,
            &job.hook_context.profile,
            Some(&admitted.session.id),
            job.hook_context.inbox_id,
        );
        let step = |stage: &str| -> EndStep {
            let mut step = job.step(stage);
            Box::new(move |verdict, detail| step.end_with(verdict, detail))
        };
        let context = Context {
            files: adapter.as_ref().and_then(|adapter| adapter.files()),
            folder: &settings.media.folder,
            max_bytes: settings.media.max_bytes(),
            quota_bytes: settings.media.quota_bytes,
            transcriber: profile.transcriber.as_deref(),
            meter: &ledger,
            step: &step,
        };
        if job.is_resumed {
            return self.intake.restore(message.clone(), &context).await;
        }
        let Received { message, problems } = self.intake.receive(message.clone(), &context).await;
        job.notes.lock().file_problems = problems;
        message
    }
}

/// Whether the agent got the attachment's file itself.
fn got_file(attachment: &Attachment, profile: &Profile, response: &Response) -> bool {
    attachment.path().is_some() && profile.agent.reads(attachment) && !response.has_files_unread
}
