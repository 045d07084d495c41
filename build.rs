//! Generates the C headers into `OUT_DIR` and sets the library's link and build settings.

#[path = "build/headers.rs"]
mod headers;
#[path = "src/conninfo/platforms.rs"]
mod platforms;
#[path = "build/widths.rs"]
mod widths;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libpq.so.5");
    // Otherwise a missing symbol would show only when a program loads the library.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,defs");
    define_symbol_versions()?;
    detect_engines();
    // The portable library looks for its directories where it runs.
    if !cfg!(feature = "portable") {
        set_directories();
    }
    cc::Build::new()
        .file("src/capi/expbuffer/variadic.c")
        .try_compile("variadic")?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("widths.rs"), widths::table())?;
    generate_headers(&out.join("include"))
}

/// Links with lld, because GNU ld refuses a second version script beside rustc's own.
fn define_symbol_versions() -> Outcome {
    let sysroot = Command::new(env::var("RUSTC")?)
        .arg("--print=sysroot")
        .output()?;
    let sysroot = String::from_utf8(sysroot.stdout)?;
    let (host, root) = (env::var("HOST")?, env::var("CARGO_MANIFEST_DIR")?);
    for argument in [
        "-fuse-ld=lld",
        // Rust's own lld is here. Without it, the C compiler looks on the PATH.
        &format!("-B{}/lib/rustlib/{host}/bin/gcc-ld", sysroot.trim_end()),
        "-Xlinker",
        &format!("--version-script={root}/build/symbol-versions.map"),
    ] {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
    Ok(())
}

/// OpenSSL 4 has no engines, and some distributions leave them out of OpenSSL 3.
fn detect_engines() {
    println!("cargo::rustc-check-cfg=cfg(openssl_engines)");
    // openssl-sys lists the options that are defined in the target's OpenSSL headers.
    let options = env::var("DEP_OPENSSL_CONF").unwrap_or_default();
    if !options.split(',').any(|name| name == "OPENSSL_NO_ENGINE") {
        println!("cargo::rustc-cfg=openssl_engines");
    }
}

/// Compiles in the directories of the platform's own libpq, unless the builder names others.
fn set_directories() {
    // This machine's files say nothing of another's, so a cross build gets PostgreSQL's defaults.
    let is_native = env::var("HOST") == env::var("TARGET");
    let platform =
        platforms::directories(|file| is_native && Path::new(&*file.to_string_lossy()).exists());
    for (name, default) in [
        ("OXIPQ_SOCKET_DIR", platform.sockets),
        ("OXIPQ_SYSCONF_DIR", platform.configuration),
    ] {
        let value = env::var(name).unwrap_or_else(|_| default.to_owned());
        println!("cargo::rerun-if-env-changed={name}");
        println!("cargo::rustc-env={name}={value}");
    }
}

fn generate_headers(directory: &Path) -> Outcome {
    println!("cargo::rerun-if-changed=src/capi");
    println!("cargo::rerun-if-changed=build");
    fs::create_dir_all(directory.join("internal"))?;
    fs::write(directory.join("libpq-fe.h"), headers::libpq_fe()?)?;
    fs::write(directory.join("libpq-events.h"), headers::libpq_events()?)?;
    fs::write(
        directory.join("internal/pqexpbuffer.h"),
        headers::pqexpbuffer()?,
    )?;
    Ok(())
}
