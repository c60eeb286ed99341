"""Runs the `rocpmc` command, which has all the logic."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path

from ._unread import Unread

Argument = str | os.PathLike[str]
Option = Argument | float | Sequence[Argument] | None

_CODE = re.compile(r"^error: .*\[([A-Z_]+)\]$", re.MULTILINE)
_CODES_OF_STATUSES = {2: "BAD_REQUEST", 3: "ENVIRONMENT", 4: "UNDECIDED"}
# These exit statuses of `diff` are answers, which its `outcome` has.
_FAILED_OR_UNDECIDED = (1, 4)
# These options are for a file or a page, and would keep the JSON from being printed.
_FOR_FILES, _FOR_PAGES = ("--output=", "--format="), ("--with-source",)


class Error(Exception):
    """The command failed. `status` is its exit status, and `code` names the cause, as in `UNKNOWN_COUNTER`.

    Besides the codes of the gRPC API, there are CANNOT_READ, CANNOT_WRITE, FILE_TOO_LARGE and BAD_FILE for files, and
    UNKNOWN_GPU, UNKNOWN_ARCH, NO_KERNEL, BAD_PATTERN, BAD_PAIR, NOTHING_TO_JUDGE and SEPARATE_RUNS for recordings.
    COMMAND_FAILED is for a program under `run`, whose own `status` it is. Any other failure has BAD_REQUEST,
    ENVIRONMENT, UNDECIDED or FAILED, by its status.
    """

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

    def json(self) -> Unread:
        """Also writes the file that the option `output` names, if there is one."""
        if any(option.startswith("--output=") for option in self.options):
            self._printed()
        text = self._printed_as("json", _FOR_FILES + _FOR_PAGES)
        return Unread(text, 0, len(text))

    def page_of(self, json: bytes) -> str | None:
        """Returns None if the recordings are gone, or no longer give this `json`."""
        try:
            is_same = self._printed_as("json", _FOR_FILES + _FOR_PAGES) == json
            return self._printed_as("html", _FOR_FILES).decode() if is_same else None
        except (Error, OSError):
            return None

    def _printed_as(self, form: str, without: tuple[str, ...]) -> bytes:
        options = [option for option in self.options if not option.startswith(without)]
        return replace(self, options=(*options, f"--format={form}"))._printed()

    def _printed(self) -> bytes:
        # A file takes tens of megabytes much faster than a pipe.
        with tempfile.TemporaryFile(buffering=0) as file:
            done = self._start(["--", *self.arguments], file.fileno())
            file.seek(0)
            printed = file.read()
        if done.returncode != 0 and not (self.name == "diff" and done.returncode in _FAILED_OR_UNDECIDED):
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
