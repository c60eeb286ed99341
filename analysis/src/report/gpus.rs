//! Which GPU each kernel ran on. A report covers one architecture, and each kernel has the facts of its own GPU.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::{Error, Query, Warning, launches, names};
use crate::recording::manifest::Manifest;
use crate::recording::{Kernel, KernelId, Recording};
use rocpmc_core::catalog::{
    Architecture, Catalog, Catalogs, Definition, Fact, Gpu, Release, Releases, Source, Topology, Typical,
};
use rocpmc_core::metrics::{ACCUMULATION_REGISTERS, VECTOR_REGISTERS};

/// The SDK was fixed in May 2026. It is not known whether the releases between these two have that.
const LAST_WITH_HALVED_REGISTERS: Release = Release::new(7, 12);
const FIRST_WITH_WHOLE_REGISTERS: Release = Release::new(10, 0);

pub(crate) struct Placed<'a> {
    pub id: &'a KernelId,
    pub kernel: &'a Kernel,
    /// The facts that the query gives have replaced the recorded ones.
    pub gpu: Arc<Gpu>,
    /// GPUs of one kind have the same counters and channels, and may differ in their clocks.
    pub kind: usize,
}

/// The kernels that `query` asks for. Formulas belong to one architecture: the one that it names, if the recording has
/// that, or else that of the hottest kernel.
pub(crate) fn place<'a>(
    recording: &'a Recording,
    query: &Query,
    catalogs: &Catalogs,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Placed<'a>>, Error> {
    let mut wanted: Vec<(&KernelId, &Kernel)> =
        recording.kernels.iter().filter(|(id, _)| query.wants_gpu(id)).collect();
    if let Some(pattern) = &query.kernel {
        let selected = names::select(pattern, &recording.kernel_names())?;
        wanted.retain(|(id, _)| selected.contains(names::without_suffix(&id.name)));
    }
    let heat = |kernel: &Kernel| launches::seconds(iter::once(kernel)).unwrap_or(0.0);
    let (_, hottest) = wanted.iter().rev().max_by(|a, b| heat(a.1).total_cmp(&heat(b.1))).ok_or(Error::NoKernel)?;
    let named = query.arch.as_deref().map(Typical::named);
    let mut assumed = None;
    if wanted.iter().any(|(_, kernel)| kernel.gpu.is_none()) {
        assumed = assume(recording, named.clone(), catalogs, warnings)?.map(Arc::new);
    }
    let gpu_of = |kernel: &Kernel| kernel.gpu.clone().or(assumed.clone());
    let mut arch = gpu_of(hottest).ok_or_else(|| Error::UnknownGpu(recording.path.clone()))?.arch.clone();
    if let Some(named) = &named
        && wanted.iter().filter_map(|(_, kernel)| gpu_of(kernel)).any(|gpu| gpu.arch == named.arch)
    {
        arch.clone_from(&named.arch);
    }
    let planned = recording.manifest.as_ref().map(|manifest| &manifest.gpu);
    if named.is_some_and(|named| named.arch != arch) || planned.is_some_and(|planned| planned.arch != arch) {
        warnings.push(Warning::OtherArchitecture { arch: arch.clone() });
    }

    let mut per_count = None;
    if Architecture::of(&arch).older_sdks_halve_registers {
        per_count = registers_per_count(recording, &arch, query.release.or(recording.release));
    }
    let mut placed = Vec::new();
    let mut left_out: IndexMap<Option<String>, IndexSet<&String>> = IndexMap::new();
    let mut kinds = IndexSet::new();
    // Kernels share the few descriptions that there are.
    let mut corrected: HashMap<*const Gpu, Arc<Gpu>> = HashMap::new();
    for (id, kernel) in wanted {
        match gpu_of(kernel) {
            Some(recorded) if recorded.arch == arch => {
                let gpu = corrected.entry(Arc::as_ptr(&recorded)).or_insert_with(|| {
                    let mut gpu = Gpu::clone(&recorded);
                    if let Some(per_count) = per_count {
                        gpu.facts.insert(Fact::RegistersPerCount, per_count);
                    }
                    gpu.facts.extend(query.facts.clone());
                    Arc::new(gpu)
                });
                let (kind, _) =
                    kinds.insert_full((Topology { max_clock_mhz: 0, ..gpu.topology() }, gpu.channel_rows()));
                placed.push(Placed { id, kernel, gpu: gpu.clone(), kind });
            }
            other => {
                left_out.entry(other.map(|gpu| gpu.arch.clone())).or_default().insert(&id.gpu);
            }
        }
    }
    for (arch, gpus) in left_out {
        let gpus = gpus.into_iter().cloned().collect();
        warnings.push(match arch {
            Some(arch) => Warning::GpusLeftOut { arch, gpus },
            None => Warning::UnknownGpus { gpus },
        });
    }
    Ok(placed)
}

