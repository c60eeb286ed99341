//! Catalogs without a GPU: from a ROCm install's files when it has them, otherwise from the built-in table.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use super::definition_file::{self, Entry};
use super::spec_file::Spec;
use super::{
    Architecture, Block, Catalog, Definition, History, Install, Product, Release, Releases, Source, Topology, Typical,
    block_names, builtin, descriptions,
};
use crate::files::{self, Text};
use crate::hash::{HashMap, HashSet};

/// Says why no catalog can be made for an architecture.
#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    #[error(
        "no counters are known for {arch}. Built in: {}, which products such as MI300X also name. Any other needs a \
         ROCm install that defines it",
        builtin::architectures().collect::<Vec<_>>().join(", ")
    )]
    UnknownArch { arch: String },
    #[error("no GPU is called {typed}; did you mean {}?", like.join(", "))]
    UnknownProduct { typed: String, like: Vec<String> },
    #[error("ROCm {release} has no counters for {arch}; they came with ROCm {first}")]
    ArchIsNewer { arch: String, release: Release, first: Release },
    #[error(
        "facts are built in from ROCm {oldest} on; for ROCm {0}, leave the release out and use its install",
        oldest = Release::OLDEST_BUILT_IN
    )]
    TooOld(Release),
    #[error("{0}; repair the ROCm install")]
    Install(#[from] files::Error),
}

/// Makes and keeps the catalogs of GPUs that are not at hand.
#[derive(Debug, Default)]
pub struct Catalogs {
    install: Option<Install>,
    catalogs: Mutex<HashMap<CatalogKey, Arc<Catalog>>>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CatalogKey {
    arch: String,
    topology: Topology,
    releases: Option<Releases>,
    /// The SDK's definitions on this host come before the built-in ones.
    prefers_install: bool,
}

/// Far more kinds of GPU and releases than a host is asked about in normal use.
const MAX_KEPT_CATALOGS: usize = 64;

impl Catalogs {
    /// Uses the built-in table alone, and so reads no file.
    pub fn builtin() -> Self {
        Self::default()
    }

    /// Prefers the files of `install`, which are read when first needed. It may have none.
    pub fn new(install: Install) -> Self {
        Self { install: Some(install), ..Self::default() }
    }

    /// Returns the catalog of a well-known GPU of `arch`, which may carry target features or be a product's name.
    pub fn typical(&self, arch: &str) -> Result<Arc<Catalog>, CatalogError> {
        let Typical { arch, topology, .. } = Typical::named(arch);
        self.catalog(&arch, topology, None)
    }

    /// Returns the catalog for `release`. Without one, it is for the install if that defines `arch`, or else for every
    /// release at once.
    pub fn catalog(
        &self,
        arch: &str,
        topology: Topology,
        release: Option<Release>,
    ) -> Result<Arc<Catalog>, CatalogError> {
        let is_replaced = self.install.as_ref().and_then(Install::replacement_definitions).is_some();
        let prefers_install = release.is_none() || is_replaced;
        self.kept(CatalogKey { arch: arch.into(), topology, releases: release.map(Releases::only), prefers_install })
    }

    /// For what one of `releases` recorded, maybe on another host. This one's SDK counts only if `arch` is not built
    /// in.
    pub fn of_recording(
        &self,
        arch: &str,
        topology: Topology,
        releases: Releases,
    ) -> Result<Arc<Catalog>, CatalogError> {
        self.kept(CatalogKey { arch: arch.into(), topology, releases: Some(releases), prefers_install: false })
    }

    fn kept(&self, key: CatalogKey) -> Result<Arc<Catalog>, CatalogError> {
        let catalogs = || self.catalogs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(catalog) = catalogs().get(&key) {
            return Ok(catalog.clone());
        }
        let catalog = Arc::new(self.make(&key)?);
        let mut catalogs = catalogs();
        if catalogs.len() >= MAX_KEPT_CATALOGS {
            catalogs.clear();
        }
        Ok(catalogs.entry(key).or_insert(catalog).clone())
    }

    fn make(&self, key: &CatalogKey) -> Result<Catalog, CatalogError> {
        let (arch, topology, releases) = (key.arch.as_str(), key.topology, key.releases);
        let release = releases.map(|releases| releases.newest);
        if let Some(release) = release.filter(|release| *release < Release::OLDEST_BUILT_IN) {
            return Err(CatalogError::TooOld(release));
        }
        let is_built_in = builtin::architectures().any(|known| known == arch);
        let mut is_beyond_install = false;
        if (key.prefers_install || !is_built_in)
            && let Some(install) = &self.install
            && let Some(file) = self.sdk_file()?
        {
            let stock = definition_file::read_for(&file, arch)?;
            if !stock.is_empty() {
                let releases = releases.unwrap_or_else(|| install.releases());
                return Ok(self.complete(arch, topology, releases, stock, |_| {})?);
            }
            is_beyond_install = true;
        }
        let (mut definitions, mut history) = History::built_in(arch, releases.unwrap_or(Releases::ALL));
        history.is_beyond_install = is_beyond_install;
        if definitions.is_empty() {
            let first = builtin::history(arch)
                .iter()
                .filter(|released| !released.definition.extra)
                .map(|released| released.since)
                .min();
            return Err(match release.zip(first) {
                Some((release, first)) => CatalogError::ArchIsNewer { arch: arch.into(), release, first },
                None => match Product::like(arch) {
                    like if like.is_empty() => CatalogError::UnknownArch { arch: arch.into() },
                    like => CatalogError::UnknownProduct { typed: arch.into(), like },
                },
            });
        }
        // The install is not the ROCm that is planned for, so it may not define a name that any release has.
        let mut in_any_release = builtin::definitions(arch);
        in_any_release.retain(|definition| !definition.extra);
        definitions.extend(self.compute_extras(arch, &in_any_release)?);
        Ok(self.assemble(arch, topology, definitions, history, |_| {})?)
    }

