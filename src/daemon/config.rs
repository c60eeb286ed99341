//! The daemon's configuration file, which `systemd/rocpmc.toml` documents, and the flags that override it.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rocpmc_core::catalog::{Install, Release};
use rocpmc_core::files::{self, Text};
use rocpmc_core::metrics::{Library, Selection};
use serde::Deserialize;

use super::tls::Tls;
use super::{Address, DEFAULT_SOCKET};
use crate::device::DEFAULT_SDK_TIMEOUT;
use crate::sampler::WatchSpec;
use crate::service::{Gpus, Sources};
use crate::tenancy::{DutyCycle, MonitorSettings, Settings, jobs};

pub const DEFAULT_CONFIG: &str = "/etc/rocpmc/rocpmc.toml";
const DEFAULT_STATE_DIR: &str = "/var/lib/rocpmc";
const DEFAULT_GROUP: &str = "rocpmc";
const DEFAULT_SET: &str = "monitor";
/// With this set beside the default one, the rules of findings can give every job a verdict.
const SET_OF_UNITS: &str = "units";
const DEFAULT_MONITOR_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_TIME: Duration = Duration::from_secs(3653 * 86_400);
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    version: Option<u32>,
    pub listen: Option<Vec<Address>>,
    pub rocm_path: Option<PathBuf>,
    pub config_dir: Option<PathBuf>,
    pub metric_files: Vec<PathBuf>,
    pub mock: Option<String>,
    mock_load: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    pub sdk_timeout: Option<Duration>,
    /// The release that mock GPUs imitate. Only the command line gives it.
    #[serde(skip)]
    release: Option<Release>,
    state_dir: Option<PathBuf>,
    group: Option<String>,
    max_worker_mib: Option<u32>,
    pub tls: Option<Tls>,
    monitor: Option<Monitor>,
    jobs: Jobs,
    holds: Holds,
    pub metrics: Option<Metrics>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Monitor {
    sets: Vec<String>,
    metrics: Vec<String>,
    counters: Vec<String>,
    raw_counters: bool,
    devices: Vec<u32>,
    #[serde(with = "humantime_serde")]
    interval: Option<Duration>,
    #[serde(with = "humantime_serde")]
    count_for: Option<Duration>,
    #[serde(with = "humantime_serde")]
    period: Option<Duration>,
}

impl Monitor {
    fn settings(&self) -> MonitorSettings {
        MonitorSettings {
            wanted: WatchSpec { with_inputs: self.raw_counters, ..wanted(&self.sets, &self.metrics, &self.counters) },
            interval: self.interval.unwrap_or(DEFAULT_MONITOR_INTERVAL),
            devices: self.devices.clone(),
            duty: duty_cycle(self.count_for, self.period),
        }
    }
}

fn duty_cycle(count_for: Option<Duration>, period: Option<Duration>) -> Option<DutyCycle> {
    Some(DutyCycle { count_for: count_for?, period: period? })
}

