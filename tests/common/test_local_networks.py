from oddflow.common.settings import DetectionSettings
from oddflow.console.store.blocking import objection


def test_a_local_range_in_ipv6_spelling_cannot_be_blocked():
    local = DetectionSettings(local_networks=["::ffff:8.8.8.0/120"]).local_networks
    assert objection("8.8.8.8", local) == "8.8.8.8 overlaps the local network 8.8.8.0/24"