/// Returns how many vector registers each recorded one stands for, on an `arch` of which older SDKs report half, and no
/// accumulation registers. It is `None` if neither the launches nor the release show which SDK made the recording.
fn registers_per_count(recording: &Recording, arch: &str, release: Option<Release>) -> Option<f64> {
    let on_arch = recording.kernels.values().filter(|kernel| kernel.gpu.as_ref().is_none_or(|gpu| gpu.arch == arch));
    for launch in on_arch.flat_map(Kernel::runs_or_digest).flat_map(|run| &*run.launches) {
        let [vector, accumulation] =
            [VECTOR_REGISTERS, ACCUMULATION_REGISTERS].map(|field| f64::from_bits(launch[field]));
        if accumulation > 0.0 {
            return Some(1.0);
        }
        if accumulation == 0.0 && vector % 8.0 == 4.0 {
            return Some(2.0);
        }
    }
    match release? {
        release if release <= LAST_WITH_HALVED_REGISTERS => Some(2.0),
        release if release >= FIRST_WITH_WHOLE_REGISTERS => Some(1.0),
        _ => None,
    }
}

/// What stands in for a GPU that the recording does not describe.
fn assume(
    recording: &Recording,
    named: Option<Typical>,
    catalogs: &Catalogs,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Gpu>, Error> {
    if let Some(manifest) = &recording.manifest {
        return Ok(Some(manifest.gpu.clone()));
    }
    let Some(Typical { arch, product, topology }) = named else { return Ok(None) };
    if topology.compute_units > 0 {
        warnings.push(Warning::TypicalFacts { arch: arch.clone() });
    } else if catalogs.catalog(&arch, topology, None).is_err() {
        return Err(Error::UnknownArchitecture(arch));
    }
    Ok(Some(Gpu::new(&arch, product, topology)))
}

impl Query {
    fn wants_gpu(&self, kernel: &KernelId) -> bool {
        let number = kernel.gpu.rsplit(' ').next().and_then(|number| number.parse().ok());
        self.gpu.is_none_or(|gpu| Some(gpu) == number)
    }
}

/// For an architecture that is not known it is empty, and counters go by their names alone.
pub(crate) fn catalog_of(
    gpu: &Gpu,
    manifest: Option<&Manifest>,
    catalogs: &Catalogs,
    releases: Releases,
) -> Arc<Catalog> {
    let topology = gpu.topology();
    let known = catalogs
        .of_recording(&gpu.arch, topology, releases)
        .or_else(|_| Catalogs::builtin().catalog(&gpu.arch, topology, None));
    let catalog = known.unwrap_or_else(|_| Catalog::new(&gpu.arch, topology, Vec::new(), &[]).into());
    let define = |(name, formula): (&String, &String)| Definition {
        name: name.clone(),
        description: String::new(),
        source: Source::Formula(formula.clone()),
        extra: true,
    };
    let extras: Vec<_> = manifest.iter().flat_map(|manifest| &manifest.definitions).map(define).collect();
    if extras.is_empty() { catalog } else { catalog.with_extras(extras).into() }
}
