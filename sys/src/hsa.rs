//! The HSA runtime, through which the SDK reaches a GPU. It stays loaded and running until exit.

use std::mem;
use std::path::Path;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

use crate::Error;

pub(crate) struct Hsa {
    init: unsafe extern "C" fn() -> u32,
}

impl Hsa {
    /// Loads `path`, which is trusted to be the HSA runtime, without starting it.
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        // SAFETY: the runtime's initialisers need nothing from us. It is global as in a program linked to it.
        let library = unsafe { Library::open(Some(path), RTLD_GLOBAL | RTLD_LAZY) }
            .map_err(|cause| Error::Load { library: path.into(), cause })?;
        // SAFETY: the HSA specification fixes the signature, and the library is never closed once it is found.
        let init = *unsafe { library.get("hsa_init") }
            .map_err(|_| Error::MissingFunction { library: path.into(), function: "hsa_init" })?;
        mem::forget(library);
        Ok(Self { init })
    }

    pub(crate) fn init(self) -> Result<(), Error> {
        // SAFETY: the function takes nothing, and may be called at any time.
        match unsafe { (self.init)() } {
            0 => Ok(()),
            status => Err(Error::Hsa { status }),
        }
    }
}
