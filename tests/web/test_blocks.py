import os
import re
import socket
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from oddflow.cli import run
from oddflow.console.store import localities
from oddflow.console.store.database import now
from tests import needs
from tests.namespaces import TARGET, ip, two_hosts
from tests.serving import client_of, served
from tests.stored import alert, save

OUTSIDER, FIREWALLS = "203.0.113.9", "for-the-firewall"


def block(client, **order):
    return client.post("/blocks", json=order)


def test_a_block_is_listed_until_it_expires_or_is_undone(database, monkeypatch):
    roaming = {"src": "2001:db8:1::7", "src_network": "2001:db8:1::/64"}
    save(
        database, alert("in", src=OUTSIDER, severity="critical"), alert("out", dst="192.0.2.7"), alert("v6", **roaming)
    )
    with served(database) as client:
        assert client.get("/blocklist").text == ""
        made = [block(client, alert_id=each).json() for each in ("in", "out", "v6")]
        assert client.get("/blocklist").text == f"192.0.2.7\n{OUTSIDER}\n2001:db8:1::/64\n"
        assert client.get("/blocklist?family=6").text == "2001:db8:1::/64\n"
        later = (datetime.now(UTC) + timedelta(days=7)).isoformat()
        assert block(client, address="192.0.2.7", expires=later).json()["id"] == made[1]["id"]
        assert block(client, address="203.0.113.77/24").status_code == 201
        assert [client.delete(f"/blocks/{made[2]['id']}").status_code for _ in range(2)] == [204, 404]
        assert client.get("/blocklist").text == "192.0.2.7\n203.0.113.0/24\n"
        monkeypatch.setattr("oddflow.console.store.blocking.now", lambda: now() + 86_401_000)
        assert client.get("/blocklist").text == "192.0.2.7\n"


def test_nothing_local_is_blocked(database):
    tunnel = {"kind": "dns_tunnel", "dst": "192.0.2.53", "dst_port": 53, "domain": "bad.example"}
    save(database, alert("inside"), alert("tunnel", **tunnel), alert("two", dst=None, targets=["192.0.2.1", OUTSIDER]))
    with served(database) as client:
        assert block(client, address="198.51.100.7").status_code == 201
        with database.writing() as connection:
            localities.note(connection, "flows-3", ["198.51.100.0/24"])
        for address in (
            "10.0.0.5",
            "::ffff:10.0.0.5",
            "192.0.0.0/8",
            "198.51.0.0/16",
            "0.0.0.0/0",
            "::/0",
            "127.0.0.1",
        ):
            assert "cannot be blocked" in block(client, address=address).json()["detail"]
        assert [block(client, alert_id=id).status_code for id in ("inside", "tunnel", "two", "no")] == [409] * 3 + [404]
        for order in ({}, {"address": "2001:db8::1%a\nb"}, {"address": OUTSIDER, "expires": "2015-01-22"}):
            assert block(client, **order).status_code == 422
        assert client.get("/blocklist").text == ""


def test_the_terminal_knows_what_a_sensor_took_as_local(tmp_path, capsys):
    (log := tmp_path / "argus.csv").write_text(
        "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes\n"
        "2015/01/22 11:50:00.0,2,tcp,198.51.100.5,40000,->,192.0.2.7,443,FSPA_FSPA,20,9000,2000\n"
    )
    (listed := tmp_path / "list.txt").write_text("192.0.2.7")

    def said(*arguments, status=0):
        assert run([*map(str, arguments), "--state", str(tmp_path / "state")]) == status
        return "".join(capsys.readouterr())

    found = said("replay", log, "--json", "--indicators", listed, "--local-networks", "198.51.100.0/24")
    assert "overlaps the local network" in said("block", "198.51.100.5", status=1)
    assert "192.0.2.7" in said("block", re.search(r'"id": ?"(\w+)"', found)[1], "--expires", "2h")
    assert "192.0.2.7" in said("blocks")
    assert "undone" in said("blocks", "--undo", "192.0.2.7")
    assert "Nothing is blocked" in said("blocks")


@pytest.mark.parametrize("token", [None, "for-the-analyst"])
def test_the_firewalls_token_opens_the_list_alone(database, token):
    with served(database, token=token, blocklist_token=FIREWALLS) as signed_in, client_of(signed_in.base_url) as client:
        assert client.get("/blocklist").headers["WWW-Authenticate"].startswith("Basic")
        assert client.get("/blocklist", auth=("any", FIREWALLS)).headers["Content-Type"].startswith("text/plain")
        codes = [client.get("/blocklist", params={"token": each}).status_code for each in (FIREWALLS, token, "")]
        assert codes == [200, 401, 401]
        client.auth = ("any", FIREWALLS)
        assert client.get("/blocks").status_code == block(client, address=OUTSIDER).status_code == 401


def test_the_manuals_lines_make_nftables_drop_a_blocked_host(database):
    needs.root(), needs.program("nft"), needs.program("curl")
    manual = (Path(__file__).parents[2] / "docs/blocking.md").read_text().partition("## nftables")[2]
    rules, script = re.findall(r"```\w+\n(.*?)```", manual, re.DOTALL)
    save(database, alert("scan", src=OUTSIDER, dst=TARGET))
    with two_hosts() as hosts, served(database, blocklist_token=FIREWALLS) as client:
        with hosts.on_scanner():
            ip(f"address add {OUTSIDER}/32 dev far")
        ip(f"route add {OUTSIDER} dev near")
        subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)

        def gets_through(source=OUTSIDER):
            given = {"PATH": os.environ["PATH"], "TOKEN": FIREWALLS, "ODDFLOW": str(client.base_url)}
            subprocess.run(["sh", "-ec", script], env=given, check=True)
            with socket.create_server((TARGET, 0)) as server, hosts.on_scanner(), socket.socket() as probe:
                probe.bind((source, 0))
                probe.settimeout(0.5)
                return probe.connect_ex(server.getsockname()) == 0

        assert gets_through()
        made = block(client, alert_id="scan").json()
        assert block(client, address="2001:db8::/64").is_success
        assert not gets_through() and gets_through("10.77.0.2")
        client.delete(f"/blocks/{made['id']}")
        assert gets_through()
