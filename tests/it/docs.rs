//! Runs the examples of README.md and docs/*.md, each page in a folder of its own and with no ROCm.
//!
//! In a `console` block, a line that starts with `$ ` is a shell command, and the lines after it are all that it
//! prints. `...` stands for any text within a line, and on a line of its own for any lines. A block whose opening
//! fence ends in `file=NAME` is saved under that name. Other blocks are only read.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use regex::Regex;

use crate::support::{ROCPMC, Ran, Sandbox};

/// The words after each opening fence, and the lines of its block.
fn blocks(page: &str) -> Vec<(&str, String)> {
    let (mut lines, mut blocks) = (page.lines(), Vec::new());
    while let Some(fence) = lines.find_map(|line| line.strip_prefix("```")) {
        blocks
            .push((fence, lines.by_ref().take_while(|line| *line != "```").map(|line| format!("{line}\n")).collect()));
    }
    blocks
}

fn matches(expected: &str, printed: &str) -> bool {
    let line = |line: &str| match line.trim() {
        "..." => "(?:.*\n)*".into(),
        _ => regex::escape(line.trim_end()).replace(r"\.\.\.", ".*") + " *\n",
    };
    Regex::new(&format!("^{}$", expected.lines().map(line).collect::<String>())).unwrap().is_match(printed)
}

fn shell(sandbox: &Sandbox, script: &str) -> Ran {
    let path = format!("{}:{}", Path::new(ROCPMC).parent().unwrap().display(), env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    for (name, value) in sandbox.command("").get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell.args(["-c", &format!("exec 2>&1\n{script}")]).env("PATH", path).current_dir(sandbox.root());
    Ran::of(shell.stdin(Stdio::null()))
}

/// For each command of the page, what is wrong with it.
fn run(page: &Path) -> Vec<Option<String>> {
    let (sandbox, content) = (Sandbox::new(), fs::read_to_string(page).unwrap());
    let mut outcomes = Vec::new();
    for (fence, block) in blocks(&content) {
        if let Some((_, name)) = fence.split_once(" file=") {
            sandbox.write(name, &block);
        }
        for example in format!("\n{block}").split("\n$ ").skip(1).filter(|_| fence == "console") {
            let (script, expected) = example.split_once('\n').unwrap_or((example, ""));
            let Ran { code, stdout, .. } = shell(&sandbox, script);
            // A failure must be on the page, and not hidden by `...`.
            let may_fail = expected.contains("error") || (code == Some(1) && !matches!(expected.trim(), "" | "..."));
            let is_right = matches(expected, &stdout) && (code == Some(0) || may_fail);
            outcomes.push(
                (!is_right).then(|| format!("{}: `{script}` exits {code:?} and prints:\n{stdout}", page.display())),
            );
        }
    }
    outcomes
}

#[test]
fn the_examples_print_what_the_pages_say() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = rocpmc_core::files::list(&root.join("docs")).unwrap().into_iter().chain([root.join("README.md")]);
    let pages = paths.filter(|path| path.exists() && path.extension().is_some_and(|suffix| suffix == "md"));
    let outcomes: Vec<Option<String>> = pages.flat_map(|page| run(&page)).collect();
    assert!(!outcomes.is_empty());
    let faults: Vec<String> = outcomes.into_iter().flatten().collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn only_dots_stand_for_other_text() {
    assert!(matches("a...d\n...\nz\n", "abcd\n1\n2\nz\n"));
    assert!(!matches("a\n", "a\nb\n") && !matches("a.c\n", "abc\n") && !matches("a...\n", "a\nb\n"));
}

#[test]
fn each_commands_short_help_fits_a_screen_and_has_only_what_applies() {
    const SCREEN_LINES: usize = 45;
    let sandbox = Sandbox::new();
    let overview = sandbox.run("-h").succeeds().stdout;
    let commands = overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<&str> = commands.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(names.contains(&"run") && overview.lines().count() <= SCREEN_LINES, "{overview}");
    for name in names.into_iter().filter(|name| !["", "help"].contains(name)) {
        let help = sandbox.run(&format!("{name} -h")).succeeds().stdout;
        assert!(help.lines().count() <= SCREEN_LINES, "{help}");
    }
    let long = |command: &str| sandbox.run(&format!("{command} --help")).succeeds().stdout;
    assert!(
        !long("run").contains("--tls-ca")
            && !long("report").contains("--server <")
            && long("job report").contains("--tls-ca")
    );
}
