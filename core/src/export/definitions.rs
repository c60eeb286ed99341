//! The definitions that stock rocprofv3 lacks. Without them it drops those counters, and carries on.

use std::collections::HashSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::{Error, NamedPass, NamedPlan, as_argument, shell_command};
use crate::catalog::{Definition, definition_file};
use crate::files;
use crate::request::MAX_EXTRA_BYTES;
use crate::request::name::Name;

/// More than the comment takes that starts a file of definitions, whatever file name is in it.
const HEADING_BYTES: usize = 2 << 10;

/// The names that the SDK looks for in a folder of definitions: before March 2026 only the first, and since then only
/// the second.
const SDK_FILE_NAMES: [&str; 2] = ["counter_defs.yaml", "config.yaml"];

/// Says how rocprofv3 is given the definitions.
pub enum Definitions {
    None,
    Extra(PathBuf),
    /// A folder that takes the place of the SDK's own, and so has its definitions too.
    Replacement(PathBuf),
}

pub(super) fn text<'a>(arch: &'a str, definitions: impl IntoIterator<Item = &'a Definition>) -> String {
    definition_file::write(definitions.into_iter().map(|definition| (arch, definition)))
}

impl NamedPlan {
    /// Returns those of its definitions that `pass` may need: its own channels, and all others, which are few.
    pub fn definitions_for(&self, pass: &NamedPass) -> Vec<Definition> {
        let names = pass.counters.iter().filter_map(|name| Name::parse(name).ok());
        let names: HashSet<String> = names.map(|name| Name { device: None, ..name }.to_string()).collect();
        let is_needed = |definition: &&Definition| !definition.name.contains('[') || names.contains(&definition.name);
        self.definitions.iter().filter(is_needed).cloned().collect()
    }
}

impl Definitions {
    /// Says whether `counters` are too many to be given as extra ones, and so must replace the SDK's own file.
    pub fn need_stock(arch: &str, counters: &[Definition]) -> bool {
        HEADING_BYTES + text(arch, counters).len() > MAX_EXTRA_BYTES
    }

    /// Writes `counters` beside `input`, or in the current folder if that went to standard output. `stock` must be the
    /// SDK's own definitions if they [are needed](Self::need_stock).
    pub fn write(
        arch: &str,
        counters: &[Definition],
        stock: Option<&[Definition]>,
        input: Option<&Path>,
    ) -> Result<Self, Error> {
        if counters.is_empty() {
            return Ok(Self::None);
        }
        let input = input.filter(|path| !files::is_stream(path));
        let name = input.and_then(Path::file_name).map_or("a plan".into(), |name| name.to_string_lossy());
        let heading = format!("# Written by rocpmc for {}\n", name.escape_debug());
        let extra = heading.clone() + &text(arch, counters);
        let stem = match input {
            Some(input) if may_replace(input, &heading) => input.into(),
            _ => input.unwrap_or(Path::new("")).with_file_name(named_for_content(&extra)),
        };
        let path = stem.with_extension("extra.yaml");
        files::write_atomically(&path, extra.as_bytes())?;
        let Some(stock) = stock else { return Ok(Self::Extra(path)) };
        let folder = stem.with_extension("counters");
        let absolute = std::path::absolute(&folder).map_err(|cause| files::Error::write(&folder, cause))?;
        // The SDK would split the path, find nothing, fall back to its own file, and drop these counters.
        if absolute.to_string_lossy().contains(':') {
            return Err(Error::ColonInPath(absolute));
        }
        Self::write_whole(&folder, &heading, arch, stock.iter().chain(counters))?;
        Ok(Self::Replacement(absolute))
    }

    /// Makes a folder that any release of the SDK can take for that of its own definitions.
    pub fn write_whole<'a>(
        folder: &Path,
        heading: &str,
        arch: &'a str,
        counters: impl IntoIterator<Item = &'a Definition>,
    ) -> Result<(), files::Error> {
        // Today's SDK also looks for its rules for firmware in this file, and warns if it has no such section.
        let whole = text(arch, counters).replacen('\n', "\n  fw-restriction-schema-version: 1\n", 1);
        fs::create_dir_all(folder).map_err(|cause| files::Error::write(folder, cause))?;
        for name in SDK_FILE_NAMES {
            files::write_atomically(&folder.join(name), [heading, &whole].concat().as_bytes())?;
        }
        Ok(())
    }

    /// Returns the shell command that runs rocprofv3 with these definitions and `arguments`.
    pub fn command(&self, arguments: &[&str]) -> String {
        let arguments = shell_command(arguments.iter().copied());
        let quoted = |path: &Path| shell_command([&*as_argument(path)]);
        match self {
            Self::None => format!("rocprofv3 {arguments}"),
            Self::Extra(path) => format!("rocprofv3 -E {} {arguments}", quoted(path)),
            Self::Replacement(folder) => format!("ROCPROFILER_METRICS_PATH={} rocprofv3 {arguments}", quoted(folder)),
        }
    }
}

/// Whether all definitions that are beside `input` already were written for it, and are nobody else's.
fn may_replace(input: &Path, heading: &str) -> bool {
    let is_ours = |path: PathBuf| {
        let mut first_line = String::new();
        let read = |line| BufReader::new(fs::File::open(&path)?).read_line(line);
        !path.exists() || (path.is_file() && read(&mut first_line).is_ok() && first_line == heading)
    };
    let in_folder = SDK_FILE_NAMES.map(|name| input.with_extension("counters").join(name));
    in_folder.into_iter().chain([input.with_extension("extra.yaml")]).all(is_ours)
}

/// A name that no other plan's definitions would get, so that none are overwritten.
fn named_for_content(content: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("rocpmc-{:08x}", hasher.finish() as u32).into()
}
