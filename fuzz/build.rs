//! What the library's sources expect of their build script.

#[path = "../build/widths.rs"]
mod widths;

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(fuzzing, openssl_engines)");
    println!(r#"cargo::rustc-check-cfg=cfg(feature, values("portable"))"#);
    println!("cargo::rustc-cfg=fuzzing");
    println!("cargo::rustc-env=OXIPQ_SOCKET_DIR=/nonexistent");
    println!("cargo::rustc-env=OXIPQ_SYSCONF_DIR=/nonexistent");
    let out = env::var("OUT_DIR")?;
    Ok(fs::write(
        Path::new(&out).join("widths.rs"),
        widths::table(),
    )?)
}
