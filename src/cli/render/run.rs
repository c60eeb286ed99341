//! What `rocpmc run` says while it works, and the scripts of its dry runs.

use std::ffi::OsString;
use std::time::Duration;

use rocpmc_analysis::recording::manifest::Manifest;
use rocpmc_analysis::recording::manifest::run_state::{RunState, states};
use rocpmc_core::export::{Definitions, NamedPlan, shell_command};

use super::{arch_label, count, printable};
use crate::run::{self, LauncherCall, Lines, Method, Once, Progress, Replay, Results, Session, WhyOutside};

const BAR_WIDTH: usize = 20;

fn quoted(words: &[OsString]) -> String {
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    shell_command(words.iter().map(|word| &**word))
}

fn heading(manifest: &Manifest) -> String {
    format!("# {} on {}", count(manifest.passes.len(), "pass"), arch_label(&manifest.gpu.arch, manifest.mock))
}

/// Returns the commands that a run into `results` would execute.
pub fn script(session: &Session, results: &Results) -> String {
    match &session.method {
        Method::Replay(replay) => script_of_replay(replay, results, &session.plan),
        Method::Once(_) => script_of_once(results, &session.settings.command),
    }
}

/// Returns the command that would sample program counters into `results`.
pub fn script_of_lines(lines: &Lines, results: &Results) -> String {
    format!("# One more run samples program counters\n{}\n", quoted(&lines.preview(results)))
}

/// Says why a run that was asked for lines has none. `status` is that of the last start of the program.
pub fn no_lines(status: u8) -> String {
    if status == 0 {
        "rocprofv3 took no PC samples, so there are no lines; the kernels may be too short, so launch them more often"
            .into()
    } else {
        format!("the command ended with status {status} before any PC samples were kept, so there are no lines")
    }
}

fn script_of_replay(replay: &Replay, results: &Results, plan: &NamedPlan) -> String {
    let mut lines = vec![heading(&results.manifest)];
    for (number, pass) in (1..).zip(&results.manifest.passes) {
        let job_file = results.job_file(number);
        if let Some(job) = Replay::job(pass) {
            lines.push(printable(&format!("# {} will hold {job}", job_file.display())).to_string());
        }
        let mut extra = Definitions::None;
        if !plan.definitions_for(&plan.passes[number - 1]).is_empty() {
            let path = job_file.with_extension("extra.yaml");
            lines.push(printable(&format!("# {} will define counters that the SDK lacks", path.display())).to_string());
            extra = Definitions::Extra(path);
        }
        lines.push(quoted(&replay.preview(results, number, &extra)));
    }
    lines.join("\n") + "\n"
}

fn script_of_once(results: &Results, command: &[OsString]) -> String {
    let mut words = vec![OsString::from("env")];
    for (name, value) in Once::environment(results) {
        words.push([name.as_ref(), "=".as_ref(), value.as_os_str()].into_iter().collect());
    }
    words.extend_from_slice(command);
    format!(
        "{}, taking turns; rocpmc will write the library and its plan\n{}\n",
        heading(&results.manifest),
        quoted(&words)
    )
}

pub fn warnings(Session { plan, manifest, settings, .. }: &Session) -> Vec<String> {
    let ignored = run::overruled_keys(plan);
    let mut warnings: Vec<String> = ignored.iter().map(|key| format!("the request file's {key} is ignored")).collect();
    if manifest.once {
        return warnings;
    }
    if !settings.captures.is_whole_run() {
        warnings.push(
            "rocprofv3 can hang when a capture begins or ends while other threads launch kernels; --once does not"
                .into(),
        );
    }
    if let Some(LauncherCall { name, program: Err(why) }) = LauncherCall::find(&settings.command) {
        let (reason, advice) = match why {
            WhyOutside::WhichWord => {
                (format!("it is not clear which word is {name}'s program"), "write its options as --name=value, or ")
            }
            WhyOutside::InsideAnother => (format!("another program starts {name}"), "begin the command with it, or "),
            WhyOutside::UnknownRanks => (format!("rocpmc cannot put rocprofv3 around the ranks of {name}"), ""),
        };
        warnings.push(format!(
            "{reason}, so rocprofv3 goes outside {name}, where it may miss ranks and cannot tell them apart; \
             {advice}give --once"
        ));
    }
    if manifest.ranks.is_some() && manifest.passes.len() > 1 {
        warnings.push(
            "each rank will start the program again for every pass, and MPI may not start twice in one launch; if so, \
             give --once, or put the launcher after `--`"
                .into(),
        );
    }
    warnings
}

/// A line for each pass, since a bar that redraws itself would garble the program's own output.
pub fn progress(progress: Progress, results: &Results, is_first: bool, with_lines: bool) -> Vec<String> {
    let (number, done, total, time_left) = match progress {
        Progress::Repeat { number, total } => return vec![format!("Run {number} of {total}")],
        Progress::Lines => return vec!["One more run samples program counters.".into()],
        Progress::Pass { number, done, total, time_left } => (number, done, total, time_left),
    };
    let mut lines = Vec::new();
    if is_first && done > 0 {
        lines.push(format!("Resuming in {}: {done} of {total} done.", results.folder.display()));
    } else if is_first && total > 1 {
        let (starts, fewest) = if with_lines { (total + 1, "twice") } else { (total, "once") };
        lines.push(format!(
            "The command will run {starts} times. With --once it runs {fewest}, and values are estimates."
        ));
    }
    let mut bar = format!("[{:-<BAR_WIDTH$}] pass {number} of {total}", "#".repeat(BAR_WIDTH * done / total));
    if let Some(time) = time_left {
        bar += &format!(", about {} left", humantime::format_duration(Duration::from_secs(time.as_secs().max(1))));
    }
    lines.push(bar);
    lines
}

/// For a rank that leaves the report to one that has not come, and may never.
pub fn others_absent(results: &Results, finished: u32) -> String {
    let (folder, all) = (quoted(&[results.folder.clone().into()]), results.manifest.ranks.unwrap_or(1));
    let so_far = format!("Only {finished} of {all} ranks came to {folder} so far");
    if results.has_counters() {
        format!("{so_far}. The last reports; if the others are not to come, `rocpmc report {folder}` does.")
    } else {
        format!("{so_far}, and nothing was counted, so this one writes no report.")
    }
}

pub fn failure(results: &Results, status: u8) -> String {
    let folder = quoted(&[results.root.clone().into()]);
    if !results.manifest.once && states(&results.manifest, &results.folder).contains_key(&RunState::Signalled) {
        return "error: a signal ended the program, and rocprofv3 wrote no counts; --once keeps them however a program ends.".into();
    }
    if !results.manifest.once {
        return format!("error: a pass ended with status {status}. {}", how_to_resume(results).unwrap_or_default());
    }
    if results.has_counters() {
        format!("error: the command ended with status {status}; `rocpmc report {folder}` shows what was counted.")
    } else {
        format!("error: the command ended with status {status}, and nothing was counted.")
    }
}

/// Returns `None` unless a replay has passes left.
pub fn how_to_resume(results: &Results) -> Option<String> {
    let (manifest, [folder, root]) =
        (&results.manifest, [&results.folder, &results.root].map(|path| quoted(&[path.into()])));
    if manifest.once || results.passes_to_run().is_empty() {
        return None;
    }
    let (total, missing) = (manifest.passes.len(), manifest.unfinished(&results.folder).len());
    Some(format!("{folder} has {} of {total} passes; the same command with `-d {root}` resumes.", total - missing))
}
