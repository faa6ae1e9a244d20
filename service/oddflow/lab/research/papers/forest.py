"""Random forests on KDD 99: misuse, proximity outliers, and their hybrid."""

import math
from collections.abc import Sequence

import numpy as np

from oddflow.lab.research.data_folder import KDD_CLASSES, DataFolder, Labelled, kdd_classes
from oddflow.lab.research.report import Report
from oddflow.lab.research.withheld import detection_by_type, type_folds
from oddflow_detectors.estimator import Array
from oddflow_detectors.forests.misuse import MisuseForest
from oddflow_detectors.forests.proximity import ProximityOutliers
from oddflow_detectors.hybrids.forest_hybrid import ForestHybrid
from oddflow_detectors.numerics.metrics import detection_at, rates, roc_auc, roc_curve
from oddflow_detectors.numerics.rows import at_most
from oddflow_detectors.numerics.scaling import signed_log

# The KDD Cup's: true class by predicted class, in the order of KDD_CLASSES.
COSTS = np.array([[0, 1, 2, 2, 2], [1, 0, 2, 2, 2], [2, 1, 0, 2, 2], [3, 2, 2, 0, 2], [4, 2, 2, 2, 0]])
MTRY = (5, 10, 15, 20, 25, 30, 35, 38)  # features tried at each split, up to all 38 that the paper keeps
MISUSE_SHARES = (0, 0.25, 0.5, 0.75, 1)  # of the false-positive budget, given to the misuse stage
TIGHTER_BUDGETS = (0.01, 0.005, 0.002)  # false-positive rates under the paper's 2%, to show the trade
INJECTED = (0.01, 0.02, 0.05, 0.10)  # shares of attacks among the normal rows
NORMAL_SERVICES = {"ftp": 1, "pop_3": 1, "telnet": 1, "http": 0.05, "smtp": 0.1}  # share kept of each
CLAIMED_RANKS = {
    "service": "first",
    "land": "last three",
    "num_outbound_cmds": "last three",
    "is_host_login": "last three",
}
_FOLDS = 4  # each withholds its share of the attack types, which stand in for new ones


def reproduce(folder: DataFolder, seeds: Sequence[int], report: Report) -> None:
    report.planned_steps = _FOLDS + len(seeds) * (3 + 2 + len(INJECTED) + 2)
    train, test = folder.kdd_pair("kddcup.data_10_percent", "corrected")
    _balance(train, seeds, report)
    _importance_and_mtry(train, seeds, report)
    _outliers(train, seeds, report)
    _validate(train, seeds[0], report)
    _test(train, test, seeds, report)


def _balance(train: Labelled, seeds: Sequence[int], report: Report) -> None:
    table = report.table("Balanced against imbalanced training: error % on 34% of the rows", bars=["u2r", "r2l"])
    classes = kdd_classes(train.labels)
    for seed in seeds:
        taught = np.random.default_rng(seed).random(len(classes)) < 0.66
        for name, balance in (("imbalanced", "none"), ("sampled", "sample"), ("class weights", "weights")):
            forest = MisuseForest(trees=10, mtry=6, balance=balance, select=False, random_state=seed)
            with report.step(f"Forest, {name}"):
                forest.fit(train.X[taught], classes[taught])
            wrong, truth = 100.0 * (forest.predict(train.X[~taught]) != classes[~taught]), classes[~taught]
            errors = {label: wrong[truth == n].mean() for n, label in enumerate(KDD_CLASSES) if (truth == n).any()}
            table.add(name, {**errors, "all": wrong.mean(), "seconds": report.last_seconds})


def _importance_and_mtry(train: Labelled, seeds: Sequence[int], report: Report) -> None:
    ranking = report.table("Permutation importance: points of accuracy lost", bars=["importance"])
    sweep = report.table("Out-of-bag error by mtry", bars=["weighted error %"])
    classes = kdd_classes(train.labels)
    for seed in seeds:
        forest = MisuseForest(mtry=MTRY, select=False, max_class_rows=20_000, random_state=seed)
        with report.step("Permutation importance"):
            importances = forest.importances(train.X, classes)
        order = np.argsort(-importances, kind="stable")
        for rank, column in enumerate(order, 1):
            name = train.data.names[column]
            ranking.add(
                name, {"importance": 100 * importances[column], "rank": rank, "paper": CLAIMED_RANKS.get(name, "")}
            )
        with report.step("Sweeping mtry"):
            forest.fit(train.X[:, order[:38]], classes)
        for mtry, error in forest.oob_errors_.items():
            sweep.add(str(mtry), {"weighted error %": 100 * error, "paper": "chosen" if mtry == 15 else ""})


