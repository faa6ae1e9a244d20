"""Six classifiers on three data sets, with and without TF-IDF, NMF and chi-squared."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddflow.lab.research.data_folder import DataFolder, Labelled
from oddflow.lab.research.report import Report
from oddflow_detectors.estimator import Array, column_medians
from oddflow_detectors.numerics.scaling import MinMax, signed_log
from oddflow_detectors.selection.nmf import NmfChiSquared

INPUTS = ("without", "with", "logs without", "logs with")
_MOST_TEST_ROWS = 15_000  # k-NN and the SVM are slow to predict
# An SVM's training time grows with the square of its rows.
_MOST_SVM_ROWS = 15_000


def reproduce(folder: DataFolder, seeds: Sequence[int], report: Report) -> None:
    military = folder.kdd("KDDTrain+_20Percent")
    sets = {
        "Military, two classes": (Labelled(military.data, military.attack), "no figure"),
        "NSL-KDD, attack types": (folder.kdd("KDDTrain+"), "4.66 points over earlier work"),
        "CICIDS2017 web attacks": (folder.cicids_web_attacks(), "0.39 points over earlier work"),
    }
    report.planned_steps = len(seeds) * len(sets) * len(INPUTS)
    for name, (rows, claim) in sets.items():
        table = report.table(f"{name}: accuracy % with and without NMF (paper: {claim})", bars=INPUTS)
        for seed in seeds:
            order = np.random.default_rng(seed).permutation(len(rows.X))
            cut = len(order) * 7 // 10
            train, test = rows.rows(order[:cut]), rows.rows(order[cut:][:_MOST_TEST_ROWS])
            for inputs in INPUTS:
                with report.step(f"{name}, {inputs}"):
                    taught, unseen = _prepared(train, test, inputs, seed)
                    for label, model in _classifiers(seed).items():
                        limit = _MOST_SVM_ROWS if label == "SVM" else None
                        model.fit(taught[:limit], train.labels[:limit])
                        table.add(label, {inputs: 100 * model.score(unseen, test.labels)})


def _prepared(train: Labelled, test: Labelled, inputs: str, seed: int) -> list[Array]:
    logs = inputs.startswith("logs")
    if inputs.endswith("without"):
        medians = column_medians(train.X)
        parts = [np.where(np.isfinite(rows.X), rows.X, medians) for rows in (train, test)]
        parts = [signed_log(part) if logs else part for part in parts]
    else:
        extractor = NmfChiSquared(logarithm=logs, random_state=seed).fit(train.X, train.labels)
        parts = [extractor.transform(rows.X) for rows in (train, test)]
    return list(map(MinMax(parts[0]), parts))


def _classifiers(seed: int) -> dict[str, Any]:
    from sklearn import ensemble, linear_model, naive_bayes, neighbors, svm, tree

    return {
        "naive Bayes": naive_bayes.GaussianNB(),
        "linear": linear_model.RidgeClassifier(),
        "SVM": svm.SVC(),
        "k-NN": neighbors.KNeighborsClassifier(),
        "tree": tree.DecisionTreeClassifier(random_state=seed),
        "forest": ensemble.RandomForestClassifier(50, n_jobs=-1, random_state=seed),
    }
