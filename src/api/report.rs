//! Reports as messages.

use std::collections::BTreeMap;

use rocpmc_analysis::report::{
    By, FieldValue, KernelReport, Level, Location, MetricReport, Point, Ranks, Report, Roof, Spread,
};
use rocpmc_core::catalog::Fact;
use rocpmc_core::measure::{Cause, Flag, Gap};
use rocpmc_core::metrics::Per;

use super::v1;

impl From<Report> for v1::Report {
    /// Its notices, and the commands of its next passes, are for the caller to word.
    fn from(report: Report) -> Self {
        let Report {
            gpu,
            mock,
            command,
            per,
            by,
            passes,
            kernels,
            more_kernels,
            roofs,
            next_passes,
            warnings,
            notices: _,
        } = report;
        let per = match per {
            Per::Kernel => v1::Per::Kernel,
            Per::Wave => v1::Per::Wave,
            Per::Cycle => v1::Per::Cycle,
            Per::Second => v1::Per::Second,
        };
        let by = match by {
            By::Kernel => v1::By::Kernel,
            By::Shape => v1::By::Shape,
            By::Rank => v1::By::Rank,
            By::Dispatch => v1::By::Dispatch,
        };
        Self {
            arch: gpu.arch,
            product: gpu.product,
            mock,
            facts: facts(gpu.facts),
            command,
            per: per.into(),
            passes,
            kernels: kernels.into_iter().map(Into::into).collect(),
            more_kernels: more_kernels as u32,
            arithmetic_roofs: roofs.arithmetic.into_iter().filter_map(arithmetic_roof).collect(),
            peak_bytes_per_second: roofs.memory.first().and_then(|(_, roof)| roof.nominal),
            memory_roofs: roofs.memory.into_iter().map(memory_roof).collect(),
            next_passes: next_passes.into_iter().map(Into::into).collect(),
            warnings,
            by: by.into(),
        }
    }
}

fn arithmetic_roof((name, roof): (String, Roof)) -> Option<v1::ArithmeticRoof> {
    Some(v1::ArithmeticRoof { name, flops_per_second: roof.nominal?, measured_flops_per_second: roof.measured })
}

fn memory_roof((level, roof): (Level, Roof)) -> v1::MemoryRoof {
    v1::MemoryRoof {
        level: v1::MemoryLevel::from(level).into(),
        bytes_per_second: roof.nominal,
        measured_bytes_per_second: roof.measured,
    }
}

impl From<Level> for v1::MemoryLevel {
    fn from(level: Level) -> Self {
        match level {
            Level::Hbm => Self::Hbm,
            Level::L2 => Self::L2,
            Level::VectorL1 => Self::VectorL1,
            Level::Lds => Self::Lds,
        }
    }
}

fn facts(facts: BTreeMap<Fact, f64>) -> Vec<v1::GpuFact> {
    facts.into_iter().map(|(fact, value)| v1::GpuFact { name: fact.to_string(), value }).collect()
}

impl From<KernelReport> for v1::KernelReport {
    fn from(kernel: KernelReport) -> Self {
        let (location, ranks) = match kernel.ranks {
            Ranks::One(location) => (location, None),
            Ranks::Several { count, processes, seconds, slowest } => {
                let (seconds, slowest) = (seconds.map(Into::into), slowest.map(Into::into));
                let (count, processes) = (count as u32, processes as u32);
                (Location::default(), Some(v1::Ranks { count, processes, seconds, slowest }))
            }
        };
        let (in_memory, in_caches): (Vec<Point>, Vec<Point>) =
            kernel.roofline.into_iter().partition(|point| point.level == Level::Hbm);
        let outline = Self {
            name: kernel.name,
            gpu: location.gpu,
            process: location.process,
            dispatches: u32::try_from(kernel.dispatches).unwrap_or(u32::MAX),
            seconds: kernel.seconds,
            seconds_error: kernel.seconds_error,
            share: kernel.share,
            difference: kernel.difference.unwrap_or_default(),
            metrics: kernel.metrics.into_iter().map(Into::into).collect(),
            roofline: in_memory.first().copied().map(Into::into),
            cache_roofline: in_caches.into_iter().map(Into::into).collect(),
            rank: location.rank,
            host: location.host,
            ranks,
            grid_size: kernel.grid_size,
            workgroup_size: kernel.workgroup_size,
            differing_grids: kernel.differing_grids.map(Into::into),
            dispatch: kernel.dispatch,
            facts: facts(kernel.facts),
            ..Self::default()
        };
        super::with_diagnosis(outline, kernel.diagnosis)
    }
}

impl From<Location> for v1::Location {
    fn from(Location { gpu, process, rank, host }: Location) -> Self {
        Self { gpu, process, rank, host }
    }
}

impl From<Spread> for v1::Spread {
    fn from(Spread { least, median, most }: Spread) -> Self {
        Self { least, median, most }
    }
}

impl From<Point> for v1::RooflinePoint {
    fn from(Point { level, flops_per_byte, flops_per_second, mixes_passes, is_lower_bound }: Point) -> Self {
        let level = v1::MemoryLevel::from(level).into();
        Self { level, flops_per_byte, flops_per_second, mixes_passes, is_lower_bound }
    }
}

impl From<MetricReport> for v1::KernelMetric {
    fn from(MetricReport { id, name, table, unit, counter_unit, passes, values }: MetricReport) -> Self {
        Self { id, name, table, unit, counter_unit, passes, values: values.into_iter().map(Into::into).collect() }
    }
}

impl From<FieldValue> for v1::FieldValue {
    fn from(FieldValue { field, value, is_total, lacking, over_ranks }: FieldValue) -> Self {
        let status = match value.gap().map(|gap| gap.cause) {
            None => v1::FieldStatus::Ok,
            Some(Cause::Unsupported) => v1::FieldStatus::BadFormula,
            Some(Cause::UnknownFact) => v1::FieldStatus::UnknownFact,
            Some(Cause::Undefined) => v1::FieldStatus::Undefined,
            Some(Cause::NoDuration) => v1::FieldStatus::NoDuration,
            Some(Cause::NotCounting) => v1::FieldStatus::NotCounting,
            Some(Cause::RunsDiffer) => v1::FieldStatus::RunsDiffer,
            Some(Cause::NotCollected | Cause::NotScheduled | Cause::Saturated | Cause::Held | Cause::Failed) => {
                v1::FieldStatus::NotCollected
            }
        };
        let flags = value.flags.iter().map(|flag| match flag {
            Flag::MixedPasses => v1::FieldFlag::MixedPasses,
            Flag::OutOfRange => v1::FieldFlag::OutOfRange,
            Flag::Clamped => v1::FieldFlag::Clamped,
            Flag::KnownDefect => v1::FieldFlag::KnownDefect,
            Flag::Partial => v1::FieldFlag::Partial,
            Flag::Scaled => v1::FieldFlag::Scaled,
            Flag::CyclesCapped => v1::FieldFlag::CyclesCapped,
            Flag::ExcessCycles => v1::FieldFlag::ExcessCycles,
            Flag::LowerBound => v1::FieldFlag::LowerBound,
        });
        let detail = match value.gap() {
            Some(Gap { detail, .. }) => detail.to_string(),
            None if lacking.is_empty() => String::new(),
            None => format!("without {}", lacking.join(", ")),
        };
        Self {
            field,
            value: value.number(),
            status: status.into(),
            detail,
            flags: flags.map(Into::into).collect(),
            is_total,
            error: value.error,
            least: over_ranks.map(|spread| spread.least),
            most: over_ranks.map(|spread| spread.most),
        }
    }
}
