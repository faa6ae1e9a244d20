"""Turns baselines of format 1, and the windows in a cluster's checkpoints of format 1, into a snapshot."""

import ast
import io
import json
from collections.abc import Mapping, Sequence

import numpy as np

from oddflow.common.errors import OddflowError
from oddflow.common.saved import to_json, under
from oddflow.common.scopes import Scope
from oddflow.common.tables import Table, conformed
from oddflow.incidents import saving
from oddflow.incidents.incident import Incident
from oddflow.incidents.relations import Key
from oddflow.windows import snapshot
from oddflow.windows.state import SCOPE

AMOUNTS = 15  # the first so many of its measures had baselines
WHOLE = ("clock", "scopes")
IN_PAGES = (
    *("ways", "slots", "hosts", "distinct", "pool", "samples", "votes", "rhythms", "names"),
    *("sightings", "doorkeeper", "waiting"),
)
PAGE_WORDS = 512


def upgraded(
    baselines: bytes, windows: Mapping[str, Table] | None = None, incidents: Sequence[tuple[Key, Incident]] = ()
) -> dict[str, Table]:
    saved = under("anomaly", _anomaly(baselines)) | {"incidents": saving.to_array(incidents)}
    return saved | under("windows", _windows(windows)) if windows is not None else saved


def _anomaly(baselines: bytes) -> dict[str, Table]:
    with np.load(io.BytesIO(baselines), allow_pickle=False) as archive:
        header = json.loads(str(archive["header"]))
        if header["version"] != 1:
            raise OddflowError(f"its format {header['version']} is newer than this release reads; upgrade oddflow")
        facts = header | {"amounts": header["measures"][:AMOUNTS]}
        return {name: archive[name] for name in archive if name != "header"} | {"facts": to_json(facts)}


def _windows(saved: Mapping[str, Table]) -> dict[str, Table]:
    """That format kept the pages in use of each array, and a description of the arrays."""
    columns, described = ast.literal_eval(saved["layout"].item().decode())
    state = {name: saved[name] for name in WHOLE}
    for name, (shape, fields) in zip(IN_PAGES, described[len(WHOLE) :], strict=True):
        state[name] = np.zeros(shape, np.lib.format.descr_to_dtype(fields if fields[0][0] else fields[0][1]))
        pages = state[name].reshape(-1).view(np.uint8).view(np.uint64).reshape(-1, PAGE_WORDS)
        pages[saved[f"{name}_pages"]] = saved[name]
    scopes = state["scopes"] = conformed(state["scopes"], SCOPE)
    scopes["first_vote"], scopes["size"] = scopes["first_slot"], scopes["capacity"]
    scopes["sighting_room"] = state["sightings"].shape[1]
    counts = {scope: columns[scopes[scope]["first_count"] :][: scopes[scope]["width"]] for scope in Scope}
    distinct = columns[columns.index("peers") : columns.index("seconds")]
    return dict(snapshot.take(state, counts, distinct, {"dns": state["sightings"][Scope.domain]}))
