import json
import random

import pytest

from oddflow.inputs.logs import reading
from oddflow.inputs.logs.json_cells import BROKEN, Objects
from tests.inputs.logs.samples import EVE
from tests.inputs.reading import read_bytes

PATHS = {"a": ("a",), "ab": ("ab",), "inner": ("o", "a"), "again": ("a",)}
LETTERS = 'ab"\\/{}[],: \t\n\0é€😀'
EVENTS = [json.loads(line) for line in EVE.splitlines()]


def rows(*lines, paths=PATHS, **options):
    table = Objects(paths, **options).table("\n".join(lines).encode(), ord("\n"))
    return [{name: cell for name, cell in row.items() if cell} for row in table.to_dicts()]


def test_values_are_those_that_the_json_module_reads():
    dice = random.Random(1)

    def word():
        return "".join(dice.choices(LETTERS, k=dice.randint(1, 6)))

    def entry():
        noise = {word() + "x": dice.choice([word(), [{"a": word()}], {"a": 1, "o": {"a": 2}}]) for _ in range(3)}
        wanted = {"a": word(), "ab": dice.choice([-1.5e30, 7, True, None]), "o": {"ab": 0, "a": word()}}
        return dict(dice.sample(list((noise | wanted).items()), 4))

    def cells(each):
        scalar = None if each.get("ab") is None else json.dumps(each["ab"])
        found = {"a": each.get("a"), "again": each.get("a"), "ab": scalar, "inner": each.get("o", {}).get("a")}
        return {name: cell for name, cell in found.items() if cell}

    entries = [entry() for _ in range(2000)]
    spacings = (",", ":"), (" ,\t", " : ")
    lines = [json.dumps(each, ensure_ascii=dice.random() < 0.5, separators=dice.choice(spacings)) for each in entries]
    assert rows(*lines) == list(map(cells, entries))


def test_a_line_that_is_cut_anywhere_is_broken_and_spoils_no_other():
    line = json.dumps({"a": 'x"é', "o": {"a": [1, {}]}, "ab": 2})
    cut = [line[:at] + rest for at in range(1, len(line)) for rest in ("", line)]
    assert rows(*cut, '{"ab": 3}') == [{BROKEN: True}] * len(cut) + [{"ab": "3"}]


@pytest.mark.parametrize(
    ("line", "cells"),
    [
        ('{"ab":[{"k":"a, b:c"},[1,2]]}', {"ab": '[{"k": "a, b:c"}, [1, 2]]'}),
        ('{"ab": "\\u001e\\u001f\x1f\\ud800.\\u12"}', {"ab": "????.u12"}),
        ('Nov 14 sensor suricata[7]: {"ab": 1,},', {"ab": "1"}),
        ('{"ab": 1} {"ab": 2}', {BROKEN: True}),
        ('{"ab": [1}]', {BROKEN: True}),
        ("no object", {BROKEN: True}),
    ],
)
def test_odd_lines(line, cells):
    assert rows("[", "", line, "]") == [cells]


def test_at_any_depth_the_least_deep_counts_and_nested_values_do_not_outgrow_their_line():
    paths = {name: (name,) for name in "abcd"}
    line = '{"x": {"y": {"a": 1, "b": 2}, "a": 3, "z": {"a": 4}}}'
    assert rows(line, paths=paths, at_any_depth=True) == [{"a": "3", "b": "2"}]
    nested = json.dumps({"a": {"b": {"c": {"d": "x" * 1000}}}})
    assert list(rows(nested, paths=paths, at_any_depth=True)[0]) == ["d"]


@pytest.mark.parametrize(
    "text",
    [
        EVE.replace("\n", "\r"),
        json.dumps(EVENTS),
        json.dumps(EVENTS, indent=2),
        "".join(json.dumps(each, indent=2) + "\n" for each in EVENTS),
        "[\n" + ",\n".join(EVE.splitlines()) + "\n]\n",
    ],
    ids=["carriage returns", "packed array", "indented array", "through jq", "array of lines"],
)
def test_nested_events_may_be_laid_out_in_any_way(text, tmp_path, monkeypatch):
    expected = read_bytes(tmp_path, EVE).flows
    for size in (1 << 20, 500):
        monkeypatch.setattr(reading, "BLOCK_BYTES", size)
        monkeypatch.setattr(reading, "GLANCE_BYTES", size)
        result = read_bytes(tmp_path, text)
        assert (result.flows, result.stats.problems) == (expected, [])
