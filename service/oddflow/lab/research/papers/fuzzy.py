"""Fuzzy semi-supervised LDA on NSL-KDD. The group and the threshold are chosen before KDDTest+ is scored."""

from collections.abc import Iterator, Sequence

import numpy as np

from oddflow.lab.research.data_folder import DataFolder, Labelled, kdd_classes
from oddflow.lab.research.report import Report
from oddflow.lab.research.withheld import detection_by_type, type_folds
from oddflow_detectors.estimator import Array
from oddflow_detectors.hybrids.fuzzy_lda import GROUPS, UNLABELLED, FuzzyLda
from oddflow_detectors.numerics.metrics import detection_at, rates, roc_auc, roc_curve

LABELLED, HELD = 0.1, 0.1  # shares of KDDTrain+; the rest is unlabelled
CLAIMED_FALSE_ALARMS = {"low": "7.04", "middle": "4.31", "high": "7.33"}
# False alarm rates on held training rows, up to the paper's.
BUDGETS = (0.0025, 0.005, 0.01, 0.02, 0.0431)
_FOLDS = 3  # each withholds its share of the attack types, which stand in for new ones


def reproduce(folder: DataFolder, seeds: Sequence[int], report: Report) -> None:
    report.planned_steps = _FOLDS + len(seeds)
    train, test = folder.kdd_pair("KDDTrain+", "KDDTest+")
    chosen_group, chosen_budget = _validate(train, seeds[0], report)
    headline = report.table("Fuzzy LDA on KDDTest+")
    headline.add("paper", {"accuracy %": "88.54", "false alarms %": "4.31"})
    groups = report.table(f"KDDTest+ by self-labelled group, threshold at {chosen_budget:.2%}", bars=["accuracy %"])
    budgets = report.table(f"KDDTest+ by false alarms allowed on held training rows, group {chosen_group}")
    roc = report.plot("Fuzzy LDA on KDDTest+", "false alarm rate", "detection rate")

    def figures(flagged: Array) -> dict[str, float]:
        detected, false = rates(flagged, test.attack)
        accuracy = (flagged == test.attack).mean()
        return {"accuracy %": 100 * accuracy, "false alarms %": 100 * false, "detection %": 100 * detected}

    for seed in seeds:
        with report.step("Training for the test"):
            for group, model, held in _models(train, seed):
                scores, usual = model.decision_function(test.X), model.decision_function(held.X[~held.attack])
                flagged = {budget: scores > _threshold(usual, budget) for budget in BUDGETS}
                claim = {"paper's false alarms %": CLAIMED_FALSE_ALARMS.get(group, "")}
                groups.add(group, {**figures(flagged[chosen_budget]), "AUC": roc_auc(scores, test.attack), **claim})
                roc.add(group, *roc_curve(scores, test.attack))
                if group != chosen_group:
                    continue
                headline.add(f"ours: group {group}, threshold at {chosen_budget:.2%}", figures(flagged[chosen_budget]))
                headline.add("ours, by majority vote", figures(scores > 0.5))
                bound = np.average(
                    [1 - 0.0431, detection_at(0.0431, scores, test.attack)], weights=np.bincount(test.attack)
                )
                headline.add(
                    "bound: threshold set on the test rows", {"accuracy %": 100 * bound, "false alarms %": 4.31}
                )
                for budget in BUDGETS:
                    budgets.add(f"{budget:.2%}", figures(flagged[budget]))


def _models(train: Labelled, seed: int) -> Iterator[tuple[str, FuzzyLda, Labelled]]:
    """The model before self-labelling and after it with each group, and the rows held back from all of them."""
    draw = np.random.default_rng(seed).random(len(train.X))
    used = draw < 1 - HELD
    model = FuzzyLda(categorical=train.data.categorical, group=None, random_state=seed)
    model.fit(train.X[used], np.where(draw < LABELLED, kdd_classes(train.labels), UNLABELLED)[used])
    for group in (None, *GROUPS):
        yield group or "none", model.self_label(group), train.rows(~used)


def _threshold(usual: Array, budget: float) -> float:
    return float(np.quantile(usual, 1 - budget, method="higher"))


def _validate(train: Labelled, seed: int, report: Report) -> tuple[str, float]:
    table = report.table("Validation accuracy %: half normal rows, a quarter known attacks, a quarter withheld types")
    for withheld in type_folds(train, _FOLDS):
        with report.step("Validating on withheld attack types"):
            new = train.rows(withheld)
            for group, model, held in _models(train.rows(~withheld), seed):
                scores, new_scores = model.decision_function(held.X), model.decision_function(new.X)
                for budget in BUDGETS:
                    threshold = _threshold(scores[~held.attack], budget)
                    known, false = rates(scores > threshold, held.attack)
                    novel = detection_by_type(new_scores > threshold, new.labels)
                    table.add(group, {f"{budget:.2%}": 50 * (1 - false) + 25 * known + 25 * novel})
    choices = [(group, budget) for group in table.rows for budget in BUDGETS]
    return max(choices, key=lambda choice: table.mean(choice[0], f"{choice[1]:.2%}"))
