use std::fs;
use std::io;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;

use crate::daemon::{Daemon, KILL_ALL};
use crate::sandbox::{Sandbox, find_dir, free_port, random_password, run};

/// A throwaway RabbitMQ node with a port mapper of its own. Its user is `relayer`, with a random
/// password.
///
/// `rabbitmq-server` comes from the directory in `RELAYER_RABBITMQ_BIN`, or else from the Debian or
/// Homebrew installation, or else from `PATH`. Erlang's `erl` and `epmd` come from `PATH`.
pub struct RabbitMq {
    node: Daemon,
    _port_mapper: Daemon,
    sandbox: Sandbox,
    bin: PathBuf,
    port: u16,
    mapper_port: u16,
    cluster_port: u16,
    password: String,
}

impl RabbitMq {
    /// Starts a node with RabbitMQ's own defaults.
    pub fn start() -> io::Result<Self> {
        Self::start_with(&[])
    }

    /// Starts a node with extra lines of `rabbitmq.conf`, such as `"max_message_size = 4096"`.
    pub fn start_with(settings: &[&str]) -> io::Result<Self> {
        let bin = Self::binaries().ok_or_else(|| {
            let advice = "found no RabbitMQ: install the `rabbitmq-server` package, or set RELAYER_RABBITMQ_BIN";
            io::Error::new(io::ErrorKind::NotFound, advice)
        })?;
        let sandbox = Sandbox::new("rabbitmq", KILL_ALL, &[])?;
        let (port, mapper_port, cluster_port) = (free_port()?, free_port()?, free_port()?);
        let password = random_password();
        let fixed = format!("listeners.tcp.1 = 127.0.0.1:{port}\ndefault_user = relayer\ndefault_pass = p{password}");
        fs::write(sandbox.dir().join("rabbitmq.conf"), format!("{fixed}\n{}\n", settings.join("\n")))?;

        // Left to itself, the node would start a port mapper that listens everywhere and stays behind.
        let port_mapper = Daemon::new(&sandbox, "epmd");
        let address = ["-address", "127.0.0.1", "-port", &mapper_port.to_string()];
        port_mapper.start(sandbox.command("epmd").args(address), mapper_port)?;

        let node = Daemon::new(&sandbox, "rabbitmq");
        let server = Self { node, _port_mapper: port_mapper, sandbox, bin, port, mapper_port, cluster_port, password };
        server.resume()?;
        Ok(server)
    }

    fn binaries() -> Option<PathBuf> {
        // Debian's script on `PATH` is a wrapper that runs the system's own node.
        let installed = ["/usr/lib/rabbitmq/bin", "/opt/homebrew/opt/rabbitmq/sbin", "/usr/local/opt/rabbitmq/sbin"];
        let chosen = std::env::var_os("RELAYER_RABBITMQ_BIN").map(PathBuf::from);
        chosen.or_else(|| find_dir("rabbitmq-server", installed.map(PathBuf::from)))
    }

    /// The URL of the default virtual host.
    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// The URL through another loopback port, such as a [`Proxy`](crate::Proxy)'s.
    pub fn url_at(&self, port: u16) -> String {
        format!("amqp://relayer:p{}@127.0.0.1:{port}/%2f", self.password)
    }

    /// The port that the node listens on.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The node's log file.
    pub fn log(&self) -> PathBuf {
        self.node.log()
    }

    /// Shuts the node down cleanly, and keeps its data.
    pub fn stop(&self) -> io::Result<()> {
        self.node.end(Signal::TERM)
    }

    /// Kills the node, and keeps its data.
    pub fn crash(&self) -> io::Result<()> {
        self.node.end(Signal::KILL)
    }

    /// Starts the node again after [`stop`](Self::stop) or [`crash`](Self::crash).
    pub fn resume(&self) -> io::Result<()> {
        self.node.start(&mut self.command("rabbitmq-server"), self.port)
    }

    /// Runs `rabbitmqctl` on this node, and returns its output.
    pub fn control(&self, arguments: &[&str]) -> io::Result<String> {
        run(self.command("rabbitmqctl").args(arguments))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.sandbox.command(self.bin.join(program));
        let files = [
            ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
            ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
            ("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "enabled_plugins"),
            ("RABBITMQ_MNESIA_BASE", "data"),
            ("RABBITMQ_LOG_BASE", "logs"),
        ];
        command.envs(files.map(|(name, file)| (name, self.sandbox.dir().join(file))));
        // The channel's tick is how often it checks `consumer_timeout`: once a minute by default.
        let flags = "-noinput -start_epmd false -kernel inet_dist_use_interface {127,0,0,1} \
                     -rabbit channel_tick_interval 1000";
        command.envs([
            ("RABBITMQ_NODENAME", "relayer@localhost"),
            ("RABBITMQ_DIST_PORT", &self.cluster_port.to_string()),
            ("ERL_EPMD_ADDRESS", "127.0.0.1"),
            ("ERL_EPMD_PORT", &self.mapper_port.to_string()),
            ("RABBITMQ_LOGS", "-"),
            // Schedulers that are pinned to cores starve beside other servers.
            ("RABBITMQ_SCHEDULER_BIND_TYPE", "u"),
            ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", flags),
            ("RABBITMQ_CTL_ERL_ARGS", "-kernel inet_dist_use_interface {127,0,0,1}"),
            // Makes the script replace itself with the node, so that its exit is the node's.
            ("RABBITMQ_ALLOW_INPUT", "1"),
        ]);
        command
    }
}
