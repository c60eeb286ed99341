//! The service unit's sandbox. `systemd-analyze security` rewards settings that would break the SDK, so these are
//! pinned here.

const SERVICE: &str = include_str!("../../systemd/rocpmc.service");

fn values(key: &str) -> Vec<&'static str> {
    SERVICE
        .lines()
        .filter_map(|line| line.split_once('='))
        .filter(|(found, _)| found.trim() == key)
        .map(|(_, value)| value.trim())
        .collect()
}

#[test]
fn nothing_is_set_that_would_break_the_sdk_or_holds() {
    for key in ["PrivateDevices", "PrivateUsers", "DynamicUser", "MemoryDenyWriteExecute", "ProtectProc", "ProcSubset"]
    {
        assert_eq!(values(key), [""; 0], "{key}");
    }
}

#[test]
fn mbind_and_capset_are_allowed() {
    let (denied, allowed): (Vec<_>, Vec<_>) =
        values("SystemCallFilter").into_iter().partition(|list| list.starts_with('~'));
    // @system-service includes @resources, which includes mbind.
    assert_eq!(allowed, ["@system-service", "capset"]);
    let mut denied = denied.iter().flat_map(|list| list[1..].split_whitespace());
    assert!(!denied.any(|name| ["mbind", "@resources", "@system-service", "@known"].contains(&name)));
}

#[test]
fn no_call_that_reaches_into_another_process_is_allowed() {
    let denied = values("SystemCallFilter").into_iter().filter_map(|list| list.strip_prefix('~'));
    let denied: Vec<&str> = denied.flat_map(str::split_whitespace).collect();
    for call in ["process_vm_readv", "process_vm_writev", "process_madvise"] {
        assert!(denied.contains(&call), "{call}");
    }
}

#[test]
fn the_daemon_has_two_capabilities_the_gpus_alone_and_no_core_files() {
    let expected: [(&str, &[&str]); 7] = [
        ("User", &["rocpmc"]),
        ("AmbientCapabilities", &["CAP_PERFMON CAP_SYS_PTRACE"]),
        ("CapabilityBoundingSet", &["CAP_PERFMON CAP_SYS_PTRACE"]),
        ("DevicePolicy", &["closed"]),
        ("DeviceAllow", &["char-kfd rw", "char-drm rw"]),
        ("LimitCORE", &["0"]),
        ("MemoryMax", &["8G"]),
    ];
    for (key, expected) in expected {
        assert_eq!(values(key), expected, "{key}");
    }
}
