//! Compile times, in a crate that depends on Relayer as a user's would.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::table::{self, Spread};

const BENCHES: &str = env!("CARGO_MANIFEST_DIR");
const MANIFEST: &str = include_str!("../../compile/manifest.toml");
const APP: &str = include_str!("../../compile/app.rs");
const CONSUMER: &str = include_str!("../../compile/consumer.rs");

pub fn run() -> Result<()> {
    // It keeps the checked dependencies for the next run.
    let dir = Path::new(BENCHES).join("target/compile");
    fs::create_dir_all(dir.join("src"))?;
    fs::write(dir.join("Cargo.toml"), MANIFEST)?;
    fs::copy(Path::new(BENCHES).join("Cargo.lock"), dir.join("Cargo.lock"))?;
    let cargo = |command: &str, target: &Path, source: &str| {
        fs::write(dir.join("src/main.rs"), source)?;
        let (mut cargo, started) = (Command::new("cargo"), Instant::now());
        cargo.args([command, "--quiet", "--offline", "--target-dir"]).arg(target).current_dir(&dir);
        ensure!(cargo.env("CARGO_INCREMENTAL", "0").env("RUSTC_WRAPPER", "").status()?.success(), "cargo failed");
        Ok(started.elapsed().as_secs_f64())
    };
    let consumers: String = (0..100).map(|number| CONSUMER.replace("000", &format!("{number:03}"))).collect();
    let plain: Vec<&str> = consumers.lines().filter(|line| !line.starts_with("#[consumer")).collect();
    let sources = [APP.into(), format!("{APP}{}", plain.join("\n")), format!("{APP}{consumers}")];

    let checked = dir.join("target");
    cargo("check", &checked, APP)?;
    let mut rounds = Vec::new();
    for _ in 0..3 {
        rounds.push(sources.iter().map(|source| cargo("check", &checked, source)).collect::<Result<Vec<_>>>()?);
    }
    table::start("Compile time, with incremental compilation off", "Case | Seconds");
    let row =
        |label, figure: fn(&Vec<f64>) -> f64| println!("| {label} | {:.2} |", Spread::of(rounds.iter().map(figure)));
    row("`cargo check` of the smallest app", |round| round[0]);
    row("Added by 100 consumers, each with its own message type", |round| round[2] - round[0]);
    row("The part of that which `#[consumer]` adds", |round| round[2] - round[1]);
    let cold = tempfile::tempdir_in(&dir)?;
    println!("| Cold `cargo build` of the smallest app | {:.0} |", cargo("build", cold.path(), APP)?);
    Ok(())
}
