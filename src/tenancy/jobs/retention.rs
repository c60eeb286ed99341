//! Which reports of closed jobs are kept.
//!
//! Reports with values and records without are counted apart, so that neither pushes out the other. Past the limit,
//! the user who has the most loses their oldest.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::record::{Job, NO_OWNER};

/// What decides whether a closed job's report is kept.
#[derive(Clone)]
pub struct Claim {
    user: User,
    has_values: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum User {
    Uid(u32),
    /// Pods have no owner, so their namespace stands in.
    Namespace(Option<String>),
}

impl Claim {
    pub fn of(job: &Job) -> Self {
        let user = match job.owner {
            NO_OWNER => User::Namespace(job.labels.get("namespace").cloned()),
            uid => User::Uid(uid),
        };
        Self { user, has_values: job.gpus.iter().any(|gpu| !gpu.whole.entries.is_empty()) }
    }
}

/// The serials of the reports to remove so that `kept` of each kind remain. `closed` is in the order of the jobs' ends.
pub fn surplus<'a>(closed: impl Iterator<Item = (u64, &'a Claim)>, kept: usize) -> Vec<u64> {
    let (with_values, without): (Vec<_>, Vec<_>) = closed.partition(|(_, claim)| claim.has_values);
    let mut removed = Vec::new();
    for reports in [with_values, without] {
        // A report's rank is how many newer ones its user has.
        let mut newer: HashMap<&User, usize> = HashMap::new();
        let mut ranked = Vec::new();
        for (position, (serial, claim)) in reports.iter().enumerate().rev() {
            let rank = newer.entry(&claim.user).or_default();
            ranked.push((*rank, Reverse(position), *serial));
            *rank += 1;
        }
        ranked.sort_unstable();
        removed.extend(ranked.into_iter().skip(kept).map(|(_, _, serial)| serial));
    }
    removed
}
