"""Keeps the fastest of several programs. One replaces the best so far only if it wins by more than the noise:

python tune.py './gemm --tile 64' './gemm --tile 128'
"""

import shlex
import sys
import tempfile
from pathlib import Path

import rocpmc


def fastest(programs: list[str], folder: Path) -> str:
    best = 0
    for number, program in enumerate(programs):
        rocpmc.run(shlex.split(program), dir=folder / str(number), once=True, repeat=3, set="diagnose")
        kernel = rocpmc.report(folder / str(number) / "run_1").kernels[0]
        print(f"{program}: {kernel.seconds:.3g} s, findings {[finding.id for finding in kernel.findings]}")
        # The gate on the total fails if the best so far is surely slower than this one.
        change = rocpmc.diff(folder / str(number), folder / str(best), fail_if="time>+2%")
        if any(total.failed for total in change.total_judgements):
            best = number
    return programs[best]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print("fastest:", fastest(sys.argv[1:], Path(scratch)))
