//! A throwaway PostgreSQL server on loopback.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub const PASSWORD: &str = "CANARY-database-password";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// A running server. It is stopped when it is dropped.
pub struct Postgres {
    programs: PathBuf,
    folder: TempDir,
    user: Option<u32>,
    port: u16,
}

impl Postgres {
    /// Starts a server. Returns `None` if PostgreSQL is not installed, or panics in that case if
    /// `LANEGATE_TEST_NO_SKIPS` is set.
    pub fn start() -> Option<Self> {
        let Some(programs) = programs() else {
            assert!(
                std::env::var_os("LANEGATE_TEST_NO_SKIPS").is_none(),
                "PostgreSQL is not installed"
            );
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            // This writes to stderr directly, because the test harness would hide `eprintln!`.
            let _ = writeln!(
                std::io::stderr(),
                "skipped on PostgreSQL, which is not installed: {test}"
            );
            return None;
        };
        let folder = TempDir::new().unwrap();
        let user = (folder.path().metadata().unwrap().uid() == 0).then_some(NOBODY);
        chown(folder.path(), user, user).unwrap();
        let mut server = Self {
            programs,
            folder,
            user,
            // `initdb` wants a valid port, but does not open it.
            port: 5432,
        };

        std::fs::write(server.path("password"), PASSWORD).unwrap();
        let options = [
            "--username=lanegate",
            "--pwfile=password",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ];
        server.run("initdb", options);
        // Chosen as late as possible, since another test can take a free port meanwhile.
        let probe = TcpListener::bind("127.0.0.1:0").unwrap();
        server.port = probe.local_addr().unwrap().port();
        drop(probe);
        server.restart("");
        Some(server)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        url(self.port)
    }

    /// Makes the server ask for the password. That is off at first, because a debug build takes
    /// long over each login.
    pub fn require_password(&self) {
        std::fs::write(
            self.path("data/pg_hba.conf"),
            "local all all trust\nhost all all all scram-sha-256",
        )
        .unwrap();
        self.restart("");
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Restarts the server, or starts one that has crashed. `options` are the server's, as in
    /// `-c ssl=on`.
    pub fn restart(&self, options: &str) {
        let socket_folder = self.folder.path().display();
        let options = format!(
            "--options=-p {} -k {socket_folder} -c shared_buffers=16MB {options}",
            self.port
        );
        self.run("pg_ctl", ["restart", "--wait", "--log=log", &options]);
    }

    /// Ends every process of the server at once, with no checkpoint.
    pub fn crash(&self) {
        self.run("pg_ctl", ["stop", "--mode=immediate"]);
    }

    /// Runs a statement, and returns a line for each row, with `|` between columns.
    pub fn sql(&self, sql: &str) -> String {
        let options = [
            "--username=lanegate",
            "--dbname=postgres",
            "--no-psqlrc",
            "--quiet",
            "-At",
            "--command",
            sql,
        ];
        self.run("psql", options).trim_end().to_owned()
    }

    /// A program that works on the server's files, as their owner.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let folder = self.folder.path();
        let mut command = Command::new(program.as_ref());
        command.current_dir(folder).env_clear();
        if let Some(path) = std::env::var_os("PATH") {
            command.env("PATH", path);
        }
        command
            .env("PGDATA", self.path("data"))
            .env("PGHOST", folder)
            .env("PGPORT", self.port.to_string());
        command.env("PGOPTIONS", "-c search_path=lanegate");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    fn run<'a>(&self, program: &str, args: impl IntoIterator<Item = &'a str>) -> String {
        let output = self
            .command(self.programs.join(program))
            .args(args)
            .output()
            .unwrap();
        let log = || std::fs::read_to_string(self.path("log")).unwrap_or_default();
        assert!(
            output.status.success(),
            "{program}: {}\n{}",
            String::from_utf8_lossy(&output.stderr),
            log()
        );
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self
            .command(self.programs.join("pg_ctl"))
            .args(["stop", "--mode=immediate"])
            .output();
    }
}

pub(crate) fn url(port: u16) -> String {
    format!("postgres://lanegate:{PASSWORD}@127.0.0.1:{port}/postgres")
}

/// Finds the folder with PostgreSQL's programs.
fn programs() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders: Vec<_> = std::env::split_paths(&path).collect();
    // Debian keeps them out of `PATH`.
    if let Ok(versions) = Path::new("/usr/lib/postgresql").read_dir() {
        folders.extend(versions.flatten().map(|version| version.path().join("bin")));
    }
    for folder in folders {
        // What is in `PATH` may be a link, without the other programs beside it.
        if let Ok(initdb) = folder.join("initdb").canonicalize() {
            return initdb.parent().map(Path::to_owned);
        }
    }
    None
}
