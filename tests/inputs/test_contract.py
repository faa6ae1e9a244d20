"""What every registered type of input promises. A new type needs a sample here."""

import gzip
import io
import threading

import numpy as np
import polars as pl
import pytest

from oddflow.common.flows import FINAL, FIRST, SUMMARISED
from oddflow.inputs import INPUTS
from oddflow.inputs.contract import Unseen
from oddflow.inputs.files import list_files, recognise
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.opening import open_inputs
from oddflow.kinds.loading import signals_needed
from tests.evaluation.made_up import record
from tests.inputs.capture.forms import conversations, wrapped
from tests.inputs.logs import clouds, samples
from tests.inputs.reading import read

OWN = pl.DataFrame({"src_port": range(40000, 40005)}).with_columns(
    **dict.fromkeys(["first_seen", "last_seen"], pl.lit(1_700_000_000_000, pl.Datetime("ms", "UTC"))),
    **dict.fromkeys(["up_packets", "up_bytes", "up_payload", "down_packets", "down_bytes", "down_payload"], 1),
    **dict.fromkeys(["src_high", "src_low", "dst_high", "dst_low", "icmp_code", "state", "sampling"], 0),
    **dict.fromkeys(["src", "dst", "application"], pl.lit("::")),
    dst_port=53,
    protocol=17,
)
OWN.write_parquet(PARQUET := io.BytesIO())
SAMPLES = {
    "capture": wrapped(conversations()),
    "Zeek": samples.zeek_text(samples.CONNECTIONS).encode(),
    "Suricata EVE": samples.EVE.encode(),
    "Argus": samples.ARGUS.encode(),
    "nfdump": samples.NFDUMP.encode(),
    "UNSW-NB15": "".join(map(record, range(5))).encode(),
    "AWS VPC": clouds.aws(clouds.FLOWS).encode(),
    "Google Cloud VPC": clouds.json_lines(clouds.gcp_entries(clouds.FLOWS)).encode(),
    "Azure": clouds.azure(clouds.FLOWS).encode(),
    "oddflow export": OWN.write_csv().encode(),
    "oddflow history": PARQUET.getvalue(),
}


@pytest.fixture(params=INPUTS, ids=lambda each: each.name)
def input_type(request):
    return request.param


@pytest.fixture
def sample(input_type, tmp_path):
    (tmp_path / "sample").write_bytes(SAMPLES[input_type.name])
    return tmp_path / "sample"


def test_it_alone_recognises_its_files_packed_or_not(input_type, sample):
    assert [each for each in INPUTS if each.recognises(sample.read_bytes())] == [input_type]
    if input_type.name != "oddflow history":  # Parquet is compressed within
        sample.write_bytes(gzip.compress(sample.read_bytes()))
    assert [file.type for file in recognise(list_files([sample]), Ledger())] == [input_type]


def test_each_flow_begins_and_ends_once_whatever_the_batch_size(sample):
    whole = read(sample)  # which checks the ticks' order, and that all is accounted for
    for event in (FIRST, FINAL):
        ids = whole.rows["flow_id"][whole.rows["events"] & event != 0]
        assert len(ids) == len(set(ids)) == len(whole.flows) == whole.stats.flows >= 5
    assert read(sample, batch_rows=1).rows.tolist() == whole.rows.tolist()


def test_it_gives_only_the_signals_that_it_names_and_marks_what_it_cannot_see(sample):
    with open_inputs([sample]) as source:
        batches = list(source)
    filled = {name for batch in batches for name, table in batch.tables.items() if len(table)}
    known = {signal.name for signal in signals_needed()}
    assert filled & known <= source.signals <= known
    summarised = np.concatenate([batch.rows["state"] & SUMMARISED != 0 for batch in batches])
    assert set(summarised) == {Unseen.TIMING in source.cannot_see}


@pytest.mark.parametrize("follow", [False, True])
def test_it_is_live_only_if_followed_and_a_stop_ends_it(input_type, sample, follow):
    before = set(threading.enumerate())
    with open_inputs([sample], follow=follow) as source:
        assert source.live == (follow and input_type.can_follow)
        batches = [next(iter(source))]
        source.stop()
        batches += source
    assert sum(len(batch.totals) for batch in batches) == source.stats().flows > 0
    assert set(threading.enumerate()) <= before
