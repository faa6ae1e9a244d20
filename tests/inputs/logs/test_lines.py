"""A line costs memory in every column, so a small file of short lines must not become a large table."""

import gzip

import polars as pl
import pytest

from oddflow.common.errors import OddflowError
from oddflow.inputs.logs import lines
from oddflow.lab.tables.reader import read_table
from tests.inputs.logs.samples import NFDUMP, zeek_lines, zeek_text
from tests.inputs.reading import read_bytes

HEADER, ROW = (",".join(cells).encode() + b"\n" for cells in ([f"c{n}" for n in range(40)], ["1"] * 40))


@pytest.fixture
def cells(monkeypatch):
    """How many each table had that polars read."""
    sizes, read_csv = [], pl.read_csv

    def counting(*arguments, **options):
        table = read_csv(*arguments, **options)
        sizes.append(table.height * table.width)
        return table

    monkeypatch.setattr(pl, "read_csv", counting)
    return sizes


@pytest.mark.parametrize("filler", ["\n", "\r\n", " \n", "#\n"])
@pytest.mark.parametrize("is_zeek", [True, False])
def test_short_lines_in_a_log_are_read_in_small_tables(cells, filler, is_zeek, monkeypatch, tmp_path):
    monkeypatch.setattr(lines, "MOST_CELLS", 100_000)
    record = "1700000000,0,17,10.0.0.1,4000,10.0.0.2,53,,1,60\n"
    start, end = (zeek_text([{}]), zeek_lines([{}])) if is_zeek else (f"{NFDUMP.splitlines()[0]}\n{record}", record)
    stats = read_bytes(tmp_path, start + filler * 50_000 + end).stats
    assert (stats.read, stats.used) == (2, 2) and max(cells) < 101_000


@pytest.mark.parametrize("filler", [b"\n", b"\r\n", b",\n"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_empty_rows_of_a_table_take_no_room(cells, filler, pack):
    assert read_table(pack(HEADER + ROW + filler * 100_000 + ROW)).shape == (2, 40)
    assert max(cells) < 1000


def test_a_wide_table_of_short_lines_is_refused():
    with pytest.raises(OddflowError, match="far fewer cells"):
        read_table(HEADER + ROW * 300 + b"1\n" * 1_000_000)
