"""DNS questions."""

import numpy as np

from oddflow.common.flows import TCP, UDP
from oddflow.common.ports import DNS_PORT
from oddflow.common.scopes import Scope
from oddflow.common.tables import Table
from oddflow.signals.contract import Count, Ratio, Reader, Signal
from oddflow.signals.dns.reader import NOTE, QUESTION, read
from oddflow.signals.domains import suffix_table

LEAST_DATA_PREFIX = 6  # characters; shorter subdomains, such as www, carry no data
ORDINARY_TYPES = (1, 2, 6, 12, 28, 43, 48, 64, 65)  # addresses, delegation, reverse look-ups, DNSSEC, HTTPS
SCOPES = (Scope.source, Scope.channel, Scope.domain)


def _amounts(questions: Table, _: Table) -> dict[str, Table | int]:
    return {
        "queries": 1,
        "new_names": 1,
        "new_name_bytes": questions["prefix_length"],
        "new_name_labels": questions["longest_label"],
        "new_name_symbols": questions["prefix_symbols"],
        "odd_queries": np.isin(questions["type"], ORDINARY_TYPES, invert=True),
    }


SIGNAL = Signal(
    "dns",
    QUESTION,
    Reader(read, protocols=(TCP, UDP), ports=(DNS_PORT,), note=NOTE, lookup=suffix_table),
    counts=(
        Count("queries", "DNS queries", SCOPES),
        Count("new_names", "DNS names not asked for before", SCOPES, {Scope.domain: 15}, only_new=True),
        Count("new_name_bytes", "characters in new subdomains", SCOPES, {Scope.source: 2000}, only_new=True),
        Count("new_name_labels", "sum of new names' longest labels", SCOPES, {Scope.channel: 600}, only_new=True),
        Count("new_name_symbols", "sum of new subdomains' distinct characters", SCOPES, only_new=True),
        Count("odd_queries", "new names asked for as TXT, NULL, CNAME, MX or the like", SCOPES, only_new=True),
    ),
    ratios=(
        Ratio("new_name_rate", "new names a second", "new_names", "seconds"),
        Ratio("new_name_share", "share of queries for a new name", "new_names", "queries"),
        Ratio("subdomain_length", "characters in a new subdomain", "new_name_bytes", "new_names"),
        Ratio("label_length", "characters in a new name's longest label", "new_name_labels", "new_names"),
        Ratio("subdomain_symbols", "distinct characters in a new subdomain", "new_name_symbols", "new_names"),
        Ratio("odd_query_share", "share of new names asked for as TXT, NULL or the like", "odd_queries", "new_names"),
    ),
    amounts=_amounts,
    item="name_hash",
    in_domain=lambda questions: questions["prefix_length"] >= LEAST_DATA_PREFIX,
    is_in_logs=True,
)
