#!/usr/bin/env python3
"""`cargo install --git` of the last commit gives a binary that works by itself."""

from pathlib import Path

from support import ROOT, expect, expect_main_job, main, mock_daemon, run


def check(binary: Path, folder: Path) -> None:
    # The binary's own target folder has the dependencies already.
    target = binary.parent.parent
    source = ("--git", ROOT.as_uri(), "--rev", run("git", "rev-parse", "HEAD", cwd=ROOT).strip())
    run(
        "cargo",
        "install",
        "--locked",
        "--debug",
        *source,
        "--root",
        folder,
        "--target-dir",
        target,
        "rocpmc",
        timeout=900,
    )
    installed = folder / "bin/rocpmc"
    expect_main_job(installed, folder)
    with mock_daemon(installed, folder / "daemon", "mi300x") as daemon:
        plan = daemon.ask("plan", "--set", "roofline")
        expect(plan["mock"] and plan["optimal"], "so does its daemon", plan)


if __name__ == "__main__":
    main(check)
