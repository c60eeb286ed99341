#!/usr/bin/env python3
"""The chart lints, a real API server takes it, the daemon takes its configuration, and its probes can fail."""

import json
import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support import ROOT, expect, free_ports, main, mock_daemon, run, started, wait_for

CHART = ROOT / "deploy/helm/rocpmc"
OPEN = "metrics.allowUnauthenticated=true"
TERM = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchExpressions[0]"
EVERYTHING = (
    "tls.secretName=certificates,tls.hostPort=9465,hostRocmPath=/opt/rocm,priorityClassName=high,monitor.enabled=true,"
    "monitor.countFor=5s,monitor.period=1m,podLabels.team=gpu,podAnnotations.note=text,"
    f"{TERM}.key=gpu,{TERM}.operator=Exists"
)


def write_certificate(folder: Path) -> None:
    """One serves for every purpose here."""
    key = ("-newkey", "rsa:2048", "-noenc", "-keyout", folder / "tls.key")
    name = ("-subj", "/CN=check", "-addext", "subjectAltName=IP:127.0.0.1")
    run("openssl", "req", "-x509", *key, *name, "-out", folder / "tls.crt")
    (folder / "ca.crt").symlink_to("tls.crt")


@contextmanager
def api_server(folder: Path) -> Iterator[Path]:
    """On loopback, with no nodes and no controllers. It gives the path of a kubeconfig."""
    client, peer, port = free_ports(3)
    etcd_url, token, kubeconfig = f"http://127.0.0.1:{client}", secrets.token_hex(), folder / "kubeconfig"
    (folder / "tokens").write_text(f"{token},check,check,system:masters\n")
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "ca.crt")}
    config = {
        "clusters": [{"name": "check", "cluster": cluster}],
        "users": [{"name": "check", "user": {"token": token}}],
        "contexts": [{"name": "check", "context": {"cluster": "check", "user": "check"}}],
        "current-context": "check",
    }
    kubeconfig.write_text(json.dumps(config))
    etcd = (
        "etcd",
        "--unsafe-no-fsync",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
    )
    server = (
        "kube-apiserver",
        f"--etcd-servers={etcd_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        "--tls-cert-file=tls.crt",
        "--tls-private-key-file=tls.key",
        "--token-auth-file=tokens",
        "--authorization-mode=RBAC",
        "--service-account-issuer=check",
        "--service-account-key-file=tls.crt",
        "--service-account-signing-key-file=tls.key",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--allow-privileged",
    )
    with started(folder / "etcd.log", *etcd, cwd=folder), started(folder / "api.log", *server, cwd=folder):
        ready = ("kubectl", f"--kubeconfig={kubeconfig}", f"--cache-dir={folder}/cache", "get", "--raw=/readyz")
        wait_for("the API server", lambda: run(*ready), 120)
        yield kubeconfig


def check_rules(folder: Path) -> None:
    values = f"--set={OPEN},metrics.prometheusRule.enabled=true"
    resource = run("helm", "template", CHART, values, "--show-only=templates/prometheusrule.yaml")
    (folder / "rules.yml").write_text(resource.partition("\nspec:\n")[2])
    files = "".join((ROOT / "deploy/prometheus" / name).read_text() for name in ("recording.yml", "alerts.yml"))
    count = files.count("expr:")
    told = run("promtool", "check", "rules", folder / "rules.yml")
    expect(f" {count} rules found" in told, f"its PrometheusRule has all {count} rules", told)


