//! Status codes under short names, and the names that the library gives them.

use std::ffi::CStr;

use rocpmc_sys::raw;

pub(super) type Status = raw::rocprofiler_status_t;

macro_rules! statuses {
    ($($short:ident = $long:ident,)+) => {
        $(pub(super) const $short: Status = raw::$long;)+

        pub(super) fn name(status: Status) -> Option<&'static CStr> {
            match status {
                $($short => CStr::from_bytes_with_nul(concat!(stringify!($long), "\0").as_bytes()).ok(),)+
                _ => None,
            }
        }
    };
}

statuses! {
    SUCCESS = ROCPROFILER_STATUS_SUCCESS,
    ERROR = ROCPROFILER_STATUS_ERROR,
    AGENT_NOT_FOUND = ROCPROFILER_STATUS_ERROR_AGENT_NOT_FOUND,
    COUNTER_NOT_FOUND = ROCPROFILER_STATUS_ERROR_COUNTER_NOT_FOUND,
    INCOMPATIBLE_ABI = ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI,
    INVALID_ARGUMENT = ROCPROFILER_STATUS_ERROR_INVALID_ARGUMENT,
    METRIC_NOT_VALID_FOR_AGENT = ROCPROFILER_STATUS_ERROR_METRIC_NOT_VALID_FOR_AGENT,
    DIM_NOT_FOUND = ROCPROFILER_STATUS_ERROR_DIM_NOT_FOUND,
    EXCEEDS_HW_LIMIT = ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT,
    ARCH_NOT_SUPPORTED = ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED,
}

pub(super) fn to_result(status: Status) -> Result<(), Status> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}
