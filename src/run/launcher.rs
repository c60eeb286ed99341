//! Commands that have a launcher of parallel jobs. rocprofv3 belongs inside it, around each rank.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use rocpmc_tool::Rank;

use super::child;

/// These programs run the rest of their arguments as a command, with the same files in reach.
const WRAPPERS: [&str; 11] =
    ["env", "timeout", "time", "nice", "ionice", "nohup", "setsid", "stdbuf", "taskset", "numactl", "salloc"];
/// The usual options that take no value. After any other, a word may be the option's value or the program.
const SWITCHES: [&str; 14] = [
    "--",
    "-l",
    "-u",
    "-v",
    "--label",
    "--unbuffered",
    "--verbose",
    "--exact",
    "--exclusive",
    "--overlap",
    "--oversubscribe",
    "--allow-run-as-root",
    "--report-bindings",
    "-prepend-rank",
];

/// The place in a command where a launcher is called.
pub struct LauncherCall {
    pub name: String,
    /// The position of the program that it starts.
    pub program: Result<usize, WhyOutside>,
}

/// Why rocprofv3 cannot go inside a launcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhyOutside {
    WhichWord,
    /// The launcher is an argument of another program, such as a shell or a container's runtime.
    InsideAnother,
    UnknownRanks,
}

impl LauncherCall {
    pub fn find(command: &[OsString]) -> Option<Self> {
        let mut is_reached = true;
        for (position, word) in command.iter().enumerate() {
            // A word may be a shell's whole script.
            let text = word.to_string_lossy();
            let mut pieces: Vec<&str> = text.split([' ', '\t', '\n', ';', '&', '|', '(']).collect();
            let is_one_word = pieces.len() == 1;
            let before = command[..position].last().and_then(|before| before.to_str()).unwrap_or_default();
            let is_script = !is_one_word && !before.starts_with("--") && before.ends_with('c');
            // A wrapper's last option may be a switch, as in `time -p srun`.
            pieces.insert(0, if is_reached || is_script { "" } else { before });
            pieces.push(command.get(position + 1).and_then(|next| next.to_str()).unwrap_or_default());
            if let Some(name) = pieces.windows(3).find_map(|three| launcher_named(three[0], three[1], three[2])) {
                let program = if !is_reached || !is_one_word {
                    Err(WhyOutside::InsideAnother)
                } else if !Rank::is_known_under(&name) {
                    Err(WhyOutside::UnknownRanks)
                } else {
                    find_program(command, position + name.split(' ').count()).ok_or(WhyOutside::WhichWord)
                };
                return Some(Self { name, program });
            }
            if !WRAPPERS.contains(&file_name(&text)) && (position == 0 || is_program(word)) {
                is_reached = false;
            }
        }
        None
    }
}

/// Returns the position of the user's own program, behind any wrappers and launcher. It is 0 if that is not clear.
pub fn position_of_program(command: &[OsString]) -> usize {
    let start = LauncherCall::find(command).and_then(|call| call.program.ok()).unwrap_or(0);
    let is_wrapper = |word: &OsString| WRAPPERS.contains(&file_name(&word.to_string_lossy()));
    if !is_wrapper(&command[start]) {
        return start;
    }
    (start..command.len()).find(|at| !is_wrapper(&command[*at]) && is_program(&command[*at])).unwrap_or(start)
}

fn is_program(word: &OsStr) -> bool {
    child::locate(word).is_some()
}

fn file_name(word: &str) -> &str {
    Path::new(word).file_name().and_then(OsStr::to_str).unwrap_or_default()
}

fn launcher_named(word_before: &str, word: &str, next_word: &str) -> Option<String> {
    let is_value = word_before.starts_with('-') && word_before != "--" && !word_before.contains('=');
    // A folder may have `=` in its name too, but the name of a variable or an option has no slash.
    let is_assignment = word.split_once('=').is_some_and(|(name, _)| !name.contains('/'));
    if is_value || is_assignment {
        return None;
    }
    let name = file_name(word);
    if name == "flux" && next_word == "run" {
        return Some("flux run".into());
    }
    Rank::is_launcher(name).then(|| name.into())
}

/// Whether `option` takes a name and then a value. MPICH's `-genv` also takes both in one word.
fn takes_two_values(option: &str, first_value: &OsStr) -> bool {
    option.ends_with("mca") || (["-genv", "-env"].contains(&option) && !first_value.as_encoded_bytes().contains(&b'='))
}

/// The launcher's options start at `position`.
fn find_program(command: &[OsString], mut position: usize) -> Option<usize> {
    // Either of these starts several programs.
    if command.iter().any(|word| word == ":" || word == "--multi-prog") {
        return None;
    }
    loop {
        let word = command.get(position)?.to_string_lossy();
        if !word.starts_with('-') {
            return if is_program(&command[position]) { Some(position) } else { None };
        }
        let has_its_value = word.contains('=') || word.ends_with(|last: char| last.is_ascii_digit());
        let next = command.get(position + 1)?;
        if has_its_value || SWITCHES.contains(&&*word) || next.as_encoded_bytes().starts_with(b"-") {
            position += 1;
        } else if takes_two_values(&word, next) {
            position += 3;
        } else if is_program(next) {
            return None;
        } else {
            position += 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_is_found_only_where_it_is_certain() {
        for (command, expected) in [
            ("srun sh x", Ok(1)),
            ("srun -n 4 -N2 --gpus-per-task=1 --exclusive sh -c true", Ok(6)),
            ("/usr/bin/mpirun.mpich -np 4 -genv A sh --bind-to core /bin/sh", Ok(8)),
            ("timeout 600 env A=1 mpirun -n 2 sh", Ok(7)),
            ("mpiexec -genv A=4 sh /bin/sh", Ok(3)),
            ("mpirun --gmca NAME false --pmixmca A true sh", Ok(7)),
            ("flux run -n 2 sh", Ok(4)),
            ("env MPIEXEC=/usr/bin/mpiexec time -p srun sh", Ok(5)),
            ("bash -lc A=1\tmpirun\tsh", Err(WhyOutside::InsideAnother)),
            ("srun -p test sh", Err(WhyOutside::WhichWord)),
            ("mpirun -n 1 sh : -n 2 sh", Err(WhyOutside::WhichWord)),
            ("srun -n 4 ./absent sh", Err(WhyOutside::WhichWord)),
            ("apptainer exec image mpirun sh", Err(WhyOutside::InsideAnother)),
            ("timeout 9 sh srun sh", Err(WhyOutside::InsideAnother)),
            ("sh -c cd\tjob;mpirun\tsh", Err(WhyOutside::InsideAnother)),
            ("aprun -n 2 sh", Err(WhyOutside::UnknownRanks)),
        ] {
            let words: Vec<OsString> = command.split(' ').map(Into::into).collect();
            assert_eq!(LauncherCall::find(&words).unwrap().program, expected, "{command}");
        }
    }

    #[test]
    fn a_word_that_only_looks_like_a_launcher_is_none() {
        for command in [
            "flux srun.log",
            "env MPIEXEC=/usr/bin/mpiexec true",
            "echo --launcher srun",
            "echo --launcher=/usr/bin/srun",
            "echo --launcher srun\t-n\t2",
            "echo -c deepspeed",
            "sh -c echo\tmpirun.log",
            "sh -c train\t--config\tdeepspeed",
            "./mpirun.sh sh",
        ] {
            let words: Vec<OsString> = command.split(' ').map(Into::into).collect();
            assert!(LauncherCall::find(&words).is_none(), "{command}");
        }
    }
}