def check_probes(binary: Path, folder: Path, pod: Any) -> None:
    """The pod's commands run here, with a made-up /sys and /dev."""
    host, daemon = folder / "host", pod["containers"][0]
    driver = host / "sys/class/kfd/kfd"
    variables = {"PATH": "/usr/bin:/bin", "ROCPMC_HOST_ROOT": str(host), "ROCPMC_SOCKET": str(folder / "pod.sock")}
    waiting = pod["initContainers"][0]["command"][-1].replace("sleep 5", "exit 1")
    probes = [waiting, *(daemon[f"{kind}Probe"]["exec"]["command"][-1] for kind in ("liveness", "readiness"))]

    def passes(script: str) -> bool:
        script = script.replace("/etc/rocpmc", str(CHART)).replace("/run/rocpmc/rocpmc.sock", str(folder / "pod.sock"))
        command = ["/bin/sh", "-c", script.replace("&& rocpmc", f"&& {binary}")]
        return subprocess.run(command, env=variables, capture_output=True, check=False).returncode == 0

    def expect_outcomes(wanted: list[bool], when: str) -> None:
        found = [passes(probe) for probe in probes]
        expect(found == wanted, f"started, alive and ready are {wanted} {when}", found)

    with mock_daemon(binary, folder / "pod", "mi300x"):
        expect_outcomes([False, False, False], "before the driver")
        (driver / "topology/nodes/1").mkdir(parents=True)
        (driver / "topology/nodes/1/properties").write_text("simd_count 1216\n")
        (driver / "dev").write_text("1:3\n")
        (host / "dev").mkdir()
        (host / "dev/kfd").symlink_to("/dev/zero")
        expect_outcomes([True, False, False], "with the device file of an earlier driver")
        (driver / "dev").write_text("1:5\n")
        expect_outcomes([True, True, True], "with the driver")
    (folder / "no-rocm").mkdir()
    (folder / "pod.toml").write_text(f'state_dir = "{folder}/state"\nrocm_path = "{folder}/no-rocm"')
    serve = (binary, "serve", "--config", folder / "pod.toml", "--listen", f"unix:{folder}/pod.sock")
    with started(folder / "pod.log", *serve, env=variables):
        wait_for("the daemon", lambda: passes(probes[1]))
        expect_outcomes([True, True, False], "in an image with no SDK")
    mounts = [mount["mountPath"] for mount in daemon["volumeMounts"]]
    expect("/dev/dri" in mounts, "it mounts the path by which AMD's operator finds the pods to evict", mounts)


def check(binary: Path, folder: Path) -> None:
    for values in (OPEN, f"{EVERYTHING},metrics.podMonitor.enabled=true,metrics.prometheusRule.enabled=true"):
        run("helm", "lint", "--strict", CHART, "--set", values)
    told = subprocess.run(["helm", "template", CHART], capture_output=True, text=True, check=False).stderr
    expect("set tls.secretName" in told, "the chart lints, and opens /metrics to all only when told to", told)
    version = run(binary, "--version").split()[1]
    expect(f"appVersion: {version}\n" in (CHART / "Chart.yaml").read_text(), "it has the binary's version")
    check_rules(folder)
    write_certificate(folder)
    with api_server(folder) as kubeconfig:
        environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(kubeconfig)}
        for values in (OPEN, EVERYTHING, "mock=mi300x:8,metrics.enabled=false"):
            run("helm", "upgrade", "--install", "rocpmc", CHART, "--reset-values", "--set", values, env=environment)
            # Unlike Helm, this refuses a field that Kubernetes does not know.
            manifest = run("helm", "get", "manifest", "rocpmc", env=environment)
            run("kubectl", "apply", "--dry-run=server", "--validate=strict", "-f-", input=manifest, env=environment)
            stored = json.loads(run("kubectl", "get", "configmap", "rocpmc", "--output=json", env=environment))
            (folder / "rocpmc.toml").write_text(stored["data"]["rocpmc.toml"].replace("/etc/rocpmc-tls", str(folder)))
            run(binary, "serve", "--check-config", "--config", folder / "rocpmc.toml")
            print(f"ok  the API server and the daemon take it with {values:.60}")
            is_monitoring = "[monitor]" in stored["data"]["rocpmc.toml"]
            expect(is_monitoring == ("monitor.enabled=true" in values), "the monitor is on only if it was chosen")
            if values == OPEN:
                stored = json.loads(run("kubectl", "get", "daemonset", "rocpmc", "--output=json", env=environment))
                check_probes(binary, folder, stored["spec"]["template"]["spec"])


if __name__ == "__main__":
    main(check)
