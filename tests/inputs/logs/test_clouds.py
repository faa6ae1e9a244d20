import json
from dataclasses import replace

import pytest

from oddflow.common.errors import OddflowError
from oddflow.common.flows import ANSWERED, CONVERSED, ESTABLISHED, FIRST, REFUSED
from oddflow.inputs.logs import reading
from tests.inputs.logs.clouds import AWS_HEADER, FLOWS, START, Flow, aws, aws_lines, azure, gcp_entries, json_lines
from tests.inputs.reading import read, read_bytes
from tests.needs import CASES
from tests.replaying import alerts_of

LINES = aws_lines(FLOWS)
EVENTS = [{"id": "1", "timestamp": START * 1000, "message": line} for line in LINES]
BACKWARDS = [" ".join(reversed(line.split())) for line in aws(FLOWS).splitlines()]
NO_DATA = f"2 000000000000 eni-0a1b - - - - - - - {START} {START + 60} - "


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


FORMS = {
    "aws from S3": aws(FLOWS),
    "aws without a header": lines(LINES),
    "aws with more fields and no header": lines(f"{line} vpc-1 ingress" for line in LINES),
    "aws with custom fields": lines(BACKWARDS),
    "aws files joined": aws(FLOWS[:1]) + lines(BACKWARDS[:1] + BACKWARDS[3:]),
    "aws exported from CloudWatch": lines(f"2023-11-14T22:14:00.000Z {line}" for line in LINES),
    "aws logs tail": lines(f"2023-11-14T22:14:00+00:00 eni-0a1b-all {line}" for line in LINES),
    "aws console": lines(["timestamp,message", *(f"{START}000,{line}" for line in LINES)]),
    "aws filter-log-events": json.dumps({"events": EVENTS}, indent=4),
    "aws subscription": json.dumps({"logEvents": EVENTS[:4]}) + json.dumps({"logEvents": EVENTS[4:]}),
    "aws format, then events": lines([" ".join(f"${{{name}}}" for name in BACKWARDS[0].split())])
    + json.dumps({"events": [{"message": line} for line in BACKWARDS[1:]]}, indent=4),
    "aws from Athena": lines('"' + line.replace(" ", '","') + '"' for line in aws(FLOWS).splitlines()),
    "gcp sink": json_lines(gcp_entries(FLOWS)),
    "gcloud": json.dumps(gcp_entries(FLOWS), indent=2),
    "gcloud with carriage returns": json.dumps(gcp_entries(FLOWS), indent=2).replace("\n", "\r"),
    "aws with no-break spaces": aws(FLOWS).replace(" ", "\u00a0"),
    "aws with no-break spaces and no header": lines(LINES).replace(" ", "\u00a0"),
    "aws with tabs": aws(FLOWS).replace(" ", "\t"),
    "gcp packed": json.dumps(gcp_entries(FLOWS), separators=(",", ":")),
    "gcp on one line": json.dumps(gcp_entries(FLOWS)),
    "gcp through jq": lines(json.dumps(entry["jsonPayload"], indent=2) for entry in gcp_entries(FLOWS)),
    "azure network": azure(FLOWS),
    "azure network, indented": azure(FLOWS, indent=2),
    "azure group": azure(FLOWS, nsg="A"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_flows_in_pieces_of_any_size(form, tmp_path, monkeypatch):
    size = 40 if "azure" in form else 52  # of a denied packet, which Azure does not count
    expected = [replace(flow, up=(1, size)) if not flow.down[0] else flow for flow in FLOWS]
    expected = sorted((f.src, f.src_port, f.dst, f.dst_port, f.protocol, *f.up, *f.down) for f in expected)
    whole = read_bytes(tmp_path, FORMS[form])
    assert (whole.flows, whole.stats.problems) == (expected, [])
    assert whole.rows["start"].min() == START * 1000 and whole.rows["last"].max() == (START + 2) * 1000
    monkeypatch.setattr(reading, "BLOCK_BYTES", 1)
    monkeypatch.setattr(reading, "GLANCE_BYTES", len(FORMS[form]) // 3)
    assert read(tmp_path / "input").flows == expected


def test_a_scan_in_an_aws_log_is_one_port_scan():
    assert [(each.kind, each.src) for each in alerts_of(CASES / "aws-vpc.log")] == [("port_scan", "198.51.100.7")]


@pytest.mark.parametrize("write", [lambda flows: json_lines(gcp_entries(flows)), azure], ids=["gcp", "azure"])
def test_a_scan_shows_in_the_other_clouds(write, tmp_path):
    probes = [Flow(dst_port=port, up=(1, 52), down=(0, 0), start=START + port / 50, end=0) for port in range(1, 300)]
    (tmp_path / "log").write_text(write([replace(probe, end=probe.start) for probe in probes]))
    assert [alert.kind for alert in alerts_of(tmp_path / "log")] == ["port_scan"]


@pytest.mark.parametrize(("senders", "kinds"), [(600, []), (20_000, ["flood"])])
def test_a_minutes_records_are_not_taken_for_a_seconds(senders, kinds, tmp_path):
    knock = Flow(up=(1, 44), down=(0, 0), end=START + 59)
    knocks = [replace(knock, src=f"198.{18 + n % 2}.{n // 250}.{n % 250}") for n in range(senders)]
    (tmp_path / "log").write_text(aws(knocks))
    assert [alert.kind for alert in alerts_of(tmp_path / "log")] == kinds


def test_an_idle_interface_is_no_fault_and_skipped_data_is_counted(tmp_path):
    (tmp_path / "idle").write_text(lines([AWS_HEADER, NO_DATA + "NODATA"]))
    (tmp_path / "busy").write_text(lines([NO_DATA + "SKIPDATA", *LINES, NO_DATA + "NODATA"]))
    stats = read(tmp_path).stats
    assert (stats.flows, stats.ignored, stats.problems, stats.skipped) == (5, {"no_data": 1}, [], [])


def test_aws_flags_tell_the_client_and_the_outcome_though_they_lack_ack(tmp_path):
    rows = [
        "10.0.0.2 10.0.0.1 50000 5001 7 376 19",  # the server has the higher port, and is logged first
        "10.0.0.1 10.0.0.2 5001 50000 70 100701 3",
        "10.0.0.1 10.0.0.2 40000 23 1 44 2",
        "10.0.0.2 10.0.0.1 23 40000 1 40 4",
        "10.0.0.1 10.0.0.2 40000 22 2 84 6",
        "10.0.0.2 10.0.0.1 22 40000 1 44 18",
    ]
    header = "pkt-srcaddr pkt-dstaddr srcport dstport packets bytes tcp-flags protocol start srcaddr dstaddr"
    found = read_bytes(tmp_path, lines([header, *(f"{row} 6 {START} 10.9.9.9 10.9.9.8" for row in rows)]))
    states = {row["dst_port"]: row["state"] & (ANSWERED | REFUSED | ESTABLISHED) for row in found.rows}
    assert states == {50000: ANSWERED | ESTABLISHED, 23: REFUSED, 22: ANSWERED}
    assert {flow[0] for flow in found.flows} == {"10.0.0.1"}


def test_entries_that_run_together_are_a_fault_and_not_one_entry(tmp_path):
    stats = read_bytes(tmp_path, FORMS["gcp sink"].replace("\n", "", 1)).stats
    assert stats.ignored["malformed"] == 1 and "no whole Google Cloud VPC record" in stats.problems[0]


def test_a_ping_is_answered_though_its_type_is_not_logged(tmp_path):
    (row,) = read_bytes(tmp_path, aws([Flow(src_port=0, dst_port=0, protocol=1, up=(4, 336), down=(4, 336))])).rows
    assert row["src_port"] == 8 and row["state"] & CONVERSED


MINUTES = [Flow(start=START + 60 * minute, end=START + 60 * minute + 59) for minute in range(5)]
LATER = [replace(flow, start=flow.start + 25, end=flow.end + 25) for flow in MINUTES]
TWICE = {
    "aws": (aws(MINUTES), aws(LATER, "eni-ffff")),
    "gcp": (json_lines(gcp_entries(MINUTES)), json_lines(gcp_entries(LATER, "DEST"))),
    "azure": (azure(MINUTES), azure(LATER, "I")),
    "azure groups": (azure(MINUTES, nsg="SUBNET"), azure(MINUTES, nsg="INTERFACE")),
}


@pytest.mark.parametrize("cloud", TWICE)
def test_a_flow_that_both_its_ends_log_counts_once(cloud, tmp_path):
    for name, text in enumerate(TWICE[cloud]):
        (tmp_path / str(name)).write_text(text)
    found = read(tmp_path)
    assert (found.rows["up_bytes"].sum(), found.rows["down_bytes"].sum()) == (5 * 1512, 5 * 4260)
    assert found.stats.ignored["duplicate"] == found.stats.used
    assert "azure" in cloud or (found.rows["events"] & FIRST != 0).sum() == 1


@pytest.mark.parametrize(
    ("text", "said"),
    [(lines(BACKWARDS[1:]), "Put its format first"), (aws(FLOWS).replace("bytes", "az-id"), "lacks bytes")],
    ids=["unnamed", "lacking"],
)
def test_fields_are_never_guessed(text, said, tmp_path):
    with pytest.raises(OddflowError, match=said):
        read_bytes(tmp_path, text)


@pytest.mark.parametrize("form", ["aws from S3", "gcp sink", "azure network"])
def test_a_bad_record_is_named_and_the_rest_are_read(form, tmp_path):
    stats = read_bytes(tmp_path, FORMS[form].replace("fd00::1", "fd00::x")).stats
    assert stats.flows == 4 and "'fd00::x' is not an IP address" in stats.problems[0]


def test_a_message_may_be_padded_with_spaces(tmp_path):
    events = [{"message": f" {line} "} for line in LINES]
    assert read_bytes(tmp_path, json_lines(events)).flows == read_bytes(tmp_path, aws(FLOWS)).flows
