#!/usr/bin/env python3
"""The wheel and a git URL both install with pip, and the package and its examples work with the test double."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from support import ROOT, expect, expect_main_job, main, run

# It marks a capture and a range around the double's program, which is loaded into this process as a runtime would be.
MARKED = """
import ctypes, rocpmc
def launch(*steps):
    words = [b"app", *steps]
    ctypes.CDLL("./app.so").main(len(words), (ctypes.c_char_p * len(words))(*words))
with rocpmc.region("step"):
    launch(b"before:1024:2", b"rounds=5")
    with rocpmc.capture(), rocpmc.region("hot"):
        launch(b"inside", b"rounds=3")
"""
READING = """
import json, os, pandas, pickle, rocpmc, subprocess
report = rocpmc.report("marked", "l2_hit_rate")
printed = subprocess.check_output([rocpmc.command_path(), "report", "marked", "l2_hit_rate", "--format=json"])
assert report.json == json.loads(printed)
before, inside = report.kernels
assert (before.name, before.captured.dispatches, inside.dispatches, inside.captured) == ("before", 0, 3, None)
assert [kernel.name for kernel in rocpmc.report("marked", region="^hot$").kernels] == ["inside"]
assert len(rocpmc.report("marked", region="^step$").kernels) == 2
# The region was opened before the SDK started.
assert all(kernel.metrics[0].values[0].value for kernel in rocpmc.report("early", "l2_hit_rate").kernels)
values = pandas.DataFrame(report.to_rows("kernels.metrics.values")).set_index(["kernels.name", "field"])
assert values["value"]["inside", "Value"] == 50, values
assert report._repr_html_().startswith("<iframe") and "&lt;html" in report._repr_html_()
assert pickle.loads(pickle.dumps(report)).kernels[1].metrics[0].json == inside.json["metrics"][0]
change = rocpmc.diff(["marked"], "marked", "l2_hit_rate", output="change.html")
assert [row["time.relative"] for row in change.to_rows("kernels")] == [0, 0] and os.path.exists("change.html")
planned = rocpmc.plan("FETCH_SIZE", "WRITE_SIZE", arch="gfx942").to_rows("passes.counters")
assert {row["passes.position"] for row in planned} == {0, 1}, planned
os.rename("marked", "moved")
assert report._repr_html_() is None
try:
    rocpmc.report("marked")
except rocpmc.Error as error:
    print(error.code, end=" ")
try:
    rocpmc.plan("NO_SUCH", arch="gfx942")
except rocpmc.Error as error:
    print(error.status, error.code, error)
"""


def install(folder: Path, *requirements: str | Path, **options: object) -> Path:
    """Returns the folder of programs of a new environment."""
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--no-compile", *requirements, cwd=folder, timeout=900, **options)
    return folder / "bin"


def check_package(programs: Path, folder: Path) -> None:
    python, command = programs / "python", programs / "rocpmc"
    # pip's ROCm lies there, and nothing else says where it is.
    rocm = next(programs.parent.glob("lib/python*/site-packages")) / "_rocm_sdk_core"
    run("cargo", "run", "--locked", "--example", "install", "--", rocm, "mi300x", cwd=ROOT, timeout=900)
    bare = {"ROCPMC_HOST_ROOT": str(rocm / "host"), "ROCPMC_LOCK_DIR": str(folder)}
    expect("MI300X" in run(command, "agents", env=bare), "the command finds pip's ROCm in its own environment")

    here = {"cwd": folder, "env": {**os.environ, **bare, "ROCM_PATH": str(rocm)}}
    source = (f"-I{ROOT}/sys/include", ROOT / "sys/double/shim/app.c", "-pthread", "-ldl")
    run("cc", "-shared", "-fPIC", *source, "-o", "app.so", cwd=folder)
    run("cc", *source, "-o", "app", cwd=folder)
    run(python, "-c", MARKED, **here)
    run(command, "run", "--once", "--paused", "-d", "marked", "l2_hit_rate", "--", python, "-c", MARKED, **here)
    run(command, "run", "--once", "--region=step", "-d", "early", "l2_hit_rate", "--", python, "-c", MARKED, **here)
    error = run(python, "-c", READING, **here)
    has_codes = error.startswith("CANNOT_READ 2 UNKNOWN_COUNTER error:")
    expect(has_codes, "marks, reports, tables, pages and errors work", error)

    # The slow program has one kernel that is quicker, which must not win it the comparison.
    quick, slow = (f"./app gemm:65536:{gemm} norm:1024:{norm} rounds=20" for gemm, norm in ((10, 2), (30, 1)))
    tuned = run(python, ROOT / "python/examples/tune.py", slow, quick, slow, **here)
    expect(tuned.endswith(f"fastest: {quick}\n"), "the tuning loop keeps the quicker kernel", tuned)
    run(command, "run", "--once", "--repeat=3", "-d", "baseline", "--", *shlex.split(quick), **here)
    test = shutil.copy(ROOT / "python/examples/test_kernel_speed.py", folder)
    for program, status in (quick, 0), (slow, 1):
        environment = {**os.environ, **bare, "ROCM_PATH": str(rocm), "PROGRAM": program, "BASELINE": "baseline"}
        done = subprocess.run([programs / "pytest", test], cwd=folder, env=environment, capture_output=True, text=True)
        has_failed = "OUTCOME_FAILED" in done.stdout
        expect((done.returncode, has_failed) == (status, bool(status)), f"pytest gives {status} for {program}", done)


def check(_binary: Path, folder: Path) -> None:
    run(ROOT / "packaging/wheel", "--profile=dev", "--strip", "--out", folder, timeout=1200)
    wheel = next(folder.glob("*.whl"))
    expect("-py3-none-manylinux_2_28_" in wheel.name, "one wheel serves every Python on manylinux 2.28", wheel)
    check_package(install(folder / "of-wheel", wheel, "pandas", "pytest"), folder)

    url = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"
    # A debug build in the checkout's target folder has the dependencies already.
    quickly = {"MATURIN_PEP517_ARGS": "--profile dev", "CARGO_TARGET_DIR": str(ROOT / "target")}
    programs = install(folder / "of-git", url, env={**os.environ, **quickly})
    expect_main_job(Path(run(programs / "python", "-c", "import rocpmc; print(rocpmc.command_path())").strip()), folder)


if __name__ == "__main__":
    main(check)
