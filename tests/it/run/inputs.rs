//! What every pass of a replay must get unchanged: its files and its standard input.

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use super::{FAILS_SECOND, RUN, calls, sandbox};
use crate::support::{Ran, Running, Sandbox};

fn piped(sandbox: &Sandbox, input: &[u8], arguments: &str) -> Ran {
    sandbox.write("piped", input);
    let mut cat = Running::start(Command::new("cat").arg(sandbox.path("piped")).stdout(Stdio::piped()));
    Ran::of(sandbox.command(arguments).stdin(cat.0.stdout.take().unwrap()))
}

#[test]
fn a_run_is_resumed_only_by_name_and_with_its_files_unchanged() {
    let sandbox = sandbox();
    sandbox.write("job.sh", FAILS_SECOND);
    sandbox.run("run --mock mi300x -- sh job.sh").exits(1).tells("With --once").tells("`-d rocpmc-results` resumes");
    let again = sandbox.run("run --mock mi300x -- sh job.sh").succeeds().tells("report rocpmc-results-2 ");
    assert!(!again.stderr.contains("Resuming"));
    sandbox.write("job.sh", "true");
    sandbox.run("run --mock mi300x -d rocpmc-results -- sh job.sh").exits(2).tells("before job.sh changed");
}

#[test]
fn an_edit_in_the_first_pass_ends_the_run_however_the_script_is_started() {
    for command in ["sh job.sh", "sh -u job.sh", "env A=1 sh job.sh", "timeout 60 ./job.sh"] {
        let sandbox = sandbox();
        let script = sandbox.write("job.sh", "#!/bin/sh\ntest -e edited || { touch edited; echo >> job.sh; }\n");
        fs::set_permissions(script, Permissions::from_mode(0o755)).unwrap();
        sandbox.run(&format!("{RUN} -- {command}")).exits(3).tells("job.sh changed while the passes ran");
        assert!(!sandbox.path("out/pass_2").exists(), "{command}");
    }
}

#[test]
fn an_edit_in_a_later_pass_or_repeat_ends_the_run() {
    for options in [RUN, "run --mock mi300x -d out SQ_WAVES --repeat 2"] {
        let sandbox = sandbox();
        sandbox.write("settings", "size = 1");
        sandbox.write("job.sh", format!("{FAILS_SECOND} || echo size = 22 > $1"));
        sandbox.run(&format!("{options} -- sh job.sh settings")).exits(3).tells("settings changed");
    }
}

#[test]
fn a_file_that_every_pass_writes_or_the_first_creates_stops_neither_a_run_nor_its_resumption() {
    for (ending, statuses) in [("true", &[0][..]), (FAILS_SECOND, &[1, 0])] {
        let sandbox = sandbox();
        sandbox.write("log", "");
        sandbox.write("job.sh", format!("test -s $1 || echo tuned > $1; echo ran >> $2; {ending}"));
        for status in statuses {
            sandbox.run(&format!("{RUN} -- sh job.sh cache log")).exits(*status);
        }
        assert_eq!(calls(&sandbox).len(), 1 + statuses.len());
    }
}

#[test]
fn a_file_that_changes_in_the_first_resumed_pass_is_no_output() {
    let sandbox = sandbox();
    sandbox.write("settings", "size = 1");
    sandbox.write("job.sh", format!("test $(wc -l < calls.jsonl) != 3 || echo size = 22 > $1; {FAILS_SECOND}"));
    let command = format!("{RUN} -- sh job.sh settings");
    sandbox.run(&command).exits(1);
    sandbox.run(&command).exits(3).tells("settings changed");
}

#[test]
fn piped_input_reaches_every_pass_and_a_resumed_run_must_have_the_same() {
    let sandbox = sandbox();
    let (command, input) = (format!("{RUN} -- sh -c 'wc -c >> sizes; {FAILS_SECOND}'"), vec![b'x'; 300_000]);
    piped(&sandbox, &input, &command).exits(1);
    for other in [&input[1..], &[&input[..], b"x"].concat(), &vec![b'y'; 300_000]] {
        piped(&sandbox, other, &command).exits(2).tells("before its input changed");
    }
    piped(&sandbox, &input, &command).succeeds();
    assert_eq!(sandbox.read("sizes"), "300000\n".repeat(3));
    assert!(!sandbox.path("out/input/stdin").exists());
}

#[test]
fn input_that_the_program_does_not_read_stays_in_its_pipe_or_socket() {
    let pipe = io::pipe().map(|(reader, writer)| [OwnedFd::from(reader), writer.into()]).unwrap();
    let socket = UnixStream::pair().map(|(reader, writer)| [OwnedFd::from(reader), writer.into()]).unwrap();
    for ends in [pipe, socket] {
        let (sandbox, [mut reader, mut writer]) = (sandbox(), ends.map(fs::File::from));
        writer.write_all(b"one\ntwo\nthree\n").unwrap();
        drop(writer);
        for program in ["true", "sh -c 'read line; echo $line >> lines'"] {
            let mut command = sandbox.command(&format!("run --mock mi300x -- {program}"));
            Ran::of(command.stdin(reader.try_clone().unwrap())).succeeds();
        }
        let mut rest = String::new();
        reader.read_to_string(&mut rest).unwrap();
        assert_eq!((sandbox.read("lines"), rest), ("one\none\n".into(), "two\nthree\n".into()));
    }
}

#[test]
fn a_pipe_that_never_ends_holds_nothing_up() {
    let sandbox = sandbox();
    let mut command = sandbox.command(&format!("{RUN} -- true"));
    let mut running = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()));
    assert!(running.wait().success());
}

#[test]
fn a_repeat_in_turns_during_which_a_file_was_edited_is_not_kept() {
    let sandbox = crate::once::mi300x();
    let app = rocpmc_double::APP;
    sandbox.write("settings", "size = 1");
    sandbox.write("job.sh", format!("{app} k rounds=2; test ! -e out/run_2 || echo size = 22 > $1"));
    sandbox.run("run --once -d out SQ_WAVES --repeat 2 -- sh job.sh settings").exits(3).tells("settings changed");
    assert!(sandbox.path("out/run_1/once").exists() && !sandbox.path("out/run_2/once").exists());
}
