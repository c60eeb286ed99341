//! Describes what `rocpmc run` stores with its results, so that they can be read with neither a GPU nor ROCm.
//!
//! The manifest is written before the first pass. A pass has finished when its folder exists, with a folder in it for each
//! rank if ranks share the results.

pub mod run_state;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;
use rocpmc_core::request::pattern;
use serde::{Deserialize, Serialize};

use rocpmc_core::catalog::Gpu;
use rocpmc_core::files::{self, Error, Text};
use rocpmc_core::metrics::{Field, Metric, Per};
use rocpmc_core::request::name::Name;

/// Manifests are written in this version of the format.
pub const VERSION: u32 = 3;
/// Earlier versions lack the fields that have a default, and hold the whole command and the names of its files.
const EARLIER_VERSIONS: [u32; 2] = [1, 2];
/// This word stands for the words of a command that are left out.
const LEFT_OUT: &str = "...";
pub(crate) const FILE_NAME: &str = "rocpmc.json";
/// A pass is recorded in this folder until it has finished.
pub const UNFINISHED_FOLDER: &str = "unfinished";
/// A run in which the passes take turns is recorded in this folder.
pub const ONCE_FOLDER: &str = "once";
/// Each of several repeated runs is recorded in a folder that has this name, and then its number.
pub const REPEAT_PREFIX: &str = "run_";
/// This option of a pass chooses kernels by name.
pub const KERNEL_FILTER: &str = "kernel_include_regex";

/// A manifest says what `rocpmc run` set out to record, so that the run can be resumed and reported on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub version: u32,
    /// The command without its arguments, which may hold secrets, unless the user asked for them.
    pub command: Vec<String>,
    /// The SHA-256 digest of the whole command.
    #[serde(default)]
    pub command_digest: String,
    /// The whole command, if an earlier version stored it unasked.
    #[serde(skip)]
    pub hidden_command: Option<Vec<String>>,
    /// The size and age of the command's program, by which a rebuild is noticed.
    pub program_stamp: String,
    /// The same for each file among its arguments, and for a file that is its input, by the digest of its name.
    #[serde(default)]
    pub file_stamps: BTreeMap<String, String>,
    /// The digests of the names of files that changed in the first pass. These files have no stamp.
    #[serde(default)]
    pub outputs: BTreeSet<String>,
    /// The passes take turns in one run of the command.
    #[serde(default)]
    pub once: bool,
    /// How many ranks share the folder, if a launcher started rocpmc itself several times.
    #[serde(default)]
    pub ranks: Option<u32>,
    /// The name of that launcher.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launcher: Option<String>,
    /// What the launcher calls this launch, such as Slurm's job and step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch_id: Option<String>,
    /// The oldest release of ROCm that the profiler may have been from, such as `7.13`.
    #[serde(default)]
    pub oldest_rocm: Option<String>,
    pub gpu: Gpu,
    pub mock: bool,
    #[serde(with = "StoredPer")]
    pub per: Per,
    pub passes: Vec<Pass>,
    /// The counters that were asked for by name.
    pub counters: Vec<String>,
    pub metrics: Vec<PlannedMetric>,
    /// Counters that were collected under another name.
    pub read_from: BTreeMap<String, String>,
    /// The formulas of the counters that rocprofv3 had to be told about, channels aside.
    pub definitions: BTreeMap<String, String>,
}

/// Holds one pass as rocprofv3 is given it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pass {
    pub counters: Vec<String>,
    /// The other keys of its rocprofv3 job.
    pub options: serde_json::Map<String, serde_json::Value>,
}

/// Holds a metric's definition, and where the plan reads it from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlannedMetric {
    id: String,
    name: String,
    unit: String,
    table: String,
    /// Labels and formulas.
    fields: Vec<(String, String)>,
    level: Option<String>,
    per_dispatch: bool,
    is_part: bool,
    /// The plan reads it from these passes, which count from 1.
    pub passes: Vec<u32>,
    pub known_defect: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Per", rename_all = "lowercase")]
enum StoredPer {
    Kernel,
    Wave,
    Cycle,
    Second,
}

/// Returns the folder of a finished pass, counted from 1.
pub fn pass_folder(number: usize) -> String {
    format!("pass_{number}")
}

