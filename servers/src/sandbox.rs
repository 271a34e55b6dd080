use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use uuid::Uuid;

/// The user and group `nobody`, for servers that refuse to run as root.
const NOBODY: u32 = 65534;

/// A temporary directory with a watchdog that outlives this process.
///
/// The watchdog waits for its standard input to close, which happens however this process ends.
/// Then it stops the server and removes the directory.
pub(crate) struct Sandbox {
    dir: PathBuf,
    as_nobody: bool,
    watchdog: Option<Child>,
}

impl Sandbox {
    /// `stop` is a shell command that runs in the directory and sees `arguments` as `$1`, `$2`, ….
    pub(crate) fn new(name: &str, stop: &str, arguments: &[&Path]) -> io::Result<Self> {
        // Root's own temporary directory may be closed to other users.
        let dir = tempfile::Builder::new().prefix(&format!("relayer-{name}-")).tempdir_in("/tmp")?.keep();
        let as_nobody = fs::metadata(&dir)?.uid() == 0;
        if as_nobody {
            chown(&dir, Some(NOBODY), Some(NOBODY))?;
        }
        let mut sandbox = Self { dir, as_nobody, watchdog: None };
        let script = format!("trap '' HUP INT TERM; read -r _; {stop}; cd /; rm -rf \"$0\"");
        let mut watchdog = sandbox.command("sh");
        watchdog.arg("-c").arg(script).arg(&sandbox.dir).args(arguments);
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        sandbox.watchdog = Some(watchdog.spawn()?);
        Ok(sandbox)
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// A command that runs in the directory as its owner, out of reach of Ctrl-C.
    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.dir).env("HOME", &self.dir).stdin(Stdio::null()).process_group(0);
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if let Some(watchdog) = &mut self.watchdog {
            // Waiting closes the watchdog's input first.
            let _ = watchdog.wait();
        }
    }
}

/// Runs a command to its end, and returns its output. The error of a failure carries that too.
pub(crate) fn run(command: &mut Command) -> io::Result<String> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Err(io::Error::other(format!("{} failed: {said}", command.get_program().display())))
}

/// A free port below the range that outgoing connections use, so that it stays free while its
/// server is stopped.
pub(crate) fn free_port() -> io::Result<u16> {
    let mut candidates = (0..100).map(|_| fastrand::u16(10_000..30_000));
    let free = candidates.find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok());
    free.ok_or_else(|| io::Error::other("found no free loopback port"))
}

/// The first of `dirs`, and then of `PATH`, that holds `program`.
pub(crate) fn find_dir(program: &str, dirs: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    dirs.into_iter().chain(std::env::split_paths(&path)).find(|dir| dir.join(program).is_file())
}

pub(crate) fn random_password() -> String {
    Uuid::new_v4().simple().to_string()
}
