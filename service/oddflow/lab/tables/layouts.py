"""The published data sets that come without a header, and what in the known ones is no feature."""

from collections.abc import Sequence
from ipaddress import ip_address

from oddflow.inputs.unsw.flows import UNSW_RAW

KDD_FEATURES = """
    duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot num_failed_logins logged_in
    num_compromised root_shell su_attempted num_root num_file_creations num_shells num_access_files num_outbound_cmds
    is_host_login is_guest_login count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate
    diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate dst_host_diff_srv_rate
    dst_host_same_src_port_rate dst_host_srv_diff_host_rate dst_host_serror_rate dst_host_srv_serror_rate
    dst_host_rerror_rate dst_host_srv_rerror_rate
""".split()  # noqa: SIM905

# Plain names. In any table these tell the answer, or which row it is.
LABELS = ("label", "attack_cat", "class")
IDENTIFIERS = ("id", "unnamed", "unnamed_0")
# Columns that mark a known data set, and those of it that identify a record or give its label away.
_KNOWN = {
    ("dst_host_srv_count", "serror_rate"): (
        *("difficulty", "difficulty_level", "level", "attack", "attack_type", "labels", "outcome", "category"),
    ),
    ("ct_state_ttl", "sbytes"): ("srcip", "sport", "dstip", "stime", "ltime"),
    ("flow_duration", "flow_iat_mean"): (
        *("flow_id", "source_ip", "src_ip", "source_port", "src_port", "destination_ip", "dst_ip", "timestamp"),
    ),
}


def never_features(plain_names: Sequence[str]) -> set[str]:
    known = (columns for marks, columns in _KNOWN.items() if set(marks) <= set(plain_names))
    return {*LABELS, *IDENTIFIERS}.union(*known)


def published_names(row: Sequence[str]) -> list[str] | None:
    """The column names of the headerless data set that this row is from, if any."""
    if 0 <= len(row) - len(KDD_FEATURES) <= 2 and row[1].lower() in ("tcp", "udp", "icmp"):
        return [*KDD_FEATURES, "label", "difficulty"][: len(row)]
    if len(row) == len(UNSW_RAW):
        try:
            ip_address(row[0]), ip_address(row[2])
        except ValueError:
            return None
        return list(UNSW_RAW)
    return None
