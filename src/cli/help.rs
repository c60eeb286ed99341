//! Fits each command's help to the command. Options that all commands share are still accepted where they are not shown.

use clap::{Arg, Command};

/// These commands work on files alone, and so ask neither a GPU nor a daemon.
const ON_FILES: [&str; 3] = ["report", "diff", "validate-sets"];
const FOR_GPUS: [&str; 6] = ["mock", "mock-load", "server", "socket", "timeout", "sdk-timeout"];
/// These use none of the shared options.
const SELF_CONTAINED: [&str; 2] = ["capture", "completions"];
/// These only ask a daemon, which has facts of its own.
const ON_DAEMON: [&str; 3] = ["job", "reload", "status"];
const FOR_DAEMON: [&str; 3] = ["server", "socket", "timeout"];
/// These need GPUs, for which an architecture cannot stand in.
const ON_GPUS: [&str; 8] = ["watch", "top", "stat", "overhead", "hold", "doctor", "snapshot", "serve"];
/// Only `--help` shows these options, and `-h` does not.
const RARE: [&str; 15] = [
    "config-dir",
    "effort",
    "extra-counters",
    "fact",
    "limit",
    "metric-file",
    "mock-load",
    "per",
    "pmc",
    "policy",
    "rocm-path",
    "rocm-version",
    "together",
    "translate",
    "with-arguments",
];
const RARE_FOR_RUN: [&str; 9] = ["by", "device", "dry-run", "input", "max-passes", "mock", "repack", "server", "top"];

/// Whether a shared option has any use in `command`.
fn applies(command: &str, option: &str) -> bool {
    if option.starts_with("tls-") {
        // The GPUs that these work on are this host's.
        return applies(command, "server") && !["run", "hold", "stat", "overhead"].contains(&command);
    }
    match command {
        _ if SELF_CONTAINED.contains(&command) => false,
        _ if ON_FILES.contains(&command) => !FOR_GPUS.contains(&option),
        _ if ON_DAEMON.contains(&command) => FOR_DAEMON.contains(&option),
        "serve" | "snapshot" | "doctor" => !["arch", "server", "timeout"].contains(&option),
        _ => option != "arch" || !ON_GPUS.contains(&command),
    }
}

pub fn fitted(program: Command) -> Command {
    let shared: Vec<Arg> = program.get_arguments().filter(|arg| arg.is_global_set()).cloned().collect();
    let program = program.mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        let own_copy = |arg: &Arg| arg.clone().hide(!applies(&name, arg.get_long().unwrap_or_default()));
        command.args(shared.iter().map(own_copy)).mut_args(|arg| {
            let option = arg.get_long().unwrap_or_default();
            let is_rare = RARE.contains(&option) || (name == "run" && RARE_FOR_RUN.contains(&option));
            if is_rare { arg.hide_short_help(true) } else { arg }
        })
    });
    // Each command's own help has those that apply to it.
    program.mut_args(|arg| if arg.is_global_set() { arg.hide_short_help(true) } else { arg })
}
