"""Profiles AMD GPU programs, and says why their kernels are slow.

Each function runs the `rocpmc` command. Its keyword arguments are that command's options, with `_` for `-`, and the
attributes of its result are the fields of the command's JSON:

    rocpmc.report("results", by="shape").kernels[0].findings[0].id
"""

from collections.abc import Sequence
from os import PathLike
from pkgutil import extend_path

from ._command import Argument, Command, Error, Option, command_path
from ._marks import capture, region
from .messages import Diff, PlanResponse, Report

__all__ = ["Error", "capture", "command_path", "diff", "plan", "region", "report", "run"]

# gRPC stubs that were generated from rocpmc's .proto files are in a folder of the same name.
__path__ = extend_path(__path__, __name__)


def plan(*names: str, **options: Option) -> PlanResponse:
    """Packs counters and metrics into the fewest safe passes, as in `plan(arch="gfx942", set="roofline")`."""
    command = Command.of("plan", names, options)
    return PlanResponse(command.json(), command)


def run(program: Argument | Sequence[Argument], *names: str, dir: Argument, **options: Option) -> None:
    """Profiles a program into the folder `dir`, as in `run(["./gemm"], dir="before", once=True, repeat=3)`."""
    words = [program] if isinstance(program, str | PathLike) else program
    Command.of("run", names, {"output": "/dev/null", **options, "dir": dir}).run(words)


def report(path: Argument, *names: str, **options: Option) -> Report:
    """Reads a recording, and gives each kernel's verdict, findings and metrics."""
    command = Command.of("report", [path, *names], options)
    return Report(command.json(), command)


def diff(
    base: Argument | Sequence[Argument], new: Argument | Sequence[Argument], *names: str, **options: Option
) -> Diff:
    """Compares two recordings, or two lists of repeats. With `fail_if="time>+5%"` the result has an `outcome`."""
    command = Command.of("diff", names, {**options, "base": base, "new": new})
    return Diff(command.json(), command)
