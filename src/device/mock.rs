//! Simulated agents: products, architectures, or those of a snapshot.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rocpmc_core::catalog::{
    Agent, Catalog, CatalogError, Catalogs, PRODUCTS, Release, Releases, Topology, Typical, Unsupported,
};
use rocpmc_core::files::{self, Text};

use super::mock_load::{MockLoad, ScriptedHolds};
use super::mock_session::{MockGpu, MockSession};
use super::{Backend, Clock, Error, GpuToCount, Session, Workload, monotonic_now, snapshot};

const MAX_AGENTS: usize = 256;
/// The product whose shape a mock GPU of an unknown generation has.
const STAND_IN_SHAPE: &str = "rx9070xt";

pub struct Mock {
    agents: Arc<[Agent]>,
    clock: Clock,
    /// The load of all GPUs. Without one, each GPU has its own, seeded by its index.
    load: Option<Arc<MockLoad>>,
    /// When the load began, which is when a GPU was first wanted.
    origin: OnceLock<Duration>,
    opened_cards: Mutex<BTreeSet<String>>,
}

#[derive(Debug, thiserror::Error)]
pub enum MockError {
    #[error(
        "`{0}` is neither a mock model nor a snapshot file; a model is an architecture such as gfx942, or one of \
         {models}, with -cpx added for its partitions",
        models = PRODUCTS.iter().map(|product| product.id).collect::<Vec<_>>().join(", ")
    )]
    Unknown(String),
    #[error("write MODEL:COUNT, with 1 to {MAX_AGENTS} mock GPUs in all")]
    Count,
    #[error("{0}")]
    File(#[from] files::Error),
    #[error("{0}")]
    Catalogs(#[from] CatalogError),
}

/// One physical GPU, as it is named on the command line.
struct Model {
    arch: String,
    product: String,
    /// The topology of each partition.
    topology: Topology,
    partitions: u32,
}

impl Model {
    /// A product or an architecture, with `-cpx` after it for a partition per XCC.
    fn named(name: &str) -> Option<Self> {
        let name = name.trim().to_ascii_lowercase();
        let whole = name.strip_suffix("-cpx");
        let Typical { arch, product, mut topology } = Typical::named(whole.unwrap_or(&name));
        let digits = arch.strip_prefix("gfx")?;
        if !(3..=4).contains(&digits.len()) || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return None;
        }
        if topology == Topology::default() {
            topology = Typical::named(STAND_IN_SHAPE).topology;
        }
        let partitions = if whole.is_some() { topology.xccs } else { 1 };
        if whole.is_some() {
            topology = topology.partition();
        }
        let product = if product.is_empty() { format!("AMD {arch}") } else { product.into() };
        Some(Self { arch, product, topology, partitions })
    }

    /// A model with no counter definitions cannot count, as it would be on a real host.
    fn catalog(
        &self,
        catalogs: &Catalogs,
        release: Option<Release>,
    ) -> Result<Result<Arc<Catalog>, Unsupported>, CatalogError> {
        match catalogs.catalog(&self.arch, self.topology, release) {
            Err(CatalogError::UnknownArch { .. } | CatalogError::ArchIsNewer { .. }) => {
                Ok(Err(Unsupported::Architecture(self.arch.clone())))
            }
            catalog => catalog.map(Ok),
        }
    }
}

impl Mock {
    /// `wanted` is a snapshot's path, or `MODEL[:COUNT]`, or several of those joined by commas.
    pub fn new(wanted: &str, catalogs: &Catalogs, release: Option<Release>) -> Result<Self, MockError> {
        let parts = wanted.split(',').map(|part| part.split_once(':').unwrap_or((part, "1")));
        let parts: Option<Vec<_>> = parts.map(|(model, count)| Some((Model::named(model)?, count))).collect();
        let Some(parts) = parts else {
            if !Path::new(wanted).exists() {
                return Err(MockError::Unknown(wanted.into()));
            }
            let releases = release.map_or(Releases::ALL, Releases::only);
            return Ok(Self::of(snapshot::load(&Text::read(Path::new(wanted))?, catalogs, releases)?));
        };
        let (mut agents, mut cards) = (Vec::new(), 0_u32..);
        for (model, count) in parts {
            let room = (MAX_AGENTS - agents.len()) / model.partitions as usize;
            let count = count.parse().ok().filter(|count| (1..=room).contains(count)).ok_or(MockError::Count)?;
            let catalog = model.catalog(catalogs, release)?;
            for card in cards.by_ref().take(count) {
                for partition in 0..model.partitions {
                    let index = agents.len() as u32;
                    agents.push(Agent {
                        index,
                        uuid: format!("GPU-{:016x}", 0x6d6f_636b_0000_0000 + u64::from(card)),
                        pci_address: format!("{:04x}:{:02x}:00.{partition}", card / 8, card % 8 * 0x20 + 5),
                        render_minor: 128 + index,
                        product: model.product.clone(),
                        arch: model.arch.clone(),
                        topology: model.topology,
                        firmware: 0,
                        mock: true,
                        catalog: catalog.clone(),
                    });
                }
            }
        }
        Ok(Self::of(agents))
    }

    fn of(agents: Vec<Agent>) -> Self {
        Self {
            agents: agents.into(),
            clock: Arc::new(monotonic_now),
            load: None,
            origin: OnceLock::new(),
            opened_cards: Mutex::default(),
        }
    }

    /// `workload` begins at the zero of `clock`.
    pub fn running(self, workload: Workload, clock: Clock) -> Self {
        Self { load: Some(Arc::new(workload.into())), clock, origin: Duration::ZERO.into(), ..self }
    }

    /// Runs the load that a file scripts.
    pub fn scripted(self, script: &Text) -> Result<Self, MockError> {
        Ok(Self { load: Some(Arc::new(MockLoad::parse(script, self.agents.len())?)), ..self })
    }

    fn origin(&self) -> Duration {
        *self.origin.get_or_init(&*self.clock)
    }
}

impl Backend for Mock {
    fn agents(&self) -> Result<Arc<[Agent]>, Error> {
        Ok(self.agents.clone())
    }

    fn open(&self, gpus: &[GpuToCount]) -> Result<Box<dyn Session>, Error> {
        let gpu = |GpuToCount { agent, .. }: &GpuToCount| {
            let load = self.load.clone().unwrap_or_else(|| Arc::new(Workload::seeded(agent.index.into()).into()));
            Some((agent.index, MockGpu { catalog: agent.catalog.clone().ok()?, load, open: None }))
        };
        let origin = self.origin();
        // A card's first session is there for a crash in the very first phase.
        let mut opened = self.opened_cards.lock().unwrap_or_else(PoisonError::into_inner);
        let is_first = gpus.first().is_some_and(|gpu| opened.insert(gpu.agent.card().into()));
        let alive_until = if is_first { Duration::ZERO } else { (self.clock)() - origin };
        let gpus = gpus.iter().filter_map(gpu).collect();
        Ok(Box::new(MockSession { clock: self.clock.clone(), origin, alive_until, gpus }))
    }

    fn scripted_holds(&self) -> ScriptedHolds {
        let Some(load) = &self.load else { return ScriptedHolds::default() };
        let origin = self.origin();
        let holds = load.holds(&self.agents, (self.clock)() - origin);
        ScriptedHolds { until: holds.until.map(|until| origin + until), ..holds }
    }

    fn confirm(&self, _: &Agent, _: &[Vec<String>]) -> Result<Option<Vec<bool>>, Error> {
        Ok(None)
    }
}
