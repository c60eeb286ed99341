//! Keeps the HSA runtime's handler thread from spinning between the calls that need it.
//!
//! The thread (`AsyncEventsLoop`) sleeps in the driver on a list of events, each with the age at which it last saw
//! that event. All queues share one event, so the list has repeats. The runtime removes them without moving the ages
//! along, and so forgets the age of each later event at every round. One of those is the SDK's event for a finished
//! read. After the first read the driver therefore always finds it new, and the thread never sleeps again.
//!
//! The runtime runs any function on that thread on request, so the thread is given one that waits. A sampler's queues
//! run no kernel, and nothing else of theirs needs the thread.

use std::ffi::c_void;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::hsa::Hsa;

static IS_PARKED: Mutex<bool> = Mutex::new(false);
static RESUMED: Condvar = Condvar::new();

/// Has the thread wait until [`resume`], once it has finished what it is doing.
pub(crate) fn park(hsa: &Hsa) {
    if !set_parked(true) {
        hsa.run_on_handler_thread(wait_while_parked);
    }
}

pub(crate) fn resume() {
    if set_parked(false) {
        RESUMED.notify_all();
    }
}

/// Returns the earlier state.
fn set_parked(is_parked: bool) -> bool {
    std::mem::replace(&mut IS_PARKED.lock().unwrap_or_else(PoisonError::into_inner), is_parked)
}

extern "C" fn wait_while_parked(_: *mut c_void) {
    let is_parked = IS_PARKED.lock().unwrap_or_else(PoisonError::into_inner);
    drop(RESUMED.wait_while(is_parked, |is_parked| *is_parked));
}
