//! One value of a sample, and where in the GPU it was counted.

use std::mem::offset_of;

use crate::raw::{ROCPROFILER_STATUS_SUCCESS, rocprofiler_counter_record_t};
use crate::{CounterId, Sdk};

/// One instance of one counter. Records come in no promised order, and several may have the same counter and
/// positions (TA on gfx1201): all of them count.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Record {
    id: u64,
    /// The count since the start.
    pub value: f64,
    unused: [u64; 3],
}

// The SDK writes straight into a slice of these.
const _: () = {
    type Raw = rocprofiler_counter_record_t;
    assert!(size_of::<Record>() == size_of::<Raw>() && align_of::<Record>() == align_of::<Raw>());
    assert!(offset_of!(Record, id) == offset_of!(Raw, id));
    assert!(offset_of!(Record, value) == offset_of!(Raw, counter_value));
};

impl Record {
    /// Stands for its counter and its positions.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Equals [`CounterId::key`] of the counter that was read.
    #[inline]
    pub fn key(&self) -> u16 {
        (self.id >> 48) as u16
    }

    #[inline]
    pub fn is_of(&self, counter: CounterId) -> bool {
        self.key() == counter.key()
    }
}

impl Sdk {
    /// The index of `record` along the dimension with this [id](crate::DimensionInfo::id): 0 if its counter lacks
    /// the dimension, and `u32::MAX` if the library refuses, which no known release does.
    ///
    /// The library is asked because releases differ in the width of the fields.
    #[doc(alias = "rocprofiler_query_record_dimension_position")]
    #[inline]
    pub fn position(&self, record: &Record, dimension_id: u64) -> u32 {
        let mut position = 0;
        // SAFETY: one writable integer. The call only shifts bits, so it needs no turn at the library's state.
        match unsafe { self.raw.rocprofiler_query_record_dimension_position(record.id, dimension_id, &mut position) } {
            ROCPROFILER_STATUS_SUCCESS => position.try_into().unwrap_or(u32::MAX),
            _ => u32::MAX,
        }
    }
}
