//! The GPUs' lock files, which keep two samplers, or a sampler and a hold, off the same card.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::Path;

use super::{Cause, Gap};
use crate::device::lock_file::{self, LockError};

/// The default is for a sampler with no daemon, which keeps the lock file of each card that it samples.
#[derive(Default)]
pub struct LockFiles {
    belongs_to_daemon: bool,
    /// `None` where there is no file to keep.
    taken: HashMap<String, Option<File>>,
    refused: HashMap<String, Gap>,
}

impl LockFiles {
    /// Anyone can lock a file, so that must not be a way round the daemon's rules for holds. The daemon's sampler
    /// ignores locks. Locks from before its start become holds, to which the rules apply.
    pub fn of_daemon() -> Self {
        Self { belongs_to_daemon: true, ..Self::default() }
    }

    pub(crate) fn belongs_to_daemon(&self) -> bool {
        self.belongs_to_daemon
    }

    /// False while another process has the card.
    pub(super) fn take(&mut self, card: &str) -> bool {
        if self.belongs_to_daemon || self.taken.contains_key(card) {
            return true;
        }
        let file = match lock_file::for_sampling(card) {
            Ok(file) => Some(file),
            Err(LockError::Taken(path)) => {
                self.refused.entry(card.into()).or_insert_with(|| blame(&path));
                return false;
            }
            // The device lock still reveals another sampler, so sampling need not stop for this.
            Err(error) => {
                tracing::debug!("{error}");
                None
            }
        };
        self.refused.remove(card);
        self.taken.insert(card.into(), file);
        true
    }

    pub(super) fn why_refused(&self, card: &str) -> Option<Gap> {
        self.refused.get(card).cloned()
    }

    pub(super) fn keep_only(&mut self, cards: &BTreeSet<String>) {
        self.taken.retain(|card, _| cards.contains(card));
    }
}

fn blame(path: &Path) -> Gap {
    let pids: Vec<String> = lock_file::users_of(path).iter().map(ToString::to_string).collect();
    let who = if pids.is_empty() {
        format!("`sudo fuser {}` finds it", path.display())
    } else {
        format!("pid {}", pids.join(", "))
    };
    Gap::new(Cause::Held, format!("another rocpmc process, or a child of a hold, has this GPU ({who})"))
}
