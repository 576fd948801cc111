//! A child that is spoken to in lines of JSON, over its stdin and stdout.

use std::future::ready;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use futures_util::StreamExt;
use lanegate_util::{MAX_JSON_VALUES, Secrets, has_too_many_values};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::process::{ChildStdin, ChildStdout};
use tokio_util::bytes::{Buf, Bytes};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};
use tokio_util::io::StreamReader;

use crate::{Capture, Group, Launch};

const LOG_BYTES: usize = 4096;
const MAX_LINE_BYTES: usize = 32 << 20;

/// A running server. Dropping it kills the process.
pub struct Server {
    _group: Group,
    log: Arc<Capture>,
    excess: Arc<OnceLock<String>>,
}

/// A server's stdout. It ends before a line that would fill the gateway's memory.
pub struct Output(Pin<Box<dyn AsyncRead + Send>>);

impl AsyncRead for Output {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_read(cx, buffer)
    }
}

impl Launch {
    /// Starts the program as a server, and returns it with its stdin and stdout.
    pub fn serve(&self) -> Result<(Server, ChildStdin, Output), String> {
        let mut group =
            Group::spawn(self.command()).map_err(|error| self.why_not_started(&error))?;
        let stdin = group.child.stdin.take().ok_or("it has no stdin")?;
        let stdout = group.child.stdout.take().ok_or("it has no stdout")?;
        let stderr = group.child.stderr.take();
        let log = Arc::new(Capture::new(LOG_BYTES));
        let reading = log.clone();
        tokio::spawn(async move { reading.read(stderr).await });
        let server = Server {
            _group: group,
            log,
            excess: Arc::default(),
        };
        let output = within_limits(stdout, server.excess.clone());
        Ok((server, stdin, output))
    }
}

impl Server {
    /// What it has sent that was over a limit, such as "a message of over 32 MiB".
    pub fn excess(&self) -> Option<&str> {
        self.excess.get().map(String::as_str)
    }

    /// A sentence to append to a report of its death: the limit that it has passed, or the last
    /// line of its stderr. It is empty if there is neither.
    pub fn last_words(&self) -> String {
        if let Some(excess) = self.excess() {
            return format!(". The gateway ended it, because it sent {excess}");
        }
        let log = self.log.text();
        let Some(line) = log.lines().rfind(|line| !line.trim().is_empty()) else {
            return String::new();
        };
        let line = Secrets::default().redact_likely(line.trim());
        format!(". Its last output: {line}")
    }
}

/// Passes on whole lines until one is over a limit, which is then described in `excess`.
fn within_limits(stdout: ChildStdout, excess: Arc<OnceLock<String>>) -> Output {
    let codec = AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_LINE_BYTES);
    let lines = FramedRead::new(stdout, codec).take_while(move |line| {
        if let Some(description) = describe_excess(line) {
            let _ = excess.set(description);
        }
        ready(excess.get().is_none())
    });
    let ended_lines = lines.map(|line| match line {
        Ok(line) => Ok(line.chain(b"\n".as_slice())),
        Err(error) => Err(io::Error::other(error)),
    });
    Output(Box::pin(StreamReader::new(ended_lines)))
}

fn describe_excess(line: &Result<Bytes, AnyDelimiterCodecError>) -> Option<String> {
    match line {
        Ok(line) if has_too_many_values(line) => {
            Some(format!("a message with over {MAX_JSON_VALUES} values"))
        }
        Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
            Some(format!("a message of over {} MiB", MAX_LINE_BYTES >> 20))
        }
        _ => None,
    }
}
