"""Alerts with a whole network for a party."""

import pytest

from oddflow.common.suppression import Rule
from oddflow.console.store import suppressing
from oddflow.console.store.false_rules import rule_for_false
from tests.stored import alert, ids, save

CARPET = alert("carpet", kind="flood", src=None, dst=None, network="10.1.2.0/24")
ROVER = alert("rover", src="2a01:1:2:3::7", src_network="2a01:1:2:3::/64")


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        *(
            ({name: text}, ["carpet"])
            for name in ("dst", "address")
            for text in ("10.1.2.77", "10.1.2.0/24", "10.1.0.0/16")
        ),
        *(({name: text}, ["rover"]) for name in ("src", "address") for text in ("2a01:1:2:3::9", "2a01::/16")),
        ({"dst": "10.1.2.128/25"}, ["carpet"]),
        ({"dst": "10.1.3.0"}, []),
        ({"dst": "10.1.1.255"}, []),
        ({"src": "10.1.2.77"}, []),
        ({"src": "2a01:1:2:4::7"}, []),
    ],
)
def test_a_filter_finds_a_network_that_it_meets(database, filters, found):
    save(database, CARPET, ROVER, alert())
    assert ids(database, **filters) == found


@pytest.mark.parametrize("is_rule_first", [True, False])
@pytest.mark.parametrize(
    ("parts", "shown"),
    [
        ({"src": "2a01:1:2:3::7"}, {"carpet", "rover"}),
        ({"src": "2a01:1:2:3::/64"}, {"carpet"}),
        ({"dst": "10.1.2.0"}, {"carpet", "rover"}),
        ({"dst": "10.1.0.0/16"}, {"rover"}),
        ({"dst": "10.1.0.0/16", "kind": "beacon"}, {"carpet", "rover"}),
    ],
)
def test_a_rule_hides_a_network_only_if_it_holds_all_of_it(database, is_rule_first, parts, shown):
    save(database, *[CARPET, ROVER] * (not is_rule_first))
    with database.writing() as connection:
        suppressing.add(connection, Rule(**parts, reason="x"))
    save(database, *[CARPET, ROVER] * is_rule_first)
    assert set(ids(database)) == shown


def test_false_quiets_the_network_that_was_judged():
    assert rule_for_false(ROVER, "").src == "2a01:1:2:3::/64"
