//! Finding the library, and accepting or refusing it.

mod support;

use std::fs;
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LAZY};
use rocpmc_double::{Fault, Gpu, Install, Release};
use rocpmc_sys::{Error, Sdk, find_library};
use support::{Host, OLD_DEFINITIONS, mi300x, write};

#[test]
fn the_newest_abi_is_found_in_either_directory() {
    let rocm = tempfile::tempdir().unwrap();
    assert_eq!(find_library(rocm.path()), None);
    for better in ["lib/librocprofiler-sdk.so", "lib/librocprofiler-sdk.so.0", "lib64/librocprofiler-sdk.so.1"] {
        let path = rocm.path().join(better);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "").unwrap();
        assert_eq!(find_library(rocm.path()), Some(path));
    }
}

#[test]
fn an_install_written_again_leaves_nothing_of_the_old_release() {
    let (rocm, _) = write(&mi300x().release(Release::Rocm714));
    let library = mi300x().release(Release::Rocm64).write_to(&rocm).unwrap();
    assert_eq!(find_library(rocm.path()), Some(library));
    assert!(!rocm.path().join("share/rocprofiler-sdk/config.yaml").exists());
}

#[test]
fn rocm_7_releases_list_and_validate() {
    for (release, version) in [(Release::Rocm70, "1.0.0"), (Release::Rocm72, "1.1.0"), (Release::Rocm714, "1.3.2")] {
        let host = Host::new(mi300x().release(release));
        assert_eq!(host.sdk.version().to_string(), version);
        host.sdk.create_config(host.agent(0), &host.ids(0, "CYCLES HITS")).unwrap();
    }
}

#[test]
fn rocm_6_4_works_through_its_older_symbols() {
    let install = Install::new(OLD_DEFINITIONS).gpu(Gpu::mi300x()).release(Release::Rocm64);
    let host = Host::new(install.fault_on_nth("rocprofiler_create_counter_config", 2, Fault::Status(1)));
    let create = || host.sdk.create_config(host.agent(0), &host.ids(0, "CYCLES CYCLES_max"));
    create().unwrap();
    assert!(matches!(create(), Err(Error::Call { function: "rocprofiler_create_profile_config", .. })));
}

#[test]
fn older_releases_are_refused_by_name() {
    for (release, named) in [(Release::Rocm62, "0.4.0 (ROCm 6.2)"), (Release::Rocm63, "0.5.0 (ROCm 6.3)")] {
        let (_rocm, library) = write(&mi300x().release(release));
        let message = Sdk::open(&library).unwrap_err().to_string();
        assert_eq!(message, format!("rocprofiler-sdk {named} is too old: ROCm 6.4 or later is needed"));
    }
}

#[test]
fn a_load_failure_gives_the_loaders_reason() {
    let rocm = tempfile::tempdir().unwrap();
    let message = Sdk::open(&rocm.path().join("absent.so")).unwrap_err().to_string();
    assert!(message.contains("absent.so") && message.contains("No such file"), "{message}");
}

#[test]
fn another_library_is_refused_for_its_missing_function() {
    let error = Sdk::open(Path::new("libm.so.6")).unwrap_err();
    assert_eq!(error.to_string(), "libm.so.6 does not export rocprofiler_get_version");
}

#[test]
fn the_library_is_global_and_outlives_its_sdk() {
    const RTLD_NOLOAD: i32 = 4;
    let library = Host::new(mi300x()).library;
    // SAFETY: nothing new is loaded, and the symbol is not called.
    unsafe {
        assert!(Library::open(Some(&library), RTLD_LAZY | RTLD_NOLOAD).is_ok());
        assert!(Library::this().get::<extern "C" fn()>("rocprofiler_get_version").is_ok());
    }
}

#[test]
fn an_unknown_status_keeps_its_code_and_function() {
    let host = Host::new(mi300x().fault("rocprofiler_query_available_agents", Fault::Status(977)));
    let message = host.sdk.gpus().unwrap_err().to_string();
    assert_eq!(message, "rocprofiler_query_available_agents failed with status 977 (unknown)");
}
