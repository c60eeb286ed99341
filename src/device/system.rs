//! What the kernel says about this process and the GPUs.

use std::fs;
use std::path::PathBuf;

use rocpmc_core::catalog::{Agent, Architecture};
use rustix::fs::{Access, access};
use rustix::io::Errno;
use rustix::thread::CapabilitySet;

use super::GpuProblem;

/// A path below `/proc`, `/sys` or `/dev`, which `ROCPMC_HOST_ROOT` may say are mounted elsewhere.
pub fn path(below_root: &str) -> PathBuf {
    std::env::var_os("ROCPMC_HOST_ROOT").map_or_else(|| "/".into(), PathBuf::from).join(below_root)
}

/// The driver's `location_id` as text. Its function is what tells the partitions of a card apart.
pub fn pci_address(domain: u32, location: u32) -> String {
    let (bus, device, function) = (location >> 8 & 0xff, location >> 3 & 0x1f, location & 7);
    format!("{domain:04x}:{bus:02x}:{device:02x}.{function}")
}

/// Whether the driver will give this process, and so its worker, a device lock.
pub fn has_capability() -> bool {
    let status = fs::read_to_string(path("proc/self/status")).unwrap_or_default();
    let effective = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    CapabilitySet::from_bits_retain(effective.unwrap_or(0))
        .intersects(CapabilitySet::PERFMON | CapabilitySet::SYS_ADMIN)
}

pub const SHUT_OUT: &str = "the control group's device rules forbid /dev/kfd. Under systemd that means that amdgpu \
    was loaded after the service started, so run `systemctl restart rocpmc`; in a container, pass the device in";

/// A control group refuses a device with EPERM, where the file's mode would give EACCES.
pub fn is_shut_out_of_driver() -> bool {
    access(path("dev/kfd"), Access::READ_OK | Access::WRITE_OK) == Err(Errno::PERM)
}

/// RDNA GPUs switch their counters off with idle blocks, except in the driver's profiling states.
pub fn power_problem(agent: &Agent) -> Option<GpuProblem> {
    power_problem_at(&agent.arch, agent.index, agent.render_minor)
}

pub fn power_problem_at(arch: &str, index: u32, render_minor: u32) -> Option<GpuProblem> {
    if !Architecture::of(arch).needs_stable_power {
        return None;
    }
    let file = path(&format!("sys/class/drm/renderD{render_minor}/device/power_dpm_force_performance_level"));
    let level = fs::read_to_string(file).map_or_else(|_| "unreadable".into(), |level| level.trim().to_owned());
    let is_stable =
        matches!(level.as_str(), "profile_standard" | "profile_peak" | "profile_min_sclk" | "profile_min_mclk");
    (!is_stable).then_some(GpuProblem::PowerState { gpu: index, level })
}
