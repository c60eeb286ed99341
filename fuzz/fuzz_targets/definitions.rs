//! Any bytes, as a file of counter definitions, of panels or of metrics, give an error or something that can be listed.

#![no_main]

use std::path::Path;

use rocpmc_core::catalog::{Install, definition_file};
use rocpmc_core::files::Text;
use rocpmc_core::metrics::Library;

const ARCH: &str = "gfx942";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(text) = Text::from_reader(Path::new("extra.yaml"), bytes) {
        drop((definition_file::parse(&text), definition_file::read_for(&text, ARCH)));
    }
    let folder = tempfile::tempdir().unwrap();
    let metrics = folder.path().join("mine.toml");
    std::fs::create_dir(folder.path().join(ARCH)).unwrap();
    for path in [&metrics, &folder.path().join(ARCH).join("0100_panel.yaml")] {
        std::fs::write(path, bytes).unwrap();
    }
    for (config_dir, metric_files) in [(Some(folder.path().into()), &[][..]), (None, &[metrics])] {
        if let Ok(library) = Library::new(Install { root: "/nonexistent".into(), config_dir }, metric_files) {
            drop((library.select(ARCH, &library.everything(ARCH)), library.rules(ARCH)));
        }
    }
});
