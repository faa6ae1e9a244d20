"""Small inputs after other tools' bug reports, through the command."""

import json
from pathlib import Path

import pytest

from oddflow.cli import run

CASES = Path(__file__).parents[1] / "cases"


def replayed(capsys, name, *options):
    assert run(["replay", str(CASES / name), "--json", *options]) == 0
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize(("name", "rules"), [("five-scanners", "scanners"), ("antivirus-lookups", "antivirus")])
def test_what_a_rule_allows_is_quiet(capsys, name, rules):
    assert replayed(capsys, f"{name}.pcap.xz")
    assert replayed(capsys, f"{name}.pcap.xz", "--config", str(CASES / f"{rules}.toml")) == []


def test_a_tunnel_is_named_by_what_its_names_have_in_common(capsys):
    [alert] = replayed(capsys, "antivirus-lookups.pcap.xz")
    assert alert["domain"] == "rep.av.example.com" and "under rep.av.example.com" in alert["summary"]


def test_one_name_at_four_addresses_is_one_beacon(capsys):
    [alert] = replayed(capsys, "beacon-four-addresses.pcap.xz")
    assert (alert["kind"], alert["domain"], alert["dst"]) == ("beacon", "c2.cdn.example.net", None)


def test_a_scan_hides_no_upload_and_only_the_uploads_usual_is_the_sites_own(capsys):
    alerts = {alert["kind"]: alert["evidence"]["measures"][0] for alert in replayed(capsys, "scan-then-upload.pcap.xz")}
    assert {kind: measure["usual_from"] for kind, measure in alerts.items()} == {
        "port_scan": "simulated traffic",
        "exfiltration": None,
    }
