"""From labelled flows to a per-flow forest: sample, select features, tune, and set the threshold."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddflow.common.alerts import rfc3339
from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.common.tables import Table
from oddflow.engine.flow_features import FLOW_FEATURES, flow_features
from oddflow.engine.flow_model import BENIGN, Calibration, attack_votes
from oddflow.lab.evaluation.alert_tally import share
from oddflow.lab.evaluation.labels import BENIGN_LABEL, NO_LABELS, UNLABELLED, Labels
from oddflow_detectors import registry
from oddflow_detectors.forests.flat import FlatForest
from oddflow_detectors.forests.misuse import MisuseForest

MOST_BENIGN, MOST_OF_AN_ATTACK = 100_000, 20_000  # flows sampled, which bounds time and memory
FEWEST_BENIGN = 20  # flows; fewer leave too few in the validation to set a threshold
PERIODS = 6  # each class is cut into these by time, and the later half validate
TREES = 100  # makes a tree's vote one percent
MAJORITY, NEAR_CERTAIN = 0.5, 0.9  # the lowest shares of votes that flag a flow, and that let it alert alone
LEAST_SPREAD = 0.25  # on a log scale; keeps a nearly constant feature from topping every explanation
NAMES = tuple(FLOW_FEATURES)
EXAMPLE = np.dtype([("lot", "f8"), ("last", "i8"), ("label", "i2"), ("features", "f4", len(NAMES))])


@dataclass(frozen=True)
class Recipe:
    selector: str = "forest"  # or "none"
    false_positives: float = 0.02
    portable: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Examples:
    rows: Table  # of EXAMPLE, in time order
    names: list[str]  # by label
    seen: Counter[int]  # flows by label, before sampling
    first: int
    last: int


def gather(batches: Iterable[FlowBatch], labels: Labels, until: int | None = None, seed: int = 0) -> Examples:
    """A uniform sample of each class. Flows with a verdict are drawn apart, or the mass of others would drown them."""
    rng, seen = np.random.default_rng(seed), Counter[int]()
    drawn: dict[tuple[int, bool], _Draw] = {}
    first, last = 1 << 62, 0
    for batch in batches:
        rows = batch.rows.take(batch.totals["row"])
        flows, is_judged = labels.of(batch, rows)
        is_due = flows["last"] < (until or 1 << 62)
        lots = rng.random(len(flows))
        for label in np.unique(flows["label"][is_due]).tolist():
            members = is_due & (flows["label"] == label)
            seen[label] += int(members.sum())
            if label == UNLABELLED:
                continue
            first, last = min(first, flows["last"][members].min()), max(last, flows["last"][members].max())
            for judged in (False, True):
                draw = drawn.setdefault((label, judged), _Draw(MOST_OF_AN_ATTACK if label or judged else MOST_BENIGN))
                chosen = np.flatnonzero(members & (is_judged == judged) & (lots < draw.bar))
                examples = np.empty(len(chosen), EXAMPLE)
                examples["lot"], examples["last"], examples["label"] = lots[chosen], flows["last"][chosen], label
                examples["features"] = flow_features(NAMES, rows.take(chosen), batch.totals.take(chosen))
                draw.add(examples)
    if not seen:
        raise OddflowError(f"no flow ends before {rfc3339(until)}" if until else "the input holds no flows")
    if not drawn:
        raise OddflowError(f"{NO_LABELS}, or --verdicts")
    sample = np.concatenate([draw.winners() for draw in drawn.values()])
    return Examples(sample[np.lexsort((sample["lot"], sample["last"]))], labels.names, seen, int(first), int(last))


class _Draw:
    """Keeps the rows with the lowest lots."""

    def __init__(self, size: int) -> None:
        self._size, self._held = size, 0
        self._parts: list[Table] = []
        self.bar = 1.0  # a higher lot has lost already

    def add(self, rows: Table) -> None:
        self._parts.append(rows)
        self._held += len(rows)
        if self._held > 2 * self._size:
            self._parts, self._held = [self.winners()], self._size
            self.bar = self._parts[0]["lot"].max()

    def winners(self) -> Table:
        rows = np.concatenate(self._parts)
        return rows.take(np.argsort(rows["lot"])[: self._size])


def train(
    examples: Examples, recipe: Recipe, doing: Callable[[str], None] = lambda _: None
) -> tuple[FlatForest, dict[str, Any]]:
    """The forest, and an account of it."""
    y = np.array(examples.names)[examples.rows["label"]]
    is_benign = examples.rows["label"] == BENIGN_LABEL
    if is_benign.all():
        raise OddflowError("no flow is labelled as an attack, so there is nothing to learn")
    if is_benign.sum() < FEWEST_BENIGN:
        raise OddflowError(f"training takes at least {FEWEST_BENIGN} benign flows, and these hold {is_benign.sum()}")
    doing("Selecting features")
    names = _select(examples.rows["features"], y, recipe)
    X = examples.rows["features"][:, [NAMES.index(name) for name in names]]
    doing("Tuning the forest")
    learner = MisuseForest(trees=TREES, select=False, max_class_rows=MOST_BENIGN, random_state=recipe.seed)
    forest = learner.fit(X, y, names).forest_
    doing("Validating by time")
    votes = _forward_votes(replace(learner, mtry=learner.mtry_), X, y)
    is_validated = ~np.isnan(votes)
    benign_votes = votes[is_benign & is_validated]
    threshold = max(MAJORITY, float(np.quantile(benign_votes, 1 - recipe.false_positives, method="higher")))
    threshold = min(threshold, 0.9999)  # a unanimous forest is always heard
    is_flagged = votes > threshold
    calibration = Calibration(
        threshold=threshold,
        certain_above=max(NEAR_CERTAIN, benign_votes.max()),
        false_positive_rate=(is_flagged[is_benign].sum() + 1) / (len(benign_votes) + 2),
        usual={
            name: (round(float(np.median(column)), 3), max(float(np.log1p(np.abs(column)).std()), LEAST_SPREAD))
            for name, column in zip(names, X[is_benign].T, strict=True)
            if not FLOW_FEATURES[name].is_code
        },
        trained_from=examples.first,
        trained_until=examples.last,
    )
    account = {
        "features": names,
        "mtry": learner.mtry_,
        "out_of_bag_errors": learner.oob_errors_,
        "threshold": threshold,
        "unlabelled_flows": examples.seen[UNLABELLED],
        "classes": [
            {
                "class": name,
                "flows": examples.seen[label],
                "trained_on": int((y == name).sum()),
                "flagged_in_validation": share(is_flagged[y == name].sum(), is_validated[y == name].sum()),
            }
            for label, name in enumerate(examples.names)
            if examples.seen[label]
        ],
    }
    return replace(forest, metadata=calibration.model_dump()), account


def _select(X: Table, y: Table, recipe: Recipe) -> list[str]:
    """Among the features that every flow has, and that vary. Which input lacks one must teach the forest nothing."""
    allowed = np.array([feature.in_every_log or not recipe.portable for feature in FLOW_FEATURES.values()])
    usable = np.flatnonzero(allowed & (X.min(axis=0) < X.max(axis=0)))
    if not len(usable):
        raise OddflowError("all the flows look alike, so there is nothing to learn")
    if recipe.selector != "none":
        codes = tuple(place for place, column in enumerate(usable) if FLOW_FEATURES[NAMES[column]].is_code)
        selector = registry.selector(recipe.selector, categorical=codes, random_state=recipe.seed)
        usable = usable[selector.fit(X[:, usable], y).get_support()]
    return [NAMES[column] for column in usable]


def _forward_votes(learner: MisuseForest, X: Table, y: Table) -> Table:
    """Votes on the later half of each class, by forests that saw only its earlier flows. NaN for the rest."""
    periods, votes = np.zeros(len(y), int), np.full(len(y), np.nan)
    for name in np.unique(y):
        members = np.flatnonzero(y == name)
        periods[members] = np.arange(len(members)) * PERIODS // len(members)
    for period in range(PERIODS // 2, PERIODS):
        forest = learner.fit(X[periods < period], y[periods < period]).forest_
        judged = periods == period
        votes[judged] = attack_votes(forest.predict_proba(X[judged]), forest.classes.index(BENIGN))
    return votes
