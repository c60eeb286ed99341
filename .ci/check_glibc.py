#!/usr/bin/env python3
"""What packaging/compile builds asks for no more than glibc 2.28, and samples and profiles on one. Needs root."""

import json
import re
import shutil
from pathlib import Path

from support import ROOT, expect, main, run, unshare

OLDEST = (2, 28)
SYSROOT = ROOT / "target/tools/conda/x86_64-conda-linux-gnu/sysroot"


def newest_version(file: Path) -> tuple[int, int]:
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", run("objdump", "--private-headers", file))
    return max((int(major), int(minor)) for major, minor in versions)


def newest_file(folder: Path, pattern: str) -> Path:
    return max(folder.glob(pattern), key=lambda path: path.stat().st_mtime)


def check(_: Path, folder: Path) -> None:
    # The test double must load on that C library too.
    targets = ("--package=rocpmc", "--package=rocpmc-double", "--bin=rocpmc", "--example=install")
    built = Path(run(ROOT / "packaging/compile", *targets, timeout=1200).strip()) / "debug"
    for file in (built / "rocpmc", newest_file(built, "build/rocpmc-tool-*/out/tool.so")):
        expect(newest_version(file) <= OLDEST, f"{file.name} needs glibc {OLDEST} at most", newest_version(file))
    package = run(ROOT / "packaging/build", "--binary", built / "rocpmc", "--out", folder, "deb", timeout=300).strip()
    depends = run("dpkg-deb", "--field", package, "Depends")
    expect("libc6 (>= 2.28)" in depends, "the .deb asks for no more", depends)

    # No other C library is in this root, so every process that rocpmc starts gets the old one.
    root = folder / "root"
    shutil.copytree(SYSROOT / "lib64", root / "lib64", symlinks=True)
    shutil.copy(built / "rocpmc", root)
    shutil.copy(newest_file(built, "build/rocpmc-double-*/out/app"), root)
    run(built / "examples/install", root / "rocm", "mi300x")
    for name in ("tmp", "proc", "dev"):
        (root / name).mkdir()
    (root / "dev/null").touch()
    run("mount", "--bind", "/dev/null", root / "dev/null")
    run("mount", "-t", "proc", "proc", root / "proc")
    variables = {"ROCM_PATH": "/rocm", "ROCPMC_HOST_ROOT": "/rocm/host", "ROCPMC_LOCK_DIR": "/tmp"}

    def rocpmc(*arguments: str) -> str:
        return run("/usr/sbin/chroot", root, "/rocpmc", *arguments, env=variables)

    try:
        sample = json.loads(rocpmc("watch", "--count=1", "--interval=200ms", "--format=json", "SQ_WAVES"))
        expect(sample["values"][0]["value"] > 0, "the binary and its worker sample on it", sample)
        profile = (
            "run",
            "--once",
            "-d",
            "/tmp/out",
            "l2_hit_rate",
            "--format=json",
            "--",
            "/app",
            "k:4096:1",
            "rounds=6",
        )
        kernels = json.loads(rocpmc(*profile))["kernels"]
        expect([kernel["dispatches"] for kernel in kernels] == [6], "the library counts a program's kernels", kernels)
    finally:
        run("umount", root / "proc", root / "dev/null")


if __name__ == "__main__":
    unshare("mount")
    main(check)
