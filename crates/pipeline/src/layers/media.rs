//! Takes in an admitted message's files, and notifies the chat of any that the agent could not
//! read.

use lanegate_core::host::EndStep;
use lanegate_core::{Attachment, MessageEvent, Outcome, Reply, SendKind, SessionId};
use lanegate_media::{Context, Problem, Received, title};

use crate::model_input::is_too_long;
use crate::request::Job;
use crate::stage::{Decision, Next, Stage};
use crate::{Admitted, Ledger, Notice, Profile, Response};

pub(crate) struct Media;

impl Stage for Media {
    type In = Admitted;
    type Out = Admitted;

    async fn run(&self, mut admitted: Admitted, next: impl Next<Admitted>) -> Decision {
        if admitted.message().all_attachments().next().is_none() {
            return next.run(admitted).await;
        }
        let job = admitted.request.job.clone();
        let received = receive(&job, admitted.message().clone(), Some(&admitted.session.id)).await;
        admitted.request.message = received.message;
        if !job.is_resumed {
            job.notes.lock().file_problems = received.problems;
        }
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

/// Fetches a message's files. Voice notes are transcribed only for a session's agent.
pub(crate) async fn receive(
    job: &Job,
    message: MessageEvent,
    session_id: Option<&SessionId>,
) -> Received {
    let services = &job.services;
    let settings = &services.settings;
    let profile = settings.profile(&job.hook_context.profile);
    let adapter = services.post.adapter(message.source().account());
    let ledger = Ledger::of_job(job, session_id);
    let step = |stage: &str| -> EndStep {
        let mut step = job.step(stage);
        Box::new(move |verdict, detail| step.end_with(verdict, detail))
    };
    let context = Context {
        files: adapter.as_ref().and_then(|adapter| adapter.files()),
        folder: &settings.media.folder,
        max_bytes: settings.media.max_bytes(),
        quota_bytes: settings.media.quota_bytes,
        transcriber: session_id.and(profile.transcriber.as_deref()),
        meter: &ledger,
        step: &step,
    };
    if job.is_resumed {
        return Received {
            message: services.intake.restore(message, &context).await,
            problems: Vec::new(),
        };
    }
    services.intake.receive(message, &context).await
}

/// Whether the agent got the attachment's file itself.
fn got_file(attachment: &Attachment, profile: &Profile, response: &Response) -> bool {
    attachment.path().is_some() && profile.agent.reads(attachment) && !response.has_files_unread
}
