"""GA/LDOF on time-ordered UNSW-NB15 records: static against sliding, GA against k-means, pruning on against off."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddflow.common.errors import OddflowError
from oddflow.lab.research.data_folder import DataFolder
from oddflow.lab.research.report import Report
from oddflow_detectors.estimator import Array
from oddflow_detectors.numerics.metrics import chance_in_top, roc_auc, roc_curve
from oddflow_detectors.numerics.scaling import signed_log
from oddflow_detectors.outliers.ga_ldof import GaLdof

# The test bed's attackers have a TTL of their own.
TEST_BED = ("sttl", "dttl", "ct_state_ttl")
WINDOW, STRIDE = 2000, 250  # rows in the sliding reference, and rows scored between refits
VARIANTS: dict[str, dict[str, Any]] = {
    "GA": {},
    "k-means": {"genetic": False},
    "GA, no pruning": {"prune": False},
}


def reproduce(folder: DataFolder, seeds: Sequence[int], report: Report) -> None:
    modes = {"static": _static, "sliding": _sliding, "sliding, learning all": _sliding_on_all}
    report.planned_steps = len(seeds) * len(VARIANTS) * len(modes)
    unsw = folder.unsw_in_time_order()
    data = unsw.data.columns(name for name in unsw.data.names if name not in TEST_BED).finite()
    X = signed_log(data.one_hot())
    start = min(WINDOW, len(X) // 4)
    attack = unsw.attack[start:]
    if attack.all() or not attack.any():
        raise OddflowError("the records need both attacks and normal traffic after the first window")
    table = report.table(f"GA/LDOF on {len(attack):,} records; chance for precision is {attack.mean():.2%}", ["AUC"])
    table.add("paper, static", {"AUC": "slightly better than luck"})
    table.add("paper, sliding", {"AUC": "much better"})
    roc = report.plot("GA/LDOF: static against sliding", "false positive rate", "detection rate")
    for seed in seeds:
        for mode, run in modes.items():
            for variant, params in VARIANTS.items():
                with report.step(f"{mode}, {variant}"):
                    scores = run(GaLdof(random_state=seed, **params), X, start)
                cells = {
                    "AUC": roc_auc(scores, attack),
                    "precision % in the top N": 100 * chance_in_top(scores, int(attack.sum()))[attack].mean(),
                    "pruned %": 100 * (scores < 0.5).mean(),
                    "seconds": report.last_seconds,
                }
                table.add(f"{mode}, {variant}", cells)
                if not params:
                    roc.add(mode, *roc_curve(scores, attack))


def _static(scorer: GaLdof, X: Array, start: int) -> Array:
    return scorer.fit(X).scores_[start:]


def _sliding(scorer: GaLdof, X: Array, start: int, learned: float = 0.95) -> Array:
    """Score first; then learn the rows that score within the `learned` quantile of the window's own scores."""
    window, scores = X[:start], []
    for first in range(start, len(X), STRIDE):
        rows = X[first : first + STRIDE]
        scores.append(scorer.fit(window).score_samples(rows))
        limit = np.quantile(scorer.scores_, learned) if learned < 1 else np.inf
        window = np.vstack([window, rows[scores[-1] <= limit]])[-start:]
    return np.concatenate(scores)


def _sliding_on_all(scorer: GaLdof, X: Array, start: int) -> Array:
    return _sliding(scorer, X, start, learned=1)
