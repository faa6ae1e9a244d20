"""The name by which a client asks for its server, in one spelling for detection, rules and history."""

from collections.abc import Mapping

import numpy as np

from oddflow.common.tables import Table

ASKED_IN = {"http": "host", "tls": "server_name"}  # the column of each table


def drop_final_dots(tables: Mapping[str, Table]) -> None:
    """`example.com.` is `example.com`. A reader cannot tell, since a name may go on in the next packet."""
    for table, column in (ASKED_IN | {"applications": "server_name"}).items():
        if table in tables:
            names = tables[table][column]
            dotted = np.strings.endswith(names, b".")
            names[dotted] = np.strings.rstrip(names[dotted], b".")
