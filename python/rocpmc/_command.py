"""Runs the `rocpmc` command, which has all the logic."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from ._unread import parse_outline

Argument = str | os.PathLike[str]
Option = Argument | float | Sequence[Argument] | None

_CODE = re.compile(r"^error: .*\[([A-Z_]+)\]$", re.MULTILINE)
_CODES_OF_STATUSES = {2: "BAD_REQUEST", 3: "ENVIRONMENT", 4: "UNDECIDED"}


class Error(Exception):
    """The command failed. `status` is its exit status, and `code` names the cause, as in `UNKNOWN_COUNTER`."""

    def __init__(self, status: int, messages: str) -> None:
        super().__init__(status, messages)
        self.status = status
        found = _CODE.search(messages)
        self.code: str = found[1] if found else _CODES_OF_STATUSES.get(status, "FAILED")

    def __str__(self) -> str:
        return str(self.args[1]).strip()


@cache
def command_path() -> Path:
    """The `rocpmc` that was installed with this package, whether or not it is on `PATH`."""
    files = metadata.distribution("rocpmc").files or []
    return next(Path(file.locate()).resolve() for file in files if file.name == "rocpmc")


@dataclass(frozen=True)
class Command:
    name: str
    options: tuple[str, ...]
    arguments: tuple[str, ...]
    # A page may be asked for later, when the program has changed its working folder.
    folder: Path

    @classmethod
    def of(cls, name: str, arguments: Iterable[Argument], options: Mapping[str, Option]) -> "Command":
        words = []
        for key, given in options.items():
            flag = "--" + key.replace("_", "-")
            for value in given if isinstance(given, list | tuple) else [given]:
                if value is True:
                    words.append(flag)
                elif value is not None and value is not False:
                    words.append(f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}")
        return cls(name, tuple(words), tuple(os.fspath(word) for word in arguments), Path.cwd())

    def json(self, *answers: int) -> dict[str, Any]:
        """`answers` are the exit statuses besides 0 that come with a result."""
        return parse_outline(self.output("json", *answers))

    def output(self, form: str, *answers: int) -> bytes:
        # A file takes tens of megabytes much faster than a pipe.
        with tempfile.TemporaryFile() as file:
            done = self._start([f"--format={form}", "--", *self.arguments], file.fileno())
            file.seek(0)
            printed = file.read()
        if done.returncode != 0 and not (done.returncode in answers and printed):
            raise Error(done.returncode, done.stderr.decode(errors="replace"))
        return printed

    def run(self, program: Sequence[Argument]) -> None:
        done = self._start([*self.arguments, "--", *program], None)
        messages = done.stderr.decode(errors="replace")
        if done.returncode != 0:
            raise Error(done.returncode, messages)
        sys.stderr.write(messages)

    def _start(self, rest: Sequence[Argument], stdout: int | None) -> subprocess.CompletedProcess[bytes]:
        words = [command_path(), self.name, *self.options, *rest]
        environment = {**os.environ, "ROCPMC_SHOW_CODES": "1"}
        return subprocess.run(words, stdout=stdout, stderr=subprocess.PIPE, cwd=self.folder, env=environment)
