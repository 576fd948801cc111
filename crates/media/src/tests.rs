//! Downloads from a platform that fails, on a paused clock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::host::{EndStep, Meter};
use lanegate_core::{
    ApiCall, Attachment, ChatType, Download, FetchError, Files, Inbound, InboxId, MessageEvent,
    Outbound, Platform, Receipt, SendError, SessionKey, SessionSource, async_trait,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Context, Intake, Problem, Received};

/// Fails with each of its errors in turn, and then has the file.
struct Flaky {
    errors: Mutex<VecDeque<FetchError>>,
    attempts: Mutex<Vec<Instant>>,
}

impl Flaky {
    fn new(errors: Vec<FetchError>) -> Self {
        Self {
            errors: Mutex::new(errors.into()),
            attempts: Mutex::default(),
        }
    }
}

#[async_trait]
impl Files for Flaky {
    async fn fetch(&self, _: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        self.attempts.lock().push(Instant::now());
        into.set_name("../notes.txt");
        into.push(b"half")?;
        if let Some(error) = self.errors.lock().pop_front() {
            return Err(error);
        }
        into.push(b" and half")
    }

    async fn send_file(&self, _: &Outbound, _: &str, _: &[u8]) -> Result<Receipt, SendError> {
        unreachable!("nothing is sent")
    }
}

struct Unmetered;

impl Meter for Unmetered {
    fn api_ended(&self, _: &ApiCall) {}
}

fn busy(seconds: Option<u64>) -> FetchError {
    FetchError::Transient {
        reason: "busy".to_owned(),
        retry_after: seconds.map(Duration::from_secs),
    }
}

/// Also returns the lines for `lanegate why`.
async fn receive(intake: &Intake, files: &Flaky) -> (Received, Vec<String>) {
    let source = SessionSource::new(Platform::SLACK, ChatType::Dm, "D1");
    let file = Attachment::new("document").with_reference("F1");
    let inbound = Inbound::new(source, "1", "").with_attachment(file);
    let message = MessageEvent::new(
        InboxId::new(1),
        SessionKey::new("key"),
        inbound,
        true,
        false,
    );

    let folder = tempfile::tempdir().unwrap();
    let lines = Arc::new(Mutex::new(Vec::new()));
    let step = |_: &str| -> EndStep {
        let lines = lines.clone();
        Box::new(move |verdict, detail| lines.lock().push(format!("{verdict}: {detail}")))
    };
    let context = Context {
        files: Some(files),
        folder: folder.path(),
        max_bytes: 100,
        quota_bytes: u64::MAX,
        transcriber: None,
        meter: &Unmetered,
        step: &step,
    };
    let received = intake.receive(message, &context).await;
    let lines = lines.lock().clone();
    (received, lines)
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_as_long_as_asked_and_begins_afresh_under_the_platforms_name() {
    let files = Flaky::new(vec![busy(Some(7))]);
    let (received, lines) = receive(&Intake::default(), &files).await;
    assert_eq!(received.problems, [None]);
    assert_eq!(
        lines,
        [
            "retried: notes.txt, after 7s: busy",
            "fetched: notes.txt, 13 bytes, text/plain"
        ]
    );
    let path = received.message.attachments()[0].path().unwrap();
    assert!(path.ends_with("1-1-notes.txt"), "{path:?}");
    let attempts = files.attempts.lock();
    assert!(attempts[1] - attempts[0] >= Duration::from_secs(7));
}

#[tokio::test(start_paused = true)]
async fn retries_are_bounded_in_number_and_in_time() {
    for (error, attempts) in [
        (busy(None), 4),
        (busy(Some(20)), 2),
        (busy(Some(u64::MAX)), 1),
        (FetchError::Failed("gone".to_owned()), 1),
    ] {
        let files = Flaky::new(vec![error; 10]);
        let (received, _) = receive(&Intake::default(), &files).await;
        assert_eq!(received.problems, [Some(Problem::NotFetched)]);
        assert_eq!(files.attempts.lock().len(), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_download_that_waits_holds_up_no_other() {
    let intake = Intake::default();
    let files = Flaky::new(vec![busy(Some(20)); 5]);
    let one = || receive(&intake, &files);
    let began = Instant::now();
    tokio::join!(one(), one(), one(), one(), one());
    assert_eq!(files.attempts.lock()[..5], [began; 5]);
}
