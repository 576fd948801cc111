//! Lays out a release binary so that little of it is resident. The system maps code in blocks of 64 KiB or more, so
//! the functions that a gateway is always running would otherwise pull in most of the others.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// `build/record` makes it. A name that is gone or missing costs a little memory, and nothing else.
const BUSY_FUNCTIONS: &str = include_str!("busy-functions.txt");

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build/busy-functions.txt");
    let is_native_linux = cfg!(target_os = "linux") && env::var("HOST")? == env::var("TARGET")?;
    if !is_native_linux || env::var("PROFILE")? != "release" {
        return Ok(());
    }
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    let script = folder.join("layout.ld");
    let sections = String::from_iter(
        BUSY_FUNCTIONS
            .lines()
            .map(|name| format!(".text.{name}* .text.unlikely.{name}*\n")),
    );
    fs::write(
        &script,
        format!("SECTIONS {{ .text.busy : {{ *({sections}) }} }} INSERT BEFORE .text;"),
    )?;
    // The second shrinks the table of addresses that the loader reads at each start.
    for flag in [
        format!("-T{}", script.display()),
        "-Wl,-z,pack-relative-relocs".to_owned(),
    ] {
        if links_and_runs(&folder, &flag).unwrap_or(false) {
            println!("cargo::rustc-link-arg-bins={flag}");
        }
    }
    Ok(())
}

/// Some linkers take no such script, and a glibc before 2.36 loads no packed table.
fn links_and_runs(folder: &Path, flag: &str) -> Result<bool, Box<dyn Error>> {
    let (source, program) = (folder.join("probe.rs"), folder.join("probe"));
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(
        env::var("CARGO_ENCODED_RUSTFLAGS")?
            .split('\x1f')
            .filter(|flag| !flag.is_empty()),
    );
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc
        .arg(format!("-Clink-arg={flag}"))
        .arg(source)
        .arg("-o")
        .arg(&program);
    Ok(rustc.output()?.status.success() && Command::new(program).output()?.status.success())
}
