//! This host's GPUs, as rocprofiler-sdk reports them to a worker.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rocpmc_core::catalog::{
    Agent, Block, Catalog, Catalogs, Definition, Install, Releases, Source, Topology, Unsupported, XCC, definition_file,
};
use rocpmc_core::files::{self, Text};
use rocpmc_sys::Version;

use super::live_session::LiveSession;
use super::topology_view::{self, is_readable};
use super::worker::{Confirm, Failure, GetVersion, Gpu, IdleWorker, ListGpus, Survey, Surveyed, Worker};
use super::{Backend, Error, GpuToCount, Session, is_same_gpu, profilers, queues, system};

/// The real SDK's slowest listing call takes half a second.
pub const DEFAULT_SDK_TIMEOUT: Duration = Duration::from_secs(20);
/// Still leads to this binary after an upgrade has replaced the file.
pub const THIS_PROGRAM: &str = "/proc/self/exe";
const MAX_VERDICTS: usize = 4096;
/// A status or a scrape waits no longer than this for the SDK's version, and after a failure asks only this often.
const VERSION_TIMEOUT: Duration = Duration::from_secs(2);
const VERSION_RETRY: Duration = Duration::from_secs(60);

pub struct Live {
    install: Install,
    catalogs: Arc<Catalogs>,
    /// The rocpmc binary, which the worker is too.
    program: PathBuf,
    timeout: Duration,
    listing: Mutex<Option<Listing>>,
    /// Whether the SDK accepts a pass, by architecture and sorted names.
    verdicts: Mutex<HashMap<(String, Vec<String>), bool>>,
    /// Held while a worker checks passes, so that requests cannot start them without limit.
    checking: Mutex<()>,
    idle_worker: IdleWorker,
    /// The last listing that succeeded. The sampler reads this, since it must not wait for one that is under way.
    listed: Mutex<Arc<ListedGpus>>,
    /// The SDK's version, as a worker last reported it.
    version: Mutex<Option<Version>>,
    /// When a worker was last started only to learn the version.
    version_asked_at: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct ListedGpus {
    gpus: Vec<Gpu>,
    agents: Arc<[Agent]>,
}

struct Listing {
    driver_ids: Vec<u64>,
    agents: Result<Arc<[Agent]>, Error>,
    /// When to ask again, if something was wrong that an operator may fix.
    stale_at: Option<Instant>,
}

impl From<files::Error> for Error {
    fn from(error: files::Error) -> Self {
        Self::Install(error.to_string())
    }
}

impl Live {
    pub fn new(install: Install, catalogs: Arc<Catalogs>, program: PathBuf, timeout: Duration) -> Self {
        Self {
            install,
            catalogs,
            program,
            timeout,
            listing: Mutex::default(),
            verdicts: Mutex::default(),
            checking: Mutex::default(),
            idle_worker: IdleWorker::default(),
            listed: Mutex::default(),
            version: Mutex::default(),
            version_asked_at: Mutex::default(),
        }
    }

    pub fn library(&self) -> Result<PathBuf, Error> {
        rocpmc_sys::find_library(&self.install.root).ok_or_else(|| Error::NoLibrary(self.install.root.clone()))
    }

    pub fn worker(&self, environment: &[(&str, &str)]) -> Result<Worker, Error> {
        Ok(Worker::spawn(&self.program, &self.library()?, environment, self.timeout)?)
    }

    /// Loads the SDK, unless a worker has told its version before.
    pub fn version(&self, timeout: Duration) -> Result<Version, Error> {
        if let Some(known) = self.known_version() {
            return Ok(known);
        }
        let mut worker = self.worker(&[])?;
        worker.shorten_timeout(timeout);
        self.ask_version(&mut worker)
    }

