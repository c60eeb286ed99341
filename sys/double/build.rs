//! Links the shims: the SDK once for each set of exported symbols, and ROCm's other libraries. Also the program that
//! dispatches.

use std::env;
use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=shim");
    println!("cargo::rerun-if-changed=../include");
    link("shim.so.0", &["-shared", "shim/exports.c", "-DSDK_MAJOR=0"]);
    link("shim.so.1", &["-shared", "shim/exports.c", "shim/dispatch.c", "-DSDK_MAJOR=1"]);
    link("hsa.so", &["-shared", "shim/hsa.c"]);
    link("register.so", &["-shared", "shim/register.c"]);
    link("roctx.so", &["-shared", "shim/roctx.c"]);
    link("app", &["shim/app.c", "-pthread"]);
}

fn link(library: &str, arguments: &[&str]) {
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut compiler = cc::Build::new().include("../include").pic(true).get_compiler().to_command();
    compiler.args(arguments).args(["-ldl", "-o"]).arg(out_dir.join(library));
    assert!(compiler.status().expect("a C compiler is installed").success(), "{library} did not compile");
}
