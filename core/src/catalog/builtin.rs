//! Reads the built-in table of counters, `counters.txt`, which says what each release of ROCm has on each architecture.

use std::collections::BTreeSet;

use super::{Architecture, Definition, Release, Source};
use crate::expr::Mode;

const TABLE: &str = include_str!("counters.txt");

/// The properties of a GPU that the SDK offers as counters.
const CONSTANTS: &str = "array_count caches_count capability cpu_core_id_base cpu_cores_count cu_per_simd_array \
    device_id domain drm_render_minor fw_version gds_size_in_kb gfx_target_version hive_id io_links_count \
    lds_size_in_kb local_mem_size location_id max_engine_clk_ccompute max_engine_clk_fcompute max_slots_scratch_cu \
    max_waves_per_simd mem_banks_count num_cp_queues num_gws num_sdma_engines num_sdma_queues_per_engine \
    num_sdma_xgmi_engines num_xcc sdma_fw_version simd_arrays_per_engine simd_count simd_id_base simd_per_cu \
    unique_id vendor_id wave_front_size";

/// One definition, and the releases that have it.
#[derive(Clone, Debug)]
pub(super) struct ReleasedDefinition {
    pub definition: Definition,
    pub since: Release,
    /// The first release with another definition of its name.
    pub replaced_in: Option<Release>,
}

impl ReleasedDefinition {
    pub(crate) fn is_in(&self, release: Release) -> bool {
        self.since <= release && self.replaced_in.is_none_or(|replaced| release < replaced)
    }
}

/// The lines below one heading of the table.
struct Section {
    heading: &'static str,
    lines: &'static str,
}

fn sections() -> impl Iterator<Item = Section> {
    let parts = TABLE.split("\n[").skip(1).filter_map(|section| section.split_once("]\n"));
    parts.map(|(heading, lines)| Section { heading, lines })
}

impl Section {
    fn has_word(&self, wanted: &str) -> bool {
        self.heading.split(' ').any(|word| word == wanted)
    }

    fn release_after(&self, keyword: &str) -> Option<Release> {
        self.heading.split(' ').skip_while(|word| *word != keyword).nth(1)?.parse().ok()
    }

    fn counters(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        self.lines.lines().filter_map(|line| line.split_once(' '))
    }
}

/// The name of every counter of every architecture, with repeats.
pub fn names() -> impl Iterator<Item = &'static str> {
    sections().flat_map(|section| section.counters()).map(|(name, _)| name)
}

/// The names of the counters that are one event, and not a formula, with repeats.
pub(crate) fn event_names() -> impl Iterator<Item = &'static str> {
    sections()
        .flat_map(|section| section.counters())
        .filter(|(_, meaning)| !meaning.starts_with('='))
        .map(|(name, _)| name)
}

/// Every definition that any release has for `arch`. Empty for an architecture that is not built in.
pub(super) fn history(arch: &str) -> Vec<ReleasedDefinition> {
    let mut history = Vec::new();
    for section in sections().filter(|section| arch.starts_with("gfx") && section.has_word(arch)) {
        let since = section.release_after("from").unwrap_or(Release::OLDEST_BUILT_IN);
        let (replaced_in, extra) = (section.release_after("before"), section.has_word("extra"));
        for (name, meaning) in section.counters() {
            let source = match meaning.split_once(' ').expect("the table is generated") {
                ("=", formula) => Source::Formula(formula.into()),
                (block, event) => Source::Event { block: block.into(), event: event.parse().ok() },
            };
            let definition = Definition { name: name.into(), description: String::new(), source, extra };
            history.push(ReleasedDefinition { definition, since, replaced_in });
        }
    }
    history
}

/// Returns the architectures that have built-in counters, oldest first.
pub fn architectures() -> impl Iterator<Item = &'static str> {
    Architecture::names().filter(|arch| sections().any(|section| section.has_word(arch)))
}

/// Returns what the newest release defines for `arch`, with rocprof-compute's extra names.
pub fn definitions(arch: &str) -> Vec<Definition> {
    history(arch)
        .into_iter()
        .filter(|released| released.replaced_in.is_none())
        .map(|released| released.definition)
        .collect()
}

