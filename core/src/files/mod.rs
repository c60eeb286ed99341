//! Reads files within bounds and in any Unicode encoding, and never leaves one half written.

mod block_yaml;
mod error;
pub(crate) mod outline;
mod write;
pub mod yaml;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

pub use error::{Error, MAX_TEXT_BYTES};
pub use write::*;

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

#[cfg(test)]
mod tests {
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
        assert!(matches!(Text::from_reader(Path::new("x"), std::io::repeat(b'a')), Err(Error::TooLarge(_))));
    }
}