def _outliers(train: Labelled, seeds: Sequence[int], report: Report) -> None:
    table = report.table("Proximity outliers, unsupervised, with attacks injected into normal traffic")
    roc = report.plot("Proximity outliers by share of attacks", "false positive rate", "detection rate", log_x=True)
    column = train.data.names.index("service")
    services = np.array(train.data.categories["service"])[train.X[:, column].astype(int)]
    attacks = np.flatnonzero(train.attack & np.isin(services, list(NORMAL_SERVICES)))
    for seed in seeds:
        rng = np.random.default_rng(seed)
        chosen = [(services == name) & (rng.random(len(services)) < share) for name, share in NORMAL_SERVICES.items()]
        normal = np.flatnonzero(np.any(chosen, axis=0) & ~train.attack)
        for share in INJECTED:
            with report.step(f"Outliers, {share:.0%} attacks"):
                rows = train.rows(
                    np.append(normal, at_most(math.ceil(len(normal) * share / (1 - share)), attacks, rng))
                )
                X, own = signed_log(np.delete(rows.X, column, axis=1)), rows.X[:, column]
                scorer = ProximityOutliers(trees=100, random_state=seed).fit(X, own)
                scores = scorer.scores_
                cells = {
                    f"detection % at {rate:.0%}": 100 * detection_at(rate, scores, rows.attack) for rate in (0.01, 0.05)
                }
                misplaced = 100 * scorer.misplaced(X, own)[rows.attack].mean()
                table.add(
                    f"{share:.0%}", {"AUC": roc_auc(scores, rows.attack), **cells, "in another service %": misplaced}
                )
                roc.add(f"{share:.0%}", *roc_curve(scores, rows.attack))


def _hybrid(train: Labelled, seed: int) -> ForestHybrid:
    """It learns attack types, not the five classes, so that thinning a flood does not thin the rare attacks with it."""
    service, misuse = train.data.names.index("service"), {"mtry": 6}
    hybrid = ForestHybrid(service=service, categorical=train.data.categorical, misuse=misuse, random_state=seed)
    return hybrid.fit(train.X, train.labels)


def _validate(train: Labelled, seed: int, report: Report) -> None:
    table = report.table("Validation on withheld attack types, by the misuse stage's share of the false positives")
    quarter = np.where(train.attack, -1, (np.cumsum(~train.attack) - 1) * _FOLDS // (~train.attack).sum())
    for fold, withheld in enumerate(type_folds(train, _FOLDS)):
        with report.step("Validating on withheld attack types"):
            held = withheld | (quarter == fold)
            hybrid, rows = _hybrid(train.rows(~held), seed), train.rows(held)
            for share in MISUSE_SHARES:
                flagged = hybrid.set_params(misuse_share=share).calibrate().predict(rows.X) != "normal"
                detected = detection_by_type(flagged[rows.attack], rows.labels[rows.attack])
                table.add(
                    f"{share:.0%}",
                    {"detection %": 100 * detected, "false positives %": 100 * flagged[~rows.attack].mean()},
                )


def _test(train: Labelled, test: Labelled, seeds: Sequence[int], report: Report) -> None:
    table = report.table("KDD 99 corrected")
    table.add("paper's hybrid", {"detection %": "94.7", "false positives %": "2"})
    table.add("KDD Cup winner", {"cost": "0.2331"})
    truth, new = kdd_classes(test.labels), ~np.isin(test.labels, train.labels)

    def add(name: str, predicted: Array) -> None:
        detected, false = rates(predicted > 0, test.attack)
        cells = {
            "detection %": 100 * detected,
            "false positives %": 100 * false,
            "cost": COSTS[truth, predicted].mean(),
        }
        table.add(name, {**cells, "new types %": 100 * (predicted[new] > 0).mean()})

    for seed in seeds:
        with report.step("Training the paper's misuse forest"):
            forest = MisuseForest(mtry=15, random_state=seed).fit(train.X, kdd_classes(train.labels))
            add("misuse forest, majority vote", forest.predict(test.X))
        with report.step("Training the hybrid"):
            hybrid = _hybrid(train, seed)
            shares, misuse, anomaly = hybrid.judge(test.X)
            votes = shares @ np.eye(len(COSTS))[kdd_classes(hybrid.classes_)]
            # The attack class of least expected cost. The small prior names rows that no tree voted against.
            named = 1 + ((votes + 0.01) @ COSTS)[:, 1:].argmin(axis=1)
            add("hybrid, misuse stage alone", named * misuse)
            add("hybrid", named * (misuse | anomaly))
            for budget in TIGHTER_BUDGETS:
                _, misuse, anomaly = hybrid.set_params(false_positive_rate=budget).calibrate().judge(test.X)
                add(f"hybrid, calibrated to {budget:.1%} and not 2%", named * (misuse | anomaly))
