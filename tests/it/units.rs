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
fn mbind_is_allowed() {
    let (denied, allowed): (Vec<_>, Vec<_>) =
        values("SystemCallFilter").into_iter().partition(|list| list.starts_with('~'));
    // @system-service includes @resources, which includes mbind.
    assert_eq!(allowed, ["@system-service"]);
    let mut denied = denied.iter().flat_map(|list| list[1..].split_whitespace());
    assert!(!denied.any(|name| ["mbind", "@resources", "@system-service", "@known"].contains(&name)));
}

#[test]
fn the_daemon_has_one_capability_the_gpus_alone_and_no_core_files() {
    let expected: [(&str, &[&str]); 7] = [
        ("User", &["rocpmc"]),
        ("AmbientCapabilities", &["CAP_PERFMON"]),
        ("CapabilityBoundingSet", &["CAP_PERFMON"]),
        ("DevicePolicy", &["closed"]),
        ("DeviceAllow", &["char-kfd rw", "char-drm rw"]),
        ("LimitCORE", &["0"]),
        ("MemoryMax", &["2G"]),
    ];
    for (key, expected) in expected {
        assert_eq!(values(key), expected, "{key}");
    }
}
