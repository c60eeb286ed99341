//! Copies an array out of an SDK callback before it dies, without unwinding into C.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::{slice, thread};

use crate::raw::{ROCPROFILER_STATUS_ERROR, ROCPROFILER_STATUS_SUCCESS, rocprofiler_status_t};

/// The items so far, or the panic that interrupted them.
pub(crate) struct Collector<T>(thread::Result<Vec<T>>);

impl<T> Collector<T> {
    pub(crate) fn new() -> Self {
        Self(Ok(Vec::new()))
    }

    pub(crate) fn as_user_data(&mut self) -> *mut c_void {
        (&raw mut *self).cast()
    }

    /// The body of a callback: appends what `convert` makes of each element.
    ///
    /// # Safety
    /// `user_data` comes from `as_user_data` on a live `Collector<T>` that nothing else is using, and
    /// `array` is null or holds `count` elements.
    pub(crate) unsafe fn receive<Raw>(
        user_data: *mut c_void,
        array: *const Raw,
        count: usize,
        convert: impl FnMut(&Raw) -> Option<T>,
    ) -> rocprofiler_status_t {
        // SAFETY: the caller vouches for the type and for exclusive access.
        let Self(outcome) = unsafe { &mut *user_data.cast::<Self>() };
        let Ok(items) = outcome else { return ROCPROFILER_STATUS_ERROR };
        // SAFETY: the caller vouches for the length. An empty C++ vector gives null, which a slice must not be.
        let array = if array.is_null() { &[] } else { unsafe { slice::from_raw_parts(array, count) } };
        match catch_unwind(AssertUnwindSafe(|| items.extend(array.iter().filter_map(convert)))) {
            Ok(()) => ROCPROFILER_STATUS_SUCCESS,
            Err(panic) => {
                *outcome = Err(panic);
                ROCPROFILER_STATUS_ERROR
            }
        }
    }

    /// The items. A panic from the callback continues here, with no C frame left on the stack.
    pub(crate) fn finish(self) -> Vec<T> {
        self.0.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_waits_until_the_callback_has_returned() {
        let mut collector = Collector::<u8>::new();
        // SAFETY: the collector is live and the array holds one element.
        let status = unsafe { Collector::<u8>::receive(collector.as_user_data(), [1].as_ptr(), 1, |_| panic!("late")) };
        assert_eq!(status, ROCPROFILER_STATUS_ERROR);
        let panic = catch_unwind(AssertUnwindSafe(|| collector.finish())).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"late"));
    }
}
