"""A made-up hour of a site's Zeek logs, with an attack or two in each protocol's."""

import gzip
import json
import random
import string

from tests.inputs.logs.samples import CONNECTION

START = 1_700_000_000
RESOLVER, CONTROLLER = "10.0.0.53", "10.0.0.88"
CERTIFICATE = "ab" * 32
ATTACKS = {
    ("dns_tunnel", "10.0.0.11", RESOLVER),
    ("dga", "10.0.0.12", None),
    ("command_and_control", "10.0.0.13", "93.184.1.13"),
    ("lateral_movement", "10.0.0.14", "10.0.0.24"),
    ("lateral_movement", "10.0.0.15", "10.0.0.25"),
    ("web_scan", "10.0.0.16", "10.0.0.26"),
    ("password_guessing", "10.0.0.17", CONTROLLER),
    ("password_guessing", "10.0.0.18", "10.0.0.28"),
}


def between(second, src, dst, port, **fields):
    ends = {"id.orig_h": src, "id.orig_p": 40_000 + int(second * 10) % 20_000, "id.resp_h": dst, "id.resp_p": port}
    return {"ts": START + second, "uid": "C1", **ends, **fields}


def look_up(second, src, name, kind=1, code=0, answers=None):
    return between(second, src, RESOLVER, 53, proto="udp", query=name, qtype=kind, rcode=code, answers=answers)


def connection(record, **changes):
    return CONNECTION | {key: record[key] for key in record if key in ("ts", "proto") or key[:3] == "id."} | changes


def logs():
    dice = random.Random(1)

    def letters(count):
        return "".join(dice.choices(string.ascii_lowercase + string.digits, k=count))

    dns = [look_up(at, "10.0.0.11", f"{letters(50)}.{letters(30)}.t.example.net", 16) for at in range(100, 300)]
    dns += [look_up(at, "10.0.0.12", f"{letters(16)}.com", code=3) for at in range(400, 440)]
    dns += [look_up(590, "10.0.0.13", "Calls.Example.ORG", answers=["alias.example.org", "93.184.1.13", "2001:db8::1"])]
    hello = {"server_name": "calls.example.org", "established": True, "cert_chain_fps": [CERTIFICATE]}
    ssl = [between(at, "10.0.0.13", "93.184.1.13", 4433, **hello) for at in range(600, 1800, 60)]
    names = {f"certificate.{party}": "O=Nobody,CN=localhost" for party in ("subject", "issuer")}
    dates = {"certificate.not_valid_before": START - 86400.0, "certificate.not_valid_after": START + 9 * 86400.0}
    asked = {"method": "GET", "host": "10.0.0.26", "user_agent": "scan", "status_code": 404, "response_body_len": 9}
    share = {"path": "\\\\PC24\\ADMIN$"}
    refused = {"request_type": "AS", "service": "krbtgt/A", "success": False, "error_msg": "KDC_ERR_PREAUTH_FAILED"}
    site = {
        "dns": dns,
        "ssl": ssl,
        "x509": [{"ts": START + 601.5, "fingerprint": CERTIFICATE, **names, **dates}],
        "http": [
            between(900 + at, "10.0.0.16", "10.0.0.26", 80, uri=f"/{letters(9)}x.php", **asked) for at in range(80)
        ],
        "smb_mapping": [between(1000, "10.0.0.14", "10.0.0.24", 445, **share, share_type="DISK")],
        "smb_files": [
            between(1000.01, "10.0.0.14", "10.0.0.24", 445, action="SMB::FILE_OPEN", **share, name="a\\Run.exe", size=0)
        ],
        "dce_rpc": [between(1100, "10.0.0.15", "10.0.0.25", 445, endpoint="svcctl", operation="CreateServiceW")],
        "kerberos": [between(1200 + at, "10.0.0.17", CONTROLLER, 88, client=f"u{at}/A", **refused) for at in range(9)],
        "ntlm": [
            between(1300 + at, "10.0.0.18", "10.0.0.28", 445, username=f"u{at}", hostname="PC18", success=False)
            for at in range(9)
        ],
        "dhcp": [
            {"ts": START + 1.0, "mac": "02:00:00:00:00:0b", "host_name": "reception", "assigned_addr": "10.0.0.11"}
            | {"msg_types": ["REQUEST", "ACK"]}
        ],
        "weird": [between(5, "10.0.0.1", "10.0.0.2", 80, name="bad_TCP_checksum")],
        "sip": [between(6, "10.0.0.1", "10.0.0.2", 5060, method="OPTIONS", uri="sip:a@b", call_id="1")],
        "loaded_scripts": [{"name": "init-bare.zeek"}],
    }
    # The connections of the others are still open.
    return site | {"conn": [connection(record) for log in ("dns", "ssl", "kerberos") for record in site[log]]}


def as_text(name, records):
    def cell(value):
        if isinstance(value, bool | list):
            return ",".join(value) if isinstance(value, list) else "FT"[value]
        return "-" if value is None else str(value).replace("\\", "\\\\")

    lines = ["#separator \\x09", f"#path\t{name}", "\t".join(["#fields", *records[0]])]
    return "\n".join([*lines, *("\t".join(map(cell, record.values())) for record in records), "#close\n"])


def as_json(_, records):
    return "".join(
        json.dumps({key: value for key, value in each.items() if value is not None}) + "\n" for each in records
    )


def write_folder(folder, form):
    """The first half of each log has been rotated."""
    (folder / "day").mkdir(parents=True)
    for name, records in logs().items():
        half = len(records) // 2
        (folder / f"{name}.log").write_text(form(name, records[half:]))
        if half:
            (folder / f"day/{name}.00:00:00-01:00:00.log.gz").write_bytes(
                gzip.compress(form(name, records[:half]).encode())
            )
    return folder


def write_stream(path, tagged):
    records = [({"_path": name} if tagged else {}) | each for name, log in logs().items() for each in log]
    path.write_text(as_json("", sorted(records, key=lambda each: each.get("ts", 0))))
    return path
