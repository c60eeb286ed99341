//! Opens a database for reading, however it was left, and leaves no file beside it.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::recording::folder::is_gzipped;

const MAX_UNPACKED_BYTES: u64 = 32 << 30;
/// A writer that only commits is done by then.
const WAIT_FOR_WRITER: Duration = Duration::from_millis(500);
/// This byte of the header is 2 in a database with a write-ahead log.
const JOURNAL_MODE_OFFSET: usize = 18;

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{0}")]
    Read(#[from] io::Error),
    #[error("it is empty; record it again")]
    Empty,
    #[error("it could not be unpacked into the temporary folder: {0}; unpack it with gunzip")]
    Unpack(io::Error),
    #[error("it is locked by a program that is writing it; wait until the profiler has ended")]
    Locked,
    #[error("the profiler was stopped while it wrote this file, and left a journal beside it; record it again")]
    Unfinished,
    #[error("not a rocpd database of rocprofv3, or a damaged one: {0}")]
    Damaged(rusqlite::Error),
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked,
            Some(ErrorCode::ReadOnly) => Self::Unfinished,
            _ => Self::Damaged(error),
        }
    }
}

pub(super) fn open(path: &Path) -> Result<Connection, Problem> {
    let mut file = File::open(path)?;
    if is_gzipped(path) {
        // SQLite keeps the file open, so its name can go at once.
        return connect(unpack(file).map_err(Problem::Unpack)?.path(), "immutable=1");
    }
    if file.metadata()?.len() == 0 {
        return Err(Problem::Empty);
    }
    let mut header = [0; JOURNAL_MODE_OFFSET + 1];
    let has_log = file.read_exact(&mut header).is_ok() && header[JOURNAL_MODE_OFFSET] == 2;
    let path = path.canonicalize()?;
    let is_beside = |ending: &str| {
        let mut name = path.as_os_str().to_owned();
        name.push(ending);
        Path::new(&name).exists()
    };
    // SQLite would create whichever of a log's two files is absent, and cannot in a read-only folder.
    match (has_log, is_beside("-wal"), is_beside("-shm")) {
        (true, false, _) => connect(&path, "immutable=1"),
        (true, true, false) => connect(&path, "vfs=unix-none"),
        _ => connect(&path, ""),
    }
}

fn unpack(packed: File) -> io::Result<tempfile::NamedTempFile> {
    let mut unpacked = tempfile::NamedTempFile::new()?;
    if io::copy(&mut MultiGzDecoder::new(packed).take(MAX_UNPACKED_BYTES), &mut unpacked)? == MAX_UNPACKED_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(unpacked)
}

fn connect(path: &Path, options: &str) -> Result<Connection, Problem> {
    let mut uri = String::from("file:");
    for byte in path.as_os_str().as_encoded_bytes() {
        write!(uri, "%{byte:02x}").expect("a string takes any text");
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(format!("{uri}?{options}"), flags)?;
    connection.busy_timeout(WAIT_FOR_WRITER)?;
    // In this mode the index of a log is kept in memory, and the file cannot change between two queries.
    if !options.is_empty() {
        connection.pragma_update(None, "locking_mode", "exclusive")?;
    }
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // A view is a program, which need not end.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    // Each page is read once, so a small cache is enough, and stays in the processor's.
    connection.pragma_update(None, "cache_size", 32)?;
    Ok(connection)
}
