//! A child in a process group of its own, which is killed as a whole.

use std::ffi::OsStr;
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;

use tokio::process::{Child, Command};

/// The environment variable by which a child's descendants are found.
const MARK: &str = "LANEGATE_RUN";
/// A shell script that waits for its input to close, and then kills its process group. Given a
/// mark, it first kills every process that has the mark in its environment, which only Linux shows.
/// Given a line with the id of another group, it kills that too.
#[cfg(unix)]
const WATCHDOG: &str = r#"trap '' HUP INT TERM; read -r other; read -r _
[ "$other" ] && kill -KILL "-$other"
[ "$1" ] && for file in $(grep -lsF "$1" /proc/[0-9]*/environ); do
    file=${file#/proc/}; kill -KILL "${file%/*}"
done
kill -KILL 0"#;

/// Lets its [`Group`] also find the descendants that leave the process group, as those under
/// `timeout` do.
pub fn mark_descendants(command: &mut Command) {
    command.env(MARK, format!("{:032x}", rand::random::<u128>()));
}

/// Like [`mark_descendants`], and gives the child a session of its own. It can then neither read
/// the gateway's terminal, nor use what `sudo` remembers for that terminal.
pub fn detach(command: &mut Command) -> io::Result<()> {
    mark_descendants(command);
    #[cfg(unix)]
    {
        use process_wrap::tokio::{CommandWrap, CommandWrapper, ProcessSession};
        ProcessSession.pre_spawn(command, &CommandWrap::from(Command::new("")))?;
    }
    Ok(())
}

fn mark_of(command: &Command) -> Option<&OsStr> {
    let mut variables = command.as_std().get_envs();
    variables.find(|(name, _)| *name == MARK)?.1
}

/// A running child. Dropping it kills the child and whatever that has started. So does the
/// gateway's death, even by SIGKILL.
pub struct Group {
    pub child: Child,
    _watchdog: Option<PipeWriter>,
}

impl Group {
    /// Starts the command, with pipes for all three of its streams.
    pub fn spawn(command: Command) -> io::Result<Self> {
        Self::spawn_with(command, Command::spawn)
    }

    /// The watchdog is started first and from here, so it is outside any sandbox that `spawn`
    /// makes.
    pub(crate) fn spawn_with<E: From<io::Error>>(
        mut command: Command,
        spawn: impl FnOnce(&mut Command) -> Result<Child, E>,
    ) -> Result<Self, E> {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let mut watchdog = join_watchdog(&mut command).map_err(|error| {
            io::Error::other(format!("cannot start /bin/sh to supervise it: {error}"))
        })?;
        let child = spawn(&mut command)?;
        // A child that is detached leads a group of its own.
        if let (Some(pipe), Some(id), Some(_)) = (&mut watchdog, child.id(), mark_of(&command)) {
            writeln!(pipe, "{id}")?;
        }
        Ok(Self {
            child,
            _watchdog: watchdog,
        })
    }
}

/// Puts the child in a process group with a shell that kills the group when the pipe from us
/// closes. That needs no help from a child that is stuck, and the group also keeps the terminal's
/// Ctrl-C from reaching it.
#[cfg(unix)]
fn join_watchdog(command: &mut Command) -> io::Result<Option<PipeWriter>> {
    let mut shell = Command::new("/bin/sh");
    let (input, pipe) = io::pipe()?;
    shell
        .args(["-c", WATCHDOG, "sh"])
        .args(mark_of(command))
        .env_clear()
        .process_group(0);
    let shell = shell
        .stdin(input)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let group_id = shell.id().and_then(|id| id.try_into().ok());
    command.process_group(group_id.ok_or(io::ErrorKind::NotFound)?);
    Ok(Some(pipe))
}

#[cfg(not(unix))]
fn join_watchdog(_: &mut Command) -> io::Result<Option<PipeWriter>> {
    Ok(None)
}
