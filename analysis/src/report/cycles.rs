//! How many of the GPU's cycles a kernel can have lasted. The counters of cycles also run while the profiler sets a
//! dispatch up, which for a short kernel is most of the time.

use crate::recording::Run;
use rocpmc_core::catalog::{Fact, Gpu, PRODUCTS};
use rocpmc_core::measure::{Cause, Gap};

/// Counting starts a little before a kernel and stops a little after it. Up to this much is not worth a flag.
pub(crate) const HARMLESS_EXCESS: f64 = 1.05;
/// The most cycles that setting up adds in each XCC, in AMD's own recordings.
const MOST_SETUP_CYCLES: f64 = 300_000.0;

/// The total of `cycles`, with each dispatch's cut to what its duration and the top clock allow. There is none if
/// setting up may be a good share of those that cannot be checked.
pub(crate) fn possible(cycles: &[f64], run: &Run, gpu: &Gpu) -> Result<f64, Gap> {
    let megahertz = top_clock_mhz(gpu).ok_or_else(|| Gap::new(Cause::UnknownFact, Fact::ClockMhz))?;
    let xccs = gpu.fact(&Fact::Xccs).ok_or_else(|| Gap::new(Cause::UnknownFact, Fact::Xccs))?;
    let (mut total, mut unchecked) = (0.0, 0.0);
    for ((cycles, nanoseconds), weight) in cycles.iter().zip(run.nanoseconds()).zip(run.weights()) {
        if nanoseconds.is_nan() {
            total += weight * cycles;
            unchecked += weight * cycles.min(MOST_SETUP_CYCLES * xccs);
        } else {
            total += weight * cycles.min(nanoseconds * megahertz / 1e3 * xccs);
        }
    }
    if total > HARMLESS_EXCESS * (total - unchecked) { Err(Cause::NoDuration.into()) } else { Ok(total) }
}

/// Where the recording lacks it, no GPU is faster than the fastest product of its architecture.
fn top_clock_mhz(gpu: &Gpu) -> Option<f64> {
    let products = PRODUCTS.iter().filter(|product| product.arch == gpu.arch);
    gpu.fact(&Fact::ClockMhz).or_else(|| products.map(|product| product.topology.max_clock_mhz).max().map(f64::from))
}
