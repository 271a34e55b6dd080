//! CPU time and memory, from `/proc`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

/// The CPU time of this process's living threads, apart from the proxy's.
pub fn client_cpu() -> Result<Duration> {
    let threads = fs::read_dir("/proc/self/task")?.flatten().map(|entry| entry.path());
    let is_ours =
        |thread: &Path| fs::read_to_string(thread.join("comm")).is_ok_and(|name| name.trim() != super::proxy::THREAD);
    Ok(threads.filter(|thread| is_ours(thread)).filter_map(|thread| cpu_of(&thread)).sum())
}

/// The CPU time of the calling thread.
pub fn thread_cpu() -> Result<Duration> {
    cpu_of(Path::new("/proc/thread-self")).context("the kernel keeps no schedstat")
}

fn cpu_of(thread: &Path) -> Option<Duration> {
    let schedstat = fs::read_to_string(thread.join("schedstat")).ok()?;
    Some(Duration::from_nanos(schedstat.split(' ').next()?.parse().ok()?))
}

/// The CPU time of all of a PostgreSQL server's processes, living and ended.
pub fn server_cpu(postmaster: u32) -> Result<Duration> {
    let processes = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let family =
        processes.filter_map(|pid| Stat::of(pid).filter(|stat| pid == postmaster || stat.parent == postmaster));
    let ticks: u64 = family.map(|stat| stat.ticks).sum();
    Ok(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
}

pub fn postmaster_of(backend: u32) -> Option<u32> {
    Stat::of(backend).map(|stat| stat.parent)
}

/// Of a PostgreSQL process.
struct Stat {
    parent: u32,
    /// In user and kernel mode, with those of its ended children.
    ticks: u64,
}

impl Stat {
    fn of(pid: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let fields: Vec<&str> = stat.split_once("(postgres) ")?.1.split(' ').collect();
        let ticks = fields.get(11..15)?.iter().map(|field| field.parse::<u64>().ok()).sum::<Option<u64>>()?;
        Some(Self { parent: fields.get(1)?.parse().ok()?, ticks })
    }
}

/// Makes [`peak_mib`] start again from the present size.
pub fn reset_peak() -> Result<()> {
    Ok(fs::write("/proc/self/clear_refs", "5")?)
}

pub fn resident_mib() -> Result<f64> {
    mib("VmRSS")
}

/// The most resident memory that this process has had.
pub fn peak_mib() -> Result<f64> {
    mib("VmHWM")
}

fn mib(name: &str) -> Result<f64> {
    Ok(field("/proc/self/status", name)?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

pub fn hardware() -> Result<String> {
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.into());
    Ok(format!("{} cores of {model}", std::thread::available_parallelism()?))
}

fn field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(file)?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_once(':'));
    Ok(value.with_context(|| format!("{file} has no {name}"))?.1.trim().into())
}
