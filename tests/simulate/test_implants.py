from itertools import pairwise

import pytest

from oddflow.common.flows import SYN
from oddflow.kinds.command_and_control.simulation import VARIANTS
from tests.replaying import alerts_of, is_loud, new_site, text, written

KIND = "command_and_control"


@pytest.mark.parametrize("variant", ["bare_posts", "self_signed", "heartbeats", "after_download"])
def test_plain_implants_are_named_from_a_cold_start(tmp_path, variant):
    site, _ = new_site(seconds=1800)
    incident = site.add_attack(KIND, site.start, variant=VARIANTS[variant])
    alerts = alerts_of(written(site, tmp_path))
    assert [(alert.kind, alert.src) for alert in alerts if is_loud(alert)] == [(KIND, text(incident.attacker))]


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_keeps_at_its_server(variant):
    for seed in range(5):
        site, traffic = new_site(seed, 1800, ipv6=seed == 0)
        incident = site.add_attack(KIND, site.start, variant=VARIANTS[variant])
        times = [packet.time for packet in traffic.packets if packet.dst == incident.victim]
        assert min(times) < site.start + 90 and max(times) > site.start + 500


def test_blending_in_has_half_its_pause_as_jitter():
    site, traffic = new_site(seconds=8 * 3600)
    site.add_attack(KIND, site.start, variant=VARIANTS["blending_in"])
    pauses = [later.time - earlier.time for earlier, later in pairwise(p for p in traffic.packets if p.flags == SYN)]
    assert 2.7 < max(pauses) / min(pauses) < 3.01
