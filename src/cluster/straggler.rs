//! Which GPUs of a job were idle, and which one the others waited for.
//!
//! In a synchronous job all ranks do the same FLOPs. The slow one takes longest over them, so it is the busiest, and has
//! the fewest FLOPs for each busy second. Where ranks wait in a kernel that spins, only the clock tells them apart.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::values::{BUSY, CLOCK, FLOP_PEAK_SHARE, FLOP_RATE, busy_share, number_of, own_error, value_of};
use crate::api::v1;

/// A GPU that has work for less of the time is idle.
const LEAST_BUSY_SHARE: f64 = 0.05;
/// So is one that does a smaller share of the FLOPs of its best peer.
const LEAST_SHARE_OF_FLOPS: f64 = 0.1;
/// A job whose best GPU reaches less of its FLOP peak, in percent, does other work than FLOPs.
const LEAST_ARITHMETIC: f64 = 0.5;
/// A GPU must be this far below the median to be called a straggler.
const LEAST_SHORTFALL: f64 = 0.1;
/// GPUs whose busy shares are this close are equally busy.
const EQUALLY_BUSY: f64 = 0.02;
/// A GPU that was sampled for a smaller share of its peers' time may have been seen in one phase of the job alone.
const LEAST_TIME_TO_JUDGE: f64 = 0.5;

pub fn mark_idle(gpus: &mut [v1::ComparedGpu]) {
    let mut best_flops: HashMap<String, f64> = HashMap::new();
    for gpu in gpus.iter().filter(|gpu| number_of(gpu, FLOP_PEAK_SHARE).is_none_or(|share| share >= LEAST_ARITHMETIC)) {
        let best = best_flops.entry(gpu.product.clone()).or_default();
        *best = best.max(number_of(gpu, FLOP_RATE).unwrap_or(0.0));
    }
    for gpu in gpus {
        let flops_and_best = number_of(gpu, FLOP_RATE).zip(best_flops.get(&gpu.product));
        gpu.idle = busy_share(gpu).is_some_and(|share| share < LEAST_BUSY_SHARE)
            || flops_and_best.is_some_and(|(flops, best)| flops < LEAST_SHARE_OF_FLOPS * best);
    }
}

/// How fast a GPU is, by some measure.
struct Speed {
    number: f64,
    error: f64,
}

fn clock(gpu: &v1::ComparedGpu) -> Option<Speed> {
    let clock = value_of(gpu, CLOCK)?;
    Some(Speed { number: clock.value(), error: own_error(clock).unwrap_or(0.0) })
}

fn flops_per_busy_second(gpu: &v1::ComparedGpu) -> Option<Speed> {
    if number_of(gpu, FLOP_PEAK_SHARE).is_some_and(|share| share < LEAST_SHARE_OF_FLOPS * LEAST_ARITHMETIC) {
        return None;
    }
    let (rate, busy) = (value_of(gpu, FLOP_RATE)?, busy_share(gpu)?);
    Some(Speed { number: rate.value() / busy, error: own_error(rate).unwrap_or(0.0) / busy })
}

/// A low clock comes first, since it is a cause.
pub fn find(gpus: &[v1::ComparedGpu]) -> Option<v1::Straggler> {
    let mut by_product: IndexMap<&str, Vec<&v1::ComparedGpu>> = IndexMap::new();
    for gpu in gpus.iter().filter(|gpu| !gpu.idle && busy_share(gpu).is_some()) {
        by_product.entry(&gpu.product).or_default().push(gpu);
    }
    let slowest_by = |name, speed_of| {
        let slow = by_product.values().flat_map(|peers| slow_among(peers, name, speed_of));
        slow.max_by(|one, other| one.shortfall.total_cmp(&other.shortfall))
    };
    slowest_by(CLOCK, clock as SpeedOf).or_else(|| slowest_by("flops_per_busy_second", flops_per_busy_second))
}

/// The two numbers in the middle, which are the same one if the count is odd.
fn middle(mut numbers: Vec<f64>) -> Option<(f64, f64)> {
    numbers.sort_by(f64::total_cmp);
    Some((numbers[numbers.len().checked_sub(1)? / 2], numbers[numbers.len() / 2]))
}

type SpeedOf = fn(&v1::ComparedGpu) -> Option<Speed>;

