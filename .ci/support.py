"""What the checks share: running programs, waiting for conditions, and daemons that stop with their block."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parent.parent
T = TypeVar("T")
Word = str | int | Path


class CheckError(Exception):
    """The product did not do what a check expects."""


def expect(holds: object, claim: str, found: object = "") -> None:
    if not holds:
        raise CheckError(f"not so: {claim}\n{found}")
    print(f"ok  {claim}", flush=True)


def run(*command: Word, **options: Any) -> str:
    """The output of a command that must succeed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False, **{"timeout": 120, **options})
    if done.returncode != 0:
        raise CheckError(f"{shlex.join(words)} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return str(done.stdout)


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = 60) -> T:
    """The first true result of a probe, which may fail until then."""
    deadline, last = time.monotonic() + seconds, ""
    while time.monotonic() < deadline:
        try:
            if result := probe():
                return result
        except (CheckError, OSError) as error:
            last = str(error)
        time.sleep(0.1)
    raise CheckError(f"gave up waiting for {what}\n{last}")


def free_ports(count: int) -> list[int]:
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


@contextmanager
def started(log: Path, *command: Word, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A server, whose log is shown if the block fails."""
    with log.open("wb") as output:
        words = [str(word) for word in command]
        process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        yield process
    except Exception:
        print(f"--- {log.name}", *log.read_text(errors="replace").splitlines()[-15:], sep="\n", file=sys.stderr)
        raise
    finally:
        process.terminate()
        process.send_signal(signal.SIGCONT)
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@dataclass
class Daemon:
    binary: Path
    socket: Path
    log: Path
    process: subprocess.Popen[bytes]

    def ask(self, *arguments: Word) -> Any:
        return json.loads(run(self.binary, "--server", f"unix:{self.socket}", *arguments, "--format=json"))

    def metrics_address(self) -> str:
        """With the port that the system chose."""
        return wait_for("/metrics", lambda: re.search(r"/metrics address=http://(\S+)", self.log.read_text()))[1]


@contextmanager
def mock_daemon(binary: Path, stem: Path, mock: Word, config: str = "") -> Iterator[Daemon]:
    """Its files are `stem` with various suffixes."""
    path, log, file = (stem.with_suffix(suffix) for suffix in (".sock", ".log", ".toml"))
    file.write_text(config)
    command = (binary, "serve", "--mock", mock, "--config", file, "--listen", f"unix:{path}")
    with started(log, *command, env={**os.environ, "ROCPMC_LOG": "info"}) as process:
        daemon = Daemon(binary, path, log, process)
        wait_for("the daemon", lambda: daemon.ask("status"))
        yield daemon


def expect_main_job(binary: Path, folder: Path) -> None:
    """An installed binary plans by itself, far from the checkout and with nothing in its environment."""
    plan = json.loads(run(binary, "plan", "--arch", "gfx942", "--set", "roofline", "--format=json", cwd=folder, env={}))
    expect(plan["passes"] and plan["optimal"], f"{binary} plans the roofline set", plan)


def unshare(namespace: str) -> None:
    """Starts this script again in a new namespace, unless that has been done."""
    if os.environ.get("ROCPMC_CI_UNSHARED") != str(os.getpid()):
        environment = {**os.environ, "ROCPMC_CI_UNSHARED": str(os.getpid())}
        os.execvpe("unshare", ["unshare", f"--{namespace}", sys.executable, *sys.argv], environment)


def main(check: Callable[[Path, Path], None]) -> None:
    """Gives a check the binary that the command line names, and a folder that other users can enter."""
    binary = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "target/debug/rocpmc").resolve()
    # So that the servers are stopped then too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    with tempfile.TemporaryDirectory(prefix="rocpmc-") as folder:
        Path(folder).chmod(0o755)
        try:
            check(binary, Path(folder))
        except CheckError as error:
            sys.exit(f"FAILED  {error}")
