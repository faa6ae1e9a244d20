import random
from pathlib import Path

import numba
import numpy as np
from publicsuffixlist import PSLFILE, PublicSuffixList

from oddflow.signals.domains import domain_start, suffix_table

start_of = numba.njit(lambda name, suffixes: domain_start(name, suffixes))


def domain_of(name):
    return name[start_of(np.frombuffer(name.encode(), np.uint8), suffix_table()) :]


def test_each_customer_of_a_dynamic_dns_service_is_a_domain():
    assert domain_of("data.mallory.duckdns.org") == "mallory.duckdns.org"


def test_reverse_look_ups_are_one_domain_for_each_ip_version():
    assert [domain_of(name) for name in ("4.3.2.10.in-addr.arpa", "1.0.0.2.ip6.arpa")] == ["in-addr.arpa", "ip6.arpa"]


def test_every_rule_gives_what_the_library_gives():
    library, dice = PublicSuffixList(), random.Random(1)
    rules = [line for line in Path(PSLFILE).read_text().splitlines() if line and not line.startswith("//")]
    assert len(rules) > 5000
    for rule in [*sorted({*rules} - {"in-addr.arpa", "ip6.arpa"}), "unlisted"]:
        suffix = rule.lstrip("!*.").encode("idna").decode()
        for name in (suffix, f"a.{suffix}", "www.bb." * dice.randint(1, 6) + suffix):
            assert domain_of(name) == (library.privatesuffix(name) or name)
