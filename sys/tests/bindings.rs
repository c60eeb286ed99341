//! The committed bindings must be what bindgen makes of the header. To refresh them:
//!
//! ```sh
//! ROCPMC_UPDATE_BINDINGS=1 cargo test -p rocpmc-sys --features regenerate --test bindings
//! ```

use std::path::Path;
use std::{env, fs};

#[test]
fn committed_bindings_are_current() {
    for name in ["types.rs", "loader.rs"] {
        let committed = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/raw").join(name);
        let fresh = fs::read_to_string(Path::new(env!("OUT_DIR")).join(name)).unwrap();
        if env::var_os("ROCPMC_UPDATE_BINDINGS").is_some_and(|value| value == "1") {
            fs::write(&committed, &fresh).unwrap();
        }
        assert!(
            fs::read_to_string(&committed).unwrap() == fresh,
            "{name} is stale: run this test with ROCPMC_UPDATE_BINDINGS=1 and commit the result"
        );
    }
}
