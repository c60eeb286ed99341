//! rocprofv3: where it is, its command line for a pass, and the passes run one after another.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use rocpmc_analysis::recording;
use rocpmc_analysis::recording::manifest::{KERNEL_FILTER, Manifest, Pass, pass_folder, rank_folder};
use rocpmc_core::catalog::Install;
use rocpmc_core::export::Definitions;
use rocpmc_core::files;
use rocpmc_tool::Rank;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::process::Command;

use super::child::{self, Signals};
use super::ending::Ending;
use super::error::{Error, Obstacle};
use super::input::{self, Input};
use super::launcher::Launcher;
use super::results::Results;
use super::stamps::{self, Watch};

const NAME: &str = "rocprofv3";
/// Releases that can write a database keep its schema here.
const DATABASE_SCHEMA: &str = "share/rocprofiler-sdk-rocpd";
const LOG_LEVEL: &str = "ROCPROF_LOG_LEVEL";

pub struct Replay {
    program: PathBuf,
    format: &'static str,
    command: Vec<OsString>,
    /// How many of the command's words are those of a launcher, inside which rocprofv3 goes.
    launcher_words: usize,
}

/// A pass that is about to start.
#[derive(Clone, Copy)]
pub struct Progress {
    pub number: usize,
    pub done: usize,
    pub total: usize,
    pub time_left: Option<Duration>,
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
            launcher_words: Launcher::position_of_program(command).unwrap_or(0),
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

    /// Runs the passes that have not finished. `extras` has their definitions, by number.
    pub async fn run(
        &self,
        results: &Results,
        extras: &BTreeMap<usize, Definitions>,
        signals: &mut Signals,
        stdout_to_stderr: bool,
        mut announce: impl FnMut(Progress),
    ) -> Result<Ending, Error> {
        let (total, left) = (results.manifest.passes.len(), results.manifest.unfinished(&results.folder));
        let is_resumed = left.len() < total;
        let input = self.input(results, is_resumed)?;
        let mut watch = Watch::new(&self.command, results.manifest.ranks.is_some());
        if is_resumed && let Some(stored) = Manifest::read(&results.absolute)? {
            watch.resume(&stored.file_stamps);
        }
        let began = Instant::now();
        for (ran, &number) in left.iter().enumerate() {
            let to_go = left.len() - ran;
            let time_left = if ran > 0 { Some(began.elapsed().mul_f64(to_go as f64 / ran as f64)) } else { None };
            announce(Progress { number, done: total - to_go, total, time_left });
            let attempt = results.begin_pass()?;
            let mut command =
                self.prepare(results, number, extras.get(&number).unwrap_or(&Definitions::None), &attempt)?;
            command.stdin(input.for_next_pass().map_err(Error::Input)?);
            if stdout_to_stderr {
                command.stdout(io::stderr());
            }
            let status = signals.see_through(&mut command).await;
            let status = status.map_err(|cause| Error::NotStarted { program: self.program.clone().into(), cause })?;
            if status != 0 {
                return Ok(Ending::Failed(status));
            }
            input.check().map_err(Error::Input)?;
            if total > 1
                && let Some(file) = watch.edited_during_pass()
            {
                return Err(Error::ChangedMeanwhile { file, pass: number });
            }
            if !may_be_empty(results, number) && !recording::has_counters(&attempt) {
                return Err(Error::EmptyPass(number));
            }
            if ran == 0 && !is_resumed {
                results.forget_stamps(|name| watch.is_output(name))?;
            }
            results.finish_pass(&attempt, number)?;
        }
        input::discard(&results.own_input_folder());
        results.finish()
    }

    fn input(&self, results: &Results, is_resumed: bool) -> Result<Input, Error> {
        if results.manifest.passes.len() == 1 {
            return Ok(Input::Inherited);
        }
        // This is what a shell makes of `<(command)`.
        let is_pipe = |word: &&OsString| {
            Path::new(word).starts_with("/dev/fd") && fs::metadata(word).is_ok_and(|file| file.file_type().is_fifo())
        };
        if let Some(pipe) = self.command.iter().find(is_pipe) {
            return Err(Error::PipeAmongArguments(pipe.clone()));
        }
        let input = Input::for_passes(&results.own_input_folder(), is_resumed).map_err(Error::Input)?;
        let obstacle = Obstacle::FileChanged(stamps::INPUT.into());
        input.ok_or(Error::Folder { folder: results.folder.clone(), obstacle })
    }

    /// Writes the file that a pass needs, and gives its command.
    fn prepare(&self, results: &Results, number: usize, extra: &Definitions, output: &Path) -> Result<Command, Error> {
        if let Some(job) = Self::job(&results.manifest.passes[number - 1]) {
            files::write_atomically(&results.job_file(number), format!("{job:#}\n").as_bytes())?;
        }
        let words = self.words(results, number, extra, output);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        // With a fixed name, the processes of a program would overwrite each other's file.
        command.env_remove("ROCPROF_OUTPUT_FILE_NAME");
        if let Definitions::Replacement(folder) = extra {
            command.env("ROCPROFILER_METRICS_PATH", folder);
        }
        // Left to itself, rocprofv3 litters the working folder, and logs each step of a good pass as a warning.
        let scratch = files::folder_of(output).as_os_str();
        for (name, value) in [("ROCPROF_TMPDIR", scratch), (LOG_LEVEL, "error".as_ref())] {
            if env::var_os(name).is_none() {
                command.env(name, value);
            }
        }
        // An orphan would disturb the counters of a resumed run. rocprofv3 can hang on SIGTERM, but a launcher needs it.
        let signal = if Launcher::of(&self.command).is_some() { Signal::TERM } else { Signal::KILL };
        rocpmc_sys::signal_when_orphaned(command.as_std_mut(), signal.as_raw());
        Ok(command)
    }

    fn words(&self, results: &Results, number: usize, extra: &Definitions, output: &Path) -> Vec<OsString> {
        let (launcher, program) = self.command.split_at(self.launcher_words);
        let pass = &results.manifest.passes[number - 1];
        let mut words = launcher.to_vec();
        if !launcher.is_empty() {
            // Only each rank's own environment has its number, and rocprofv3's %rank% is the local one under MPICH.
            let rank = rank_folder(Rank::in_shell());
            let script = format!(r#"option=$1 folder=$2; shift 2; exec "$0" "$option" "$folder/{rank}" "$@""#);
            words.extend(["sh".into(), "-c".into(), script.into()]);
        }
        words.extend([self.program.clone().into(), "-d".into(), output.into()]);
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
        words.extend(["--output-format", self.format, "--"].map(Into::into));
        words.extend(program.iter().cloned());
        words
    }
}

/// One rank among several may rightly launch no kernel, and the filters of one job among several may match none.
fn may_be_empty(results: &Results, number: usize) -> bool {
    let passes = &results.manifest.passes;
    let devices = |pass: &Pass| -> Vec<String> {
        let mut devices: Vec<String> =
            pass.counters.iter().map(|name| name.split_once(':').unwrap_or_default().1.into()).collect();
        devices.sort();
        devices.dedup();
        devices
    };
    let own = &passes[number - 1];
    results.manifest.ranks.is_some()
        || passes.iter().any(|pass| pass.options != own.options || devices(pass) != devices(own))
}
