//! Notices edits to the files that a command names, by their sizes and ages.
//!
//! An output changes in every pass, and a source in none. A file that changes in only some was edited.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use rocpmc_analysis::recording::manifest::Manifest;

use super::secrets::digest;
use super::{child, launcher};

/// The name under which the program's standard input is stamped.
pub const INPUT: &str = "its input";

/// Each file's stamp, by its name.
type Stamps = BTreeMap<String, String>;

pub struct EditWatch<'a> {
    command: &'a [OsString],
    /// The files as the last pass left them. One that was not there at the start is the program's own, and is left out.
    stamps: Stamps,
    /// The files that changed in the first pass, once that has ended.
    outputs: Option<BTreeSet<String>>,
    /// Other ranks write files too, and not in step with this one's passes.
    has_other_ranks: bool,
}

impl<'a> EditWatch<'a> {
    pub fn new(command: &'a [OsString], has_other_ranks: bool) -> Self {
        Self { command, stamps: of_command(command), outputs: None, has_other_ranks }
    }

    /// Takes over what the passes of an earlier attempt showed.
    pub fn resume(&mut self, stored: &Manifest) {
        let is_output = |name: &String| stored.outputs.contains(&digest(&[name]));
        self.stamps.retain(|name, _| is_output(name) || stored.file_stamps.contains_key(&digest(&[name])));
        self.outputs = Some(self.stamps.keys().filter(|name| is_output(name)).cloned().collect());
    }

    /// Notes the sources and the outputs in `manifest`, under digests of their names.
    pub fn store(&self, manifest: &mut Manifest) {
        manifest.outputs = self.outputs.iter().flatten().map(|name| digest(&[name])).collect();
        let stamps = self.stamps.iter().map(|(name, stamp)| (digest(&[name]), stamp.clone()));
        manifest.file_stamps = stamps.filter(|(name, _)| !manifest.outputs.contains(name)).collect();
    }

    /// Returns a file that the pass which has just ended shows to be edited. A pass that was `interrupted` may not have
    /// come to write its outputs.
    pub fn edited_file(&mut self, interrupted: bool) -> Option<String> {
        let mut now = of_command(self.command);
        let mut changed = BTreeSet::new();
        for (name, before) in &mut self.stamps {
            let after = now.remove(name).unwrap_or_default();
            if *before != after {
                changed.insert(name.clone());
                *before = after;
            }
        }
        let never_written = |name: &&String| *name == INPUT || programs(self.command).contains(&name.as_ref());
        if let Some(name) = changed.iter().find(never_written) {
            return Some(name.clone());
        }
        if self.has_other_ranks {
            return None;
        }
        let outputs = self.outputs.get_or_insert_with(|| changed.clone());
        let changed_only_earlier = outputs.difference(&changed).filter(|_| !interrupted);
        changed.difference(outputs).chain(changed_only_earlier).next().cloned()
    }
}

/// Returns a source of the `stored` run that has changed since.
pub fn changed_since(stored: &Manifest, command: &[OsString]) -> Option<String> {
    let now: BTreeMap<String, _> = of_command(command).into_iter().map(|file| (digest(&[&file.0]), file)).collect();
    stored.file_stamps.iter().find_map(|(key, stored)| match now.get(key) {
        Some((_, stamp)) if stamp == stored => None,
        Some((name, _)) => Some(name.clone()),
        None => Some("a file that the command reads".into()),
    })
}

/// Returns the command's first word, and the program that a wrapper or a launcher there starts.
fn programs(command: &[OsString]) -> [&OsStr; 2] {
    [&command[0], &command[launcher::position_of_program(command)]]
}

/// Returns `None` for anything but a plain file.
fn stamp(file: io::Result<Metadata>) -> Option<String> {
    let file = file.ok().filter(Metadata::is_file)?;
    Some(format!("{} bytes at {}.{:09}", file.size(), file.mtime(), file.mtime_nsec()))
}

pub fn of_program(name: &OsStr) -> Option<String> {
    stamp(child::locate(name)?.metadata())
}

/// A file may also be named within an argument, as in `--config=a.toml` or in the script of `sh -c`.
fn of_command(command: &[OsString]) -> Stamps {
    let mut stamps = Stamps::new();
    let mut note = |name: &OsStr, stamp: Option<String>| {
        stamps.extend(stamp.map(|stamp| (name.to_string_lossy().into_owned(), stamp)));
    };
    for word in &command[1..] {
        let pieces = word.as_bytes().split(|byte| byte.is_ascii_whitespace() || b"=,;@<'\"".contains(byte));
        for name in pieces.map(OsStr::from_bytes).chain([word.as_os_str()]) {
            note(name, stamp(fs::metadata(name)));
        }
    }
    for program in programs(command) {
        note(program, of_program(program));
    }
    let input = io::stdin().as_fd().try_clone_to_owned().and_then(|input| File::from(input).metadata());
    note(INPUT.as_ref(), stamp(input));
    stamps
}
