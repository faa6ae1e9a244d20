import random
from datetime import UTC, datetime, timedelta, timezone
from ipaddress import IPv4Address

import polars as pl
import pytest

from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.spelling import NONE, ipv4_numbers, year_first_times

NOON_MS = datetime(2024, 2, 29, 12, tzinfo=UTC).timestamp() * 1000


def cells(*texts):
    return Cells(pl.DataFrame({"cell": texts}), "log")


def test_times_are_those_of_the_calendar():
    dice = random.Random(1)
    moments = [dice.randrange(1 << 32) * 1000 + dice.randrange(1000) for _ in range(5000)]
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (0, 345, -210)]
    texts = [datetime.fromtimestamp(each / 1000, dice.choice(zones)).isoformat() for each in moments]
    times, has_zone = year_first_times(pl.Series(texts))
    assert times.to_list() == moments and has_zone.all()


def test_one_column_may_spell_a_time_in_many_ways():
    clocks = "12:00:00", "12:00:00,000 UTC", "12:00:00 GMT", "14:00:00 +02", "10:30:00-0130", "12:00:00 PM"
    texts = [f"2024-02-29 {clock}" for clock in clocks]
    texts += ["2024/2/29 12:00:00", "2024.02.29T12:00:00.000000999Z", "29.02.2024 12:00:00", str(NOON_MS / 1000)]
    assert cells(*texts).time("cell").to_list() == [NOON_MS] * len(texts)


def test_what_is_no_time_is_null():
    days = "2023-02-29", "2100-02-29", "2024-13-01", "2024-04-31", "2024-01-00", "2024-01/02", "24-01-02"
    clocks = "24:00:00", "12:60:00", "12:00", "12:00:00+", "12:00:00+25", "12:00:00 CET", "12:00:00\0", ""
    texts = [*(f"{day} 12:00:00" for day in days), *(f"2024-01-02 {clock}" for clock in clocks), "", None]
    assert year_first_times(pl.Series(texts))[0].count() == 0


def test_only_four_plain_numbers_are_an_address():
    good = ["0.0.0.0", "255.255.255.255", "10.20.0.199"]
    bad = [
        "1.2.3",
        "1.2.3.4.5",
        "1.2.3.256",
        "1.2.3.04",
        "1.2.3.",
        ".1.2.3",
        "1.2.3.4\0",
        "1.2.3.1000",
        "::1",
        "",
        None,
    ]
    assert ipv4_numbers(pl.Series(bad + good)).tolist() == [NONE] * len(bad) + [int(IPv4Address(each)) for each in good]


@pytest.mark.parametrize(("text", "number"), [("6E+00", 6), ("17,0", 17), ("UDP", 17), ("inf", None), ("256", None)])
def test_a_protocols_number_may_be_spelled_as_a_spreadsheet_does(text, number):
    table = cells(text)
    found = table.protocol("cell")[0]
    assert (None if table.faulty[0] else found) == number
