//! The daemon's configuration file, which `systemd/rocpmc.toml` documents, and the flags that override it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::tls::Tls;
use super::{Address, DEFAULT_SOCKET};
use crate::catalog::Install;
use crate::device::DEFAULT_SDK_TIMEOUT;
use crate::files::{self, Text};
use crate::service::{Gpus, Sources};

pub const DEFAULT_CONFIG: &str = "/etc/rocpmc/rocpmc.toml";
pub const DEFAULT_ROCM_PATH: &str = "/opt/rocm";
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
    #[serde(with = "humantime_serde")]
    pub sdk_timeout: Option<Duration>,
    pub tls: Option<Tls>,
}

/// What the command line says, which wins over the file.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub listen: Vec<Address>,
    pub rocm_path: Option<PathBuf>,
    pub config_dir: Option<PathBuf>,
    pub metric_files: Vec<PathBuf>,
    pub mock: Option<String>,
    pub sdk_timeout: Option<Duration>,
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
        let Overrides { listen, rocm_path, config_dir, metric_files, mock, sdk_timeout } = self.overrides.clone();
        config.listen = Some(listen).filter(|listen| !listen.is_empty()).or(config.listen);
        config.rocm_path = rocm_path.or(config.rocm_path);
        config.config_dir = config_dir.or(config.config_dir);
        config.metric_files.extend(metric_files);
        config.mock = mock.or(config.mock);
        config.sdk_timeout = sdk_timeout.or(config.sdk_timeout);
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
        if self.version.is_some_and(|version| version != VERSION) {
            Some(format!("this rocpmc reads configurations of version {VERSION}"))
        } else if self.sdk_timeout == Some(Duration::ZERO) {
            Some("sdk_timeout must be above zero".into())
        } else {
            needs_tls.map(|address| format!("{address} needs a [tls] section with certificate, key and client_ca"))
        }
    }

    /// What to bind, besides the Unix sockets that systemd has `passed`.
    pub(super) fn addresses(&self, passed: &[Address]) -> Vec<Address> {
        let default = || passed.is_empty().then(|| Address::Unix(DEFAULT_SOCKET.into())).into_iter().collect();
        self.listen.clone().unwrap_or_else(default).into_iter().filter(|address| !passed.contains(address)).collect()
    }

    pub fn sources(&self) -> Sources {
        let root = self.rocm_path.clone().unwrap_or_else(|| DEFAULT_ROCM_PATH.into());
        Sources {
            install: Install { root, config_dir: self.config_dir.clone() },
            metric_files: self.metric_files.clone(),
            gpus: Gpus::of_this_host(self.mock.clone(), self.sdk_timeout.unwrap_or(DEFAULT_SDK_TIMEOUT)),
        }
    }
}
