//! What a host needs in order to count, checked without touching a GPU.

use std::collections::BTreeSet;
use std::time::Duration;

use rocpmc_core::catalog::{Agent, Architecture};
use rocpmc_core::files::{Text, yaml};
use rocpmc_sys::Version;
use rustix::fs::{Access, access};
use serde::Deserialize;

use super::{Backend, Live, profilers, system};

/// From about this many agents, ROCm 7.2's counter ids overflow.
const MANY_AGENTS: usize = 62;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub check: &'static str,
    pub verdict: Verdict,
    pub detail: String,
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ok,
    Warning,
    Failure,
}

impl Finding {
    pub fn ok(check: &'static str, detail: impl ToString) -> Self {
        Self { check, verdict: Verdict::Ok, detail: detail.to_string(), fix: String::new() }
    }

    pub fn warning(check: &'static str, detail: impl ToString, fix: &str) -> Self {
        Self { verdict: Verdict::Warning, fix: fix.into(), ..Self::ok(check, detail) }
    }

    pub fn failure(check: &'static str, detail: impl ToString, fix: &str) -> Self {
        Self { verdict: Verdict::Failure, ..Self::warning(check, detail, fix) }
    }
}

/// With a daemon to sample through, this process needs no capability of its own.
pub fn run(live: &Live, has_daemon: bool) -> Vec<Finding> {
    let agents = live.agents();
    let version = live.version(Duration::MAX);
    let definitions = version.clone().and_then(|version| live.definition_file(version));
    let mut findings = vec![
        library(live, &version),
        match &definitions {
            Ok(file) => Finding::ok("definitions", file.path.display()),
            Err(_) if version.is_err() => {
                Finding::failure("definitions", "only the library knows which it reads", "fix the library first")
            }
            Err(error) => Finding::failure("definitions", error, "reinstall the rocprofiler-sdk package"),
        },
        driver(),
        match (system::has_capability(), has_daemon) {
            (true, _) => Finding::ok("CAP_PERFMON", "this process has it"),
            (_, true) => Finding::ok("CAP_PERFMON", "this process samples through the daemon, and needs none"),
            _ => Finding::failure(
                "CAP_PERFMON",
                "this process lacks it, so shader counters would read zero",
                "`systemctl enable --now rocpmc`, or run as root",
            ),
        },
    ];
    match agents {
        Ok(agents) => findings.extend([
            gpus(&agents),
            power(&agents),
            firmware(&agents, definitions.ok()),
            partitions(&agents, version.ok()),
        ]),
        Err(_) => findings.push(Finding::failure(
            "GPUs",
            "none can be listed",
            "fix what failed above; `rocpmc agents` gives the SDK's own error",
        )),
    }
    findings
}

/// What guards against a profiler that took no hold.
pub fn profilers(sees_all: bool) -> Finding {
    if sees_all {
        return Finding::ok("profilers", "one that took no hold is found by its libraries, and is given the GPU");
    }
    Finding::warning(
        "profilers",
        profilers::UNSEEN,
        "in a container, share the host's PID namespace; keep CAP_SYS_PTRACE in the unit's AmbientCapabilities and \
         CapabilityBoundingSet; until then, run profilers under `rocpmc hold`",
    )
}

fn library(live: &Live, version: &Result<Version, super::Error>) -> Finding {
    let (version, path) = match version.clone().and_then(|version| Ok((version, live.library()?))) {
        Ok(found) => found,
        Err(error) => {
            return Finding::failure(
                "library",
                error,
                "install rocprofiler-sdk from ROCm 7.0 or later, or name the install that has it",
            );
        }
    };
    let detail = format!("rocprofiler-sdk {version} at {}", path.display());
    if rocpmc_sys::find_hsa_library(&path).is_none() {
        Finding::failure("library", detail + " has no HSA runtime beside it", "install ROCm's hsa-rocr package")
    } else if version.major == 0 {
        Finding::warning(
            "library",
            detail + " is ROCm 6.4, where sampling beside a job is reported to hang MI250X",
            "upgrade to ROCm 7.2.1 or later",
        )
    } else {
        Finding::ok("library", detail)
    }
}