/// Returns what the SDK of `release` defines for `arch`.
pub fn stock_definitions(arch: &str, release: Release) -> Vec<Definition> {
    let in_release = history(arch).into_iter().filter(|released| released.is_in(release) && !released.definition.extra);
    in_release.map(|released| released.definition).collect()
}

/// The first release whose SDK has `name` on `arch`, in any letter case.
pub(crate) fn first_release_with(arch: &str, name: &str) -> Option<Release> {
    let is_it = |released: &ReleasedDefinition| {
        !released.definition.extra && released.definition.name.eq_ignore_ascii_case(name)
    };
    history(arch).into_iter().filter(is_it).map(|released| released.since).min()
}

/// The built-in architectures that have `name` in some release, in any letter case.
pub(crate) fn architectures_with(name: &str) -> Vec<&'static str> {
    let level = name.strip_suffix("_ACCUM").filter(|base| is_level(base));
    let listed = level.unwrap_or(name);
    let having = sections().filter(|section| section.counters().any(|(name, _)| name.eq_ignore_ascii_case(listed)));
    let found: BTreeSet<&str> = having.flat_map(|section| section.heading.split(' ')).collect();
    Architecture::names()
        .filter(|arch| found.contains(arch) && (level.is_none() || Architecture::of(arch).accumulates))
        .collect()
}

pub(super) fn constants() -> impl Iterator<Item = Definition> {
    let define = |name: &str| Definition {
        name: name.into(),
        description: String::new(),
        source: Source::Constant,
        extra: false,
    };
    CONSTANTS.split_whitespace().map(define)
}

/// Whether this counts things in flight, and so means something only when summed over cycles.
pub(crate) fn is_level(name: &str) -> bool {
    name.starts_with("SQ") && name.contains("_LEVEL") && !name.ends_with("_ACCUM")
}

/// `NAME_ACCUM` for each level counter in `definitions`.
pub(super) fn accumulators(arch: &str, definitions: &[Definition]) -> Vec<Definition> {
    if !Architecture::of(arch).accumulates {
        return Vec::new();
    }
    let is_basic_level = |found: &&Definition| matches!(found.source, Source::Event { .. }) && is_level(&found.name);
    let accumulated = |level: &Definition| Definition {
        name: format!("{}_ACCUM", level.name),
        description: format!("{} summed over every cycle.", level.name),
        source: Source::Formula(Mode::HighResolution.applied_to(&level.name)),
        extra: true,
    };
    definitions.iter().filter(is_basic_level).map(accumulated).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{Catalogs, Defect, LimitSource};

    #[test]
    fn every_builtin_counter_expands_and_every_block_is_known() {
        for arch in architectures() {
            let catalog = Catalogs::builtin().typical(arch).unwrap();
            assert!(catalog.counters.len() > 90, "{arch}");
            for counter in &catalog.counters {
                assert!(matches!(counter.uses, Ok(_) | Err(Defect::Positional(_))), "{arch}: {counter:?}");
            }
            for block in &catalog.blocks {
                assert!(
                    block.limit(None).source == LimitSource::Spec && !block.dimensions.is_empty(),
                    "{arch}: {block:?}"
                );
            }
        }
    }

    #[test]
    fn a_name_is_found_on_its_architectures() {
        assert_eq!(architectures_with("tcc_ea_rdreq_sum"), ["gfx900", "gfx906", "gfx908", "gfx90a"]);
        assert!(architectures_with("SQ_INST_LEVEL_LDS").contains(&"gfx1201"));
        assert!(!architectures_with("SQ_INST_LEVEL_LDS_ACCUM").contains(&"gfx1201"));
    }

    #[test]
    fn no_extra_name_is_one_that_a_release_has() {
        for arch in architectures() {
            for extra in definitions(arch).iter().filter(|definition| definition.extra) {
                let stock = history(arch).into_iter().filter(|released| !released.definition.extra);
                assert!(stock.map(|released| released.definition.name).all(|name| name != extra.name), "{extra:?}");
            }
        }
    }
}