fn is_valid_duty(interval: Duration, count_for: Option<Duration>, period: Option<Duration>) -> bool {
    match (count_for, period) {
        (Some(count_for), Some(period)) => interval <= count_for && count_for < period,
        (None, None) => true,
        _ => false,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Holds {
    #[serde(with = "humantime_serde")]
    max_age: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Jobs {
    sample: bool,
    sets: Vec<String>,
    metrics: Vec<String>,
    counters: Vec<String>,
    #[serde(with = "humantime_serde")]
    count_for: Option<Duration>,
    #[serde(with = "humantime_serde")]
    period: Option<Duration>,
    #[serde(with = "humantime_serde")]
    max_hold: Option<Duration>,
    keep: Option<NonZeroUsize>,
    #[serde(with = "humantime_serde")]
    max_age: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metrics {
    pub listen: SocketAddr,
    #[serde(default)]
    pub allow_unauthenticated: bool,
}

fn wanted(sets: &[String], metrics: &[String], counters: &[String]) -> WatchSpec {
    let mut selection = Selection { sets: sets.into(), metrics: metrics.into(), blocks: Vec::new() };
    if selection.is_empty() && counters.is_empty() {
        selection.sets.push(DEFAULT_SET.into());
    }
    WatchSpec { counters: counters.into(), selection, with_parts: true, ..WatchSpec::default() }
}

/// What the command line says, which wins over the file.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub listen: Vec<Address>,
    pub rocm_path: Option<PathBuf>,
    pub config_dir: Option<PathBuf>,
    pub metric_files: Vec<PathBuf>,
    pub mock: Option<String>,
    pub mock_load: Option<PathBuf>,
    pub sdk_timeout: Option<Duration>,
    pub release: Option<Release>,
}

/// How to get the configuration, at the start and at each reload.
#[derive(Clone, Debug, Default)]
pub struct ConfigSource {
    pub file: Option<PathBuf>,
    pub overrides: Overrides,
}

impl ConfigSource {
    pub fn load(&self) -> Result<Config, files::Error> {
        let mut config: Config =
            self.file.as_deref().map_or(Ok(Config::default()), |path| files::parse_toml(&Text::read(path)?))?;
        let Overrides { listen, rocm_path, config_dir, metric_files, mock, mock_load, sdk_timeout, release } =
            self.overrides.clone();
        config.listen = Some(listen).filter(|listen| !listen.is_empty()).or(config.listen);
        config.rocm_path = rocm_path.or(config.rocm_path);
        config.config_dir = config_dir.or(config.config_dir);
        config.metric_files.extend(metric_files);
        config.mock = mock.or(config.mock);
        config.mock_load = mock_load.or(config.mock_load);
        config.sdk_timeout = sdk_timeout.or(config.sdk_timeout);
        config.release = release;
        match config.contradiction() {
            Some(problem) => Err(self.fault(problem)),
            None => Ok(config),
        }
    }

    pub(super) fn fault(&self, problem: impl ToString) -> files::Error {
        files::Error::content(self.file.as_deref().unwrap_or(Path::new("the command line")), problem)
    }
}

impl Config {
    fn contradiction(&self) -> Option<String> {
        let needs_tls =
            self.listen.iter().flatten().find(|address| matches!(address, Address::Tls(_)) && self.tls.is_none());
        let monitor = self.monitor.clone().unwrap_or_default();
        let jobs = &self.jobs;
        let times = [self.sdk_timeout, monitor.interval, monitor.period, jobs.period, jobs.max_age, self.holds.max_age];
        if self.version.is_some_and(|version| version != VERSION) {
            Some(format!("this rocpmc reads configurations of version {VERSION}"))
        } else if times.iter().flatten().any(|time| time.is_zero() || *time > LONGEST_TIME) {
            Some("sdk_timeout, interval, period and max_age must be above zero, and at most ten years".into())
        } else if !is_valid_duty(monitor.settings().interval, monitor.count_for, monitor.period) {
            Some("[monitor]: count_for and period go together, with interval <= count_for < period".into())
        } else if !is_valid_duty(jobs::INTERVAL, jobs.count_for, jobs.period) {
            Some("[jobs]: count_for and period go together, with 1s <= count_for < period".into())
        } else if self.tls.as_ref().is_some_and(|tls| tls.client_ca.is_none() && tls.reader_ca.is_none()) {
            Some("[tls] needs client_ca, reader_ca or both".into())
        } else if self.mock_load.is_some() && self.mock.is_none() {
            Some("mock_load scripts mock GPUs, so it needs mock as well".into())
        } else if self.max_worker_mib == Some(0) {
            Some("max_worker_mib must be above zero".into())
        } else if self.metrics.as_ref().is_some_and(|metrics| !metrics.allow_unauthenticated) && self.tls.is_none() {
            let problem = "[metrics] shows what every user runs, to every local user even on loopback; \
                add a [tls] section for client certificates, or set allow_unauthenticated = true";
            Some(problem.into())
        } else {
            needs_tls.map(|address| format!("{address} needs a [tls] section with certificate, key and client_ca"))
        }
    }

    /// What to bind, besides the Unix sockets that systemd has `passed`.
    pub(super) fn addresses(&self, passed: &[Address]) -> Vec<Address> {
        let default = || passed.is_empty().then(|| Address::Unix(DEFAULT_SOCKET.into())).into_iter().collect();
        self.listen.clone().unwrap_or_else(default).into_iter().filter(|address| !passed.contains(address)).collect()
    }

    /// Mock GPUs keep no state unless asked to, so that a test's daemon leaves nothing behind.
    pub(super) fn state_dir(&self) -> Option<PathBuf> {
        let from_systemd = std::env::var_os("STATE_DIRECTORY").map(PathBuf::from);
        self.state_dir.clone().or(from_systemd).or_else(|| self.mock.is_none().then(|| DEFAULT_STATE_DIR.into()))
    }

    /// Whether `[jobs]` names what to sample. The default must not fail on GPUs that can count none of it.
    pub(super) fn names_values_for_jobs(&self) -> bool {
        [&self.jobs.sets, &self.jobs.metrics, &self.jobs.counters].iter().any(|names| !names.is_empty())
    }

    pub(super) fn group(&self) -> String {
        self.group.as_deref().unwrap_or(DEFAULT_GROUP).into()
    }

    pub(super) fn settings(&self, library: Arc<Library>) -> Settings {
        let (defaults, Jobs { sample, sets, metrics, counters, count_for, period, max_hold, keep, max_age }) =
            (Settings::new(library), &self.jobs);
        let mut for_jobs = wanted(sets, metrics, counters);
        if !self.names_values_for_jobs() {
            for_jobs.selection.sets.push(SET_OF_UNITS.into());
        }
        Settings {
            max_worker_bytes: self
                .max_worker_mib
                .map_or(defaults.max_worker_bytes, |mebibytes| u64::from(mebibytes) << 20),
            monitor: self.monitor.as_ref().map(Monitor::settings),
            for_jobs,
            sample_jobs: *sample,
            duty_of_jobs: duty_cycle(*count_for, *period),
            longest_hold_of_job: *max_hold,
            kept_reports: keep.map_or(defaults.kept_reports, Into::into),
            longest_job: max_age.unwrap_or(defaults.longest_job),
            longest_hold: self.holds.max_age.unwrap_or(defaults.longest_hold),
            ..defaults
        }
    }

    /// The first key that differs from `running`'s, and that only a restart can apply.
    pub(super) fn needs_restart(&self, running: &Self) -> Option<&'static str> {
        let differences = [
            ("listen", self.listen != running.listen),
            ("rocm_path", self.rocm_path != running.rocm_path),
            ("config_dir", self.config_dir != running.config_dir),
            ("mock", self.mock != running.mock),
            ("mock_load", self.mock_load != running.mock_load),
            ("sdk_timeout", self.sdk_timeout != running.sdk_timeout),
            ("state_dir", self.state_dir != running.state_dir),
            ("[metrics]", self.metrics != running.metrics),
        ];
        differences.into_iter().find(|(_, differs)| *differs).map(|(key, _)| key)
    }

    /// The files and folders that it names.
    pub(super) fn paths(&self) -> Vec<&Path> {
        let mut paths = vec![self.rocm_path.as_deref(), self.config_dir.as_deref(), self.state_dir.as_deref()];
        paths.push(self.mock_load.as_deref());
        paths.extend(self.metric_files.iter().map(|path| Some(path.as_path())));
        if let Some(Tls { certificate, key, client_ca, reader_ca }) = &self.tls {
            paths.extend([
                Some(certificate.as_path()),
                Some(key.as_path()),
                client_ca.as_deref(),
                reader_ca.as_deref(),
            ]);
        }
        paths.into_iter().flatten().collect()
    }

    pub fn sources(&self) -> Sources {
        Sources {
            install: Install::find(self.rocm_path.as_deref(), self.config_dir.clone()),
            metric_files: self.metric_files.clone(),
            mock_load: self.mock_load.clone(),
            release: self.release,
            gpus: Gpus::of_this_host(self.mock.clone(), self.sdk_timeout.unwrap_or(DEFAULT_SDK_TIMEOUT)),
        }
    }
}
