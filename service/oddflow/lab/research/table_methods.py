"""The registry's methods on a user's table."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar, get_args

import numpy as np
import polars as pl

from oddflow.common.errors import OddflowError
from oddflow.common.text import for_spreadsheet
from oddflow.lab.tables.datasets import Features, features, labels, require_column
from oddflow_detectors import registry
from oddflow_detectors.estimator import LARGEST, Array, Estimator
from oddflow_detectors.numerics.scaling import MinMax

Method = TypeVar("Method", bound=Estimator)
_TYPE_NAMES: dict[Any, str] = {int: "a whole number", float: "a number", bool: "true or false"}


@dataclass(frozen=True)
class Selection:
    features: list[str]
    accuracy: float
    accuracy_with_all: float


def as_points(data: Features, scale: bool = True) -> Array:
    """Rows for Euclidean distances, in which two different categories are 1 apart."""
    values = data.finite().values.clip(-LARGEST, LARGEST)
    if scale:
        numeric = np.setdiff1d(np.arange(len(data.names)), data.categorical)
        values[:, numeric] = MinMax(values[:, numeric])(values[:, numeric])
    return replace(data, values=values).one_hot(0.5**0.5)


def score_rows(
    data: Features,
    method: str,
    settings: Sequence[str],
    *,
    k: int | None,
    seed: int,
    scale: bool,
    services: Array | None,
) -> Array:
    with as_user_errors():
        scorer = registry.scorer(method, random_state=seed)
        # One command line serves a loop over all methods.
        if k is not None and "k" in scorer.get_params():
            scorer.set_params(k=k)
        _configured(scorer, settings)
        if services is not None and method != "proximity":
            raise OddflowError("--service applies to --method proximity only")
        return scorer.fit(as_points(data, scale), services).scores_


def score_table(scores: Array, ids: pl.DataFrame, top: int | None) -> pl.DataFrame:
    """The scores after their rows' ids. The top rows are out of order, so without ids they get their numbers."""
    if top and not ids.width:
        ids = pl.DataFrame({"row": np.arange(1, len(scores) + 1)})
    if "score" in ids.columns:
        name = "input_score"
        while name in ids.columns:
            name = f"input_{name}"
        ids = ids.rename({"score": name})
    order = np.argsort(-scores, kind="stable")[:top] if top else np.arange(len(scores))
    shown = [_as_text(column.gather(order).cast(pl.String)) for column in ids]
    return pl.DataFrame([*shown, pl.Series("score", scores[order])])


def _as_text(column: pl.Series) -> pl.Series:
    """No cell becomes a formula or a terminal's command."""
    words = column.filter(column.cast(pl.Float64, strict=False).is_null()).drop_nulls().unique()
    changed = {word: safe for word in words if (safe := for_spreadsheet(word)) != word}
    return (column.replace(changed) if changed else column).alias(for_spreadsheet(column.name))


def service_ids(table: pl.DataFrame, name: str) -> Array:
    return table[require_column(table, name)].cast(pl.String).str.to_lowercase().fill_null("").rank("dense").to_numpy()


def select_features(
    table: pl.DataFrame, label: str, ignore: Sequence[str], method: str, settings: Sequence[str], seed: int
) -> Selection:
    """Accuracy is that of naive Bayes under ten-fold cross-validation, whichever method chose."""
    from oddflow_detectors.numerics.bayes import CrossValidatedBayes

    if method not in (methods := (*registry.SELECTORS, *registry.EXTRACTORS)):
        raise OddflowError(f"unknown method {method!r}; choose from {', '.join(methods)}")
    data = features(table, [label, *ignore]).finite()
    classes = np.unique(labels(table, label), return_inverse=True)[1]

    def accuracies(values: Array, categorical: tuple[int, ...], *subsets: Array) -> list[float]:
        bayes = CrossValidatedBayes(values, classes, categorical, np.random.default_rng(seed))
        return [float(each) for each in bayes.accuracies(np.array([*subsets, np.ones(values.shape[1], bool)]))]

    with as_user_errors():
        if method in registry.EXTRACTORS:
            extractor = _configured(registry.extractor(method, random_state=seed), settings)
            made = extractor.fit_transform(data.values, classes)
            names = [_describe(extractor, part, data) for part in extractor.selector_.get_support(indices=True)]
            return Selection(names, *accuracies(made, ()), *accuracies(data.values, data.categorical))
        selector = _configured(registry.selector(method, categorical=data.categorical, random_state=seed), settings)
        kept = selector.fit(data.values, classes).get_support()
    names = [data.names[column] for column in np.flatnonzero(kept)]
    return Selection(names, *accuracies(data.values, data.categorical, kept))


def _describe(extractor: Any, component: int, data: Features) -> str:
    heaviest = extractor.columns_[np.argsort(-extractor.components_[component])[:3]]
    return f"nmf_{component + 1}({'+'.join(data.names[column] for column in heaviest)})"


def _configured(estimator: Method, settings: Sequence[str]) -> Method:
    """Apply NAME=VALUE pairs, each value read as the type that its parameter declares."""
    types = {field.name: field.type for field in fields(estimator) if field.name != "categorical"}
    for setting in settings:
        name, _, text = (part.strip() for part in setting.partition("="))
        name = name.lower().replace("-", "_")
        if name not in types:
            raise OddflowError(f"this method has no parameter {name!r}; it has {', '.join(types)}")
        try:
            value = json.loads(text.lower())
        except ValueError:
            value = None
        # A whole number will do for a fraction, but true will not do for a number.
        allowed = get_args(types[name]) or (types[name], int if types[name] is float else None)
        if value is None or type(value) not in allowed or not abs(value) < 2**32:
            raise OddflowError(f"{name} must be {_TYPE_NAMES[allowed[0]]}, not {text!r}")
        estimator.set_params(**{name: value})
    return estimator


@contextmanager
def as_user_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise OddflowError(str(error)) from error
    except MemoryError as error:
        raise OddflowError("these parameters need more memory than there is; lower them") from error
