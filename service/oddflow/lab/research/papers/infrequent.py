"""Infrequent pattern detection: CCFSRFG, then ten scorers by attack category on UNSW-NB15."""

import math
from collections.abc import Sequence

import numpy as np

from oddflow.lab.research.data_folder import DataFolder, Labelled
from oddflow.lab.research.report import Report
from oddflow.lab.research.table_methods import as_points
from oddflow.lab.tables.datasets import Features
from oddflow_detectors import registry
from oddflow_detectors.estimator import Array
from oddflow_detectors.numerics.bayes import BINS
from oddflow_detectors.numerics.bins import Bins
from oddflow_detectors.numerics.clustering import Clusters
from oddflow_detectors.numerics.metrics import chance_in_top, roc_auc
from oddflow_detectors.numerics.neighbours import NeighbourIndex
from oddflow_detectors.numerics.rows import at_most
from oddflow_detectors.outliers.clustered import ClusterScorer
from oddflow_detectors.outliers.local import NeighbourScorer
from oddflow_detectors.selection.ccfsrfg import Ccfsrfg

SCORERS = ("knn", "lof", "cof", "aloci", "loop", "inflo", "cblof", "ldcof", "cmgos", "hbos")
PAPER_FEATURES = ("proto", "service", "ct_state_ttl")
THINNED = (0.01, 0.05)  # shares of attacks that are rare enough to be outliers, unlike the file's 55%
# The paper's Table 4 in the order of SCORERS: with all features, then with its three.
CLAIMED = {
    "analysis": (
        (15.51, 68.83, 42.98, 72.38, 93.94, 67.65, 23.63, 25.11, 27.92, 13.88),
        (76.22, 40.77, 62.19, 26.44, 56.28, 79.91, 100, 100, 100, 8.57),
    ),
    "backdoor": (
        (15.44, 54.72, 42.54, 66.55, 74.27, 66.38, 20.58, 27.79, 25.56, 11.84),
        (79.76, 50.77, 60.03, 40.99, 61.06, 63.12, 100, 100, 100, 10.46),
    ),
    "dos": (
        (33.04, 59.18, 52.16, 68.11, 52.31, 49.38, 41.21, 48.28, 52.53, 25.83),
        (83.10, 68.87, 55.91, 58.38, 49.79, 52.09, 100, 100, 100, 28.78),
    ),
    "exploits": (
        (72.83, 50.93, 67.58, 68.03, 65.11, 62.95, 74.24, 70.76, 72.87, 64.46),
        (86.52, 72.70, 57.72, 41.16, 46.53, 44.98, 91.18, 91.19, 98.94, 71.50),
    ),
    "fuzzers": (
        (72.83, 63.38, 74.02, 70.37, 74.07, 74.83, 72.29, 68.87, 64.05, 54.57),
        (80.30, 75.42, 57.34, 45.61, 43.29, 48.19, 0, 0, 94.37, 91.96),
    ),
    "generic": (
        (4.54, 53.48, 51.14, 36.02, 51.70, 51.47, 9.31, 9.80, 7.29, 42.48),
        (4.39, 17.44, 58.28, 49.61, 91.91, 91.39, 39.29, 39.29, 9.87, 0.61),
    ),
    "reconnaissance": (
        (62.67, 67.88, 74.57, 70.42, 72.03, 76.74, 56.78, 56.26, 49.34, 19.45),
        (99.31, 83.70, 56.64, 100, 36.87, 47.08, 100, 100, 100, 4.92),
    ),
    "shellcode": (
        (79.10, 71.43, 84.92, 71.43, 80.95, 80.69, 67.46, 62.43, 42.59, 12.43),
        (98.94, 84.92, 49.21, 100, 34.66, 29.89, 100, 100, 100, 32.54),
    ),
    "worms": (
        (95.45, 56.82, 81.82, 65.91, 68.18, 65.91, 95.45, 88.64, 72.73, 72.73),
        (100, 100, 0, 100, 100, 100, 100, 100, 100, 86.36),
    ),
}


def reproduce(folder: DataFolder, seeds: Sequence[int], report: Report) -> None:
    report.planned_steps = len(seeds) * (2 + 2 + 2 * len(THINNED))
    unsw = folder.unsw_partition()
    views = {"all features": unsw.data.names, "three features": PAPER_FEATURES}
    _selection(unsw, seeds, report)
    _table_4(unsw, views, seeds, report)
    _thinned(unsw, views, seeds, report)


def ten_scores(data: Features, seed: int) -> dict[str, Array]:
    """From one neighbour graph and one clustering, with k at the paper's upper bound."""
    points, root = as_points(data), math.ceil(len(data.values) ** 0.5)
    index, clusters = NeighbourIndex(points, root), Clusters(points, 8, np.random.default_rng(seed))
    scores = {}
    for name in SCORERS:
        scorer = registry.scorer(name, random_state=seed)
        if isinstance(scorer, NeighbourScorer):
            scorer.fit_index(index)
        elif isinstance(scorer, ClusterScorer):
            scorer.fit_clusters(clusters)
        elif name == "hbos":
            # Codes in place of one-hot columns: with this many bins each category has its own.
            scorer.set_params(bins=root).fit(as_points(Features(data.values, data.names, {})))
        else:
            scorer.fit(points)
        # Rounding error must not break ties.
        scores[name] = scorer.scores_.round(10)
    return scores


