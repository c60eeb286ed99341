//! The committed bindings must be what bindgen makes of the header. To refresh them:
//!
//! ```sh
//! ROCPMC_UPDATE_BINDINGS=1 cargo test -p rocpmc-sys --features regenerate --test bindings
//! ```

use std::{env, fs};

const COMMITTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/raw/bindings.rs");
const FRESH: &str = include_str!(concat!(env!("OUT_DIR"), "/bindings.rs"));

#[test]
fn committed_bindings_are_current() {
    if env::var_os("ROCPMC_UPDATE_BINDINGS").is_some_and(|value| value == "1") {
        fs::write(COMMITTED, FRESH).unwrap();
    }
    assert!(
        fs::read_to_string(COMMITTED).unwrap() == FRESH,
        "{COMMITTED} is stale: run this test with ROCPMC_UPDATE_BINDINGS=1 and commit the result"
    );
}
