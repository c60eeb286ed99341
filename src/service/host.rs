//! What a service knows: its GPUs, its counter facts and its metrics. Also which GPU a request is about.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use rocpmc_core::catalog::{Agent, Catalog, Catalogs, Install, Release, Typical};
use rocpmc_core::files::{self, Text};
use rocpmc_core::metrics::Library;

use super::{Refusal, Warning};
use crate::api::{self, Reason, v1};
use crate::device::{self, Backend, Live, Mock, MockError};

/// Longer than any architecture's name with its target features.
const MAX_ARCH_LENGTH: usize = 64;

#[derive(Clone, Debug)]
pub struct Sources {
    pub install: Install,
    pub metric_files: Vec<PathBuf>,
    pub gpus: Gpus,
    /// A file that scripts what mock GPUs do.
    pub mock_load: Option<PathBuf>,
    /// The ROCm that mock and typical GPUs run.
    pub release: Option<Release>,
}

#[derive(Clone, Debug)]
pub enum Gpus {
    /// The host has no GPUs, so every request must name an architecture.
    None,
    /// Models, or a snapshot's path.
    Mock(String),
    /// `program` is the rocpmc binary, to run as the worker.
    Live { program: PathBuf, timeout: Duration },
}

impl Gpus {
    /// The mock GPUs if any are wanted, and otherwise this host's, through this very binary.
    pub fn of_this_host(mock: Option<String>, timeout: Duration) -> Self {
        mock.map_or_else(|| Self::Live { program: device::THIS_PROGRAM.into(), timeout }, Self::Mock)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error("{0}")]
    MetricFile(#[from] files::Error),
    #[error("{0}")]
    Mock(#[from] MockError),
}

pub struct Host {
    pub catalogs: Arc<Catalogs>,
    pub backend: Option<Arc<dyn Backend>>,
    pub is_mock: bool,
    pub rocm_path: PathBuf,
    release: Option<Release>,
    library: RwLock<Arc<Library>>,
}

/// The GPUs that a request's `arch` and `device` choose.
pub(super) struct Chosen {
    all: Arc<[Agent]>,
    positions: Vec<usize>,
    /// They are this host's, and not a typical GPU of the architecture.
    pub present: bool,
    pub warnings: Vec<v1::Warning>,
}

impl Chosen {
    pub fn agents(&self) -> impl Iterator<Item = &Agent> + Clone {
        self.positions.iter().map(|position| &self.all[*position])
    }
}

/// The one GPU that stands for a request.
pub(super) struct Target {
    pub agent: Agent,
    pub catalog: Arc<Catalog>,
    pub present: bool,
    pub warnings: Vec<v1::Warning>,
}

/// The GPUs that a request is about.
#[derive(Clone, Copy)]
pub(super) struct Aim<'a> {
    /// Empty for any of the host's.
    pub arch: &'a str,
    device: Option<u32>,
    release: Option<Release>,
}

impl<'a> Aim<'a> {
    pub fn new(arch: &'a str, device: Option<u32>, rocm_version: &str) -> Result<Self, Refusal> {
        if arch.len() > MAX_ARCH_LENGTH {
            return Err(Refusal::invalid("arch", "that is too long for an architecture, such as gfx942"));
        }
        let release = (!rocm_version.is_empty()).then(|| rocm_version.parse()).transpose();
        Ok(Self { arch, device, release: release.map_err(|error| Refusal::invalid("rocm_version", error))? })
    }
}

impl Host {
    pub fn new(sources: &Sources) -> Result<Self, HostError> {
        let catalogs = Arc::new(Catalogs::new(sources.install.clone()));
        let backend: Option<Arc<dyn Backend>> = match &sources.gpus {
            Gpus::None => None,
            Gpus::Mock(wanted) => {
                let mut mock = Mock::new(wanted, &catalogs, sources.release)?;
                if let Some(path) = &sources.mock_load {
                    mock = mock.scripted(&Text::read(path).map_err(MockError::File)?)?;
                }
                Some(Arc::new(mock))
            }
            Gpus::Live { program, timeout } => {
                Some(Arc::new(Live::new(sources.install.clone(), catalogs.clone(), program.clone(), *timeout)))
            }
        };
        let library = Library::new(sources.install.clone(), &sources.metric_files)?;
        Ok(Self {
            catalogs,
            library: RwLock::new(Arc::new(library)),
            backend,
            release: sources.release,
            is_mock: matches!(sources.gpus, Gpus::Mock(_)),
            rocm_path: std::path::absolute(&sources.install.root).unwrap_or_default(),
        })
    }

