#!/usr/bin/env python3
"""Under a real Slurm the prolog and epilog credit the right GPUs, and never hold up or drain the node. Needs root."""

import os
import shutil
import signal
import socket
import stat
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slurm_cluster import HOOKS, USER, Cluster, cluster
from support import Daemon, expect, main, mock_daemon, run, unshare, wait_for


@dataclass
class Node:
    daemon: Daemon
    folder: Path

    def settings(self, **changes: str) -> dict[str, str]:
        return {
            "ROCPMC_BIN": str(self.daemon.binary),
            "ROCPMC_SOCKET": str(self.daemon.socket),
            "ROCPMC_SLURM_STATE": str(self.folder / "markers"),
            "ROCPMC_SLURM_LOG": str(self.folder / "hooks.log"),
            "ROCPMC_HOST_ROOT": str(self.folder),
            **changes,
        }

    def report(self, job: str) -> Any:
        return wait_for(f"job {job} to be recorded", lambda: self.daemon.ask("job", "report", job))["job"]

    def gpus(self, job: str) -> list[int]:
        """Mock GPU i has renderD(128 + i)."""
        return [gpu["agent"] for gpu in self.report(job)["gpus"]]

    def await_log(self, job: str, words: str) -> None:
        def lines() -> list[str]:
            return (self.folder / "hooks.log").read_text().splitlines()

        wait_for(f"`{words}` in the log", lambda: any(f"job {job}: " in line and words in line for line in lines()))
        print(f"ok  the log says of job {job}: {words}")

    def await_all_closed(self) -> None:
        markers = self.folder / "markers"
        wait_for("every job to close", lambda: not self.daemon.ask("status")["jobs"] and not [*markers.glob("[0-9]*")])
        run("flock", "--wait=30", markers / "retry.lock", "true")

    def call_hook(self, name: str, slurm: Cluster, job: str, **changes: str) -> None:
        """Without slurmd, so that the time is the script's alone."""
        of_job = {"SLURM_JOB_ID": job, "SLURM_JOB_UID": "1000", "SLURM_JOB_GPUS": "0", "SLURMD_NODENAME": "node1"}
        began = time.monotonic()
        run(HOOKS / name, env={**of_job, "SLURM_CONF": str(slurm.folder / "slurm.conf"), **self.settings(**changes)})
        seconds = time.monotonic() - began
        expect(seconds < 2, f"the {name} of job {job} exits 0 after {seconds:.2f} s")


def check_listed_files(node: Node, slurm: Cluster) -> None:
    planted = node.folder / "planted"
    hostile = f"xrocpmc=hold --hold $(touch {planted}) `touch {planted}` \"; touch {planted} ' *\nrocpmc=holder"
    jobs = [slurm.submit(1, "a note, rocpmc=sample"), slurm.submit(2, "rocpmc=hold"), slurm.submit(2, hostile)]
    gpus = [node.gpus(job) for job in jobs]
    expect(gpus == [[2], [0, 3], [1, 4]], "indices follow gres.conf's ranges, links and card files", gpus)
    found = [(node.report(job)["mode"], node.report(job)["owner"]) for job in jobs]
    modes = [(f"JOB_MODE_{mode}", USER.pw_uid) for mode in ("SAMPLED", "HELD", "RECORDED")]
    expect(found == modes and not planted.exists(), "a comment opts in or out, and does nothing else", found)
    labels = node.report(jobs[0])["labels"]
    expected = {"user": USER.pw_name, "partition": "all", "job_name": "wrap"}
    expect(labels == expected, "a job has its user's name, its partition and its own name", labels)
    slurm.submit(0)
    recorded = [job["id"] for job in node.daemon.ask("status")["jobs"]]
    expect(recorded == jobs, "a job without a GPU is not recorded", recorded)
    wait_for("samples", lambda: node.report(jobs[0])["gpus"][0]["sampled_seconds"])
    slurm.cancel_all()
    node.await_all_closed()
    expect(not any(node.report(job)["end_missed"] for job in jobs), "the epilog stops each job")


def await_summary(file: Path) -> str:
    wait_for(f"a summary in {file.name}", lambda: "The whole report" in file.read_text())
    return file.read_text()


