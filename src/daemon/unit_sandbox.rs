//! Which of a configuration's paths the service cannot see, though whoever checks the configuration can.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Config;

const HOMES: [&str; 3] = ["/home", "/root", "/run/user"];
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "rocpmc.service cannot see {}, because of its {setting}=; move it, or add it to BindReadOnlyPaths= with \
     `systemctl edit rocpmc`{}",
    path.display(),
    if *setting == "ProtectHome" { ", together with ProtectHome=tmpfs" } else { "" }
)]
pub struct Hidden {
    path: PathBuf,
    setting: &'static str,
}

/// The unit's capabilities, its settings that hide folders, and the paths that it lets through.
pub struct UnitSandbox(HashMap<String, String>);

impl UnitSandbox {
    /// With the operator's drop-ins. `None` if no systemd runs here, or it does not know the unit.
    pub fn installed() -> Option<Self> {
        let properties = "--property=LoadState,ProtectHome,PrivateTmp,BindPaths,BindReadOnlyPaths,AmbientCapabilities,\
             CapabilityBoundingSet";
        let output = Command::new("systemctl").args(["show", properties, "rocpmc.service"]).output().ok()?;
        let sandbox = Self::parse(&String::from_utf8_lossy(&output.stdout));
        if sandbox.setting("LoadState") == "loaded" { Some(sandbox) } else { None }
    }

    pub fn shipped() -> Self {
        Self::parse(include_str!("../../systemd/rocpmc.service"))
    }

    fn parse(text: &str) -> Self {
        let settings = text.lines().filter_map(|line| line.split_once('='));
        Self(settings.map(|(name, value)| (name.into(), value.into())).collect())
    }

    fn setting(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// Whether the service gets this capability, which is named in lower case, as `systemctl show` does.
    pub fn grants(&self, capability: &str) -> bool {
        let has_it = |name| self.setting(name).split(' ').any(|listed| listed == capability);
        has_it("AmbientCapabilities") && has_it("CapabilityBoundingSet")
    }

    pub fn hidden_paths(&self, config: &Config) -> Vec<Hidden> {
        // A link from a folder that the service sees does not help if it leads into one that it does not.
        let hidden = |path: &Path| self.hides(path).or_else(|| self.hides(&path.canonicalize().ok()?));
        config.paths().into_iter().filter_map(hidden).collect()
    }

    fn hides(&self, path: &Path) -> Option<Hidden> {
        let is_in = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
        let setting = match self.setting("ProtectHome") {
            // Nothing can be bound into folders that are hidden in this way.
            "yes" if is_in(&HOMES) => "ProtectHome",
            _ if self.binds(path) => return None,
            "tmpfs" if is_in(&HOMES) => "ProtectHome",
            _ if self.setting("PrivateTmp") != "no" && is_in(&TEMPORARY) => "PrivateTmp",
            _ => return None,
        };
        Some(Hidden { path: path.into(), setting })
    }

    /// systemd shows each mount as `SOURCE:DESTINATION:OPTIONS`.
    fn binds(&self, path: &Path) -> bool {
        let mounts = ["BindPaths", "BindReadOnlyPaths"].into_iter().flat_map(|name| self.setting(name).split(' '));
        mounts.filter_map(|mount| mount.split(':').nth(1)).any(|destination| path.starts_with(destination))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_hidden_unless_a_drop_in_lets_it_through() {
        let setting = |sandbox: &UnitSandbox, path| sandbox.hides(Path::new(path)).map(|hidden| hidden.setting);
        let shipped = UnitSandbox::shipped();
        assert_eq!(setting(&shipped, "/home/me/rocm"), Some("ProtectHome"));
        assert_eq!(setting(&shipped, "/var/tmp/rocm"), Some("PrivateTmp"));
        assert_eq!([setting(&shipped, "/opt/rocm"), setting(&shipped, "/homework")], [None, None]);
        let edited = UnitSandbox::parse("ProtectHome=tmpfs\nPrivateTmp=no\nBindReadOnlyPaths=/home/me:/home/me:rbind");
        assert_eq!([setting(&edited, "/home/me/rocm"), setting(&edited, "/tmp/rocm")], [None, None]);
        assert_eq!(setting(&edited, "/home/you/rocm"), Some("ProtectHome"));
    }
}
