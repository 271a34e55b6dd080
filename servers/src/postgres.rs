use std::fs;
use std::io;
use std::path::PathBuf;
use std::process::Command;

use crate::sandbox::{Sandbox, find_dir, free_port, random_password, run};

/// A throwaway PostgreSQL server. Its superuser is `postgres`, with a random password.
///
/// The binaries come from the directory in `RELAYER_POSTGRES_BIN`, or else from the newest Debian
/// or Homebrew installation, or else from `PATH`.
pub struct Postgres {
    sandbox: Sandbox,
    bin: PathBuf,
    port: u16,
    password: String,
    options: String,
}

impl Postgres {
    /// Starts a server with PostgreSQL's own defaults.
    pub fn start() -> io::Result<Self> {
        Self::start_with(&[])
    }

    /// Starts a server with extra settings, such as `"max_connections=300"`.
    pub fn start_with(settings: &[&str]) -> io::Result<Self> {
        let bin = Self::binaries().ok_or_else(|| {
            let advice = "found no PostgreSQL binaries: install the `postgresql` package, or set RELAYER_POSTGRES_BIN";
            io::Error::new(io::ErrorKind::NotFound, advice)
        })?;
        let sandbox = Sandbox::new("postgres", "\"$1\" stop -D data -m immediate", &[&bin.join("pg_ctl")])?;
        let password = random_password();
        fs::write(sandbox.dir().join("password"), &password)?;
        let mut initdb = sandbox.command(bin.join("initdb"));
        initdb.args(["-D", "data", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync"]);
        // SCRAM would cost an unoptimised client tens of milliseconds for each connection.
        run(initdb.args(["--auth=md5", "--pwfile=password"]))?;

        let port = free_port()?;
        let fixed = ["listen_addresses=127.0.0.1", "unix_socket_directories=''"];
        let settings = fixed.iter().chain(settings).map(|setting| format!(" -c {setting}"));
        let options = format!("-p {port}{}", settings.collect::<String>());
        let server = Self { sandbox, bin, port, password, options };
        server.resume()?;
        Ok(server)
    }

    fn binaries() -> Option<PathBuf> {
        if let Some(dir) = std::env::var_os("RELAYER_POSTGRES_BIN") {
            return Some(dir.into());
        }
        let roots = ["/usr/lib/postgresql", "/opt/homebrew/opt", "/usr/local/opt"];
        let entries = roots.iter().flat_map(fs::read_dir).flatten().flatten();
        let mut installed: Vec<_> = entries.map(|entry| entry.path().join("bin")).collect();
        installed.sort_by(|a, b| b.cmp(a));
        find_dir("initdb", installed)
    }

    /// The URL of the database `postgres`.
    pub fn url(&self) -> String {
        self.url_at(self.port, "postgres")
    }

    /// The URL of `database` through another loopback port, such as a [`Proxy`](crate::Proxy)'s.
    pub fn url_at(&self, port: u16, database: &str) -> String {
        format!("postgres://postgres:{}@127.0.0.1:{port}/{database}?sslmode=disable", self.password)
    }

    /// The port that the server listens on.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The server's log file.
    pub fn log(&self) -> PathBuf {
        self.sandbox.dir().join("log")
    }

    /// Shuts the server down cleanly, and keeps its data.
    pub fn stop(&self) -> io::Result<()> {
        run(self.pg_ctl("stop").args(["-m", "fast"])).map(drop)
    }

    /// Ends the server without a checkpoint, so that its next start is a crash recovery.
    pub fn crash(&self) -> io::Result<()> {
        run(self.pg_ctl("stop").args(["-m", "immediate"])).map(drop)
    }

    /// Starts the server again after [`stop`](Self::stop) or [`crash`](Self::crash).
    pub fn resume(&self) -> io::Result<()> {
        run(self.pg_ctl("start").args(["-l", "log", "-o", &self.options])).map(drop).map_err(|error| {
            let log = fs::read_to_string(self.log()).unwrap_or_default();
            io::Error::other(format!("{error}{log}"))
        })
    }

    fn pg_ctl(&self, action: &str) -> Command {
        let mut command = self.sandbox.command(self.bin.join("pg_ctl"));
        command.args([action, "-D", "data", "-w"]);
        command
    }
}
