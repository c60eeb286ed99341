//! Where kernels lie under the GPU's limits of arithmetic and memory traffic.

use super::evaluator::Evaluator;
use super::rows::{Context, FLOP_RATE, Row, Rows};
use super::{ArithmeticRoof, Level, MemoryRoof, MetricReport, Point, Spread};
use rocpmc_core::catalog::Gpu;
use rocpmc_core::measure::Flag;
use rocpmc_core::metrics::{self, Library, Selection};

const INTENSITY: &str = "arithmetic_intensity";

/// The columns of rocprof-compute's `roofline.csv` that have the measured peaks of the built-in rates.
const MEASURED_ARITHMETIC: [(&str, &str); 9] = [
    ("valu_f16_rate", "FP16Flops"),
    ("valu_f32_rate", "FP32Flops"),
    ("valu_f64_rate", "FP64Flops"),
    ("mfma_f6f4_rate", "MFMAF6F4Flops"),
    ("mfma_f8_rate", "MFMAF8Flops"),
    ("mfma_bf16_rate", "MFMABF16Flops"),
    ("mfma_f16_rate", "MFMAF16Flops"),
    ("mfma_f32_rate", "MFMAF32Flops"),
    ("mfma_f64_rate", "MFMAF64Flops"),
];

/// The limits of the arithmetic that the kernels did, and of the levels at which they have a point.
#[derive(Default)]
pub(crate) struct Roofs {
    pub arithmetic: Vec<ArithmeticRoof>,
    pub memory: Vec<MemoryRoof>,
}

/// An entry's points, and the roofs above them.
#[derive(Default)]
pub(crate) struct Placement {
    pub points: Vec<Point>,
    pub roofs: Roofs,
}

/// The built-in set `roofline` and the rates of the caches, evaluated whatever else the report shows.
pub(crate) struct Roofline {
    rows: Rows,
}

impl Level {
    const ALL: [Self; 4] = [Self::Hbm, Self::L2, Self::VectorL1, Self::Lds];

    /// The metric that has its traffic.
    fn rate(self) -> &'static str {
        match self {
            Self::Hbm => "hbm_rate",
            Self::L2 => "l2_rate",
            Self::VectorL1 => "vector_l1_rate",
            Self::Lds => "lds_bandwidth",
        }
    }

    fn roof(self, nominal: Option<f64>, gpu: &Gpu) -> MemoryRoof {
        let column = match self {
            Self::Hbm => "HBMBw",
            Self::L2 => "L2Bw",
            Self::VectorL1 => "L1Bw",
            Self::Lds => "LDSBw",
        };
        MemoryRoof { level: self, bytes_per_second: nominal, measured_bytes_per_second: gpu.measured_peak(column) }
    }
}

impl Roofs {
    /// Starts with the roof of the device's memory alone.
    pub(crate) fn of(gpu: &Gpu) -> Self {
        Self { arithmetic: Vec::new(), memory: vec![Level::Hbm.roof(gpu.memory_peak(), gpu)] }
    }

    /// Where GPUs differ in their clocks, the roof is the highest.
    pub(crate) fn raise_to(&mut self, other: Self) {
        raise(&mut self.arithmetic, other.arithmetic, |roof| (&roof.name, Some(roof.flops_per_second)));
        raise(&mut self.memory, other.memory, |roof| (&roof.level, roof.bytes_per_second));
    }
}

/// `describe` gives what a roof is of, and its nominal height.
fn raise<Roof, Name: PartialEq>(roofs: &mut Vec<Roof>, others: Vec<Roof>, describe: fn(&Roof) -> (&Name, Option<f64>)) {
    for other in others {
        let (name, height) = describe(&other);
        match roofs.iter_mut().find(|roof| describe(roof).0 == name) {
            Some(roof) if height > describe(roof).1 => *roof = other,
            Some(_) => {}
            None => roofs.push(other),
        }
    }
}

