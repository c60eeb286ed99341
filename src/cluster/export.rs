//! One node's part of a job as a file, and the parts of a job from such files.
//!
//! A file is one line of text and then a `JobExport`, in protobuf's binary form, so that hundreds are read in no time.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use prost::Message;
use rayon::prelude::*;
use rocpmc_core::files::{self, Error, MAX_TEXT_BYTES};
use rustix::fs::OFlags;

use super::host_list;
use super::job_choice::JobChoice;
use crate::api::v1;

pub const SUFFIX: &str = ".job";
const FIRST_LINE: &[u8] = b"rocpmc job export\n";
const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error("{0}")]
    File(#[from] Error),
    #[error("these files are of several jobs, such as {0} and {1}; name one by its id, or join them by a label")]
    SeveralJobs(String, String),
}

pub fn encode(job: v1::JobReport, node: String, job_nodes: String) -> Vec<u8> {
    [FIRST_LINE, &v1::JobExport { version: VERSION, node, job_nodes, job: Some(job) }.encode_to_vec()].concat()
}

/// `None` if the file is something else than an export.
fn read(path: &Path) -> Result<Option<v1::JobExport>, Error> {
    let cannot_read = |cause| Error::read(path, cause);
    // Opening a pipe would otherwise wait for a writer.
    let file =
        File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path).map_err(cannot_read)?;
    let mut bytes = Vec::new();
    if file.metadata().map_err(cannot_read)?.is_file() {
        (&file).take(FIRST_LINE.len() as u64).read_to_end(&mut bytes).map_err(cannot_read)?;
    }
    if bytes != FIRST_LINE {
        return Ok(None);
    }
    if file.metadata().map_err(cannot_read)?.len() > MAX_TEXT_BYTES {
        return Err(Error::TooLarge(path.into()));
    }
    file.take(MAX_TEXT_BYTES).read_to_end(&mut bytes).map_err(cannot_read)?;
    match v1::JobExport::decode(&bytes[FIRST_LINE.len()..]) {
        Ok(export) if export.version > VERSION => Err(Error::content(
            path,
            format!("its format is version {}, and this rocpmc reads {VERSION}; upgrade rocpmc", export.version),
        )),
        Ok(export) if export.job.is_some() => Ok(Some(export)),
        _ => Err(Error::content(path, "this export is damaged or cut short; export the job again")),
    }
}

/// The files that `paths` stand for, each with whether it must be an export. A folder may hold other files too.
fn files_in(paths: &[PathBuf], choice: Option<&JobChoice>) -> Result<Vec<(PathBuf, bool)>, Error> {
    let mut found = Vec::new();
    for path in paths {
        if !path.metadata().map_err(|cause| Error::read(path, cause))?.is_dir() {
            found.push((path.clone(), true));
            continue;
        }
        let folder = match choice {
            Some(JobChoice::Id { id, .. }) if path.join(id).is_dir() => path.join(id),
            _ => path.clone(),
        };
        for file in files::list(&folder)?.into_iter().filter(|file| file.is_file()) {
            let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if !name.starts_with('.') {
                found.push((file, name.ends_with(SUFFIX)));
            }
        }
    }
    Ok(found)
}

/// The parts in some files and folders. A file that cannot be read and a node that has no file each get a problem.
/// With no `choice` the files must be of one job.
pub fn parts(paths: &[PathBuf], choice: Option<&JobChoice>) -> Result<Vec<v1::NodeAnswer>, JoinError> {
    let files = files_in(paths, choice)?;
    let contents: Vec<_> = files.par_iter().map(|(path, _)| read(path)).collect();
    let (mut exports, mut missing) = (Vec::new(), Vec::new());
    for ((path, must_be_export), content) in files.iter().zip(contents) {
        let problem = match content {
            Ok(Some(export)) => {
                exports.push(export);
                continue;
            }
            Ok(None) if !must_be_export => continue,
            Ok(None) => Error::content(path, "this is not a file that `rocpmc job export` wrote"),
            Err(error) => error,
        };
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        missing.push(v1::NodeAnswer { name, job: None, problem: problem.to_string() });
    }
    exports.retain(|export| choice.is_none_or(|choice| export.job.iter().any(|job| choice.matches(job))));
    let mut ids = exports.iter().flat_map(|export| &export.job).map(|job| &job.id);
    match ids.next().and_then(|first| Some((first, ids.find(|id| *id != first)?))) {
        Some((one, other)) if choice.is_none() => return Err(JoinError::SeveralJobs(one.clone(), other.clone())),
        Some(_) => {}
        None => match_to_nodes(&mut exports, &mut missing),
    }
    let part = |export: v1::JobExport| v1::NodeAnswer { name: export.node, job: export.job, problem: String::new() };
    Ok(exports.into_iter().map(part).chain(missing).collect())
}

/// Holds the exports of one job to the nodes of its last run, if those are known.
fn match_to_nodes(exports: &mut Vec<v1::JobExport>, missing: &mut Vec<v1::NodeAnswer>) {
    let start = |export: &&v1::JobExport| Some(export.job.as_ref()?.start_time?.seconds);
    let Some(last) = exports.iter().max_by_key(start).filter(|last| !last.job_nodes.is_empty()) else { return };
    let Ok(nodes) = host_list::expand(&last.job_nodes) else { return };
    let (last_nodes, expected) = (last.job_nodes.clone(), HashSet::<&String>::from_iter(&nodes));
    exports.retain(|export| export.job_nodes == last_nodes || expected.contains(&export.node));
    let named = exports.iter().map(|export| &export.node).chain(missing.iter().map(|node| &node.name));
    let named: HashSet<String> = named.cloned().collect();
    for name in nodes.into_iter().filter(|node| !named.contains(node)) {
        missing.push(v1::NodeAnswer { name, job: None, problem: "it has not exported its part".into() });
    }
}
