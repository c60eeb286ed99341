//! Replaces a file in one step, and writes through what is not a file, such as a pipe or `/dev/stdout`.
//!
//! A file has no name until it is complete, so an interrupted writer leaves nothing behind.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use rustix::fs::{AtFlags, CWD, OFlags, linkat};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use super::error::Error;

/// A complete file has a name that starts with this for the moment before it replaces another.
pub const UNFINISHED: &str = ".rocpmc-unfinished-";

/// Linux follows no more links than this.
const MAX_LINKS: usize = 40;

/// Each writer shares this lock while it has a temporary name on disk.
static TEMPORARY_NAMES: RwLock<()> = RwLock::new(());

/// Waits until no writer has a temporary name on disk, and lets none make one while the result lives. A process does
/// this before it ends.
pub fn pause_writers() -> impl Sized {
    TEMPORARY_NAMES.write().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, which makes temporary names and removes them, without [`pause_writers`] cutting it short.
pub fn with_temporary_names<T>(work: impl FnOnce() -> T) -> T {
    let _shared = TEMPORARY_NAMES.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// Returns the folder that holds `path`, where a temporary file can be renamed over it.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Says what a path leads to, once its links are followed.
enum Destination {
    /// A regular file, or nothing yet.
    File(PathBuf),
    /// An open descriptor, such as `/dev/stdout`. Its number is known if it is this process's.
    Descriptor(Option<i32>),
    /// A pipe, a device or a folder.
    Other,
}

fn destination(path: &Path) -> Destination {
    let mut path = path.to_owned();
    // The links are followed one by one, since that of a descriptor leads on to the file which it has open.
    for _ in 0..MAX_LINKS {
        let folder = fs::canonicalize(folder_of(&path)).unwrap_or_default();
        if folder.starts_with("/proc") && folder.ends_with("fd") {
            let is_own = fs::canonicalize("/proc/self").is_ok_and(|own| folder.starts_with(own));
            let number = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            return Destination::Descriptor(number.filter(|_| is_own));
        }
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) if fs::metadata(&path).is_ok_and(|found| !found.is_file()) => break,
            Err(_) => return Destination::File(path),
        }
    }
    Destination::Other
}

/// Says whether `path` is written through and not replaced, so that no other file belongs beside it.
pub fn is_stream(path: &Path) -> bool {
    !matches!(destination(path), Destination::File(_))
}

/// Replaces `path` in one step, keeping its permissions and any link that leads to it.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<(), Error> {
    write_in_pieces(path, |file| file.write_all(content))
}

/// Works like [`write_atomically`], for content that is too large to hold in memory.
pub fn write_in_pieces(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Error> {
    write(path, fill, 0o666)
}

/// Works like [`write_atomically`], but only its owner may read a new file.
pub fn write_privately(path: &Path, content: &[u8]) -> Result<(), Error> {
    write(path, |file| file.write_all(content), 0o600)
}

/// Finds out before long work whether its result could be written to `path`.
pub fn check_writable(path: &Path) -> Result<(), Error> {
    let outcome = match destination(path) {
        Destination::File(target) => unnamed(folder_of(&target), 0o600).map(drop),
        _ if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => fs::metadata(path).map(drop),
    };
    outcome.map_err(|cause| Error::write(path, cause))
}

fn write(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>, mode: u32) -> Result<(), Error> {
    let append = || File::options().append(true).open(path);
    let outcome = match destination(path) {
        Destination::File(target) => replace(&target, fill, mode),
        Destination::Descriptor(Some(number)) => {
            duplicate(number).or_else(|_| append()).and_then(|mut file| fill(&mut file))
        }
        Destination::Descriptor(None) | Destination::Other => append().and_then(|mut file| fill(&mut file)),
    };
    outcome.map_err(|cause| Error::write(path, cause))
}

/// A duplicate shares its position with the shell's descriptor, so that the next line of a log follows this output.
fn duplicate(number: i32) -> io::Result<File> {
    Ok(File::from(match number {
        1 => io::stdout().as_fd().try_clone_to_owned()?,
        2 => io::stderr().as_fd().try_clone_to_owned()?,
        _ => pidfd_getfd(pidfd_open(getpid(), PidfdFlags::empty())?, number, PidfdGetfdFlags::empty())?,
    }))
}

/// NFS has no `O_TMPFILE`, so there the file is made with a name that is removed at once.
fn unnamed(folder: &Path, mode: u32) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).mode(mode);
    options.clone().custom_flags(OFlags::TMPFILE.bits().cast_signed()).open(folder).or_else(|_| {
        let create = |path: &Path| options.create_new(true).open(path);
        with_temporary_names(|| Ok(tempfile::Builder::new().prefix(UNFINISHED).make_in(folder, create)?.into_file()))
    })
}

fn replace(target: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>, mode: u32) -> io::Result<()> {
    let mut file = unnamed(folder_of(target), mode)?;
    if let Ok(existing) = fs::metadata(target) {
        file.set_permissions(existing.permissions())?;
    }
    fill(&mut file)?;
    file.sync_all()?;
    // A link cannot replace a file, so that takes a temporary name and a rename.
    if link(&file, target).is_ok() {
        return Ok(());
    }
    with_temporary_names(|| {
        let name = |path: &Path| link(&file, path).or_else(|_| copy(&file, path));
        Ok(tempfile::Builder::new().prefix(UNFINISHED).make_in(folder_of(target), name)?.persist(target)?)
    })
}

fn link(file: &File, path: &Path) -> io::Result<()> {
    Ok(linkat(CWD, format!("/proc/self/fd/{}", file.as_raw_fd()), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

/// A file whose name was removed cannot be linked again.
fn copy(mut file: &File, path: &Path) -> io::Result<()> {
    let mut named = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    let mut fill = || {
        file.rewind()?;
        io::copy(&mut file, &mut named)?;
        named.set_permissions(file.metadata()?.permissions())?;
        named.sync_all()
    };
    fill().inspect_err(|_| drop(fs::remove_file(path)))
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn names_in(folder: &Path) -> usize {
        fs::read_dir(folder).unwrap().count()
    }

    #[test]
    fn replacing_a_file_keeps_its_link_and_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        symlink("file", &link).unwrap();
        write_atomically(&link, b"old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
        write_atomically(&link, b"new").unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(names_in(folder.path()), 2);
    }

    #[test]
    fn a_file_has_no_name_while_it_is_written() {
        let folder = tempfile::tempdir().unwrap();
        let mut meanwhile = None;
        let fill = |file: &mut File| file.write_all(b"half").map(|()| meanwhile = Some(names_in(folder.path())));
        write_in_pieces(&folder.path().join("report"), fill).unwrap();
        assert_eq!((meanwhile, names_in(folder.path())), (Some(0), 1));
    }

    #[test]
    fn a_file_that_cannot_be_linked_is_copied() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = tempfile::NamedTempFile::new_in(folder.path()).unwrap().into_file();
        file.write_all(b"whole").unwrap();
        let path = folder.path().join("copy");
        assert!(link(&file, &path).is_err());
        copy(&file, &path).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"whole");
    }
}
