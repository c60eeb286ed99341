#!/usr/bin/env python3
"""The .deb under a real systemd, in a container of minimal Debian. It samples the test double. Needs root."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from debian_root import prepare, write
from support import CheckError, expect, main, run, started, unshare, wait_for

CONFIG = "/etc/rocpmc/rocpmc.toml"
CAP_PERFMON = 1 << 38


@dataclass
class Container:
    root: Path
    init: int

    def words(self, script: str) -> list[str]:
        enter = ["nsenter", f"--target={self.init}", "--all", "env", "--ignore-environment", "PATH=/usr/sbin:/usr/bin"]
        return [*enter, "sh", "-ec", script]

    def run(self, script: str) -> str:
        return run(*self.words(script))

    def refusal(self, script: str) -> str:
        """What a script that must fail says."""
        done = subprocess.run(self.words(script), capture_output=True, text=True, check=False, timeout=120)
        if done.returncode == 0:
            raise CheckError(f"`{script}` should have failed:\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    def ask(self, arguments: str) -> Any:
        return json.loads(self.run(f"rocpmc {arguments} --format=json"))

    def state(self, unit: str, name: str = "ActiveState") -> str:
        return self.run(f"systemctl show --value --property={name} {unit}").strip()

    def await_journal(self, unit: str, words: str) -> None:
        wait_for(f"`{words}` in the journal", lambda: words in self.run(f"journalctl --unit={unit}"))
        print(f"ok  the journal of {unit} says: {words}")


@contextmanager
def own_cgroups() -> Iterator[list[Path]]:
    """Children of our control groups, in the hierarchies that systemd takes over."""
    groups = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, ours = line.split(":", 2)
        unified = "unified" if Path("/sys/fs/cgroup/unified").exists() else ""
        mount = {"": unified, "name=systemd": "systemd"}.get(controllers)
        if mount is not None:
            groups.append(Path("/sys/fs/cgroup", mount, ours.lstrip("/"), f"rocpmc-check-{os.getpid()}"))
    with ExitStack() as undo:
        for group in groups:
            group.mkdir()
            undo.callback(run, "find", group, "-depth", "-type", "d", "-delete")
        yield groups


@contextmanager
def booted(root: Path, log: Path) -> Iterator[Container]:
    options = ("--boot", "--register=no", "--keep-unit", "--private-network", "--capability=CAP_PERFMON")
    with own_cgroups() as groups:

        def join_groups() -> None:
            for group in groups:
                (group / "cgroup.procs").write_text("0")

        command = ("systemd-nspawn", *options, "--link-journal=no", "--console=pipe", f"--directory={root}")
        with started(log, *command, preexec_fn=join_groups) as nspawn:
            init = wait_for("systemd", lambda: run("pgrep", f"--parent={nspawn.pid}", "--exact", "systemd"))
            container = Container(root, int(init))
            wait_for("the boot", lambda: container.state("multi-user.target") == "active")
            yield container


def check_sampling(container: Container) -> None:
    container.run("dpkg --install /rocpmc.deb && systemctl enable --now rocpmc.socket")
    expect(container.state("rocpmc.service") == "inactive", "nothing runs until a client calls")
    sample = container.ask("watch SQ_WAVES --device=0 --count=1 --interval=200ms")
    expect(sample["values"][0].get("value", 0) > 0 and not sample["mock"], "the unit samples through the SDK", sample)
    status = container.run(f"cat /proc/{container.state('rocpmc.service', 'MainPID')}/status")
    uid = container.run("id -u rocpmc").strip()
    expect(f"Uid:\t{uid}\t" in status and f"CapEff:\t{CAP_PERFMON:016x}" in status, "as rocpmc, with CAP_PERFMON alone")
    container.run("rocpmc job start 7 --owner 1000 --gpu /dev/dri/renderD129 --label user=ada")
    container.run("rocpmc hold --device 0 -- true")
    container.await_journal("rocpmc", 'job started job=7 uid=1000 user="ada"')
    container.await_journal("rocpmc", "hold taken uid=0 pid=")
    told = container.refusal("unshare --pid --fork rocpmc job stop 7")
    expect("PID namespace" in told, "root in a container is no administrator", told)


def check_reload(container: Container) -> None:
    expect(not (container.root / "bin/kill").exists(), "this Debian has no /bin/kill")
    write(container.root, CONFIG, "sdk_timeout = '5s'")
    container.refusal("systemctl reload rocpmc")
    problems = container.ask("status")["problems"]
    expect("takes a restart" in "".join(problems), "a refused reload fails, and is a problem", problems)
    write(container.root, CONFIG, "[monitor]")
    container.run("systemctl reload rocpmc")
    wait_for("the monitor", lambda: container.ask("status")["gpus"])
    # A container does not see the host's profilers, which stays a problem.
    problems = [problem for problem in container.ask("status")["problems"] if "PID namespace" not in problem]
    expect(not problems, "a good reload applies, and ends the problem", problems)


def check_bad_configuration(container: Container) -> None:
    write(container.root, CONFIG, "nonsense = 1")
    container.refusal("systemctl restart rocpmc")
    for _ in range(12):
        container.refusal("rocpmc status")
    container.await_journal("rocpmc", "unknown field `nonsense`")
    wait_for("systemd to rest", lambda: container.state("rocpmc.service") == "failed")
    expect(container.state("rocpmc.socket") == "active", "calls to a badly configured daemon leave its socket up")
    write(container.root, CONFIG, "")
    container.run("systemctl restart rocpmc")
    expect(container.ask("status")["jobs"][0]["id"] == "7", "it restarts once that is fixed, with its job")


def check_hidden_rocm(container: Container) -> None:
    container.run("cp -a /opt/rocm /home/rocm")
    write(container.root, CONFIG, "rocm_path = '/home/rocm'")
    told = container.refusal("rocpmc serve --check-config")
    expect("cannot see /home/rocm" in told, "--check-config refuses a ROCm that the sandbox hides", told)
    drop_in = "[Service]\nProtectHome=tmpfs\nBindReadOnlyPaths=/home/rocm\nBindPaths=/home/rocm/run"
    write(container.root, "/etc/systemd/system/rocpmc.service.d/home.conf", drop_in)
    container.run("systemctl daemon-reload && rocpmc serve --check-config && systemctl restart rocpmc")
    expect(container.ask("status")["sdk_version"], "with the drop-in that it advises, the daemon loads that SDK")


def check_follower_and_upgrade(container: Container) -> None:
    container.run("systemctl start rocpmc-kubelet")
    container.await_journal("rocpmc-kubelet", "cannot list the kubelet's pods")
    # The same sandbox and credentials, for a call that needs an administrator.
    unit = (container.root / "usr/lib/systemd/system/rocpmc-kubelet.service").read_text()
    trial = unit.replace("job follow-kubelet", "job stop 7").replace("Type=exec", "Type=oneshot")
    write(container.root, "/etc/systemd/system/trial.service", trial)
    container.run("systemctl daemon-reload && systemctl start trial")
    expect(not container.ask("status")["jobs"], "the follower's unit may stop jobs")
    units = ("rocpmc.service", "rocpmc-kubelet.service")
    before = [container.state(unit, "MainPID") for unit in units]
    # debootstrap may leave a policy that forbids packages to touch services.
    container.run("rm -f /usr/sbin/policy-rc.d && dpkg --install /rocpmc.deb")
    after = [container.state(unit, "MainPID") for unit in units]
    expect(not {"0", *before} & set(after), "an upgrade restarts both", after)
    container.run("dpkg --remove rocpmc")
    expect({container.state(unit) for unit in (*units, "rocpmc.socket")} == {"inactive"}, "a removal stops all")


def check(binary: Path, folder: Path) -> None:
    root = prepare(binary, folder)
    # systemd-nspawn keeps its own files there.
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    with booted(root, folder / "nspawn.log") as container:
        check_sampling(container)
        check_reload(container)
        check_bad_configuration(container)
        check_hidden_rocm(container)
        check_follower_and_upgrade(container)


if __name__ == "__main__":
    unshare("mount")
    main(check)
