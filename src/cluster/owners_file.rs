//! Writes a file that only a job's owner may read, in a place that users may have prepared.
//!
//! Root writes with the owner's rights, so a link can lead it nowhere that the owner could not write. That also works
//! where NFS squashes root. Root uses its own rights only in a folder whose whole path nobody else can change.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;

use nix::unistd::{User, getgrouplist};
use rocpmc_core::files::{self, UNFINISHED};
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use rustix::process::geteuid;
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use crate::tenancy::jobs::NO_OWNER;

/// The group `nogroup`, for an owner that the system does not know.
const NO_GROUP: u32 = 65_534;

/// Where the file goes: in `folder`, or in a folder of the owner's own inside it.
pub struct Place<'a> {
    pub folder: &'a Path,
    pub own_folder: Option<&'a str>,
    pub name: &'a OsStr,
}

/// Only root can give a file away, so anyone else gets a file of their own.
pub fn write(place: &Place, owner: u32, content: &[u8]) -> io::Result<()> {
    let caller = geteuid();
    if !caller.is_root() {
        return write_for(place, caller, content);
    }
    let owner = if owner == NO_OWNER { Uid::ROOT } else { Uid::from_raw(owner) };
    let mut refusal = io::Error::from(ErrorKind::PermissionDenied);
    if !owner.is_root() {
        // Linux keeps credentials for each thread, so these end with the thread.
        let as_owner = || take_rights_of(owner).and_then(|()| write_for(place, owner, content));
        match thread::scope(|scope| scope.spawn(as_owner).join()).expect("writing a file does not panic") {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => refusal = error,
            outcome => return outcome,
        }
    }
    if is_roots_alone(place.folder)? {
        return write_for(place, owner, content);
    }
    Err(io::Error::other(format!(
        "{refusal}; choose a folder that the job's owner can write to, or one whose path has no link and that only \
         root can change"
    )))
}

/// The real ids stay root's, so that the owner can neither signal nor trace this process.
fn take_rights_of(owner: Uid) -> io::Result<()> {
    let (mut group, mut groups) = (NO_GROUP, Vec::new());
    if let Some(user) = User::from_uid(owner.as_raw().into())? {
        group = user.gid.as_raw();
        groups = getgrouplist(&CString::new(user.name)?, user.gid)?;
    }
    set_thread_groups(&Vec::from_iter(groups.into_iter().map(|group| Gid::from_raw(group.as_raw()))))?;
    set_thread_res_gid(None, Gid::from_raw(group), None)?;
    Ok(set_thread_res_uid(None, owner, None)?)
}

/// Whether nobody but root can change where `folder` leads, or replace what root puts in it.
fn is_roots_alone(folder: &Path) -> io::Result<bool> {
    let folder = std::path::absolute(folder)?;
    // From the top down, so that nothing which was checked can change afterwards.
    for ancestor in Vec::from_iter(folder.ancestors()).into_iter().rev() {
        let found = ancestor.symlink_metadata()?;
        let mode = Mode::from_raw_mode(found.mode());
        let is_guarded = mode.contains(Mode::SVTX) || !mode.intersects(Mode::WGRP | Mode::WOTH);
        if !found.is_dir() || found.uid() != 0 || !is_guarded {
            return Ok(false);
        }
    }
    Ok(true)
}

fn write_for(place: &Place, owner: Uid, content: &[u8]) -> io::Result<()> {
    let mut folder = fs::open(place.folder, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    if let Some(name) = place.own_folder {
        folder = open_own_folder(&folder, name, owner)?;
    }
    let existing = fs::statat(&folder, place.name, AtFlags::SYMLINK_NOFOLLOW);
    if existing.is_ok_and(|found| !FileType::from_raw_mode(found.st_mode).is_file()) {
        return Err(io::Error::other("a link, or something else that is not a plain file, has that name; remove it"));
    }
    let unfinished = format!("{UNFINISHED}{:016x}", fastrand::u64(..));
    let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(fs::openat(&folder, &unfinished, new, Mode::RUSR | Mode::WUSR)?);
    let mut finish = || -> io::Result<()> {
        file.write_all(content)?;
        fs::fchown(&file, Some(owner), None)?;
        file.sync_all()?;
        Ok(fs::renameat(&folder, &unfinished, &folder, place.name)?)
    };
    finish().inspect_err(|_| fs::unlinkat(&folder, &unfinished, AtFlags::empty()).unwrap_or_default())
}

/// Another user may have guessed the name, so a folder that is there already must be the owner's.
fn open_own_folder(parent: &OwnedFd, name: &str, owner: Uid) -> io::Result<OwnedFd> {
    let is_new = match fs::mkdirat(parent, name, Mode::RWXU) {
        Err(Errno::EXIST) => false,
        outcome => outcome.map(|()| true)?,
    };
    let in_the_way = || io::Error::other(format!("{name} is there already, and is not a folder of the job's owner"));
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = match fs::openat(parent, name, flags, Mode::empty()) {
        Err(Errno::LOOP | Errno::NOTDIR) => return Err(in_the_way()),
        opened => opened?,
    };
    let found = Uid::from_raw(fs::fstat(&folder)?.st_uid);
    if is_new && found.is_root() && geteuid().is_root() {
        fs::fchown(&folder, Some(owner), None)?;
    } else if found != owner && found != geteuid() {
        return Err(in_the_way());
    }
    Ok(folder)
}

impl<'a> Place<'a> {
    /// `None` if `path` ends in no name.
    pub fn of_file(path: &'a Path) -> Option<Self> {
        Some(Self { folder: files::folder_of(path), own_folder: None, name: path.file_name()? })
    }

    pub fn path(&self) -> std::path::PathBuf {
        self.folder.join(self.own_folder.unwrap_or_default()).join(self.name)
    }
}
