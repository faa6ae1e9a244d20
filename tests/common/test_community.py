import communityid
import numpy as np

from oddflow.common.addresses import IPV4_PREFIX, to_text
from oddflow.common.community import KEY, community_ids
from oddflow.incidents.evidence import sample_flow


def test_ids_are_those_of_the_reference_implementation():
    chance, keys, reference = np.random.default_rng(1), np.zeros(1000, KEY), communityid.CommunityID()
    for side in ("src", "dst"):
        keys[f"{side}_low"] = IPV4_PREFIX + chance.choice([1, 2, 0xFFFFFFFE], len(keys))
        keys[f"{side}_high"][:500] = chance.choice([1, 2, 1 << 62], 500) * 3
        keys[f"{side}_port"] = chance.choice([*range(1, 20), *range(130, 147), 128], len(keys))
    keys["protocol"], keys["icmp_code"] = (
        chance.choice([1, 6, 17, 47, 58], len(keys)),
        chance.integers(0, 16, len(keys)),
    )
    for key, found in zip(keys.tolist(), community_ids(keys), strict=True):
        *_, src_port, dst_port, protocol, code = key
        ports = () if protocol == 47 else (src_port, code if protocol in (1, 58) else dst_port)
        expected = reference.calc(communityid.FlowTuple(protocol, to_text(*key[:2]), to_text(*key[2:4]), *ports))
        assert found.decode() == sample_flow(key).community_id == expected