fn slow_among(peers: &[&v1::ComparedGpu], name: &str, speed_of: SpeedOf) -> Vec<v1::Straggler> {
    let middle_of = |number_of: &dyn Fn(&v1::ComparedGpu) -> Option<f64>| {
        middle(peers.iter().filter_map(|gpu| number_of(gpu)).collect()).unwrap_or_default()
    };
    let seconds = |gpu: &v1::ComparedGpu| Some(value_of(gpu, BUSY)?.seconds);
    // Where half of the GPUs are slow, as on one of two nodes, the other half is the measure.
    let (_, usual_speed) = middle_of(&|gpu| Some(speed_of(gpu)?.number));
    let (usual_error, _) = middle_of(&|gpu| Some(speed_of(gpu)?.error));
    let ((usual_busy, _), (usual_seconds, _)) = (middle_of(&busy_share), middle_of(&seconds));
    let mut slow = Vec::new();
    for gpu in peers {
        let Some(speed) = speed_of(gpu) else { continue };
        let shortfall = 1.0 - speed.number / usual_speed;
        if shortfall >= LEAST_SHORTFALL
            && speed.number + speed.error.hypot(usual_error) < usual_speed
            && busy_share(gpu) >= Some(usual_busy - EQUALLY_BUSY)
            && seconds(gpu) >= Some(LEAST_TIME_TO_JUDGE * usual_seconds)
        {
            slow.push(v1::Straggler { node: gpu.node.clone(), agent: gpu.agent, name: name.into(), shortfall });
        }
    }
    slow
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `numbers` are the busy percentage, the clock and the FLOP rate.
    fn gpu(node: &str, numbers: [f64; 3]) -> v1::ComparedGpu {
        let value = |(name, number): (&str, f64)| v1::ComparedValue {
            name: name.into(),
            value: Some(number),
            seconds: 10.0,
            ..Default::default()
        };
        let values = [BUSY, CLOCK, FLOP_RATE].into_iter().zip(numbers).map(value).collect();
        v1::ComparedGpu { node: node.into(), values, ..Default::default() }
    }

    /// Whether the odd GPU is idle, and by what it is the straggler among three `usual` ones.
    fn judge(usual: [f64; 3], odd: v1::ComparedGpu) -> (bool, Option<String>) {
        let mut gpus = vec![odd, gpu("a", usual), gpu("b", usual), gpu("c", usual)];
        mark_idle(&mut gpus);
        let straggler = find(&gpus);
        assert!(straggler.as_ref().is_none_or(|straggler| straggler.node == "odd"), "{straggler:?}");
        (gpus[0].idle, straggler.map(|straggler| straggler.name))
    }

    #[test]
    fn the_slow_gpu_is_named_and_no_healthy_one() {
        let (waiting, spinning) = ([60.0, 2100.0, 100.0], [100.0, 2100.0, 100.0]);
        for (usual, odd, is_idle, by) in [
            (waiting, [95.0, 1300.0, 100.0], false, Some(CLOCK)),
            (waiting, [95.0, 2100.0, 100.0], false, Some("flops_per_busy_second")),
            (spinning, [100.0, 1300.0, 100.0], false, Some(CLOCK)),
            // A faster GPU, and one with lighter work at a lower clock.
            (waiting, [40.0, 2100.0, 100.0], false, None),
            (waiting, [30.0, 1300.0, 30.0], false, None),
            (waiting, [2.0, 500.0, 1.0], true, None),
            (spinning, [100.0, 2100.0, 0.0], true, None),
        ] {
            assert_eq!(judge(usual, gpu("odd", odd)), (is_idle, by.map(Into::into)), "{odd:?}");
        }
    }

    #[test]
    fn another_product_a_brief_sampling_or_a_rough_estimate_makes_no_straggler() {
        let (usual, slow) = ([60.0, 2100.0, 100.0], gpu("odd", [95.0, 2100.0, 100.0]));
        let (mut brief, mut rough) = (slow.clone(), slow.clone());
        brief.values[0].seconds = 1.0;
        rough.values[2].error = Some(90.0);
        for odd in [v1::ComparedGpu { product: "small".into(), ..slow }, brief, rough] {
            assert_eq!(judge(usual, odd), (false, None));
        }
    }
}