    /// Makes a catalog of the counters that an SDK of one of `releases` has, adding extra names, constants and spec
    /// limits. `measure` may add what is known of each block from elsewhere.
    pub fn complete(
        &self,
        arch: &str,
        topology: Topology,
        releases: Releases,
        mut definitions: Vec<Definition>,
        measure: impl Fn(&mut Block),
    ) -> Result<Catalog, files::Error> {
        definitions.extend(self.compute_extras(arch, &definitions)?);
        self.assemble(arch, topology, definitions, History::exact(releases), measure)
    }

    fn assemble(
        &self,
        arch: &str,
        topology: Topology,
        mut definitions: Vec<Definition>,
        mut history: History,
        measure: impl Fn(&mut Block),
    ) -> Result<Catalog, files::Error> {
        definitions.extend(history.add_missing_names(arch, &definitions));
        definitions.extend(builtin::accumulators(arch, &definitions));
        definitions.extend(builtin::constants());
        for definition in definitions.iter_mut().filter(|definition| definition.description.is_empty()) {
            definition.description = descriptions::of_counter(&definition.name).unwrap_or_default();
        }
        let spec = self.spec()?;
        let block = |name| {
            let mut block = Architecture::of(arch).block(name, &topology);
            block.spec = block.spec.into_iter().chain(spec.registers(arch, name)).min();
            measure(&mut block);
            block
        };
        let blocks: Vec<Block> = block_names(&definitions).into_iter().map(block).collect();
        Ok(Catalog::with_history(arch, topology, definitions, &blocks, history))
    }

    /// For each name, the architectures, built in or installed, that have such a counter.
    pub fn architectures_with(&self, names: &[&str]) -> Result<Vec<Vec<String>>, files::Error> {
        let wanted = |entry: &str| {
            let may_be_wanted = definition_file::leading_name(entry).is_none_or(|name| names.contains(&name));
            if may_be_wanted { Some(entry.into()) } else { None }
        };
        let entries = self.sdk_file()?.map_or(Ok(Vec::new()), |text| definition_file::parse_cut(&text, wanted))?;
        let having = |name: &&str| {
            let installed = entries.iter().filter(|entry| entry.name == *name).flat_map(Entry::architectures);
            // Names such as gfx9 stand for no GPU. Ordering by length puts gfx942 before gfx1030.
            let real = installed.chain(builtin::architectures_with(name)).filter(|arch| arch.len() >= "gfx900".len());
            let ordered: BTreeSet<_> = real.map(|arch| (arch.len(), arch)).collect();
            ordered.into_iter().map(|(_, arch)| arch.into()).collect()
        };
        Ok(names.iter().map(having).collect())
    }

    /// Returns the names that rocprof-compute defines for `arch` beyond `stock`.
    pub fn compute_extras(&self, arch: &str, stock: &[Definition]) -> Result<Vec<Definition>, files::Error> {
        let Some(path) = self.install.as_ref().and_then(Install::compute_definitions) else {
            return Ok(Vec::new());
        };
        let known: HashSet<&str> = stock.iter().map(|definition| definition.name.as_str()).collect();
        let is_new = |entry: &str| definition_file::leading_name(entry).is_none_or(|name| !known.contains(name));
        let defined = definition_file::read_some_for(&Text::read(&path)?, arch, is_new)?.into_iter();
        let defined = defined.filter(|found| found.source != Source::Constant && !known.contains(found.name.as_str()));
        Ok(defined.map(|definition| Definition { extra: true, ..definition }).collect())
    }

    pub(crate) fn spec(&self) -> Result<Spec, files::Error> {
        match self.install.as_ref().and_then(Install::gpu_spec) {
            Some(path) => Spec::parse(&Text::read(&path)?),
            None => Ok(Spec::default()),
        }
    }

    fn sdk_file(&self) -> Result<Option<Text>, files::Error> {
        let Some(install) = &self.install else { return Ok(None) };
        let path = install.replacement_definitions().or_else(|| install.own_definitions());
        path.map(|path| Text::read(&path)).transpose()
    }
}