fn driver() -> Finding {
    let kfd = system::path("dev/kfd");
    match access(&kfd, Access::READ_OK | Access::WRITE_OK) {
        Err(_) if !kfd.exists() => Finding::failure(
            "devices",
            "/dev/kfd is missing",
            "load the amdgpu driver; in a container, pass /dev/kfd and /dev/dri in",
        ),
        Err(_) if system::is_shut_out_of_driver() => {
            Finding::failure("devices", system::SHUT_OUT, "fix the cause that is named")
        }
        Err(error) => Finding::failure(
            "devices",
            format!("cannot use /dev/kfd: {error}"),
            "add this user to the group that owns it, usually `render`, and log in again",
        ),
        Ok(()) => Finding::ok("devices", "/dev/kfd can be read and written"),
    }
}

fn gpus(agents: &[Agent]) -> Finding {
    let unable: Vec<String> = agents
        .iter()
        .filter_map(|agent| Some(format!("GPU {}: {}", agent.index, agent.catalog.as_ref().err()?)))
        .collect();
    match unable.len() {
        0 => Finding::ok("GPUs", format!("all {} have counters", agents.len())),
        some if some < agents.len() => {
            Finding::warning("GPUs", unable.join("; "), "fix the cause that is named, or use the other GPUs")
        }
        _ => Finding::failure("GPUs", unable.join("; "), "fix the cause that is named"),
    }
}

fn power(agents: &[Agent]) -> Finding {
    match agents.iter().filter(|agent| agent.catalog.is_ok()).find_map(system::power_problem) {
        Some(problem) => {
            Finding::failure("power state", problem, "set it yourself while you measure; rocpmc never does")
        }
        None => Finding::ok("power state", "stable, or not needed on these GPUs"),
    }
}

#[derive(Deserialize)]
struct Config {
    #[serde(rename = "rocprofiler-sdk")]
    root: Restrictions,
}

#[derive(Deserialize)]
struct Restrictions {
    firmware_restrictions: Vec<Restriction>,
}

#[derive(Deserialize)]
struct Restriction {
    firmware_type: String,
    min_version: u32,
    #[serde(default)]
    affected_architectures: Vec<String>,
}

fn firmware(agents: &[Agent], definitions: Option<Text>) -> Finding {
    let config = definitions.and_then(|file| yaml::parse::<Config>(&file).ok());
    let mut rules = config.map(|config| config.root.firmware_restrictions).unwrap_or_default();
    rules.retain(|rule| matches!(rule.firmware_type.as_str(), "CP" | "MEC"));
    for agent in agents {
        let applies = |rule: &&Restriction| {
            rule.affected_architectures.is_empty() || rule.affected_architectures.contains(&agent.arch)
        };
        // The install's own file may ask for more than is built in.
        let stated = rules.iter().filter(applies).map(|rule| rule.min_version);
        let least = stated.fold(Architecture::of(&agent.arch).least_firmware, u32::max);
        if agent.firmware < least {
            let detail = format!(
                "GPU {} has command processor firmware {}; AMD asks for {least}, as counting can reset older ones",
                agent.index, agent.firmware
            );
            return Finding::warning("firmware", detail, "update amdgpu-dkms-firmware");
        }
    }
    Finding::ok("firmware", "no known restriction applies")
}

fn partitions(agents: &[Agent], version: Option<Version>) -> Finding {
    let cards = agents.iter().map(Agent::card).collect::<BTreeSet<_>>().len();
    let detail = match cards {
        1 => format!("the GPU is split into {} partitions", agents.len()),
        _ => format!("{cards} GPUs are split into {} partitions", agents.len()),
    };
    if agents.len() >= MANY_AGENTS && version.is_some_and(|version| (version.major, version.minor) == (1, 1)) {
        Finding::warning(
            "partitions",
            detail + ", which is reported to crash ROCm 7.2",
            "use a later ROCm, or fewer partitions",
        )
    } else if cards < agents.len() {
        Finding::warning(
            "partitions",
            detail + ", which share a device lock, so a hold covers all of a GPU's",
            "begin sampling before the programs do, or else sample one partition of a GPU at a time",
        )
    } else {
        Finding::ok("partitions", "no GPU is partitioned")
    }
}