    fn known_version(&self) -> Option<Version> {
        *self.version.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ask_version(&self, worker: &mut Worker) -> Result<Version, Error> {
        let [major, minor, patch] = worker.ask(GetVersion)?;
        Ok(*self.version.lock().unwrap_or_else(PoisonError::into_inner).insert(Version { major, minor, patch }))
    }

    /// The file that this version of the SDK will read. Its API gives no event numbers, so we read it too.
    pub fn definition_file(&self, version: Version) -> Result<Text, Error> {
        let metrics_path = std::env::var_os(rocpmc_sys::METRICS_PATH);
        let candidates = rocpmc_sys::definition_candidates(&self.library()?, version, metrics_path.as_deref());
        match candidates.iter().find(|path| path.exists()) {
            Some(path) => Ok(Text::read(path)?),
            None => Err(Error::NoDefinitions { version, candidates }),
        }
    }

    /// Asks the worker that listed the GPUs if it is still there, and otherwise a new one.
    fn ask_to_confirm(&self, gpu: u32, passes: &[Vec<String>]) -> Result<Vec<bool>, Error> {
        let question = || Confirm { gpu, passes: passes.to_vec() };
        if let Some(mut idle_worker) = self.idle_worker.take() {
            match idle_worker.ask(question()) {
                Err(Failure::Crashed { .. }) => {}
                answer => return Ok(answer?),
            }
        }
        Ok(self.worker(&[])?.ask(question())?)
    }

    fn list(&self) -> Result<Arc<[Agent]>, Error> {
        let mut worker = self.worker(&[])?;
        let version = self.ask_version(&mut worker)?;
        let gpus = worker.ask(ListGpus)?;
        if gpus.is_empty() {
            return Err(Error::NoGpu);
        }
        let file = self.definition_file(version)?;
        let mut agents: Vec<Agent> = Vec::new();
        for gpu in &gpus {
            let twin = first_of_kind(&agents, &gpu.arch, gpu.topology);
            let catalog = match twin {
                _ if !gpu.is_readable => Err(Unsupported::RenderNode(gpu.render_minor)),
                Some(twin) => twin.catalog.clone(),
                None => {
                    let in_file = definition_file::read_for(&file, &gpu.arch)?;
                    let has_unequal_twin =
                        gpus.iter().any(|other| other.arch == gpu.arch && other.topology != gpu.topology);
                    match worker.ask(Survey { gpu: gpu.index })? {
                        Some(surveyed) => {
                            Ok(Arc::new(self.catalog(gpu, version, surveyed, &in_file, has_unequal_twin)?))
                        }
                        None => Err(Unsupported::Architecture(gpu.arch.clone())),
                    }
                }
            };
            let Gpu { index, uuid, pci_address, render_minor, product, arch, topology, firmware, .. } = gpu.clone();
            agents.push(Agent {
                index,
                uuid,
                pci_address,
                render_minor,
                product,
                arch,
                topology,
                firmware,
                mock: false,
                catalog,
            });
        }
        self.idle_worker.keep(worker);
        let agents: Arc<[Agent]> = agents.into();
        let listed = ListedGpus { gpus, agents: agents.clone() };
        *self.listed.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(listed);
        Ok(agents)
    }

    fn catalog(
        &self,
        gpu: &Gpu,
        sdk: Version,
        surveyed: Surveyed,
        in_file: &[Definition],
        has_unequal_twin: bool,
    ) -> Result<Catalog, files::Error> {
        let events: HashMap<&str, Option<u32>> =
            in_file.iter().map(|found| (found.name.as_str(), found.source.to_parts().1)).collect();
        let definitions = surveyed.counters.into_iter().map(|counter| Definition {
            source: Source::from_parts(
                Some(&counter.block),
                events.get(counter.name.as_str()).copied().flatten(),
                Some(&counter.expression),
            ),
            name: counter.name,
            description: counter.description.trim().into(),
            extra: false,
        });
        let releases = Releases::of_sdk(sdk.major, sdk.minor, sdk.patch);
        self.catalogs.complete(&gpu.arch, gpu.topology, releases, definitions.collect(), |block: &mut Block| {
            let Some(measured) = surveyed.blocks.iter().find(|measured| measured.name == block.name) else { return };
            block.live = measured.live;
            // The SDK keeps one set of dimensions per architecture, which may be the other GPU's.
            if !has_unequal_twin || block.dimensions.is_empty() {
                block.dimensions = measured.dimensions.clone();
                block
                    .dimensions
                    .iter_mut()
                    .filter(|dimension| dimension.name == XCC)
                    .for_each(|xcc| xcc.size = gpu.topology.xccs);
            }
        })
    }
}

/// The first GPU of a kind, whose answers hold for the others of that kind.
fn first_of_kind<'a>(agents: &'a [Agent], arch: &str, topology: Topology) -> Option<&'a Agent> {
    agents.iter().find(|agent| is_readable(agent) && agent.arch == arch && agent.topology == topology)
}

