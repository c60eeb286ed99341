//! The sizes and ages of the files that a command names, by which a change between passes is noticed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::child;
use super::launcher::Launcher;

/// The name under which the program's standard input is stamped.
pub const INPUT: &str = "its input";
/// Their first argument is a script. A version may follow the name, as in `python3.12`.
const INTERPRETERS: [&str; 7] = ["sh", "bash", "zsh", "python", "perl", "julia", "Rscript"];

/// Tells a file that was edited between passes from one that the program writes: that changes in the first pass.
pub struct Watch<'a> {
    command: &'a [OsString],
    /// As the last pass left them. A file that was not there at the start is one that the program writes.
    stamps: BTreeMap<String, String>,
    /// The names that cannot be outputs.
    sources: BTreeSet<String>,
    /// Those that changed in the first pass, once that has ended.
    outputs: Option<BTreeSet<String>>,
    /// Other ranks write files too, and not in step with this one's passes.
    has_other_ranks: bool,
}

impl<'a> Watch<'a> {
    pub fn new(command: &'a [OsString], has_other_ranks: bool) -> Self {
        let program = Launcher::position_of_program(command).unwrap_or(0);
        let mut sources = vec![command[0].as_os_str(), &command[program], INPUT.as_ref()];
        if is_interpreter(&command[program])
            && let Some(script) = command.get(program + 1)
        {
            sources.push(script);
        }
        let sources = sources.iter().map(|name| name.to_string_lossy().into()).collect();
        Self { command, stamps: of_command(command), sources, outputs: None, has_other_ranks }
    }

    /// The first pass has ended in an earlier attempt, which found all but the `inputs` to be written by the program.
    pub fn resume(&mut self, inputs: &BTreeMap<String, String>) {
        self.outputs = Some(self.stamps.keys().filter(|name| !inputs.contains_key(*name)).cloned().collect());
    }

    pub fn is_output(&self, name: &str) -> bool {
        self.outputs.as_ref().is_some_and(|outputs| outputs.contains(name))
    }

    /// To be called after each pass.
    pub fn edited_during_pass(&mut self) -> Option<String> {
        let mut now = of_command(self.command);
        let mut changed = BTreeSet::new();
        for (name, before) in &mut self.stamps {
            let after = now.remove(name).unwrap_or_default();
            if *before != after {
                changed.insert(name.clone());
                *before = after;
            }
        }
        if let Some(source) = changed.intersection(&self.sources).next() {
            return Some(source.clone());
        }
        if self.has_other_ranks {
            return None;
        }
        let outputs = self.outputs.get_or_insert_with(|| changed.clone());
        changed.difference(outputs).next().cloned()
    }
}

/// The words that say which program a command runs: the first, and an interpreter's script.
pub fn program_words(command: &[String]) -> &[String] {
    match command {
        [program, _, ..] if is_interpreter(program.as_ref()) => &command[..2],
        [_, ..] => &command[..1],
        [] => command,
    }
}

fn is_interpreter(program: &OsStr) -> bool {
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    INTERPRETERS.contains(&name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.'))
}

fn of_command(command: &[OsString]) -> BTreeMap<String, String> {
    let mut stamps = of_arguments(command);
    if let Some(stamp) = of_program(&command[0]) {
        stamps.insert(command[0].to_string_lossy().into(), stamp);
    }
    stamps
}

/// `None` for anything but a plain file.
fn stamp(file: io::Result<Metadata>) -> Option<String> {
    let file = file.ok().filter(Metadata::is_file)?;
    Some(format!("{} bytes at {}.{:09}", file.size(), file.mtime(), file.mtime_nsec()))
}

pub fn of_program(name: &OsStr) -> Option<String> {
    stamp(child::locate(name)?.metadata())
}

/// A file may also be named within an argument, as in `--config=a.toml` or in the script of `sh -c`.
pub fn of_arguments(command: &[OsString]) -> BTreeMap<String, String> {
    let mut stamps = BTreeMap::new();
    for word in &command[1..] {
        let pieces = word.as_bytes().split(|byte| byte.is_ascii_whitespace() || b"=,;@<'\"".contains(byte));
        for name in pieces.map(OsStr::from_bytes).chain([word.as_os_str()]) {
            if let Some(stamp) = stamp(fs::metadata(name)) {
                stamps.insert(name.to_string_lossy().into_owned(), stamp);
            }
        }
    }
    if let Some(position) = Launcher::position_of_program(command)
        && let Some(stamp) = of_program(&command[position])
    {
        stamps.insert(command[position].to_string_lossy().into_owned(), stamp);
    }
    if let Some(stamp) = stamp(io::stdin().as_fd().try_clone_to_owned().and_then(|input| File::from(input).metadata()))
    {
        stamps.insert(INPUT.into(), stamp);
    }
    stamps
}
