//! How a kernel's runs differ from pass to pass.

use crate::recording::{Kernel, Pass, Run, dispatches};

/// Two passes did other work if a kernel's waves differ by this factor, or its time, which is noisier, by that.
const OTHER_WAVES: f64 = 2.0;
const OTHER_TIME: f64 = 5.0;
/// From this factor on, not even the parts of a metric can be restated from one pass to the other.
const BEYOND_RESTATING: f64 = 10.0;

/// How much a kernel did in a pass, for each dispatch. NaN if it is not known.
#[derive(Clone, Copy)]
pub(crate) struct Work {
    waves: f64,
    nanoseconds: f64,
}

/// The larger over the smaller. NaN, which exceeds nothing, if either is.
fn factor(one: f64, other: f64) -> f64 {
    if one > other { one / other } else { other / one }
}

impl Work {
    pub(crate) fn of(run: &Run) -> Self {
        let waves = run.columns().find(|(name, _)| matches!(&***name, "SQ_WAVES" | "SQ_WAVES_sum"));
        let waves = waves.map_or(f64::NAN, |(_, waves)| waves.iter().sum());
        Self { waves: waves / run.len() as f64, nanoseconds: run.nanoseconds().sum::<f64>() / run.len() as f64 }
    }

    /// What differs widely, and by which factor.
    fn difference(self, other: Self) -> Option<String> {
        let (waves, time) = (factor(self.waves, other.waves), factor(self.nanoseconds, other.nanoseconds));
        if waves >= OTHER_WAVES {
            Some(format!("its waves differ by a factor of {waves:.0}"))
        } else if time >= OTHER_TIME {
            Some(format!("its time differs by a factor of {time:.0}"))
        } else {
            None
        }
    }

    pub(crate) fn is_like(self, other: Self) -> bool {
        self.difference(other).is_none()
    }

    pub(crate) fn is_beyond_restating(self, other: Self) -> bool {
        factor(self.waves, other.waves).max(factor(self.nanoseconds, other.nanoseconds)) >= BEYOND_RESTATING
    }
}

/// How the dispatches of `kernel` differ between passes, if they do.
pub(crate) fn difference(kernel: &Kernel, passes: &[Pass]) -> Option<String> {
    let mut counts = vec![0; passes.len()];
    for runs in kernel.by_pass() {
        counts[runs[0].pass] = dispatches(runs);
    }
    let own = &kernel.origin.run.passes;
    if let Some(other) = own.iter().find(|pass| counts[**pass] != counts[own[0]]) {
        let [first, other] = [own[0], *other].map(|pass| format!("{} in {}", counts[pass], passes[pass].name));
        return Some(format!("its dispatches number {first}, but {other}"));
    }
    let first = kernel.runs.first()?;
    let name = |run: &Run| &passes[run.pass].name;
    let runs: Vec<&Run> = kernel.by_pass().map(|runs| &runs[0]).filter(|run| run.len() == first.len()).collect();
    if let Some(other) = runs.iter().find(|run| !run.matches(first)) {
        return Some(format!("its dispatches have other sizes in {} than in {}", name(other), name(first)));
    }
    let works: Vec<Work> = runs.iter().map(|run| Work::of(run)).collect();
    for later in 1..runs.len() {
        for earlier in 0..later {
            if let Some(difference) = works[earlier].difference(works[later]) {
                return Some(format!("{difference} between {} and {}", name(runs[earlier]), name(runs[later])));
            }
        }
    }
    None
}
