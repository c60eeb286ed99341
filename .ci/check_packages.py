#!/usr/bin/env python3
"""Installs, uses, upgrades and purges the .deb, and inspects the .rpm. Needs root, and a machine without rocpmc."""

import json
import os
import pwd
from contextlib import ExitStack
from pathlib import Path

from support import ROOT, CheckError, expect, expect_main_job, main, run, started, unshare, wait_for

BINARY = Path("/usr/bin/rocpmc")
CONFIG = Path("/etc/rocpmc/rocpmc.toml")
STATE = Path("/var/lib/rocpmc")
FILES = {
    str(BINARY),
    str(CONFIG),
    "/usr/lib/systemd/system/rocpmc.service",
    "/usr/lib/systemd/system/rocpmc.socket",
    "/usr/lib/systemd/system/rocpmc-kubelet.service",
    "/usr/lib/sysusers.d/rocpmc.conf",
    "/usr/lib/udev/rules.d/70-rocpmc.rules",
    "/usr/share/bash-completion/completions/rocpmc",
    "/usr/share/doc/rocpmc/README.md",
    "/usr/share/doc/rocpmc/operating.md",
    "/usr/share/fish/vendor_completions.d/rocpmc.fish",
    "/usr/share/man/man1/rocpmc.1.gz",
    "/usr/share/man/man1/rocpmc-job-start.1.gz",
    "/usr/share/rocpmc/check-host",
    "/usr/share/rocpmc/examples/bursts.toml",
    "/usr/share/rocpmc/examples/watch.py",
    "/usr/share/rocpmc/grafana/rocpmc.json",
    "/usr/share/rocpmc/helm/rocpmc/Chart.yaml",
    "/usr/share/rocpmc/helm/rocpmc/rules/alerts.yml",
    "/usr/share/rocpmc/prometheus/alerts.yml",
    "/usr/share/rocpmc/proto/rocpmc/v1/counters.proto",
    "/usr/share/rocpmc/slurm/prolog",
}
ON_INSTALL = ["daemon-reload"]
ON_UPGRADE = ["daemon-reload", "try-restart rocpmc.service rocpmc-kubelet.service"]
UNITS = "rocpmc-kubelet.service rocpmc.socket rocpmc.service"
ON_REMOVAL = [f"stop {UNITS}", f"disable {UNITS}", "daemon-reload"]


class Manager:
    """Stands in for a running systemd, and notes what the packages ask of it."""

    def __init__(self, folder: Path) -> None:
        self.notes = folder / "asked"
        Path("/run/systemd/system").mkdir(parents=True)
        for name in ("systemctl", "deb-systemd-invoke"):
            (folder / name).write_text('#!/bin/sh\necho "$*" >>"${0%/*}/asked"\n')
            (folder / name).chmod(0o755)
        self.environment = {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}

    def expect(self, requests: list[str], event: str, *commands: list[str | Path]) -> None:
        self.notes.write_text("")
        for command in commands:
            run(*command, env=self.environment)
        asked = self.notes.read_text().splitlines()
        expect(asked == requests, f"{event} asks systemd for just {requests}", asked)


def expect_files(listing: str, package: str, zsh: str, licences: str) -> None:
    own = {
        f"/usr/share/zsh/{zsh}/_rocpmc",
        *(f"/usr/share/{licences}/rocpmc/LICENSE-{kind}" for kind in ("MIT", "APACHE")),
    }
    missing = (FILES | own) - set(listing.splitlines())
    expect(not missing, f"the {package} has all its files", missing)


def use_installed(folder: Path) -> None:
    expect_main_job(BINARY, folder)
    expect("--max-passes" in run("man", "rocpmc-plan", env={**os.environ, "LC_ALL": "C"}), "man shows plan's options")
    script = ". /usr/share/bash-completion/completions/rocpmc; COMP_WORDS=(rocpmc pl) COMP_CWORD=1; "
    completed = run("bash", "-c", script + '_rocpmc rocpmc pl rocpmc; echo "${COMPREPLY[@]}"')
    expect(completed == "plan\n", "bash completes a command", completed)

    user = pwd.getpwnam("rocpmc")
    for path in (STATE, Path("/run/rocpmc")):
        path.mkdir(exist_ok=True)
        os.chown(path, user.pw_uid, user.pw_gid)
    CONFIG.write_text(CONFIG.read_text().replace("\n#mock = ", "\nmock = "))
    as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": [], "env": {"STATE_DIRECTORY": str(STATE)}}
    with started(folder / "daemon.log", BINARY, "serve", cwd="/", **as_user):
        wait_for("the daemon", lambda: run(BINARY, "status", env={}))
        plan = json.loads(run(BINARY, "plan", "--set", "roofline", "--format=json", cwd=folder, env={}, user="nobody"))
        expect(plan["mock"] and plan["optimal"], "any user gets a plan from a daemon run as the package's user", plan)
        run(BINARY, "job", "start", "1", "--owner", "0", "--gpu", "/dev/dri/renderD128", env={})
        run(BINARY, "job", "stop", "1", env={})


