"""Each scorer that PyOD also has, beside PyOD, and the live scorers' refit and scoring costs."""

import time
from functools import partial

import numpy as np

from oddflow.lab.research.data_folder import DataFolder
from oddflow.lab.research.table_methods import as_points
from oddflow.lab.tables.datasets import Features
from oddflow_detectors import registry
from oddflow_detectors.numerics.rows import at_most
from oddflow_detectors.numerics.scaling import signed_log
from tests.needs import SHARED


def seconds(work):
    """The best of up to five runs that fit in two seconds."""
    times = []
    while len(times) < 5 and sum(times) < 2:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def fit(make, X):
    make().fit(X)


def tables():
    rng = np.random.default_rng(0)
    # No clusters and no repeated rows: the worst case for a tree and for folding rows.
    yield "Gaussian noise", rng.normal(size=(20_000, 40))
    if (SHARED / "data/tables").is_dir():
        data = DataFolder(SHARED / "data/tables").unsw_partition().data
        yield "UNSW-NB15", as_points(Features(data.values, data.names, {}))


def beside_pyod():
    from pyod.models import cblof, cof, hbos, knn, loci, lof

    # With the most rows that PyOD manages: its COF holds all pairs, and its LOCI is the exact one, of cubic cost.
    theirs = {
        "knn": (partial(knn.KNN, n_neighbors=20, method="mean", n_jobs=-1), None),
        "lof": (partial(lof.LOF, n_neighbors=20, n_jobs=-1), None),
        "cof": (partial(cof.COF, n_neighbors=20), 3000),
        "aloci": (loci.LOCI, 150),
        "cblof": (partial(cblof.CBLOF, alpha=0.75, random_state=0), None),
        "hbos": (hbos.HBOS, None),
    }
    print(f"{'table':16}{'scorer':8}{'rows':>8}{'ours, s':>10}{'PyOD, s':>10}{'ratio':>8}")
    for title, table in tables():
        for name, (make, most) in theirs.items():
            for rows in sorted({min(1000, most or 1000), most or len(table)}):
                X = at_most(rows, table, np.random.default_rng(0))
                ours = partial(registry.scorer, name)
                fit(ours, X[:60]), fit(make, X[:60])
                mine, other = seconds(partial(fit, ours, X)), seconds(partial(fit, make, X))
                print(f"{title:16}{name:8}{rows:8,}{mine:10.4f}{other:10.4f}{other / mine:7.1f}x", flush=True)


def live():
    rng = np.random.default_rng(0)
    rates = np.exp(5 * rng.random((5, 24)))[rng.integers(5, size=21_000)] * rng.lognormal(0, 0.5, (21_000, 1))
    X = signed_log(rng.poisson(rates * (np.arange(24) < 14))).astype(np.float32)
    print(f"\n{'1,000 x 24':12}{'refit, ms':>10}{'µs a row':>10}")
    for name in registry.LIVE_SCORERS:
        scorer = registry.scorer(name)
        refit, scoring = seconds(partial(scorer.fit, X[:1000])), seconds(partial(scorer.score_samples, X[1000:]))
        print(f"{name:12}{1e3 * refit:10.1f}{1e6 * scoring / 20_000:10.2f}")


def main():
    beside_pyod()
    live()


if __name__ == "__main__":
    main()