impl Roofline {
    pub(crate) fn new(library: &Library, context: &Context) -> Result<Self, metrics::Error> {
        let arch = &context.gpu.arch;
        let rates = Level::ALL.map(Level::rate).into_iter().filter(|id| library.has_own_on(id, arch));
        let selection =
            Selection { sets: vec!["roofline".into()], metrics: rates.map(Into::into).collect(), blocks: Vec::new() };
        Ok(Self { rows: Rows::new(&library.select(arch, &selection)?.metrics, context) })
    }

    pub(crate) fn can_place(&self) -> bool {
        self.row(FLOP_RATE).is_some() && Level::ALL.iter().any(|level| self.row(level.rate()).is_some())
    }

    /// Places an entry at the medians of its ranks. It has no point if they did no arithmetic, or counters are lacking.
    pub(crate) fn place(&self, ranks: &[Evaluator], gpu: &Gpu) -> Placement {
        let mut placement = Placement::default();
        let mut of_ranks = Vec::new();
        for Placement { points, roofs } in ranks.iter().filter_map(|rank| self.place_rank(rank, gpu)) {
            of_ranks.extend(points);
            placement.roofs.raise_to(roofs);
        }
        placement.points = Level::ALL.into_iter().filter_map(|level| median(level, &of_ranks)).collect();
        placement
    }

    fn row(&self, id: &str) -> Option<&Row> {
        self.rows.rows.iter().find(|row| row.id == id && row.is_recorded())
    }

    fn place_rank(&self, evaluator: &Evaluator, gpu: &Gpu) -> Option<Placement> {
        let row = self.row(FLOP_RATE)?;
        let flops = evaluator.metric(row);
        positive(&flops, 0)?;
        let mut placement = Placement::default();
        for level in Level::ALL {
            let Some(row) = self.row(if level == Level::Hbm { INTENSITY } else { level.rate() }) else { continue };
            let metric = evaluator.metric(row);
            let Some(point) = point(level, &flops, &metric) else { continue };
            placement.points.push(point);
            if level != Level::Hbm {
                placement.roofs.memory.push(level.roof(positive(&metric, 1), gpu));
            }
        }
        if placement.points.is_empty() {
            return None;
        }
        for term in row.measure.iter().flat_map(|measure| &measure.refers_to) {
            let metric = evaluator.metric(self.rows.rows.iter().find(|row| row.metric == *term)?);
            if let (Some(_), Some(flops_per_second)) = (positive(&metric, 0), positive(&metric, 1)) {
                let column = MEASURED_ARITHMETIC.iter().find(|(id, _)| *id == metric.id);
                let measured_flops_per_second = column.and_then(|(_, column)| gpu.measured_peak(column));
                placement.roofs.arithmetic.push(ArithmeticRoof {
                    name: metric.name.into(),
                    flops_per_second,
                    measured_flops_per_second,
                });
            }
        }
        Some(placement)
    }
}

/// `of_level` is the arithmetic intensity for device memory, and the rate of traffic for any other level.
fn point(level: Level, flops: &MetricReport, of_level: &MetricReport) -> Option<Point> {
    let (flops_per_second, number) = (positive(flops, 0)?, positive(of_level, 0)?);
    let mut point = Point {
        level,
        flops_per_byte: number,
        flops_per_second,
        mixes_passes: of_level.values[0].value.mixes_passes(),
        is_lower_bound: flops.values[0].value.flags.contains(&Flag::LowerBound),
    };
    if level != Level::Hbm {
        point.flops_per_byte = flops_per_second / number;
        point.mixes_passes |= flops.values[0].value.mixes_passes();
    }
    Some(point)
}

fn median(level: Level, points: &[Point]) -> Option<Point> {
    let points = || points.iter().filter(|point| point.level == level);
    Some(Point {
        level,
        flops_per_byte: Spread::of(points().map(|point| point.flops_per_byte).collect())?.median,
        flops_per_second: Spread::of(points().map(|point| point.flops_per_second).collect())?.median,
        mixes_passes: points().any(|point| point.mixes_passes),
        is_lower_bound: points().any(|point| point.is_lower_bound),
    })
}

fn positive(metric: &MetricReport, field: usize) -> Option<f64> {
    metric.values.get(field)?.value.number().filter(|number| *number > 0.0)
}