def check_reports_from_files(node: Node, slurm: Cluster) -> None:
    shared, tools, output = node.folder / "shared", node.folder / "tools", slurm.folder / "output"
    shared.mkdir()
    shared.chmod(0o1777)
    tools.mkdir()
    # The build folder may be closed to the job's owner.
    binary = shutil.copy(node.daemon.binary, tools / "rocpmc")
    (tools / "mail").write_text(f'#!/bin/sh\n{{ id -u; echo "$@"; cat; }} >{output}/mail\n')
    (tools / "mail").chmod(0o755)
    settings = node.settings(ROCPMC_BIN=str(binary), ROCPMC_SLURM_EXPORT=str(shared), ROCPMC_SLURM_PATH=str(tools))

    def sbatch(*options: str) -> str:
        common = ["--parsable", "--gres=gpu:1", "--comment=rocpmc=sample", f"--output={output}/%A_%a"]
        return slurm.run("sbatch", *common, *options, "--wrap=echo mine; sleep 4")

    slurm.set_hooks({**settings, "ROCPMC_SLURM_SUMMARY": "output"})
    array = sbatch("--array=3-4", "--account=physics", "--job-name=my $(train) é")
    for task in (f"{array}_3", f"{array}_4"):
        text = await_summary(output / task)
        expect(
            text.startswith("mine\n") and f"array_id={task}" in text, f"the output of {task} ends in its summary", text
        )
        labels = node.report(task)["labels"]
        expect((labels["account"], labels["job_name"]) == ("physics", "my $(train) é"), "it has its labels", labels)
        summary = slurm.run(binary, "--socket=none", "job", "report", "--from", shared / task)
        expect("MFMA BF16" in summary and "of the peak" in summary, "its owner reads it with no daemon", summary)
        found = [
            (path.stat().st_uid, path.stat().st_mode & 0o777) for path in (shared / task, shared / task / "node1.job")
        ]
        expect(found == [(USER.pw_uid, 0o700), (USER.pw_uid, 0o600)], "and nobody else may", found)

    slurm.set_hooks({**settings, "ROCPMC_SLURM_SUMMARY": "mail"})
    job = sbatch("--job-name=not UTF-8: \udcff")
    head = await_summary(output / "mail").splitlines()[:2]
    expected = [str(USER.pw_uid), f"-s What job {job} achieved {USER.pw_name}"]
    expect(head == expected, "a job of any name is recorded, and its summary is mailed as its owner", head)
    slurm.cancel_all()
    slurm.set_hooks(node.settings())


def check_hang(node: Node, slurm: Cluster) -> None:
    job = slurm.submit(1)
    node.report(job)
    node.daemon.process.send_signal(signal.SIGSTOP)
    node.call_hook("prolog", slurm, "901")
    node.call_hook("epilog", slurm, "901")
    node.await_log(slurm.submit(1), "no answer in time")
    slurm.cancel_all()
    expect(slurm.node_state() == "idle", "a daemon that hangs does not drain the node")
    node.daemon.process.send_signal(signal.SIGCONT)
    node.await_all_closed()
    expect(not node.report(job)["running"], "jobs that ended meanwhile are closed once it answers")


def check_missing(node: Node, slurm: Cluster) -> None:
    missing = str(node.folder / "missing")
    job = slurm.submit(1)
    node.report(job)
    slurm.set_hooks(node.settings(ROCPMC_BIN=missing))
    node.await_log(slurm.submit(1), "is not installed")
    slurm.cancel_all()
    node.await_log(job, "not closed yet")
    expect(slurm.node_state() == "idle", "a missing binary does not drain the node")
    slurm.set_hooks({}, package=Path(missing))
    slurm.submit(1)
    slurm.cancel_all()
    expect(slurm.node_state() == "idle", "with the manual's hook, a node without the package runs jobs")
    slurm.set_hooks(node.settings())
    node.call_hook("prolog", slurm, "902")
    node.report("902")
    expect(not node.report(job)["running"], "the next prolog closes a job whose epilog failed")
    node.call_hook("epilog", slurm, "902")
    node.call_hook("prolog", slurm, "903", ROCPMC_SOCKET=missing)
    node.await_log("903", "no daemon listens")
    node.call_hook("prolog", slurm, "904", SLURM_JOB_GPUS="0,$(id)")
    node.await_log("904", "cannot read Slurm's GPU indices")
    node.call_hook("epilog", slurm, "904")

    # An idle node has no next prolog.
    link = node.folder / "link.sock"
    node.call_hook("prolog", slurm, "905", SLURM_JOB_END_TIME=str(int(time.time()) + 60))
    node.report("905")
    run("flock", "--wait=30", node.folder / "markers/retry.lock", "true")
    node.call_hook("epilog", slurm, "905", ROCPMC_SOCKET=str(link))
    node.await_log("905", "not closed yet")
    link.symlink_to(node.daemon.socket)
    node.await_all_closed()
    print("ok  an epilog keeps trying until the daemon is back")


