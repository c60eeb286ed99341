//! Compiles this crate a second time, as a shared library, which the crate then carries as bytes.
//!
//! `cargo install` installs only programs, and stable Cargo cannot depend on another crate's shared library.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    // It includes a few files of the binding, too.
    println!("cargo::rerun-if-changed=src\ncargo::rerun-if-changed=../src");
    println!("cargo::rustc-check-cfg=cfg(shared_library)");
    let variable = |name: &str| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["src/lib.rs", "--crate-name=rocpmc_tool", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["--cfg=shared_library", "--cap-lints=allow", "-Copt-level=2", "-Cstrip=symbols"]);
    // Its thread and its fork handler must outlive a `dlclose`.
    rustc.arg("-Clink-arg=-Wl,-z,nodelete");
    rustc.arg("--target").arg(variable("TARGET"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.arg("-o").arg(PathBuf::from(variable("OUT_DIR")).join("tool.so"));
    assert!(rustc.status().expect("rustc can be run").success(), "the shared library did not compile");
}
