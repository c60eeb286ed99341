//! Reads files within bounds and in any Unicode encoding, and never leaves one half written.

pub(crate) mod outline;
pub mod yaml;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// No larger text file is read whole. AMD's biggest is under 1 MiB.
pub const MAX_TEXT_BYTES: u64 = 16 << 20;

/// The name of a file starts with this while it is being written.
pub const UNFINISHED: &str = ".rocpmc-unfinished-";

/// Says which file could not be read, written or understood, and why.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{} is larger than the limit of {} MiB; check that it is the right file", .0.display(), MAX_TEXT_BYTES >> 20)]
    TooLarge(PathBuf),
    #[error("{}{}: {problem}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
    Content { path: PathBuf, line: Option<usize>, problem: String },
}

impl Error {
    /// Blames `path` for a failure to read it.
    pub fn read(path: &Path, cause: io::Error) -> Self {
        Self::Read { path: path.into(), cause }
    }

    /// Blames `path` for a failure to write it.
    pub fn write(path: &Path, cause: io::Error) -> Self {
        Self::Write { path: path.into(), cause }
    }

    /// Says that `path` was read but is not what it should be, where no one line is at fault.
    pub fn content(path: &Path, problem: impl ToString) -> Self {
        Self::Content { path: path.into(), line: None, problem: problem.to_string() }
    }
}

/// Holds the decoded content of a file, with the name to blame in errors.
#[derive(Clone, Debug)]
pub struct Text {
    pub path: PathBuf,
    pub content: String,
    /// How it was saved, which matters to programs that read fewer encodings.
    pub encoding: Encoding,
}

/// Says how a file was encoded, which matters since AMD's tools read fewer encodings than rocpmc.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    /// With a byte order mark.
    Utf8WithMark,
    /// UTF-16, or bytes that are not Unicode.
    Other,
}

impl Text {
    /// Takes content that is already in memory. Errors in it will name `path`.
    pub fn new(path: impl Into<PathBuf>, content: impl Into<String>) -> Self {
        Self { path: path.into(), content: content.into(), encoding: Encoding::Utf8 }
    }

    /// Reads and decodes a file of at most [`MAX_TEXT_BYTES`].
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::from_reader(path, File::open(path).map_err(|cause| Error::read(path, cause))?)
    }

    /// Does what [`Self::read`] does for any reader, such as standard input. Errors will name `path`.
    pub fn from_reader(path: &Path, reader: impl Read) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        reader.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| Error::read(path, cause))?;
        if bytes.len() as u64 > MAX_TEXT_BYTES {
            return Err(Error::TooLarge(path.into()));
        }
        let (content, found, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let encoding = if is_malformed || found != encoding_rs::UTF_8 {
            Encoding::Other
        } else if bytes.starts_with("\u{feff}".as_bytes()) {
            Encoding::Utf8WithMark
        } else {
            Encoding::Utf8
        };
        Ok(Self { encoding, ..Self::new(path, content) })
    }

    /// Returns the number of the line that holds byte `offset`.
    pub fn line_at(&self, offset: usize) -> usize {
        self.content.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    }

    /// An error about the line that holds byte `offset`.
    pub(crate) fn error_at(&self, offset: usize, problem: impl ToString) -> Error {
        Error::Content { path: self.path.clone(), line: Some(self.line_at(offset)), problem: problem.to_string() }
    }
}

/// Parses TOML, with errors that name the file and, where it is known, the line.
pub fn parse_toml<T: serde::de::DeserializeOwned>(text: &Text) -> Result<T, Error> {
    toml::from_str(&text.content).map_err(|error| match error.span() {
        Some(span) => text.error_at(span.start, error.message()),
        None => Error::content(&text.path, error.message()),
    })
}

/// Parses a stored JSON file, and refuses one of another `version`. Errors call it `what`.
pub fn parse_versioned_json<T: serde::de::DeserializeOwned>(text: &Text, what: &str, version: u32) -> Result<T, Error> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u32,
    }
    let damaged =
        |error: serde_json::Error| Error::content(&text.path, format!("not {what}, or a damaged one: {error}"));
    match serde_json::from_str::<Versioned>(&text.content).map_err(damaged)?.version {
        found if found == version => serde_json::from_str(&text.content).map_err(damaged),
        found => Err(Error::content(
            &text.path,
            format!("its format is version {found}, and this rocpmc reads {version}; upgrade rocpmc"),
        )),
    }
}

/// Returns the paths in a folder, sorted.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|cause| Error::read(folder, cause))?;
    paths.sort();
    Ok(paths)
}

/// Returns the folder that holds `path`, where a temporary file can be renamed over it.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Replaces `path` in one step, keeping its permissions and any link that leads to it.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<(), Error> {
    write_in_pieces(path, |file| file.write_all(content))
}

/// Works like [`write_atomically`], for content that is too large to hold in memory.
pub fn write_in_pieces(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Error> {
    replace(path, fill, 0o666)
}

/// Works like [`write_atomically`], but only its owner may read a new file.
pub fn write_privately(path: &Path, content: &[u8]) -> Result<(), Error> {
    replace(path, |file| file.write_all(content), 0o600)
}

/// Finds out before long work whether its result could be written to `path`.
pub fn check_writable(path: &Path) -> Result<(), Error> {
    let outcome = match fs::metadata(path) {
        Ok(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() => Ok(()),
        _ => unfinished(&fs::canonicalize(path).unwrap_or_else(|_| path.into()), 0o600).map(drop),
    };
    outcome.map_err(|cause| Error::write(path, cause))
}

/// Opened here, since tempfile's own errors would name the temporary file and not the user's.
fn unfinished(target: &Path, mode: u32) -> io::Result<tempfile::NamedTempFile> {
    let create = |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
    tempfile::Builder::new().prefix(UNFINISHED).make_in(folder_of(target), create)
}

fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>, mode: u32) -> Result<(), Error> {
    let write = || {
        let existing = fs::metadata(path).ok();
        // Renaming over /dev/stdout or a pipe would replace it instead of writing to it.
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            return fill(&mut File::create(path)?);
        }
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let mut file = unfinished(&target, mode)?;
        if let Some(existing) = existing {
            file.as_file().set_permissions(existing.permissions())?;
        }
        fill(file.as_file_mut())?;
        file.as_file().sync_all()?;
        file.persist(target)?;
        Ok(())
    };
    write().map_err(|cause| Error::write(path, cause))
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn byte_order_marks_select_the_encoding() {
        let utf16: Vec<u8> = "\u{feff}pmc: A".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [&utf16[..], "\u{feff}pmc: A".as_bytes(), b"pmc: A"] {
            assert_eq!(Text::from_reader(Path::new("x"), bytes).unwrap().content, "pmc: A");
        }
    }

    #[test]
    fn endless_input_is_refused() {
        assert!(matches!(Text::from_reader(Path::new("x"), io::repeat(b'a')), Err(Error::TooLarge(_))));
    }

    #[test]
    fn replacing_a_file_keeps_its_link_and_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        write_atomically(&link, b"new").unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(list(folder.path()).unwrap(), [file, link]);
    }
}
