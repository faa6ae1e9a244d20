"""What the anomaly stage has learned, as plain arrays. Measures go by name, so one can be added or dropped."""

from collections.abc import Mapping

import numpy as np

from oddflow.anomaly.measures import AMOUNTS, NAMES
from oddflow.anomaly.stage import CENSUSES_A_DAY, Anomaly
from oddflow.common.saved import by_name, from_json, part_of, to_json, under
from oddflow.common.tables import Table
from oddflow_detectors.baselines.baseline import with_measures

CENSUSES_TO_LEARN_A_MEASURE = CENSUSES_A_DAY  # in which old baselines come to know a measure that is new to them


def take(anomaly: Anomaly) -> dict[str, Table]:
    facts = {
        "measures": NAMES,
        "amounts": NAMES[:AMOUNTS],
        "censuses": anomaly.censuses,
        "judged_from": dict(zip(NAMES, anomaly.judged_from.tolist(), strict=True)),
        "reported": list(anomaly.reported.items()),
    }
    reference: dict[str, Table] = {"reference": anomaly.reference.rows, "services": anomaly.reference.services}
    parts = under("shapes", anomaly.odd_channels.snapshot()) | under("budget", anomaly.budget.snapshot())
    return {"facts": to_json(facts), **reference, **anomaly.population.state(), **parts}


def restore(anomaly: Anomaly, saved: Mapping[str, Table]) -> None:
    facts = from_json(saved["facts"])
    if saved["reference"].shape != (len(saved["services"]), len(facts["measures"])):
        raise ValueError("its reference has the wrong shape")
    baselines = with_measures(saved["baselines"], lambda rows: by_name(rows, facts["amounts"], list(NAMES[:AMOUNTS])))
    anomaly.population.restore({"keys": saved["keys"], "baselines": baselines})
    anomaly.reference.rows = by_name(saved["reference"], facts["measures"], list(NAMES))
    anomaly.reference.services = saved["services"]
    # Older snapshots have the budget's peaks among the facts.
    anomaly.budget.restore(part_of(saved, "budget") or {"peaks": to_json(facts["peaks"])})
    anomaly.odd_channels.restore(part_of(saved, "shapes"))
    anomaly.censuses = facts["censuses"]
    judged_from = dict.fromkeys(facts["measures"], 0) | facts.get("judged_from", {})
    anomaly.judged_from = np.array(
        [judged_from.get(name, anomaly.censuses + CENSUSES_TO_LEARN_A_MEASURE) for name in NAMES]
    )
    anomaly.reported = {tuple(subject): tuple(last) for subject, last in facts.get("reported", ())}
