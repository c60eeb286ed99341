//! What the standard library lacks, from the C library.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;

const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
const RTLD_GLOBAL: c_int = 0x100;
const SIG_SETMASK: c_int = 2;
const STDERR: c_int = 2;
/// Hangup, interrupt and terminate.
const ENDING_SIGNALS: [c_int; 3] = [1, 2, 15];

/// `sigset_t`
type SignalSet = [u64; 16];
pub type SignalHandler = extern "C" fn(c_int);

/// `struct sigaction`. A `handler` of zero is the default action.
#[repr(C)]
#[derive(Default)]
struct SignalAction {
    handler: usize,
    mask: SignalSet,
    flags: c_int,
    restorer: usize,
}

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct LoadedObject {
    address: usize,
    name: *const c_char,
}

type Visitor = unsafe extern "C" fn(&LoadedObject, usize, *mut c_void) -> c_int;

unsafe extern "C" {
    fn dl_iterate_phdr(visit: Visitor, data: *mut c_void) -> c_int;
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn fflush(stream: *mut c_void) -> c_int;
    fn gethostname(name: *mut c_char, length: usize) -> c_int;
    fn pthread_sigmask(how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn setenv(name: *const c_char, value: *const c_char, overwrite: c_int) -> c_int;
    fn sigaction(signal: c_int, new: *const SignalAction, old: *mut SignalAction) -> c_int;
    fn sigfillset(set: *mut SignalSet) -> c_int;
    fn write(descriptor: c_int, bytes: *const u8, length: usize) -> isize;
    safe fn raise(signal: c_int) -> c_int;
    safe fn _exit(status: c_int) -> !;
    pub fn free(memory: *mut c_void);
    /// Handlers run in the reverse of the order in which they and C++'s static objects came.
    pub safe fn on_exit(handler: extern "C" fn(status: c_int, usize), data: usize) -> c_int;
    pub safe fn pthread_atfork(
        prepare: Option<extern "C" fn()>,
        parent: Option<extern "C" fn()>,
        child: Option<extern "C" fn()>,
    ) -> c_int;
}

/// A shared library, which is never closed.
#[derive(Clone, Copy)]
pub struct Library(usize);

impl Library {
    /// Loads it as rocprofiler-register would.
    pub fn load(name: &Path) -> Option<Self> {
        Self::open(name, RTLD_LAZY | RTLD_GLOBAL)
    }

    /// The library in this process whose file's name starts so, with its path.
    pub fn find(name: &str) -> Option<(Self, PathBuf)> {
        let path = loaded_path(name)?;
        Some((Self::open(&path, RTLD_LAZY | RTLD_NOLOAD)?, path))
    }

    fn open(name: &Path, flags: c_int) -> Option<Self> {
        let name = CString::new(name.as_os_str().as_bytes()).ok()?;
        // SAFETY: the name ends in NUL, and only ROCm's own libraries are loaded.
        let handle = unsafe { dlopen(name.as_ptr(), flags) };
        if handle.is_null() { None } else { Some(Self(handle.expose_provenance())) }
    }

    /// A function of the library, or of one that it needs.
    ///
    /// # Safety
    /// `Function` is an `Option` of a pointer to a function of the symbol's type.
    pub unsafe fn function<Function>(self, name: &str) -> Function {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the handle is open, the name ends in NUL, and null becomes `None`.
        unsafe { std::mem::transmute_copy(&dlsym(ptr::with_exposed_provenance_mut(self.0), name.as_ptr())) }
    }
}

/// The path of the first library in this process whose file's name starts with `name`.
pub fn loaded_path(name: &str) -> Option<PathBuf> {
    unsafe extern "C" fn visit(object: &LoadedObject, _size: usize, paths: *mut c_void) -> c_int {
        // SAFETY: a name ends in NUL, and the caller passed such a vector.
        unsafe { (*paths.cast::<Vec<PathBuf>>()).push(OsStr::from_bytes(bytes(object.name)).into()) };
        0
    }
    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: the function gets the vector that it expects.
    unsafe { dl_iterate_phdr(visit, (&raw mut paths).cast()) };
    paths.into_iter().find(|path| is_named(path, name))
}

pub fn is_named(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
}

/// # Safety
/// `text` is null, or ends in NUL and lives as long as the result is used.
pub unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// Only for use while the SDK starts, which sets variables of its own then.
pub fn set_variable(name: &str, value: &Path) {
    if let (Ok(name), Ok(value)) = (CString::new(name), CString::new(value.as_os_str().as_bytes())) {
        // SAFETY: both end in NUL, and are copied.
        unsafe { setenv(name.as_ptr(), value.as_ptr(), 1) };
    }
}

pub fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the buffer is longer than the length given.
    unsafe { gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// A thread that `work` starts inherits the blocked signals, and so never takes one that is meant for the program.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (SignalSet::default(), SignalSet::default());
    // SAFETY: both sets have the size of the C library's.
    unsafe {
        sigfillset(&mut all);
        pthread_sigmask(SIG_SETMASK, &all, &mut before);
    }
    let result = work();
    // SAFETY: as above, and the last argument may be null.
    unsafe { pthread_sigmask(SIG_SETMASK, &before, ptr::null_mut()) };
    result
}

/// Gives `handler` each signal that asks a program to end, where the program has left the default action.
pub fn catch_ending_signals(handler: SignalHandler) {
    // The first process of a container ignores a signal that has no handler.
    for signal in ENDING_SIGNALS.into_iter().filter(|signal| handler_of(*signal) == 0 && std::process::id() != 1) {
        set_handler(signal, handler as usize);
    }
}

pub fn handler_of(signal: c_int) -> usize {
    let mut action = SignalAction::default();
    // SAFETY: the struct has the C library's layout, and a null action changes nothing.
    unsafe { sigaction(signal, ptr::null(), &mut action) };
    action.handler
}

fn set_handler(signal: c_int, handler: usize) {
    // SAFETY: as above, and the handler is zero or a function of the right type.
    unsafe { sigaction(signal, &SignalAction { handler, ..SignalAction::default() }, ptr::null_mut()) };
}

/// From a handler: the signal ends the process as soon as the handler returns.
pub fn raise_with_default_action(signal: c_int) {
    set_handler(signal, 0);
    raise(signal);
}

/// Does what is left of `exit` without the handlers that have not run yet.
pub fn exit_without_handlers(status: c_int) -> ! {
    // SAFETY: null stands for all streams.
    unsafe { fflush(ptr::null_mut()) };
    _exit(status)
}

/// One write, and no lock, which another thread might have held when the process forked.
pub fn tell(message: &str) {
    let line = format!("rocpmc: {message}\n");
    // SAFETY: the text has the length given.
    unsafe { write(STDERR, line.as_ptr(), line.len()) };
}
