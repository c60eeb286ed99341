"""A test that fails when a kernel has slowed. Record the baseline once, with the same options:

rocpmc run --once --repeat 3 -d baseline -- ./gemm
PROGRAM=./gemm BASELINE=baseline pytest test_kernel_speed.py
"""

import os
import shlex
from pathlib import Path

import rocpmc


def test_no_kernel_is_slower(tmp_path: Path) -> None:
    rocpmc.run(shlex.split(os.environ["PROGRAM"]), dir=tmp_path / "new", once=True, repeat=3)
    change = rocpmc.diff(os.environ["BASELINE"], tmp_path / "new", fail_if="time>+5%")
    assert change.outcome == "OUTCOME_PASSED", change.outcome_sentence
