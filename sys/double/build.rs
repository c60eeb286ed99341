//! Links the shim once for each set of exported symbols.

use std::env;
use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=shim");
    println!("cargo::rerun-if-changed=../include");
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for major in [0, 1] {
        let mut compiler = cc::Build::new().include("../include").pic(true).get_compiler().to_command();
        compiler.args(["-shared", "shim/exports.c", "-ldl", &format!("-DSDK_MAJOR={major}"), "-o"]);
        let status =
            compiler.arg(out_dir.join(format!("shim.so.{major}"))).status().expect("a C compiler is installed");
        assert!(status.success(), "the shim did not compile");
    }
}
