//! Asks the driver itself about the device lock, for the cases in which the SDK goes without it in silence.
//!
//! AMD's own driver has the profiler call as number 0x86, and mainline Linux as 0x28, from interface 1.23 on. An older
//! mainline driver has neither. SDKs before May 2026 know only the first number.

use std::ffi::{c_int, c_ulong};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

unsafe extern "C" {
    fn ioctl(descriptor: c_int, request: c_ulong, ...) -> c_int;
}

const GET_VERSION: c_ulong = 0x8008_4b01;
const PROFILER_OF_MAINLINE: c_ulong = 0xc028_4b28;
const PROFILER_OF_DKMS: c_ulong = 0xc028_4b86;
const FIRST_MAINLINE_WITH_LOCK: [u32; 2] = [1, 23];
const LOCK_OPERATION: u32 = 0;
const VERSION_OPERATION: u32 = 2;
/// The lock is this process's already.
const EALREADY: i32 = 114;

/// The 40 bytes of the profiler call: the operation, padding, and the operation's own fields.
type Arguments = [u32; 10];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DriverLock {
    /// The driver has no device lock, so other processes' shaders are never counted.
    Missing,
    /// The SDK has asked for the lock, and has warned of each refusal.
    LeftToSdk,
    /// The SDK had not taken the lock. These are the GPUs that were refused it now, by the driver's ids.
    Asked { refused: Vec<u64> },
}

/// Takes the lock of one card's GPUs, unless the SDK has. Opening `device` makes this process a user of the driver.
pub(crate) fn complete(device: &Path, gpu_ids: &[u64]) -> DriverLock {
    let Ok(driver) = File::options().read(true).write(true).open(device) else { return DriverLock::LeftToSdk };
    let Ok([major, minor, ..]) = call(&driver, GET_VERSION, Arguments::default()) else { return DriverLock::LeftToSdk };
    let is_mainline = [major, minor] >= FIRST_MAINLINE_WITH_LOCK;
    let profiler = if is_mainline { PROFILER_OF_MAINLINE } else { PROFILER_OF_DKMS };
    if call(&driver, profiler, [VERSION_OPERATION, 0, 0, 0, 0, 0, 0, 0, 0, 0]).is_err() {
        return DriverLock::Missing;
    }
    if !is_mainline {
        return DriverLock::LeftToSdk;
    }
    let mut refused = Vec::new();
    for (position, gpu_id) in gpu_ids.iter().enumerate() {
        let (lock, count_in_all_queues) = (1, 1);
        match call(&driver, profiler, [LOCK_OPERATION, 0, *gpu_id as u32, lock, count_in_all_queues, 0, 0, 0, 0, 0]) {
            Ok(_) => {}
            Err(error) if position == 0 && error.raw_os_error() == Some(EALREADY) => return DriverLock::LeftToSdk,
            Err(_) => refused.push(*gpu_id),
        }
    }
    DriverLock::Asked { refused }
}

fn call(driver: &File, request: c_ulong, mut arguments: Arguments) -> io::Result<Arguments> {
    // SAFETY: each request of this file reads and writes at most the 40 bytes that it is given, and no pointer is in them.
    let status = unsafe { ioctl(driver.as_raw_fd(), request, arguments.as_mut_ptr()) };
    if status == 0 { Ok(arguments) } else { Err(io::Error::last_os_error()) }
}
