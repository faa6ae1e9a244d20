import csv
import json
import subprocess
from collections import Counter

import numpy as np
import pytest

from oddflow.common import flows
from oddflow.common.errors import OddflowError
from oddflow.common.flows import ANSWERED, ESTABLISHED, GREETED, OPENED, REFUSED, REVERSED
from tests import needs
from tests.inputs.capture.forms import conversations, wrapped
from tests.inputs.logs.samples import (
    ARGUS,
    CONNECTIONS,
    EVE,
    NFDUMP,
    NFDUMP_RECORDS,
    NFDUMP_TEXT,
    zeek_csv,
    zeek_json,
    zeek_lines,
    zeek_text,
)
from tests.inputs.reading import endpoints, read, read_bytes

WHOLE = flows.FIRST | flows.FINAL | flows.SUMMARISED
TALK = ANSWERED | flows.CLIENT_SPOKE | flows.SERVER_SPOKE | flows.CONVERSED
# Endpoints, start, end, packets and bytes up and down, payload up and down, state.
EXPECTED = [
    (("10.0.0.1", 40000, "10.0.0.2", 80, 6), 250, 1750, 6, 1512, 5, 4260, 1200, 4000, OPENED | ESTABLISHED | TALK),
    (("10.0.0.1", 40000, "10.0.0.2", 22, 6), 2000, 2000, 1, 44, 0, 0, 0, 0, OPENED),
    (("10.0.0.1", 40000, "10.0.0.2", 23, 6), 3000, 3000, 1, 44, 1, 40, 0, 0, OPENED | REFUSED),
    (("fd00::1", 40000, "fd00::2", 123, 17), 4000, 4000, 1, 96, 1, 96, 48, 48, TALK),
    (("10.0.0.1", 8, "10.0.0.2", 0, 1), 5000, 5000, 1, 76, 1, 76, 48, 48, TALK),
]
COUNTS = ["up_packets", "up_bytes", "down_packets", "down_bytes", "up_payload", "down_payload"]
CSV, TEXT = zeek_csv(CONNECTIONS), zeek_text(CONNECTIONS)
LOGS = {
    "zeek": TEXT,
    "zeek, fields changed midway": zeek_text(CONNECTIONS[:2])
    + zeek_text([each | {"vlan": 1} for each in CONNECTIONS[2:]]),
    "zeek, another log joined on": TEXT + "#path\tdns\n#fields\tts\tquery\n1700000000\texample.com\n",
    "zeek json": zeek_json(CONNECTIONS),
    "zeek json, other keys": zeek_json(CONNECTIONS).replace("id.", "id_"),
    "zeek json, iso times": zeek_json(CONNECTIONS).replace("1700000000.25", '"2023-11-14T22:13:20.25Z"'),
    "zeek json, milliseconds": zeek_json(CONNECTIONS).replace("1700000000.25", "1700000000250"),
    "zeek csv": CSV,
    "csv, all quoted": zeek_csv(CONNECTIONS, quoting=csv.QUOTE_ALL),
    "csv, semicolons and decimal commas": zeek_csv(CONNECTIONS, ";").replace("0.25", "0,25").replace("1.5", "1,5"),
    "csv, thousands": zeek_csv(CONNECTIONS, ";").replace("1512", "1.512").replace("4260", "4,260"),
    "csv, title and empty rows": "\ufeffExport 2023\n,,,\n\n" + CSV.upper() + ",,,\n\n",
    "csv, joined": zeek_csv(CONNECTIONS[:2]) + zeek_csv(CONNECTIONS[2:]),
    "csv, old line ends": CSV.replace("\r\n", "\r"),
    "csv, no last line end": CSV.rstrip(),
    "csv, dates": CSV.replace("1700000000.25", "14.11.2023 22:13:20.25").replace(
        "1700000002", "11/14/2023 10:13:22 PM"
    ),
    "eve": EVE,
    "argus": ARGUS,
    "argus, tabs and service names": ARGUS.replace(",22,", ",ssh,").replace(",", "\t"),
    "argus without flags": ARGUS.replace("FSPA_FSPA", "FIN").replace("S_RA", "RST").replace("S_", "REQ"),
    "nfdump": NFDUMP,
    "nfdump without flags": NFDUMP.replace("flags", "other"),
    "nfdump text": NFDUMP_TEXT,
    "nfdump json": json.dumps(NFDUMP_RECORDS, indent=1),
}


def summary(result):
    start = 1_700_000_000_000
    return [
        (endpoints(row), row["start"] - start, row["last"] - start, *row[COUNTS].item(), row["state"] ^ WHOLE)
        for row in result.rows
    ]


