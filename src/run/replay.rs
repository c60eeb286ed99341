//! rocprofv3: where it is, and its command line for a pass.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use rocpmc_analysis::recording::manifest::{KERNEL_FILTER, Manifest, Pass, pass_folder, rank_folder};
use rocpmc_core::catalog::Install;
use rocpmc_core::export::Definitions;
use rocpmc_core::files;
use rocpmc_tool::Rank;
use serde_json::{Value, json};

use super::child;
use super::error::Error;
use super::launcher::LauncherCall;
use super::results::Results;

const NAME: &str = "rocprofv3";
/// Releases that can write a database keep its schema here.
const DATABASE_SCHEMA: &str = "share/rocprofiler-sdk-rocpd";
const LOG_LEVEL: &str = "ROCPROF_LOG_LEVEL";
/// Unless this is 0, rocprofv3 replaces the program's signal handlers with one that waits for the program's children.
const SIGNAL_HANDLERS: &str = "ROCPROF_SIGNAL_HANDLERS";

pub struct Replay {
    program: PathBuf,
    format: &'static str,
    command: Vec<OsString>,
    /// How many of the command's words are those of a launcher, inside which rocprofv3 goes.
    launcher_words: usize,
}

impl Replay {
    /// A dry run does not need rocprofv3, since it may be for another host.
    pub fn find(install: &Install, command: &[OsString], dry_run: bool) -> Result<Self, Error> {
        let folder = install.root.join("bin");
        let program = match child::locate(folder.join(NAME).as_ref()).or_else(|| child::locate(NAME.as_ref())) {
            Some(program) => program,
            None if dry_run => NAME.into(),
            None => return Err(Error::NoProfiler(folder)),
        };
        let real = program.canonicalize().unwrap_or_default();
        let own_root = real.ancestors().nth(2).unwrap_or(&install.root);
        let has_database = [own_root, &install.root].iter().any(|root| root.join(DATABASE_SCHEMA).is_dir());
        Ok(Self {
            program,
            format: if has_database { "rocpd" } else { "csv" },
            command: command.into(),
            launcher_words: LauncherCall::find(command).and_then(|call| call.program.ok()).unwrap_or(0),
        })
    }

    /// rocprofv3's input file, for a pass that has more options than a kernel filter.
    pub fn job(pass: &Pass) -> Option<Value> {
        if pass.options.iter().all(|(key, value)| key == KERNEL_FILTER && value.is_string()) {
            return None;
        }
        let mut job = pass.options.clone();
        job.insert("pmc".into(), json!(pass.counters));
        Some(json!({ "jobs": [job] }))
    }

    /// The command that records a pass straight into its place.
    pub fn preview(&self, results: &Results, number: usize, extra: &Definitions) -> Vec<OsString> {
        self.words(results, number, extra, &results.own_folder(&pass_folder(number)))
    }

    /// Writes the file that a pass needs, and gives its command.
    pub(super) fn prepare(
        &self,
        results: &Results,
        number: usize,
        extra: &Definitions,
        output: &Path,
    ) -> Result<Command, Error> {
        if let Some(job) = Self::job(&results.manifest.passes[number - 1]) {
            files::write_atomically(&results.job_file(number), format!("{job:#}\n").as_bytes())?;
        }
        let mut command = Self::command(&self.words(results, number, extra, output), output);
        if let Definitions::Replacement(folder) = extra {
            command.env("ROCPROFILER_METRICS_PATH", folder);
        }
        Ok(command)
    }

    pub(super) fn program(&self) -> &Path {
        &self.program
    }

    /// Gives `words` the environment in which rocprofv3 writes only to `output`.
    pub(super) fn command(words: &[OsString], output: &Path) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        // With a fixed name, the processes of a program would overwrite each other's file.
        command.env_remove("ROCPROF_OUTPUT_FILE_NAME");
        // Left to itself, rocprofv3 litters the working folder, and logs each step of a good pass as a warning.
        let scratch = files::folder_of(output).as_os_str();
        for (name, value) in
            [("ROCPROF_TMPDIR", scratch), (LOG_LEVEL, "error".as_ref()), (SIGNAL_HANDLERS, "0".as_ref())]
        {
            if env::var_os(name).is_none() {
                command.env(name, value);
            }
        }
        command
    }

    /// Puts rocprofv3 with `options` before the program, and inside its launcher if it has one.
    pub(super) fn around_program(&self, options: Vec<OsString>, format: &str, output: &Path) -> Vec<OsString> {
        let (launcher, program) = self.command.split_at(self.launcher_words);
        let mut words = launcher.to_vec();
        if !launcher.is_empty() {
            // Only each rank's own environment has its number, and rocprofv3's %rank% is the local one under MPICH.
            let rank = rank_folder(Rank::in_shell());
            let script = format!(r#"option=$1 folder=$2; shift 2; exec "$0" "$option" "$folder/{rank}" "$@""#);
            words.extend(["sh".into(), "-c".into(), script.into()]);
        }
        words.extend([self.program.clone().into(), "-d".into(), output.into()]);
        words.extend(options);
        words.extend(["--output-format", format, "--"].map(Into::into));
        words.extend(program.iter().cloned());
        words
    }

    fn words(&self, results: &Results, number: usize, extra: &Definitions, output: &Path) -> Vec<OsString> {
        let pass = &results.manifest.passes[number - 1];
        let mut words: Vec<OsString> = Vec::new();
        if Self::job(pass).is_some() {
            words.extend(["-i".into(), results.job_file(number).into()]);
        } else {
            words.push("--pmc".into());
            words.extend(pass.counters.iter().map(Into::into));
            if let Some(pattern) = pass.options.get(KERNEL_FILTER).and_then(Value::as_str) {
                words.push(format!("--kernel-include-regex={pattern}").into());
            }
        }
        if let Definitions::Extra(path) = extra {
            words.extend(["-E".into(), path.into()]);
        }
        self.around_program(words, self.format, output)
    }
}

/// One rank among several may rightly launch no kernel, and the filters of one job among several may match none.
pub(super) fn may_be_empty(manifest: &Manifest, number: usize) -> bool {
    let passes = &manifest.passes;
    let devices = |pass: &Pass| -> Vec<String> {
        let mut devices: Vec<String> =
            pass.counters.iter().map(|name| name.split_once(':').unwrap_or_default().1.into()).collect();
        devices.sort();
        devices.dedup();
        devices
    };
    let own = &passes[number - 1];
    manifest.ranks.is_some() || passes.iter().any(|pass| pass.options != own.options || devices(pass) != devices(own))
}