def check_ambiguous_lists(node: Node, slurm: Cluster) -> None:
    dri = node.folder / "dri"
    (dri / "plain").touch()
    faults = {
        "is not a device": f"File={dri}/plain",
        "cannot tell the render node": f"File={dri}/other0",
        "lists one GPU twice": f"MultipleFiles={dri}/card8,{dri}/renderD132",
    }
    (slurm.folder / "fake_gpus.conf").unlink()
    for number, (words, files) in enumerate(faults.items(), 910):
        (slurm.folder / "gres.conf").write_text(f"Name=gpu {files}\nName=gpu File={dri}/renderD[128-129]\n")
        node.call_hook("prolog", slurm, str(number))
        node.await_log(str(number), words)
        expect(not node.daemon.ask("status")["jobs"], "so it does not guess")
        node.call_hook("epilog", slurm, str(number))


def check(binary: Path, folder: Path) -> None:
    dri = folder / "dri"
    dri.mkdir()
    for name in [*(f"renderD{minor}" for minor in range(128, 133)), "card7", "card8", "other0"]:
        # Slurm takes only devices, so each is a /dev/null.
        os.mknod(dri / name, stat.S_IFCHR | 0o600, os.makedev(1, 3))
    (dri / "by-path").symlink_to("renderD128")
    for card, render in (("card7", "renderD129"), ("card8", "renderD132")):
        (folder / "sys/class/drm" / card / "device/drm" / render).mkdir(parents=True)
    listed = f"""
NodeName=node2 Name=gpu File={dri}/renderD[128-132]
NodeName=node[1,3] Name=gpu File={dri}/renderD[130-131]
NodeName=node1 Name=gpu File={dri}/by-path
NodeName=node1 Name=gpu File={dri}/card7
NodeName=node1 Name=gpu MultipleFiles={dri}/card8,{dri}/renderD132
"""
    # Slurm's own stand-in for AutoDetect. The place of -1 among the links is the GPU's place on the bus.
    links = {128: "0,0,-1", 129: "-1,0,0", 130: "0,-1,0"}
    detected = "".join(f"mi300x|8|0-7|{place}|{dri}/renderD{minor}\n" for minor, place in links.items())

    with mock_daemon(binary, folder / "daemon", "mi300x:5") as daemon:
        node = Node(daemon, folder)
        with cluster(folder / "listed", "gpu:5", 1, {"gres.conf": listed}, node.settings()) as slurm:
            check_listed_files(node, slurm)
            check_reports_from_files(node, slurm)
            check_hang(node, slurm)
            check_missing(node, slurm)
        with cluster(
            folder / "detected", "gpu:3,shard:6", 100, {"gres.conf": "", "fake_gpus.conf": detected}, node.settings()
        ) as slurm:
            gpus = [node.gpus(slurm.submit(1)) for _ in links]
            expect(gpus == [[1], [2], [0]], "indices of detected GPUs follow the bus", gpus)
            slurm.cancel_all()
            gpus = [node.gpus(slurm.submit(2, kind="shard")) for _ in links]
            expect(gpus == [[1], [2], [0]], "so do those of their shards", gpus)
            slurm.cancel_all()
            node.await_all_closed()
            check_ambiguous_lists(node, slurm)
        node.await_all_closed()


if __name__ == "__main__":
    # Slurm listens either everywhere or on the address of the host's name.
    unshare("uts")
    socket.sethostname("localhost")
    main(check)
