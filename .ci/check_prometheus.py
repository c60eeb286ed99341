#!/usr/bin/env python3
"""A real Prometheus scrapes several mock daemons: its rates are true, its alerts name just the faulty, and every query
of the dashboard has data. Its rules run with seconds for minutes; promtool tests them as they are."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from support import ROOT, Daemon, expect, free_ports, main, mock_daemon, run, started, wait_for

RULES = ROOT / "deploy/prometheus"
HOSTILE = 'MI300X",evil="1"} 1\nrocpmc_injected{a="\\n \\" é \\'
WINDOW_SECONDS = 10
MOST_SERIES_OF_A_NODE = 400
LISTENER = '[metrics]\nlisten = "127.0.0.1:0"\nallow_unauthenticated = true\n'
MONITOR = LISTENER + "[monitor]\n"
# They fit one pass, so their totals must agree exactly.
ONE_PASS = MONITOR + 'interval = "100ms"\ncounters = ["GRBM_COUNT", "TCC_HIT_sum", "TCC_MISS_sum", "TCC_REQ_sum"]'
# Each of these hosts has one GPU, with these phases, and a job that is named after the host.
LOADS = {
    "healthy": ['length = "1s"\nbusy = 0.95\nclock = 0.7'],
    "copying": ['length = "1s"\nbusy = 1\nvector = 0\nmatrix = 0'],
    "sparse": ['length = "70ms"\nbusy = 1\nmatrix = 0.6', 'length = "280ms"\nbusy = 0'],
    "idle": ['length = "1s"\nbusy = 0.03\nclock = 0.3'],
    "hung": ['length = "1s"\nbusy = 1\nvector = 0\nmatrix = 0\nmemory = 0.001'],
    "throttled": ['length = "1s"\nbusy = 0.95\nclock = 0.33'],
}


def fetch(address: str, path: str) -> str:
    with build_opener(ProxyHandler({})).open(f"http://{address}{path}", timeout=10) as response:
        return str(response.read().decode())


@dataclass
class Prometheus:
    address: str

    def query(self, expression: str) -> list[Any]:
        answer = json.loads(fetch(self.address, "/api/v1/query?" + urlencode({"query": expression})))
        return list(answer["data"]["result"])

    def numbers(self, expression: str) -> list[float]:
        return [float(series["value"][1]) for series in self.query(expression)]


def sped_up(text: str) -> str:
    """A window of five minutes becomes WINDOW_SECONDS, a step of one a second, and any wait for an alert five."""
    text = re.sub(r"for: \d+m", "for: 5s", text).replace(":1m]", ":1s]")
    return re.sub(r"(\[|offset )5m", rf"\g<1>{WINDOW_SECONDS}s", text)


@contextmanager
def scraping(folder: Path, daemons: dict[str, Daemon]) -> Iterator[Prometheus]:
    targets = [{"targets": [one.metrics_address()], "labels": {"instance": name}} for name, one in daemons.items()]
    rule_files = ["recording.yml", "alerts.yml"]
    for name in rule_files:
        (folder / name).write_text(sped_up((RULES / name).read_text()))
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": rule_files,
        "scrape_configs": [{"job_name": "rocpmc", "static_configs": targets}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    server = Prometheus(f"127.0.0.1:{free_ports(1)[0]}")
    options = ("--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={server.address}")
    with started(folder / "prometheus.log", "prometheus", *options, cwd=folder):
        scraped = f"count(count by (instance) (rocpmc_events_total offset {WINDOW_SECONDS + 1}s))"
        wait_for("a full window of scrapes", lambda: server.numbers(scraped) == [len(daemons)], 90)
        yield server


def start_job(daemon: Daemon, job: int | str, gpu: int, *options: str) -> None:
    daemon.ask("job", "start", job, "--owner", 1000, "--gpu", f"/dev/dri/renderD{128 + gpu}", *options)


def check_truth(prometheus: Prometheus, daemons: dict[str, Daemon]) -> None:
    def rate(host: str, name: str) -> str:
        return f"sum(rate(rocpmc_events_total{{instance='{host}', gpu='0', name='{name}'}}[{WINDOW_SECONDS}s]))"

    # Totals grow once an interval, so a rate may be off by an interval in a window, and by a late scrape.
    for host, tolerance in (("exact", 0.04), ("b", 0.15)):
        agent = daemons[host].ask("agents")["agents"][0]
        [found], truth = prometheus.numbers(rate(host, "GRBM_COUNT")), agent["max_clock_mhz"] * 1e6 * agent["xccs"]
        expect(abs(found / truth - 1) < tolerance, f"the clock of {host} runs at {found / truth:.3f} of the truth")
    hits, misses, requests = (rate("exact", f"TCC_{name}_sum") for name in ("HIT", "MISS", "REQ"))
    [share] = prometheus.numbers(f"({hits} + {misses}) / {requests}")
    expect(abs(share - 1) < 1e-4, "hits plus misses are requests", share)


def check_faults(prometheus: Prometheus) -> None:
    def firing() -> set[tuple[str, str]]:
        alerts = [one["metric"] for one in prometheus.query("ALERTS{alertstate='firing'}")]
        return {(alert["alertname"], alert.get("job_id") or alert["instance"]) for alert in alerts}

    faults = {("RocpmcJobIdle", "idle"), ("RocpmcJobHung", "hung"), ("RocpmcGpuThrottled", "throttled")}
    wait_for("the alerts", lambda: faults <= firing())
    expect(
        firing() == faults, "the idle, the hung and the throttled raise their alert, and nothing else does", firing()
    )
    wasted = {"healthy": 0.05, "copying": 0, "sparse": 0.8, "idle": 0.97, "hung": 1, "throttled": 0.05}
    for job, truth in wasted.items():
        [found] = prometheus.numbers(f"job_id:rocpmc_wasted_gpus:sum{{job_id='{job}', user='ada'}}")
        expect(abs(found - truth) < 0.04, f"the {job} job wastes {found:.3f} GPUs, for a true {truth}")
    for job, truth in (("sparse", 0.2 * 0.6), ("idle", 0.03 * 0.3 * 0.3), ("healthy", 0.95 * 0.7 * 0.3)):
        [found] = prometheus.numbers(f"job_id_name:rocpmc_ratio:avg{{job_id='{job}', name='mfma_utilisation'}}")
        expect(abs(found / truth - 1) < 0.15, f"the {job} job has a matrix utilisation of {found:.4f}, for {truth:.4f}")


def check_series(prometheus: Prometheus) -> None:
    [count] = prometheus.numbers("count({instance='a'}) + count({instance='', job_id=~'a.'})")
    expect(count < MOST_SERIES_OF_A_NODE, f"eight GPUs with a job each have {count:.0f} series, with the rules")


def check_dashboard(prometheus: Prometheus) -> None:
    dashboard = json.loads((ROOT / "deploy/grafana/rocpmc.json").read_text())
    variables = [variable for variable in dashboard["templating"]["list"] if variable["type"] == "query"]
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])]
    queries += [re.sub(r"label_values\((.+), (\w+)\)", r'(\1) and {\2!=""}', one["query"]) for one in variables]
    everything = {variable["name"]: variable["allValue"] for variable in variables}
    for choice in (everything, {"instance": "a", "job_id": "a0"}):
        filled = [sped_up(Template(query).substitute(choice, __rate_interval="1m", __range="3s")) for query in queries]
        empty = [query for query in filled if not prometheus.query(query)]
        expect(queries and not empty, f"all {len(queries)} queries of the dashboard have data for {choice}", empty)
    rules = "".join((RULES / name).read_text() for name in ("recording.yml", "alerts.yml"))
    unknown = [name for name in set(re.findall(r"[\w:]*rocpmc_[\w:]+", rules)) if not prometheus.query(name)]
    expect(not unknown, "every series that the rules name exists", unknown)
    jobs = {
        series["metric"]["job_id"] for series in prometheus.query("job_id_name:rocpmc_ratio:avg{job_id=~'[0-9,]+'}")
    }
    expect(jobs == {"7"}, "the job join leaves out the shared GPU", jobs)
    ranking = next(query for query in queries if "topk" in query)
    ranked = prometheus.query(sped_up(Template(ranking).substitute(job_id="|".join(LOADS), __range="3s")))
    worst = [(series["metric"]["job_id"], series["metric"]["user"]) for series in ranked[:3]]
    expect(worst == [("hung", "ada"), ("idle", "ada"), ("sparse", "ada")], "the worst jobs rank first", worst)


def check_hold(prometheus: Prometheus, daemon: Daemon) -> None:
    def values(gpu: int) -> list[Any]:
        return prometheus.query(f"{{instance='b', gpu='{gpu}', name!=''}}")

    expect(values(1), "a GPU has values before it is held")
    daemon.ask("job", "stop", 7)
    start_job(daemon, 10, 1, "--hold")
    wait_for("the hold to show", partial(prometheus.query, "rocpmc_gpu_held{instance='b', gpu='1'} == 1"))
    wait_for("the held GPU's series to end", lambda: not values(1))
    wait_for("the other GPU's series", partial(values, 0))
    expect(not values(1), "a held GPU has no series, while its neighbour has")
    daemon.ask("job", "stop", 10)
    wait_for("the series to return", partial(values, 1))
    agent = daemon.ask("agents")["agents"][1]
    clock = "{instance='b', gpu='1', name='GRBM_COUNT'}[1m]"
    rate = f"rate(rocpmc_events_total{clock}) / rate(rocpmc_sampled_seconds_total{clock})"
    wait_for("the rate to return", partial(prometheus.query, rate))
    share = prometheus.numbers(rate)[0] / (agent["max_clock_mhz"] * 1e6 * agent["xccs"])
    expect(abs(share - 1) < 0.02, f"the rate across the hold is {share:.3f} of the truth")


def check(binary: Path, folder: Path) -> None:
    run("promtool", "check", "rules", "--lint-fatal", RULES / "recording.yml", RULES / "alerts.yml")
    run("promtool", "test", "rules", *sorted(RULES.glob("*.test.yml")))
    snapshot = json.loads(run(binary, "snapshot", "--mock", "mi300x:2"))
    snapshot["agents"][0]["product"] = HOSTILE
    (folder / "hostile.json").write_text(json.dumps(snapshot))
    hosts: dict[str, tuple[str | Path, str]] = {
        "a": ("mi300x:8", MONITOR),
        "b": ("mi210:2", MONITOR + "raw_counters = true"),
        "exact": (folder / "hostile.json", ONE_PASS),
    }
    for name, phases in LOADS.items():
        load = folder / f"{name}-load.toml"
        load.write_text("version = 1\n" + "".join(f"[[phase]]\n{phase}\n" for phase in phases))
        hosts[name] = ("mi300x", f'mock_load = "{load}"\n{MONITOR}')
    with ExitStack() as stack:
        daemons = {name: stack.enter_context(mock_daemon(binary, folder / name, *how)) for name, how in hosts.items()}
        for job, gpu in ((7, 1), (8, 0), (9, 0)):
            start_job(daemons["b"], job, gpu)
        for gpu in range(8):
            start_job(daemons["a"], f"a{gpu}", gpu)
        for name in LOADS:
            start_job(daemons[name], name, 0, "--label", "user=ada")
        prometheus = stack.enter_context(scraping(folder, daemons))
        for name in ("a", "b", "exact"):
            run("promtool", "check", "metrics", input=fetch(daemons[name].metrics_address(), "/metrics"))
            print(f"ok  promtool has no complaint about the metrics of {name}")
        products = [one["metric"]["product"] for one in prometheus.query("rocpmc_gpu_info{instance='exact', gpu='0'}")]
        expect(products == [HOSTILE], "a hostile product name arrives as it was written", products)
        check_truth(prometheus, daemons)
        check_faults(prometheus)
        check_series(prometheus)
        check_dashboard(prometheus)
        check_hold(prometheus, daemons["b"])


if __name__ == "__main__":
    main(check)