@pytest.mark.parametrize("name", LOGS)
def test_every_format_gives_the_same_rows(name, tmp_path):
    result = read_bytes(tmp_path, LOGS[name])
    assert summary(result) == EXPECTED
    assert "malformed" not in result.stats.ignored and not result.stats.problems


def test_what_a_log_lacks_is_missing_and_not_zero(tmp_path):
    (batch,) = read_bytes(tmp_path, TEXT).batches
    total = batch.totals[0]
    statistics = dict(zip(flows.STATISTICS, total["statistics"][0], strict=True))
    assert statistics.pop("mean_size") == 252
    assert np.isnan([*statistics.values(), total["turns"], total["handshake_ms"]]).all()
    assert "labels" not in batch.tables and batch.applications[["row", "application"]].tolist()[0] == (0, b"HTTP")


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({"history": "ShAdDaFf"}, OPENED | ESTABLISHED | GREETED | TALK),
        ({"history": "ShR", "orig_pkts": 2, "orig_bytes": 0, "resp_bytes": 0}, OPENED | ANSWERED),
        ({"history": "DadA"}, ESTABLISHED | TALK),
        ({"history": "^h", "orig_pkts": 0, "orig_ip_bytes": 0, "resp_bytes": 0}, REVERSED),
        ({"history": "Cd", "proto": "udp", "orig_pkts": 0, "orig_ip_bytes": 0}, flows.PRESUMED),
        ({"history": "S", "orig_bytes": 1 << 40, "orig_ip_bytes": 240, "resp_pkts": 0, "resp_ip_bytes": 0}, OPENED),
    ],
)
def test_zeek_history_becomes_state(changes, state, tmp_path):
    assert read_bytes(tmp_path, zeek_text([changes])).rows["state"][0] == WHOLE | state


def test_an_unasked_reply_is_turned_round_as_the_meter_does(tmp_path):
    reflected = {
        "proto": "udp",
        "id.orig_p": 123,
        "id.resp_p": 40000,
        "history": "D",
        "resp_pkts": 0,
        "resp_ip_bytes": 0,
    }
    result = read_bytes(tmp_path, zeek_text([reflected]))
    assert result.flows == [("10.0.0.2", 40000, "10.0.0.1", 123, 17, 0, 0, 6, 1512)]
    assert result.rows["state"][0] == WHOLE | REVERSED | flows.SERVER_SPOKE


def test_a_stream_that_suricata_did_not_track_was_not_opened(tmp_path):
    rows = read_bytes(tmp_path, EVE.replace('"02"', '"00"').replace('"14"', '"00"')).rows
    assert (rows["state"][1:3] ^ WHOLE).tolist() == [0, REFUSED]


@pytest.mark.parametrize(("name", "number"), [("ax.25", 93), ("GRE", 47), ("132", 132), ("unknown_transport", 255)])
def test_protocols_by_name_or_number(name, number, tmp_path):
    assert read_bytes(tmp_path, zeek_text([{"proto": name}])).rows["protocol"].tolist() == [number]


def test_labels(tmp_path):
    assert read_bytes(tmp_path, ARGUS).labels == ["benign", "botnet", "malware", "background", ""]
    text = zeek_text([{"label": "Malicious   C&C"}, {"label": "Benign   Dropbox"}, {"label": "Malicious   -"}])
    batch = read_bytes(tmp_path, text.replace("\tlabel", "\tlabel   detailed-label")).batches[0]
    assert batch.tables["labels"]["label"].tolist() == [b"C&C", b"benign", b"Malicious"]


def test_times_without_a_zone_are_local_for_argus(set_zone, tmp_path):
    set_zone("CET-1")
    assert read_bytes(tmp_path, ARGUS).rows["start"][0] == 1_700_000_000_250 - 3_600_000


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (TEXT + zeek_lines([{"id.orig_h": "10.0.0.256"}]), "'10.0.0.256' is not an IP address"),
        (TEXT + zeek_lines([{"ts": "#DIV/0!"}]), "'#DIV/0!' is not a time"),
        (TEXT + zeek_lines([{"proto": "tcp."}]), "'tcp.' is not a protocol"),
        (TEXT + zeek_lines([{"id.resp_p": 70000}]), "'70000' is not a whole number"),
        (TEXT + zeek_lines([{"ts": "1.7E+09"}]), "'1.7E+09' is not a time"),
        (TEXT + zeek_lines([{}])[:-30], "no whole Zeek record"),
        (TEXT + "1" * (20 << 20) + "\n", "longer than 1 MiB"),
        (CSV + zeek_csv([{}]).replace('"', ""), "'ShADadFf' is not a whole number"),
        (CSV + zeek_csv([{"vlan": 5}]), "no whole Zeek record"),
        (zeek_json(CONNECTIONS) + zeek_json([{}])[:-30], "no whole Zeek record"),
        (zeek_json(CONNECTIONS) + '{"ts":' + "[" * 100_000 + "]" * 100_000 + "}", "no whole Zeek record"),
    ],
    ids=range(11),
)
def test_an_unreadable_record_is_counted_and_named(text, fault, tmp_path):
    result = read_bytes(tmp_path, text)
    assert summary(result) == EXPECTED and result.stats.ignored == {"malformed": 1}
    assert "record 6 is unreadable" in result.stats.problems[0] and fault in result.stats.problems[0]


