import gzip
import random

import numpy as np
import polars as pl
import pytest

from oddflow.common.errors import OddflowError
from oddflow.lab.tables import reader
from oddflow.lab.tables.datasets import features, labels
from oddflow.lab.tables.reader import find_column, read_table, with_plain_names
from tests import needs

CLEAN = "host,bytes,rate,port\na,1200,0.5,80\nb,1234567,-1.25,443\nc,7,,53\n"
ROWS = [("a", 1200, 0.5, 80), ("b", 1234567, -1.25, 443), ("c", 7, None, 53)]
FORMS = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1234567", '"1,234,567"').replace("1200", '"1,200"'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Flows, March\n\n" + CLEAN,
    "padded title": "Flows,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "upper header": CLEAN.replace("host,bytes", "HOST,Bytes"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("b,", "\ufeffhost,bytes,rate,port\nb,"),
    "hex, brackets and NA": CLEAN.replace("443", "0x01bb").replace("-1.25", "(1.25)").replace(",,", ",N/A,"),
    "per cent": CLEAN.replace("0.5", "50%"),
    "totals and a note": CLEAN + "Total,1235774,-0.75,576\nExported on Monday\n",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_every_form_gives_the_same_table(form, packed):
    table = with_plain_names(read_table(packed(FORMS[form].encode())))
    assert table.columns == ["host", "bytes", "rate", "port"]
    assert table.rows() == ROWS


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        (b"1,2\n3,4\n", ["column_1", "column_2"], [(1, 2), (3, 4)]),
        (b"1;2,5\n3;4,5\n", ["column_1", "column_2"], [(1, 2.5), (3, 4.5)]),
        (b"x\n1\n2\n", ["x"], [(1,), (2,)]),
        (b",x\n0,5\n1,6\n", ["unnamed", "x"], [(0, 5), (1, 6)]),
        (b"x,x,2020\n1,2,3\n", ["x", "x_2", "2020"], [(1, 2, 3)]),
        (b"t,x\n1421927414123456789,1\n", ["t", "x"], [(1421927414123456789, 1)]),
        (b'a,b\n"x\ny",1\n\x96,2\n', ["a", "b"], [("x\ny", 1), ("\ufffd", 2)]),
        (b'a,b\n"x", "1"\n"y", "2"\n', ["a", "b"], [("x", 1), ("y", 2)]),
        (b"a,b,c,d\n1,2\n1,2\n1,2,3,4\n", list("abcd"), [(1, 2, None, None), (1, 2, None, None), (1, 2, 3, 4)]),
    ],
)
def test_small_and_odd_tables(content, columns, rows):
    table = read_table(content)
    assert (table.columns, table.rows()) == (columns, rows)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no table"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot read"),
        (b"a;b\n1,234;1\n5,678;2\n", "'1,234' in column 'a' could hold a decimal comma"),
        (b"a;b\n1,5;1\n2.25;2\n", "decimal mark"),
        (b"a,b\n1,2\n3,4\n5,6,7\n", "row 3 has more cells"),
        (b'a,b\n1,"2\n3,4\n', "quote"),
    ],
)
def test_what_cannot_be_read_names_its_cause(content, cause):
    with pytest.raises(OddflowError, match=cause):
        read_table(content)


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "MAX_BYTES", 1000)
    with pytest.raises(OddflowError, match="split it"):
        read_table(gzip.compress(b"1,2\n" * 1000))


def test_any_text_gives_a_table_or_a_clear_error():
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices([*',,,;\t\n\n\r"-.%( 01a*', "^a$", "Total", "0x", "nan", "é"], k=rng.randrange(40)))
        try:
            assert len(features(read_table(text.encode())).values)
        except OddflowError as error:
            assert "\n" not in str(error)


def test_columns_are_found_whatever_their_spelling():
    assert find_column(read_table(b" Flow Bytes/s,x\n1,2\n"), "size", "flow_bytes_s") == "Flow Bytes/s"


def test_ids_labels_and_free_text_are_no_features():
    table = pl.DataFrame({"ID": [1, 2, 3, 4], "x": [1.0, None, np.inf, 3], "proto": ["TCP", "udp", "tcp", "udp"]})
    data = features(table.with_columns(note=pl.Series(list("abcd")), Label=0, attack_cat=1))
    assert (data.names, data.categories) == (("x", "proto"), {"proto": ["tcp", "udp"]})
    assert data.finite().one_hot().tolist() == [[1, 1, 0], [2, 0, 1], [3, 1, 0], [3, 0, 1]]


@pytest.mark.parametrize(
    ("path", "label", "shape", "classes"),
    [
        ("unsw-nb15/UNSW_NB15_82332.csv.gz", "attack_cat", (82332, 42), 10),
        ("unsw-nb15/UNSW-NB15_raw_per_class_4330.csv.gz", "attack_cat", (4330, 42), 10),
        ("unsw-nb15/UNSW-NB15_1_first20000.csv.gz", "label", (20000, 42), 2),
        ("nsl-kdd/KDDTest+.txt.gz", "label", (22544, 41), 38),
        ("cicids2017/Thursday-WebAttacks_balanced_7267.csv.gz", "label", (7267, 78), 4),
    ],
)
def test_published_sets_load_without_ids_and_labels(path, label, shape, classes):
    table = read_table(needs.shared(f"data/tables/{path}"))
    assert features(table).values.shape == shape
    assert len(set(labels(table, label))) == classes


@pytest.mark.parametrize(
    "path", ["kdd99/corrected.gz", "unsw-nb15/UNSW-NB15_1_first20000.csv.gz", "cicids2017/Friday-DDos_first9998.csv.gz"]
)
def test_published_sets_read_the_same_once_a_german_spreadsheet_has_saved_them(path):
    with gzip.open(needs.shared(f"data/tables/{path}"), "rt") as file:
        rows = [next(file).rstrip("\n").split(",") for _ in range(300)]
    saved = [
        [cell.replace(".", ",") if cell.count(".") == 1 and cell[-1].isdigit() else cell for cell in row]
        for row in rows
    ]
    published = read_table("\n".join(map(",".join, rows)).encode())
    assert read_table(("\ufeffExport\r\n\r\n" + "\r\n".join(map(";".join, saved))).encode()).equals(published)
    assert "column_1" not in published.columns
