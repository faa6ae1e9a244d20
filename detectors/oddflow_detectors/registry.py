"""Every method by name. A method's module is imported when it is first asked for."""

from importlib import import_module
from typing import Any, cast

from oddflow_detectors.estimator import Estimator, Scorer, Selector

SCORERS = {
    "ga-ldof": "outliers.ga_ldof.GaLdof",
    "proximity": "forests.proximity.ProximityOutliers",
    "knn": "outliers.local.Knn",
    "lof": "outliers.local.Lof",
    "cof": "outliers.local.Cof",
    "aloci": "outliers.aloci.Aloci",
    "loop": "outliers.local.Loop",
    "inflo": "outliers.local.Inflo",
    "cblof": "outliers.clustered.Cblof",
    "ldcof": "outliers.clustered.Ldcof",
    "cmgos": "outliers.clustered.Cmgos",
    "hbos": "outliers.hbos.Hbos",
    "ldof": "outliers.local.Ldof",
}
# Those that can judge new rows against a fixed reference: all of them.
LIVE_SCORERS = tuple(SCORERS)
SELECTORS = {
    "ccfsrfg": "selection.ccfsrfg.Ccfsrfg",
    "forest": "selection.importance.ForestImportance",
    "correntropy": "selection.correntropy.Correntropy",
    "chi2": "selection.nmf.ChiSquared",
}
# These make new columns instead of choosing among the given ones.
EXTRACTORS = {"nmf": "selection.nmf.NmfChiSquared"}
CLASSIFIERS = {
    "misuse-forest": "forests.misuse.MisuseForest",
    "hybrid": "hybrids.forest_hybrid.ForestHybrid",
    "fuzzy-lda": "hybrids.fuzzy_lda.FuzzyLda",
}


def scorer(name: str, **params: Any) -> Scorer:
    return cast(Scorer, _build(SCORERS, name, params))


def selector(name: str, **params: Any) -> Selector:
    return cast(Selector, _build(SELECTORS, name, params))


def extractor(name: str, **params: Any) -> Any:
    return _build(EXTRACTORS, name, params)


def classifier(name: str, **params: Any) -> Any:
    return _build(CLASSIFIERS, name, params)


def _build(family: dict[str, str], name: str, params: dict[str, Any]) -> Estimator:
    if name not in family:
        raise ValueError(f"unknown method {name!r}; choose from {', '.join(family)}")
    module, _, attribute = family[name].rpartition(".")
    estimator: Estimator = getattr(import_module(f"oddflow_detectors.{module}"), attribute)()
    return estimator.set_params(**params)