impl Backend for Live {
    fn problem(&self) -> Option<String> {
        if system::is_shut_out_of_driver() {
            return Some(system::SHUT_OUT.into());
        }
        profilers::why_unseen().map(|cause| format!("{}: {}", profilers::UNSEEN, cause))
    }

    fn sdk_version(&self) -> Option<Version> {
        let mut asked_at = self.version_asked_at.lock().unwrap_or_else(PoisonError::into_inner);
        if asked_at.is_some_and(|time| time.elapsed() < VERSION_RETRY) {
            return self.known_version();
        }
        *asked_at = Some(Instant::now());
        self.version(VERSION_TIMEOUT).ok()
    }

    fn agents(&self) -> Result<Arc<[Agent]>, Error> {
        let mut listing = self.listing.lock().unwrap_or_else(PoisonError::into_inner);
        let driver_ids = queues::gpu_ids();
        if let Some(fresh) = listing.as_ref()
            && fresh.driver_ids == driver_ids
            && fresh.stale_at.is_none_or(|time| Instant::now() < time)
        {
            return fresh.agents.clone();
        }
        let started = Instant::now();
        let agents = self.list();
        let settled = agents.as_ref().is_ok_and(|agents| agents.iter().all(is_readable));
        // Waiting in proportion keeps a hanging SDK from holding up most requests.
        let stale_at = (!settled).then(|| Instant::now() + 4 * started.elapsed());
        listing.insert(Listing { driver_ids, agents, stale_at }).agents.clone()
    }

    fn open(&self, gpus: &[GpuToCount]) -> Result<Box<dyn Session>, Error> {
        let listed = self.listed.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let is_listed = |gpu: &GpuToCount| listed.agents.iter().any(|agent| is_same_gpu(agent, gpu.agent));
        if !gpus.iter().all(is_listed) {
            return Err(Failure::GpusChanged.into());
        }
        let view =
            topology_view::without_unreadable(&listed.gpus).map_err(|error| Failure::Spawn(error.to_string()))?;
        Ok(Box::new(LiveSession::open(&listed.agents, gpus, view, |environment| self.worker(environment))?))
    }

    fn confirm(&self, agent: &Agent, passes: &[Vec<String>]) -> Result<Option<Vec<bool>>, Error> {
        let verdicts = || self.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        let keys = passes.iter().map(|pass| (agent.arch.clone(), pass.clone()));
        if let Some(known) = keys.clone().map(|key| verdicts().get(&key).copied()).collect() {
            return Ok(Some(known));
        }
        let agents = self.agents()?;
        let asked = first_of_kind(&agents, &agent.arch, agent.topology).unwrap_or(agent);
        let _one_at_a_time = self.checking.lock();
        let answers = self.ask_to_confirm(asked.index, passes)?;
        let mut verdicts = verdicts();
        if verdicts.len() > MAX_VERDICTS {
            verdicts.clear();
        }
        verdicts.extend(keys.zip(answers.iter().copied()));
        Ok(Some(answers))
    }
}
