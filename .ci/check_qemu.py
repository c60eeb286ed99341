#!/usr/bin/env python3
"""The .deb on Debian 12's own kernel, with a real amdgpu module and a reboot. Needs root and qemu-system-x86."""

import os
import re
from pathlib import Path

from debian_root import prepare, write
from support import expect, main, run, unshare

# Each line that it prints after `claim` is something that it has shown. It stops at the first that is not so.
GUEST = r"""#!/bin/sh -ex
claim() { echo "CLAIM $*"; }
soon() { for _ in $(seq 120); do eval "$1" && return; sleep 1; done; false; }
samples() { rocpmc watch SQ_WAVES --count 1 --device 0 --interval 2s --format json | grep '"value":'; }
is_shut_out() { rocpmc status | grep 'loaded after the service'; }

if [ ! -e /usr/bin/rocpmc ]; then
    echo 'blacklist amdgpu' >/etc/modprobe.d/late.conf
    ln -s /dev/null /etc/udev/rules.d/70-rocpmc.rules
    dpkg --install /rocpmc.deb
    systemctl enable --now rocpmc
    samples
    claim "the unit samples on Linux $(uname -r)"
    rocpmc status --format json | grep '"sees_all_profilers": true'
    claim "it can read other users' memory maps there"
    rocpmc job start 7 --owner 1000 --gpu /dev/dri/renderD128

    modprobe amdgpu
    soon is_shut_out
    soon "journalctl --unit rocpmc | grep 'loaded after the service'"
    rocpmc doctor | grep 'daemon.*/dev/kfd'
    claim "without the udev rule a late driver shuts it out, and status, the journal and doctor say so"

    rm /etc/udev/rules.d/70-rocpmc.rules /etc/modprobe.d/late.conf
    udevadm control --reload
    udevadm trigger --action=add --subsystem-match=kfd
    soon 'rocpmc status && ! is_shut_out'
    claim "the udev rule lets it in"
else
    soon 'systemctl is-active rocpmc'
    [ -c /dev/kfd ]
    if is_shut_out; then false; fi
    claim "at a boot the unit loads the driver first"
    rocpmc job report 7 | grep 'the host has rebooted'
    samples
    claim "after the reboot the job is closed, and it samples again"
fi
claim "this boot is done"
"""
UNIT = """[Unit]
SuccessAction=reboot
FailureAction=reboot
[Service]
Type=exec
ExecStart=/guest
StandardOutput=file:/dev/ttyS1
"""


def install_kernel(root: Path) -> None:
    write(root, "/etc/initramfs-tools/conf.d/small", "MODULES=list\nCOMPRESS=gzip\n")
    write(root, "/usr/share/initramfs-tools/modules.d/disk", "virtio_pci\nvirtio_blk\next4\ncrc32c_generic\n")
    run("cp", "--dereference", "/etc/resolv.conf", "/etc/hosts", root / "etc")
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "TMPDIR": "/tmp"}
    for words in (["update"], ["install", "--yes", "--no-install-recommends", "linux-image-amd64", "udev"], ["clean"]):
        run("chroot", root, "apt-get", *words, env=environment, timeout=900)


def check(binary: Path, folder: Path) -> None:
    root, disk, log = prepare(binary, folder), folder / "disk", folder / "guest.log"
    install_kernel(root)
    write(root, "/guest", GUEST)
    (root / "guest").chmod(0o755)
    write(root, "/etc/systemd/system/guest.service", UNIT)
    run("systemctl", f"--root={root}", "add-wants", "multi-user.target", "guest.service")
    run("mkfs.ext4", "-q", "-d", root, disk, "2G", timeout=600)
    machine = ("-accel", "tcg", "-m", "1G", "-nic", "none", "-display", "none", "-vga", "none", "-no-reboot")
    system = ("-kernel", root / "vmlinuz", "-initrd", root / "initrd.img", "-append", "root=/dev/vda rw quiet panic=1")
    devices = ("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe", "-serial", "null", "-serial", f"file:{log}")
    for boot in ("first", "second"):
        run("qemu-system-x86_64", *machine, *system, *devices, timeout=1200)
        said = log.read_text(errors="replace")
        claims = re.findall(r"^CLAIM (.*)", said, re.MULTILINE)
        for claim in claims[:-1]:
            print(f"ok  {claim}")
        expect(claims[-1:] == ["this boot is done"], f"the {boot} boot ends well", said[-3000:])


if __name__ == "__main__":
    unshare("mount")
    main(check)
