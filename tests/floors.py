"""`make test-floors` runs this with the lowest versions that pyproject.toml allows, and without the dev tools."""

import json
import pkgutil
import subprocess
import tempfile
from importlib import import_module
from pathlib import Path

import oddflow
import oddflow_detectors
from tests.serving import ODDFLOW, Process, metric, webhook, write_scans


def import_everything():
    for package in (oddflow, oddflow_detectors):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                import_module(module.name)


def replay(state):
    with webhook() as chat:
        flags = ["--state", state, "--json", "--notify", f"json://127.0.0.1:{chat.server_port}"]
        printed = subprocess.check_output([ODDFLOW, "replay", write_scans(state.parent / "scans.pcap"), *flags])
    assert [json.loads(line)["kind"] for line in printed.splitlines()] == ["port_scan"] * 2
    assert "port_scan" in chat.received[0]["title"]


def serve(state):
    with Process("serve", "--state", state, "--port", 0) as server:
        client = server.client()
        first, _ = client.get("/alerts").json()["items"]
        for path in ("/", "/readyz", "/docs", "/openapi.json", "/hosts", "/hosts/10.9.0.1", "/traffic"):
            client.get(path).raise_for_status()
        assert client.get("/flows", params={"address": "10.9.0.1"}).json()["items"]
        client.put(f"/alerts/{first['id']}/verdict", json={"verdict": "false"}).raise_for_status()
        assert len(client.get("/alerts").json()["items"]) == 1
        assert metric(client, "oddflow_stored_alerts") == 2
        assert server.stop() == 0, server.log()


def refuse_a_mistake():
    refusal = subprocess.run([ODDFLOW, "replay", "--no-such-flag"], capture_output=True, text=True)
    assert refusal.returncode == 2 and refusal.stderr.count("\n") == 1, refusal.stderr


if __name__ == "__main__":
    import_everything()
    refuse_a_mistake()
    with tempfile.TemporaryDirectory() as folder:
        replay(Path(folder, "state"))
        serve(Path(folder, "state"))
    print("The lowest versions work.")