def _selection(unsw: Labelled, seeds: Sequence[int], report: Report) -> None:
    table = report.table("CCFSRFG: naive Bayes accuracy over ten classes")
    progress = report.plot("CCFSRFG: best fitness", "generation", "accuracy less penalty")
    table.add("paper, all features", {"accuracy %": "45.91", "features": "42"})
    table.add("paper", {"accuracy %": "72.78", "features": "3", "seconds": "34992", "chosen": " ".join(PAPER_FEATURES)})
    X, names = unsw.data.finite().values, np.array(unsw.data.names)
    chosen: dict[str, None] = {}
    for seed in seeds:
        selector = Ccfsrfg(categorical=unsw.data.categorical, random_state=seed)
        with report.step("CCFSRFG on all rows"):
            kept = selector.fit(X, unsw.labels).get_support()
        chosen[" ".join(names[kept])] = None
        cells = {"accuracy %": 100 * selector.accuracy_, "features": kept.sum(), "seconds": report.last_seconds}
        table.add("ours, cross-validated", cells | {"chosen": "; ".join(chosen)})
        progress.add(f"seed {seed}", range(len(selector.history_)), selector.history_)
        with report.step("CCFSRFG on 70% of the rows"):
            train = np.random.default_rng(seed).random(len(X)) < 0.7
            subsets = {
                "ours": selector.fit(X[train], unsw.labels[train]).get_support(),
                "the paper's three": np.isin(names, PAPER_FEATURES),
                "all features": np.ones(len(names), bool),
            }
            bins = Bins(X[train], BINS, unsw.data.categorical)
            for name, subset in subsets.items():
                accuracy = _held_out_accuracy(bins(X)[:, subset], bins.sizes[subset], unsw.labels, train)
                table.add(f"{name}, 30% held out", {"accuracy %": 100 * accuracy, "features": subset.sum()})


def _held_out_accuracy(codes: Array, sizes: Array, labels: Array, train: Array) -> float:
    from sklearn.naive_bayes import CategoricalNB

    model = CategoricalNB(min_categories=sizes).fit(codes[train], labels[train])
    return float(model.score(codes[~train], labels[~train]))


def _table_4(unsw: Labelled, views: dict[str, tuple[str, ...]], seeds: Sequence[int], report: Report) -> None:
    attacks = int(unsw.attack.sum())
    sizes = {category: int((unsw.labels == category).sum()) for category in CLAIMED}
    overall = report.table("TPR % in the top N, all attacks", bars=[*views, "chance"])
    times = report.table("Time for the ten scorers")
    for number, (view, names) in enumerate(views.items()):
        table = report.table(f"Table 4, {view}: TPR % in the top N; chance is {unsw.attack.mean():.2%}")
        claims = {category: dict(zip(SCORERS, rows[number], strict=True)) for category, rows in CLAIMED.items()}
        for seed in seeds:
            with report.step(f"Ten scorers, {view}"):
                scores = ten_scores(unsw.data.columns(names), seed)
            times.add(view, {"seconds": report.last_seconds})
            found = {name: 100 * chance_in_top(values, attacks) for name, values in scores.items()}
            for category in filter(sizes.get, CLAIMED):
                table.add(category, {name: found[name][unsw.labels == category].mean() for name in SCORERS})
                table.add(f"{category}, paper", {name: f"{claim:.2f}" for name, claim in claims[category].items()})
            for name in SCORERS:
                claim = sum(claims[category][name] * size for category, size in sizes.items()) / attacks
                cells = {view: found[name][unsw.attack].mean(), f"paper, {view}": f"{claim:.2f}"}
                overall.add(name, cells)
    for name in SCORERS:
        overall.add(name, {"chance": 100 * unsw.attack.mean()})


def _thinned(unsw: Labelled, views: dict[str, tuple[str, ...]], seeds: Sequence[int], report: Report) -> None:
    normal, attacks = np.flatnonzero(~unsw.attack), np.flatnonzero(unsw.attack)
    for share in THINNED:
        title = f"Attacks thinned to {share:.0%}, which is also chance for TPR"
        table = report.table(title, bars=[f"TPR %, {view}" for view in views])
        for seed in seeds:
            few = at_most(math.ceil(len(normal) * share / (1 - share)), attacks, np.random.default_rng(seed))
            rows = unsw.rows(np.append(normal, few))
            for view, names in views.items():
                with report.step(f"Ten scorers, {view}, {share:.0%} attacks"):
                    scores = ten_scores(rows.data.columns(names), seed)
                for name, values in scores.items():
                    found, auc = chance_in_top(values, len(few))[rows.attack].mean(), roc_auc(values, rows.attack)
                    table.add(name, {f"TPR %, {view}": 100 * found, f"AUC %, {view}": 100 * auc})
