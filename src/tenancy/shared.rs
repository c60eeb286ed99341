//! The sampler, the store and the settings, which the holds, the jobs and the monitor all use.

use std::sync::{Arc, Mutex};

use super::Settings;
use super::store::Store;
use crate::device::Backend;
use crate::sampler::{Sampler, lock};

pub(super) struct Shared {
    pub backend: Arc<dyn Backend>,
    pub sampler: Sampler,
    pub store: Store,
    pub settings: Mutex<Arc<Settings>>,
}

impl Shared {
    pub fn settings(&self) -> Arc<Settings> {
        lock(&self.settings).clone()
    }
}
