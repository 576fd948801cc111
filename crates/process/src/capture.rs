//! Running a program to its end.

use std::collections::VecDeque;
use std::io;
use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;

use crate::Group;

/// How long to keep reading after the program has ended. A child that has left the group can hold
/// the pipes open for ever.
const DRAIN: Duration = Duration::from_millis(500);

/// The start and the end of a stream of any length.
pub struct Capture {
    /// How many bytes are kept at each end.
    half: usize,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Capture {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self {
            half: max_bytes / 2,
            kept: Mutex::default(),
        }
    }

    /// Reads the stream to its end, if there is one.
    pub(crate) async fn read(&self, stream: Option<impl AsyncRead + Unpin>) {
        let Some(mut stream) = stream else { return };
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = stream.read(&mut buffer).await {
            let mut kept = self.kept.lock();
            let (to_head, to_tail) =
                buffer[..count].split_at(count.min(self.half - kept.head.len()));
            kept.head.extend(to_head);
            kept.tail.extend(to_tail);
            let excess = kept.tail.len().saturating_sub(self.half);
            kept.tail.drain(..excess);
            kept.left_out += excess;
        }
    }

    /// Whether nothing has been left out.
    pub fn is_whole(&self) -> bool {
        self.kept.lock().left_out == 0
    }

    /// What was kept, with a note in place of the bytes that were left out.
    pub fn text(&self) -> String {
        let kept = self.kept.lock();
        let mut bytes = kept.head.clone();
        if kept.left_out > 0 {
            bytes.extend(format!("\n[{} bytes left out]\n", kept.left_out).as_bytes());
        }
        bytes.extend(&kept.tail);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// How a program ended, and what it printed.
pub struct Finished {
    /// `None` if it ran out of time.
    pub status: Option<ExitStatus>,
    pub stdout: Capture,
    pub stderr: Capture,
}

impl Finished {
    /// The exit code as a shell would report it: 124 after a timeout, or 128 plus a signal.
    pub fn exit_code(&self) -> i32 {
        let Some(status) = self.status else {
            return 124;
        };
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return 128 + signal;
        }
        status.code().unwrap_or(1)
    }
}

/// Runs a program until it ends or `deadline` passes, and keeps up to `max_bytes` of each output.
/// Whatever it leaves running is killed with it. It need not read `input`.
pub async fn run(
    command: Command,
    input: &[u8],
    deadline: Duration,
    max_bytes: usize,
) -> io::Result<Finished> {
    finish(Group::spawn(command)?, input, deadline, max_bytes).await
}

/// Like [`run`], for a program that has been started.
pub async fn finish(
    mut group: Group,
    input: &[u8],
    deadline: Duration,
    max_bytes: usize,
) -> io::Result<Finished> {
    let stdin = group.child.stdin.take();
    let stdout_pipe = group.child.stdout.take();
    let stderr_pipe = group.child.stderr.take();
    let stdout = Capture::new(max_bytes);
    let stderr = Capture::new(max_bytes);
    let status = {
        let feed = async {
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(input).await;
            }
        };
        let mut streams =
            pin!(async { tokio::join!(feed, stdout.read(stdout_pipe), stderr.read(stderr_pipe)) });
        let mut ended = pin!(async move {
            let status = timeout(deadline, group.child.wait()).await;
            drop(group);
            status.ok().transpose()
        });
        tokio::select! {
            _ = &mut streams => ended.await,
            status = &mut ended => {
                let _ = timeout(DRAIN, streams).await;
                status
            }
        }
    };
    Ok(Finished {
        status: status?,
        stdout,
        stderr,
    })
}
