"""A Slurm cluster of one node on loopback, with its own munge. It needs root, and the host name `localhost`."""

import os
import pwd
import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import ROOT, Word, free_ports, run, started, wait_for

HOOKS = ROOT / "deploy/slurm"
USER = pwd.getpwnam("nobody")


@dataclass
class Cluster:
    folder: Path

    def run(self, *command: Word) -> str:
        environment = {"PATH": "/usr/bin:/bin", "SLURM_CONF": str(self.folder / "slurm.conf")}
        return run(*command, env=environment, cwd=self.folder, user=USER.pw_uid, group=USER.pw_gid).strip()

    def node_state(self) -> str:
        return self.run("sinfo", "--noheader", "--format=%T")

    def submit(self, count: int, comment: str = "none", kind: str = "gpu") -> str:
        """Starts a job that runs until it is cancelled, and returns once its prolog is over."""
        output = self.folder / "output"
        options = [f"--comment={comment}", f"--output={output}/%j", *([f"--gres={kind}:{count}"] if count else [])]
        job = self.run("sbatch", "--parsable", *options, "--wrap=echo running; exec sleep 300")
        wait_for(f"job {job} to run", (output / job).read_text)
        return job

    def cancel_all(self) -> None:
        """Returns once the epilogs are over."""
        self.run("scancel", "--full", "--signal=KILL", f"--user={USER.pw_name}")
        wait_for("the queue to empty", lambda: not self.run("squeue", "--noheader"))

    def set_hooks(self, settings: dict[str, str], package: Path = HOOKS) -> None:
        """Writes the manual's script, with a site's variables, for a node that has our scripts in `package`."""
        script = re.search(r"```sh\n#!/bin/sh\n(.*?)```", (ROOT / "docs/operating.md").read_text(), re.DOTALL)
        assert script
        lines = script[1].replace("/usr/share/rocpmc/slurm", shlex.quote(str(package)))
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
        (self.folder / "hook").write_text(f"#!/bin/sh\n{exports}{lines}")
        (self.folder / "hook").chmod(0o755)


def configuration(folder: Path, gres: str, first_job: int) -> str:
    controller, node = free_ports(2)
    return f"""
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller}
SlurmdPort={node}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
FirstJobId={first_job}
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
Prolog={folder}/hook
Epilog={folder}/hook
GresTypes={",".join(kind.split(":")[0] for kind in gres.split(","))}
NodeName=node1 NodeAddr=127.0.0.1 CPUs=8 Gres={gres}
PartitionName=all Nodes=node1 Default=YES
"""


@contextmanager
def cluster(folder: Path, gres: str, first_job: int, files: dict[str, str], hooks: dict[str, str]) -> Iterator[Cluster]:
    """`files` go beside slurm.conf."""
    for name in ("state", "spool", "output"):
        (folder / name).mkdir(parents=True)
    os.chown(folder / "output", USER.pw_uid, USER.pw_gid)
    for name, content in {"slurm.conf": configuration(folder, gres, first_job), **files}.items():
        (folder / name).write_text(content)
    slurm = Cluster(folder)
    slurm.set_hooks(hooks)
    run("mungekey", "--create", f"--keyfile={folder}/munge.key")
    munge = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    environment = {**os.environ, "SLURM_CONF": str(folder / "slurm.conf")}
    with ExitStack() as stack:
        stack.enter_context(started(folder / "munged.log", "munged", "-F", f"--socket={folder}/munge.sock", *munge))
        wait_for("munged", (folder / "munge.sock").exists)
        stack.enter_context(started(folder / "slurmctld.log", "slurmctld", "-D", env=environment))
        wait_for("slurmctld", slurm.node_state)
        stack.enter_context(started(folder / "slurmd.log", "slurmd", "-D", "-N", "node1", env=environment))
        wait_for("the node", lambda: slurm.node_state() == "idle")
        stack.callback(slurm.cancel_all)
        yield slurm
