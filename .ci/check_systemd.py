#!/usr/bin/env python3
"""The units are valid and tight, and the daemon speaks systemd's protocols. No service manager runs."""

import json
import socket
from pathlib import Path

from support import ROOT, expect, main, run, started, wait_for


def check_units(binary: Path, folder: Path) -> None:
    # verify wants the program to exist.
    units = [folder / "rocpmc.service", folder / "rocpmc.socket", folder / "rocpmc-kubelet.service"]
    for unit in units:
        unit.write_text((ROOT / "systemd" / unit.name).read_text().replace("/usr/bin/rocpmc", str(binary)))
    run("systemd-analyze", "verify", "--recursive-errors=no", "--man=no", *units)
    report = run("systemd-analyze", "security", "--offline=true", "--threshold=22", units[0])
    print(f"ok  the units verify {report.strip().splitlines()[-1]}")


def check_activation(binary: Path, folder: Path) -> None:
    path, notices = folder / "activated.sock", folder / "notify.sock"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(notices))
        manager.settimeout(30)

        def await_notice(state: str) -> None:
            wait_for(state, lambda: state in manager.recv(4096).decode().split())
            print(f"ok  it sends {state}")

        # The daemon replaces this shell, which knows the pid that the watchdog is for.
        serve = ("sh", "-c", 'WATCHDOG_PID=$$ exec "$0" serve --mock mi300x', binary)
        variables = (f"--setenv=NOTIFY_SOCKET={notices}", "--setenv=WATCHDOG_USEC=400000")
        with started(folder / "daemon.log", "systemd-socket-activate", "--listen", path, *variables, *serve) as daemon:
            wait_for("the socket", path.exists)
            plan = json.loads(run(binary, "--server", f"unix:{path}", "plan", "--set", "roofline", "--format=json"))
            expect(plan["mock"] and plan["passes"], "a call starts the daemon, and is answered", plan)
            await_notice("READY=1")
            await_notice("WATCHDOG=1")
            daemon.terminate()
            await_notice("STOPPING=1")
            expect(daemon.wait(15) == 0 and path.exists(), "it stops cleanly, and leaves systemd's socket")


def check(binary: Path, folder: Path) -> None:
    check_units(binary, folder)
    check_activation(binary, folder)


if __name__ == "__main__":
    main(check)
