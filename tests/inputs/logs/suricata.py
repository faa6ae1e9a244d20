"""Has Suricata write the EVE file of a capture."""

import subprocess

from scapy.utils import RawPcapReader, RawPcapWriter

from oddflow.kinds.simulating import simulations
from oddflow.lab.scenes.scenario import Scenario
from tests import needs
from tests.replaying import is_loud, text

CARRIED = (
    *("port_scan", "host_sweep", "flood", "password_guessing", "beacon", "exfiltration", "spam"),
    *("dns_tunnel", "dga", "command_and_control", "lateral_movement", "web_scan"),
)
SETTINGS = """%YAML 1.1
---
stats: {enabled: no}
outputs:
  - eve-log:
      enabled: yes
      filename: eve.json
      types: [alert, {http: {extended: yes}}, dns, {tls: {extended: yes}}, smb, dcerpc, krb5, dhcp, flow,
              ftp, sip, {files: {force-magic: yes}}]
"""


def attacked_office(seed):
    """Each attack has hosts of its own, so that no incident takes in another. Only a theft needs a host with a past."""
    site = Scenario(seed, 1800)
    site.add_office(2)
    for number, kind in enumerate(CARRIED):
        victim = site.traffic.remote() if simulations()[kind].is_outbound else site.traffic.local()
        attacker = site.hosts[0] if kind == "exfiltration" else site.traffic.local()
        site.add_attack(kind, site.start + 900 + 30 * number, (attacker, victim))
    return site


def through_suricata(capture):
    """The simulator cuts long packets, and Suricata counts only the bytes that it is given. So they are filled up."""
    folder, whole = capture.parent, capture.with_suffix(".whole")
    with RawPcapReader(str(capture)) as packets, RawPcapWriter(str(whole), 1, snaplen=1 << 18, bufsz=1 << 20) as writer:
        writer.write_header(None)
        for frame, told in packets:
            writer.write_packet(frame.ljust(told.wirelen, b"\0"), sec=told.sec, usec=told.usec)
    (folder / "suricata.yaml").write_text(SETTINGS)
    (folder / "eve.json").unlink(missing_ok=True)
    command = [needs.program("suricata"), "-c", "suricata.yaml", "-S", "/dev/null", "-r", whole, "-l", "."]
    subprocess.run([*command, "-k", "none", "--runmode", "single"], cwd=folder, check=True, capture_output=True)
    whole.unlink()
    return folder / "eve.json"


def verdicts(site, alerts):
    """By each attack that is named, the parties of its alerts."""
    found = {}
    for attack in site.incidents:
        for alert in alerts:
            is_own = alert.src == text(attack.attacker) or alert.dst == text(attack.victim)
            if is_own and alert.kind == attack.kind and (is_loud(alert) or alert.kind == "beacon"):
                found.setdefault(attack.kind, set()).add((alert.src, alert.dst))
    return found