def check_deb(package: Path, manager: Manager, folder: Path) -> None:
    manager.expect(ON_INSTALL, "installing the .deb", ["dpkg", "--install", package])
    expect_files(run("dpkg", "--listfiles", "rocpmc"), ".deb", "vendor-completions", "doc")
    expect(not [*Path("/etc/systemd/system").glob("*/rocpmc.*")], "no unit is enabled")
    use_installed(folder)
    last_capability = folder / "host/proc/sys/kernel/cap_last_cap"
    last_capability.parent.mkdir(parents=True)
    for number, is_too_old in ((37, True), (38, False)):
        last_capability.write_text(f"{number}\n")
        told = run("dpkg", "--install", package, env={**manager.environment, "ROCPMC_HOST_ROOT": str(folder / "host")})
        expect(("no CAP_PERFMON" in told) == is_too_old, f"it judges a kernel whose last capability is {number}", told)
    edited = CONFIG.read_text()
    manager.expect(ON_UPGRADE, "upgrading it", ["dpkg", "--install", package])
    manager.expect(ON_REMOVAL, "removing it", ["dpkg", "--remove", "rocpmc"])
    expect(CONFIG.read_text() == edited and not BINARY.exists(), "an edited configuration outlasts both")
    run("dpkg", "--purge", "rocpmc")
    expect([*STATE.glob("*-1.json.gz")] and not CONFIG.exists(), "a purge keeps the job reports")


def check_rpm(package: Path, manager: Manager, folder: Path) -> None:
    def query(*what: str) -> str:
        return run("rpm", "--dbpath", folder / "rpmdb", "--query", "--package", *what, package)

    def scriptlet(tag: str, versions_left: int) -> list[str | Path]:
        return ["sh", "-c", query(f"--queryformat=%{{{tag}}}"), tag, str(versions_left)]

    expect_files(query("--list"), ".rpm", "site-functions", "licenses")
    details = query(
        "--queryformat=[%{FILENAMES} %{FILEMODES:perms} %{FILEUSERNAME} %{FILEFLAGS:fflags}\n]"
    ).splitlines()
    wanted = {
        f"{CONFIG} -rw-r--r-- root cn",
        f"{BINARY} -rwxr-xr-x root ",
        "/usr/share/rocpmc/slurm/prolog -rwxr-xr-x root ",
    }
    expect(wanted <= set(details), "its modes are right, and upgrades keep its configuration", details)
    expect("libc.so.6" in query("--requires"), "it requires the C library")
    manager.expect(ON_INSTALL, "installing the .rpm", scriptlet("POSTIN", 1))
    manager.expect(ON_UPGRADE, "upgrading it", scriptlet("POSTIN", 2), scriptlet("PREUN", 1), scriptlet("POSTUN", 1))
    manager.expect(ON_REMOVAL, "removing it", scriptlet("PREUN", 0), scriptlet("POSTUN", 0))


def check(binary: Path, folder: Path) -> None:
    if BINARY.exists() or CONFIG.exists():
        raise CheckError("rocpmc is installed here, and this check would purge it")
    deb, rpm = map(Path, run(ROOT / "packaging/build", "--binary", binary, "--out", folder, timeout=300).splitlines())
    with ExitStack() as undo:
        if all(user.pw_name != "rocpmc" for user in pwd.getpwall()):
            undo.callback(run, "sh", "-c", "! id rocpmc || userdel rocpmc")
        if not STATE.exists():
            STATE.mkdir()
            undo.callback(STATE.rmdir)
        for path in ("/run", STATE):
            run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", path)
            undo.callback(run, "umount", path)
        manager = Manager(folder)
        undo.callback(run, "dpkg", "--purge", "rocpmc", env=manager.environment)
        check_deb(deb, manager, folder)
        # The .rpm is not installed, but its scriptlet needs this file.
        run("install", "-D", ROOT / "systemd/rocpmc.sysusers", "/run/sysusers.d/rocpmc.conf")
        check_rpm(rpm, manager, folder)


if __name__ == "__main__":
    # Our mounts over /run and the state directory must stay our own.
    unshare("mount")
    main(check)
