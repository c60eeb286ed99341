//! Brings a process's file up to date with its ledger.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::format::{Heading, SUFFIX};
use crate::ledger::Changes;

pub struct Writer {
    path: PathBuf,
}

impl Writer {
    /// Makes a new file in `folder`. Processes in containers may share both a host's name and an id.
    pub fn create(folder: &Path, heading: &Heading) -> io::Result<Self> {
        let stem = format!("{}_{}", heading.host.replace('/', "_"), heading.pid);
        let mut path = folder.join(format!("{stem}{SUFFIX}"));
        let mut attempt = 1;
        loop {
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
                created => return created.map(|_| Self { path }),
            }
            path = folder.join(format!("{stem}_{attempt}{SUFFIX}"));
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, changes: &Changes) -> io::Result<()> {
        if changes.appended.is_empty() && changes.totals.is_empty() {
            return Ok(());
        }
        // It is not kept open, since the program may close any descriptor and use its number again.
        let file = File::options().write(true).open(&self.path)?;
        file.write_all_at(&changes.appended, changes.offset)?;
        for (offset, totals) in &changes.totals {
            file.write_all_at(&totals.to_bytes(), *offset)?;
        }
        Ok(())
    }
}