def test_stray_quotes_take_no_other_line_with_them(tmp_path):
    assert summary(read_bytes(tmp_path, zeek_csv(CONNECTIONS[1:]).replace(",C1,", ',"C1,'))) == EXPECTED[1:]


@pytest.mark.parametrize(
    ("ts", "message"), [("01/02/2024 10:00:00", "day or month first"), ("12 o'clock", "not a time")]
)
def test_a_log_whose_times_cannot_be_read_is_refused(ts, message, tmp_path):
    with pytest.raises(OddflowError, match=message):
        read_bytes(tmp_path, zeek_csv([{"ts": ts}]))


@pytest.mark.parametrize("output", ["csv", "json", "line", "long", "extended"])
def test_nfdump_s_own_output_gives_the_flows_of_the_capture(output, tmp_path):
    (tmp_path / "packets").write_bytes(wrapped(conversations()[:7] + conversations()[9:16]))
    (tmp_path / "flows").mkdir()
    collect = [needs.program("nfpcapd"), "-r", tmp_path / "packets", "-w", tmp_path / "flows"]
    subprocess.run(collect, capture_output=True, check=True)
    dump = [needs.program("nfdump"), "-R", tmp_path / "flows", "-6", "-o", output]
    result = read_bytes(tmp_path, subprocess.run(dump, capture_output=True, check=True).stdout)
    packets_only = [[(*flow[:6], flow[7]) for flow in each.flows] for each in (result, read(tmp_path / "packets"))]
    assert packets_only[0] == packets_only[1] and not result.stats.ignored


def test_every_public_log_is_read_whole():
    folder = needs.shared("data/flowlogs")
    for entry in csv.DictReader((folder / "index.tsv").read_text().splitlines(), delimiter="\t"):
        if "dns" not in entry["file"]:
            result = read(folder / entry["file"])
            assert (result.stats.read, result.stats.problems) == (int(entry["rows"]), []), entry["file"]
            assert np.all(result.rows["tick"] - result.rows["last"] <= flows.TICK_MS), entry["file"]
    labels = Counter(read(folder / "iot23/34-1_conn.log.labeled.gz").labels)
    assert labels == {"DDoS": 14394, "C&C": 6706, "benign": 1923, "PartOfAHorizontalPortScan": 122}


def argus_without(*names):
    rows = [line.split(",") for line in ARGUS.splitlines()]
    return "".join(
        ",".join(c for c, name in zip(row, rows[0], strict=True) if name not in names) + "\n" for row in rows
    )


def test_argus_without_srcbytes_or_dur_keeps_totals_and_answers_and_makes_no_upload_of_a_download(tmp_path):
    whole = read_bytes(tmp_path, ARGUS).rows
    download = "2023/11/14 22:13:26.000000,tcp,10.0.0.1,40001,   ->,10.0.0.2,80,FIN,0,0,100000,100000000,\n"
    rows = read_bytes(tmp_path, argus_without("SrcBytes", "Dur") + download).rows
    assert (rows["up_bytes"] + rows["down_bytes"])[:-1].tolist() == (whole["up_bytes"] + whole["down_bytes"]).tolist()
    assert rows["down_packets"][:-1].tolist() == whole["down_packets"].tolist()
    assert rows["up_payload"][-1] <= 1000


def test_a_refusal_of_argus_names_what_is_missing_and_the_command(tmp_path):
    with pytest.raises(OddflowError, match=r"date is missing from its StartTime, and it has no Dur or SrcBytes.*ra -r"):
        read(needs.CASES / "argus-default.csv")
    with pytest.raises(OddflowError, match="lacks TotBytes; run `ra -r"):
        read_bytes(tmp_path, argus_without("TotBytes"))


@pytest.mark.parametrize("text", ["[\n]\n", "[]", "[\nNo matching flows\n\n]\n"])
def test_empty_nfdump_json_is_an_empty_result(text, tmp_path):
    stats = read_bytes(tmp_path, text).stats
    assert (stats.read, stats.problems) == (0, [])