    pub fn library(&self) -> Arc<Library> {
        self.library.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Takes the ids of this host's metrics out of `names`, since a client cannot tell those from counters.
    pub(super) fn take_metrics(&self, names: &mut Vec<String>) -> Vec<String> {
        let library = self.library();
        names.extract_if(.., |name| library.has_own(name)).collect()
    }

    pub fn set_library(&self, library: Arc<Library>) {
        *self.library.write().unwrap_or_else(PoisonError::into_inner) = library;
    }

    pub fn agents(&self) -> Result<Arc<[Agent]>, device::Error> {
        self.backend.as_ref().ok_or(device::Error::NoGpu)?.agents()
    }

    pub(super) fn choose(&self, aim: Aim) -> Result<Chosen, Refusal> {
        let Aim { arch, device, release } = aim;
        if release.is_some() && release != self.release {
            if arch.is_empty() {
                return Err(Refusal::invalid("rocm_version", "another release than the host's needs an architecture"));
            }
            return self.typical(aim, Vec::new());
        }
        let wanted = (!arch.is_empty()).then(|| Typical::named(arch));
        let mut warnings = Vec::new();
        let all = match self.agents() {
            Ok(agents) => agents,
            Err(error) if wanted.is_none() => return Err(error.into()),
            Err(device::Error::NoGpu | device::Error::NoLibrary(_)) => Arc::new([]),
            Err(error) => {
                warnings.push(api::warning(&Warning::GpusUnknown(error)));
                Arc::new([])
            }
        };
        let on_arch =
            |agent: &&Agent| wanted.as_ref().is_none_or(|wanted| wanted.describes(agent) && agent.catalog.is_ok());
        if wanted.is_some() && !all.iter().any(|agent| on_arch(&agent)) {
            return self.typical(aim, warnings);
        }
        let is_chosen = |agent| on_arch(&agent) && device.is_none_or(|device| agent.index == device);
        let positions: Vec<usize> = (0..all.len()).filter(|position| is_chosen(&all[*position])).collect();
        if let Some(device) = device
            && positions.is_empty()
        {
            return Err(Refusal::invalid(
                "device",
                format!("there is no such GPU {device}; {}", inventory(all.iter())),
            ));
        }
        for agent in positions.iter().map(|position| &all[*position]) {
            if let Err(cause) = &agent.catalog {
                warnings.push(api::warning(&Warning::CannotCount { gpu: agent.index, cause: cause.clone() }));
            }
        }
        Ok(Chosen { all, positions, present: true, warnings })
    }

    fn typical(&self, aim: Aim, mut warnings: Vec<v1::Warning>) -> Result<Chosen, Refusal> {
        let Typical { arch, product, topology } = Typical::named(aim.arch);
        let catalog = self.catalogs.catalog(&arch, topology, aim.release.or(self.release))?;
        if catalog.is_beyond_install() {
            warnings.push(api::warning(&Warning::ArchNotInstalled { arch }));
        }
        let typical = Agent { product: product.into(), ..Agent::typical(catalog, aim.device.unwrap_or(0)) };
        Ok(Chosen { all: Arc::new([typical]), positions: vec![0], present: false, warnings })
    }

    pub(super) fn target(&self, aim: Aim) -> Result<Target, Refusal> {
        let chosen = self.choose(aim)?;
        let (present, mut warnings) = (chosen.present, chosen.warnings.clone());
        let mut able = chosen.agents().filter_map(|agent| Some((agent, agent.catalog.as_ref().ok()?)));
        let Some((agent, catalog)) = able.next() else {
            return Err(Refusal::Environment(Reason::CannotCount, api::messages(&warnings).join("; ")));
        };
        if able.clone().any(|(other, _)| other.arch != agent.arch) {
            let problem = format!("the GPUs differ ({})", inventory(chosen.agents()));
            return Err(Refusal::because(Reason::GpusDiffer, "device", problem));
        }
        if let Some((other, _)) = able.find(|(_, other)| !Arc::ptr_eq(other, catalog) && other.blocks != catalog.blocks)
        {
            warnings.push(api::warning(&Warning::LimitsDiffer { chosen: agent.index, other: other.index }));
        }
        Ok(Target { agent: agent.clone(), catalog: catalog.clone(), present, warnings })
    }
}

/// Such as `GPUs 0 to 7 are gfx942, GPU 8 is gfx90a`.
pub(super) fn inventory<'a>(agents: impl Iterator<Item = &'a Agent>) -> String {
    let agents: Vec<&Agent> = agents.collect();
    let runs = agents.chunk_by(|a, b| a.arch == b.arch).map(|run| {
        let arch = if run[0].arch.is_empty() { "unreadable" } else { &run[0].arch };
        match run {
            [first, .., last] => format!("GPUs {} to {} are {arch}", first.index, last.index),
            _ => format!("GPU {} is {arch}", run[0].index),
        }
    });
    runs.collect::<Vec<_>>().join(", ")
}
