//! Loading the library, and the rules that every call into it shares.

use std::cell::Cell;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

use crate::config_functions::ConfigFunctions;
use crate::raw::{ROCPROFILER_STATUS_SUCCESS, Rocprofiler, rocprofiler_status_t};
use crate::{Error, Version, text};

/// A loaded rocprofiler-sdk. It stays loaded until exit, because it registers exit and fork handlers.
///
/// The library is not thread safe, so an `Sdk` cannot be shared:
///
/// ```compile_fail,E0277
/// fn share<T: Sync>() {}
/// share::<rocpmc_sys::Sdk>();
/// ```
pub struct Sdk {
    /// `open` has checked the symbols for listing. Whatever needs more checks them with `require!`.
    pub(crate) raw: &'static Rocprofiler,
    pub(crate) config_functions: ConfigFunctions,
    pub(crate) library: PathBuf,
    version: Version,
    not_sync: PhantomData<Cell<()>>,
}

/// Returns [`Error::MissingFunction`] from the caller unless `$raw` has every function.
macro_rules! require {
    ($raw:expr, $library:expr, $($function:ident),+) => {$(
        if $raw.$function.is_err() {
            return Err(Error::MissingFunction { library: $library.to_path_buf(), function: stringify!($function) });
        }
    )+};
}
pub(crate) use require;

/// Held around calls: opening one library twice gives two `Sdk`s over the same unguarded state.
///
/// It is not reentrant, so a callback relies on the guard of the call that runs it.
pub(crate) fn exclusive() -> MutexGuard<'static, ()> {
    static CALLS: Mutex<()> = Mutex::new(());
    CALLS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sdk {
    /// Loads `library`, which is trusted to be rocprofiler-sdk, and checks its version and symbols.
    ///
    /// The library edits the environment while it loads, so call this before starting threads.
    pub fn open(library: &Path) -> Result<Sdk, Error> {
        let _exclusive = exclusive();
        let raw = load(library).map_err(|cause| Error::Load { library: library.into(), cause })?;
        let missing = |function| Error::MissingFunction { library: library.into(), function };

        // The version comes first: it explains an old library better than a missing symbol does.
        require!(raw, library, rocprofiler_get_version);
        let version = read_version(raw)?;
        if let Some(release) = version.unsupported_release() {
            return Err(Error::UnsupportedRelease { version, release });
        }
        require!(
            raw,
            library,
            rocprofiler_query_available_agents,
            rocprofiler_iterate_agent_supported_counters,
            rocprofiler_query_counter_info,
            rocprofiler_iterate_counter_dimensions,
            rocprofiler_query_record_dimension_position
        );
        let config_functions = ConfigFunctions::find(raw).map_err(missing)?;
        Ok(Sdk { raw, config_functions, library: library.into(), version, not_sync: PhantomData })
    }

    #[doc(alias = "rocprofiler_get_version")]
    pub fn version(&self) -> Version {
        self.version
    }

    pub(crate) fn check(&self, function: &'static str, status: rocprofiler_status_t) -> Result<(), Error> {
        check(self.raw, function, status)
    }
}

impl std::fmt::Debug for Sdk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sdk").field("version", &self.version).finish_non_exhaustive()
    }
}

fn load(library: &Path) -> Result<&'static Rocprofiler, libloading::Error> {
    // SAFETY: the SDK's initialisers need nothing from us, and the leak below keeps its finalisers from
    // running early. RTLD_GLOBAL is for the HSA runtime, which aborts unless it finds the SDK's symbols there.
    let library = unsafe { Library::open(Some(library), RTLD_GLOBAL | RTLD_LAZY) }?;
    // SAFETY: the header gives each symbol its type, and tests/headers.rs holds the header to ROCm's.
    let raw = unsafe { Rocprofiler::from_library(library) }?;
    Ok(Box::leak(Box::new(raw)))
}

fn read_version(raw: &Rocprofiler) -> Result<Version, Error> {
    let mut version = Version::default();
    // SAFETY: three writable integers.
    let status = unsafe { raw.rocprofiler_get_version(&mut version.major, &mut version.minor, &mut version.patch) };
    check(raw, "rocprofiler_get_version", status).map(|()| version)
}

pub(crate) fn check(raw: &Rocprofiler, function: &'static str, status: rocprofiler_status_t) -> Result<(), Error> {
    if status == ROCPROFILER_STATUS_SUCCESS {
        return Ok(());
    }
    // SAFETY: the function takes any code, and returns null or a static string.
    let name = raw.rocprofiler_get_status_name.as_ref().ok().map(|name_of| unsafe { text::copy(name_of(status)) });
    Err(Error::Call { function, status, name: name.filter(|name| !name.is_empty()) })
}
