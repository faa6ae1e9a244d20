"""Grafana is not run. Each panel's query is, against a real Prometheus."""

import json
import re
import runpy
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import yaml

from oddflow.cli import run
from oddflow.console.metrics import METRICS
from oddflow.lab.scenes.scenario import START
from tests import needs
from tests.serving import ODDFLOW, Process, client_of, eventually, free_port, write_scans

ROOT = Path(__file__).parents[2]
DASHBOARDS = ROOT / "deploy/grafana/dashboards"


def queries(span, names="*"):
    """By dashboard, panel and legend, with Grafana's variables filled in."""
    return {
        (path.stem, panel["title"], target["legendFormat"]): (
            target["expr"].replace("$sensor", ".*").replace("$__rate_interval", "1m").replace("$__range", span)
        )
        for path in DASHBOARDS.glob(f"{names}.json")
        for panel in json.loads(path.read_text())["panels"]
        for target in panel["targets"]
    }


@contextmanager
def prometheus(folder, *flags):
    address = f"127.0.0.1:{free_port()}"
    command = [needs.program("prometheus"), "--config.file=prometheus.yml", f"--web.listen-address={address}", *flags]
    with subprocess.Popen([*command, "--storage.tsdb.path=data"], cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            client = client_of(f"http://{address}")
            eventually(lambda: client.get("/-/ready").is_success)
            yield lambda query, **more: client.get("/api/v1/query", params={"query": query, **more}).json()["data"][
                "result"
            ]
        finally:
            process.kill()


def test_the_committed_dashboards_are_what_the_builder_writes():
    built = runpy.run_path(str(ROOT / "deploy/grafana/build.py"))["dashboards"]()
    assert built == {path.name: path.read_text() for path in DASHBOARDS.iterdir()}


def test_the_rules_pass_their_promtool_tests_and_name_real_metrics():
    subprocess.run(
        [needs.program("promtool"), "test", "rules", "rules-test.yml"], cwd=ROOT / "deploy/prometheus", check=True
    )
    assert set(re.findall(r"oddflow_(\w+)", (ROOT / "deploy/prometheus/rules.yml").read_text())) <= METRICS.keys()


def test_the_manual_lists_every_metric():
    assert (
        set(re.findall(r"^\| `oddflow_(\w+)`", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)) == METRICS.keys()
    )


def test_every_panel_has_data_while_prometheus_scrapes_the_demo(tmp_path):
    shutil.copytree(ROOT / "deploy/prometheus", tmp_path, dirs_exist_ok=True)
    subprocess.run(["sh", ROOT / "deploy/make-secrets.sh", token := tmp_path / "token"], check=True)
    config = (tmp_path / "prometheus.yml").read_text()
    (tmp_path / "prometheus.yml").write_text(
        config.replace("/secrets/oddflow/token", str(token)).replace(" 5s", " 500ms")
    )
    port = free_port()
    (tmp_path / "targets.yml").write_text(f'- targets: ["127.0.0.1:{port}"]')
    with Process("demo", "--port", port, "--token-file", token, "--speed", 100) as demo, prometheus(tmp_path) as ask:
        waiting, deadline = queries("15m", "[!c]*"), time.monotonic() + 120
        assert len(waiting) > 25
        while waiting and time.monotonic() < deadline:
            waiting = {name: query for name, query in waiting.items() if not ask(query)}
            time.sleep(0.3)
        assert waiting == {}
        exposed = demo.client(auth=("", token.read_text())).get("/metrics").content
    subprocess.run([needs.program("promtool"), "check", "metrics"], input=exposed, check=True)


def test_a_fast_replay_backfills_at_its_original_times(tmp_path):
    assert run(["replay", str(write_scans(tmp_path / "scans.pcap")), "--openmetrics", str(tmp_path / "replay.om")]) == 0
    backfill = [needs.program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "replay.om", "data"]
    subprocess.run(backfill, cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "prometheus.yml").touch()
    with prometheus(tmp_path, "--storage.tsdb.retention.time=100y") as ask:
        for query, total in (("oddflow_traffic_packets_total", "4000"), ("oddflow_alerts_total", "2")):
            assert ask(f"sum({query})", time=START + 240)[0]["value"][1] == total
        wanted = queries("15m", "t*")
        empty = {name[1] for name, query in wanted.items() if not ask(query, time=START + 15)}
    assert empty == {"Open flows", "Stored, by triage"}  # these are about a running sensor


def test_compose_keeps_to_loopback_pinned_images_and_one_capability():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    for name, service in services.items():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$|^postgres:\d+\.\d+$", service["image"])
        assert (service["cap_drop"], service.get("cap_add")) == (
            ["ALL"],
            ["NET_RAW"] if name in ("oddflow-live", "sensor") else None,
        )
        assert all((ROOT / volume.split(":")[0]).exists() for volume in service["volumes"] if volume.startswith("."))


def test_a_setting_in_x_oddflow_reaches_every_oddflow_service():
    before, after = (ROOT / "docker-compose.yml").read_text().split("    ODDFLOW_TOKEN_FILE", 1)
    compose = yaml.safe_load(f"{before}    ODDFLOW_MEMORY_MB: 99\n    ODDFLOW_TOKEN_FILE{after}")
    ours = [compose["x-oddflow"], *(service for service in compose["services"].values() if "build" in service)]
    assert {service["environment"].get("ODDFLOW_MEMORY_MB") for service in ours} == {99}


def test_systemd_passes_an_interfaces_name_on_as_it_is(tmp_path):
    unit = (ROOT / "deploy/systemd/oddflow@.service").read_text().replace("/opt/oddflow/bin/oddflow", ODDFLOW)
    (tmp_path / "oddflow@.service").write_text(unit)
    verify = [needs.program("systemd-analyze"), "verify", "--man=no", tmp_path / "oddflow@br-lan.10.service"]
    dump = subprocess.run(verify, env={"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True, check=True)
    assert " watch br-lan.10 --state /var/lib/oddflow/br-lan.10 " in dump.stdout