/// Returns the name of the folder, inside that of a pass, which one rank records in.
pub fn rank_folder(rank: impl std::fmt::Display) -> String {
    format!("rank_{rank}")
}

/// Returns `command` with only its first word and the one at `program`.
pub fn without_arguments(command: &[String], program: usize) -> Vec<String> {
    let shown =
        |(position, word): (usize, &String)| if position == 0 || position == program { word } else { LEFT_OUT }.into();
    let mut words: Vec<String> = command.iter().enumerate().map(shown).collect();
    words.dedup_by(|word, before| word == LEFT_OUT && before == LEFT_OUT);
    words
}

impl Manifest {
    /// Reads the manifest in `folder`, in any version so far. Returns `None` if there is none.
    pub fn read(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join(FILE_NAME);
        if !path.exists() {
            return Ok(None);
        }
        let text = Text::read(&path)?;
        let json = serde_json::from_str::<serde_json::Value>(&text.content).unwrap_or_default();
        let earlier = EARLIER_VERSIONS.into_iter().find(|version| json["version"] == *version);
        let mut manifest: Self =
            files::parse_versioned_json(&text, "a manifest of rocpmc run", earlier.unwrap_or(VERSION))?;
        if earlier.is_some() {
            let shown = without_arguments(&manifest.command, 0);
            manifest.hidden_command = Some(std::mem::replace(&mut manifest.command, shown));
        }
        Ok(Some(manifest))
    }

    /// Writes it into `folder` in one step, so that no reader sees half of it.
    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        let text = serde_json::to_string_pretty(self).expect("all its keys are text") + "\n";
        files::write_atomically(&folder.join(FILE_NAME), text.as_bytes())
    }

    /// Returns the numbers of the passes that have yet to finish in `folder`.
    pub fn unfinished(&self, folder: &Path) -> Vec<usize> {
        let is_finished = |number| {
            let folder = folder.join(pass_folder(number));
            match self.ranks {
                Some(ranks) => files::list(&folder).is_ok_and(|finished| finished.len() >= ranks as usize),
                None => folder.exists(),
            }
        };
        (1..=self.passes.len()).filter(|number| !is_finished(*number)).collect()
    }

    /// Returns the one GPU that all counters are for, if there is one.
    pub fn device(&self) -> Option<u32> {
        let mut devices = self.passes.iter().flat_map(|pass| &pass.counters).map(|name| Name::parse(name).ok()?.device);
        let first = devices.next()?;
        if devices.all(|device| device == first) { first } else { None }
    }

    /// Returns the matcher for [`Self::kernel_filter`].
    pub(super) fn kernel_regex(&self) -> Option<Result<Regex, String>> {
        let text = self.kernel_filter()?;
        // Earlier versions had the grammar of the `regex` crate for a run in which the passes take turns.
        let is_earlier = EARLIER_VERSIONS.contains(&self.version);
        Some(if is_earlier {
            Regex::new(text).map_err(|error| error.to_string())
        } else {
            pattern::compile(text).map_err(Into::into)
        })
    }

    /// Returns the pattern for the names of the first pass's kernels, if it has one.
    pub fn kernel_filter(&self) -> Option<&str> {
        self.passes.first()?.options.get(KERNEL_FILTER)?.as_str()
    }
}

impl PlannedMetric {
    /// Keeps what a report needs of `metric`. Its `passes` count from 1, and `known_defect` is empty if it has none.
    pub fn new(metric: Metric, passes: Vec<u32>, known_defect: String) -> Self {
        let Metric { id, name, unit, table, fields, level, per_dispatch, is_part, .. } = metric;
        let fields = fields.into_iter().map(|field| (field.label, field.formula)).collect();
        Self { id, name, unit, table, fields, level, per_dispatch, is_part, passes, known_defect }
    }

    /// Returns the id by which the metric was selected, such as `l2_hit_rate` or `2.1.0`.
    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn definition(&self) -> Metric {
        let Self { id, name, unit, table, fields, level, per_dispatch, is_part, .. } = self.clone();
        let fields = fields.into_iter().map(|(label, formula)| Field { label, formula }).collect();
        Metric { id, name, unit, table, fields, level, per_dispatch, is_part, ..Metric::default() }
    }
}
