"""Each scorer against another implementation of its definition, or against an example worked out here."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from scipy.stats import chi2
from sklearn.neighbors import LocalOutlierFactor

from oddflow_detectors.numerics.clustering import Clusters
from oddflow_detectors.numerics.neighbours import NeighbourIndex
from oddflow_detectors.registry import scorer

X, NEW = np.random.default_rng(0).normal(size=(400, 5)), np.random.default_rng(1).normal(size=(30, 5)) * 1.5


def blobs():
    rng = np.random.default_rng(2)
    return np.vstack([rng.normal(centre, 1, (size, 2)) for centre, size in ((0, 300), (40, 200), (100, 5))])


@pytest.mark.parametrize(("kth", "method"), [(False, "mean"), (True, "largest")])
def test_knn_agrees_with_pyod_even_on_repeated_rows(kth, method):
    from pyod.models.knn import KNN

    rows = np.vstack([X, X[:50], X[:1].repeat(30, axis=0)])
    ours, theirs = scorer("knn", k=7, kth=kth).fit(rows), KNN(n_neighbors=7, method=method).fit(rows)
    assert_allclose(ours.scores_, theirs.decision_scores_, atol=1e-7)
    assert_allclose(ours.score_samples(NEW), theirs.decision_function(NEW))


def test_lof_agrees_with_scikit_learn():
    rows = np.vstack([X, X[:50]])
    ours, theirs = scorer("lof").fit(rows), LocalOutlierFactor(20, novelty=True).fit(rows)
    assert_allclose(ours.scores_, -theirs.negative_outlier_factor_)
    assert_allclose(ours.score_samples(NEW), -theirs.score_samples(NEW))


def test_loop_agrees_with_pynomaly():
    from PyNomaly.loop import LocalOutlierProbability

    theirs = LocalOutlierProbability(X[:150], n_neighbors=10).fit().local_outlier_probabilities
    assert_allclose(scorer("loop", k=10).fit(X[:150]).scores_, theirs.astype(float), atol=1e-9)


def test_hbos_agrees_with_pyod():
    from pyod.models.hbos import HBOS

    ours, theirs = scorer("hbos").fit(X), HBOS().fit(X)
    assert_allclose(ours.scores_, theirs.decision_scores_)
    assert_allclose(ours.score_samples(NEW / 3), theirs.decision_function(NEW / 3))


def test_cblof_agrees_with_pyod():
    from pyod.models.cblof import CBLOF

    theirs = CBLOF(n_clusters=3, random_state=0).fit(blobs())
    assert_allclose(scorer("cblof", clusters=3).fit(blobs()).scores_, theirs.decision_scores_)


def test_cof_follows_the_nearest_path():
    # With k = 2 the two edges weigh 2/3 and 1/3. From 7 the path is 7-3, 3-1; from 3 it is 3-1, 1-0.
    chain = {0: (2 * 1 + 2) / 3, 1: (2 * 1 + 2) / 3, 3: (2 * 2 + 1) / 3, 7: (2 * 4 + 2) / 3}
    neighbours = {0: (1, 3), 1: (0, 3), 3: (1, 0), 7: (3, 1)}
    expected = [chain[point] / np.mean([chain[other] for other in neighbours[point]]) for point in chain]
    assert_allclose(scorer("cof", k=2).fit([[0], [1], [3], [7]]).scores_, expected)


def test_cof_grows_its_path_by_distance_to_the_set_and_not_to_the_row():
    distances, k = cdist(X[:80], X[:80]), 6
    neighbours, chains = distances.argsort(axis=1)[:, 1 : k + 1], np.zeros(80)
    for row, outside in enumerate(neighbours.tolist()):
        inside = [row]
        while outside:
            gap, nearest = min((distances[inside, other].min(), other) for other in outside)
            chains[row] += gap * 2 * len(outside) / (k * (k + 1))
            outside.remove(nearest)
            inside.append(nearest)
    assert_allclose(scorer("cof", k=k).fit(X[:80]).scores_, chains / chains[neighbours].mean(axis=1))


def test_inflo_averages_over_neighbours_and_reverse_neighbours():
    # With k = 1 the densities are 1, 1, 1/2 and 1/4. Point 1 lists 0 and is listed by 3; 3 lists 1 and is listed by 7.
    fitted = scorer("inflo", k=1).fit([[0], [1], [3], [7]])
    assert_allclose(fitted.scores_, [1, (1 + 1 / 2) / 2, 2 * (1 + 1 / 4) / 2, 4 / 2])
    # A new row at 4.5 lists 3, at 1.5, and would be listed by 7.
    assert_allclose(fitted.score_samples([[4.5]]), [1.5 * (1 / 2 + 1 / 4) / 2])


def test_ldof_is_outer_over_inner_distance():
    distances = cdist(X, X)
    neighbours = distances.argsort(axis=1)[:, 1:9]
    expected = [distances[row, near].mean() / pdist(X[near]).mean() for row, near in enumerate(neighbours)]
    assert_allclose(scorer("ldof", k=8).fit(X).scores_, expected)


def test_ldcof_divides_by_the_radius_of_the_nearest_large_cluster():
    rows = np.array([-1, 1] * 20 + [98, 102] * 20 + [130])[:, None]
    assert_allclose(scorer("ldcof", clusters=3).fit(rows).scores_, [1] * 80 + [30 / 2])


def test_cmgos_is_mahalanobis_distance_after_one_reduction():
    offsets, limit = X - X.mean(axis=0), chi2.ppf(0.975, 5)

    def squared(kept):
        return cdist(X, [X.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(kept.T @ kept / (len(kept) - 1)))[:, 0] ** 2

    assert_allclose(scorer("cmgos", clusters=1).fit(X).scores_, squared(offsets[squared(offsets) <= limit]) / limit)


def test_aloci_on_one_grid_and_one_scale():
    # The root is 16 wide and its two counting cells hold 8 rows and 1. A row's own cell counts twice more.
    scores = scorer("aloci", grids=1, levels=1, min_rows=5).fit(np.arange(9)[:, None]).scores_
    mean, mean_square = (8**2 + 3 * 1) / 11, (8**3 + 3 * 1) / 11
    assert_allclose(scores, [0] * 8 + [(mean - 1) / np.sqrt(mean_square - mean**2)])


def test_aloci_agrees_with_box_counts_in_dictionaries():
    fitted = scorer("aloci", grids=3, levels=4, level_gap=2, min_rows=10).fit(rows := X[:60, :2])
    points, expected = (rows - rows.min(axis=0)) / (2 * np.ptp(rows, axis=0).max()), np.zeros(60)

    def nearest_cell(point, level):
        cells = np.floor((point + fitted.shifts_) * 2**level)
        centres = (cells + 0.5) / 2**level - fitted.shifts_
        grid = np.linalg.norm(centres - point, axis=1).argmin()
        return grid, cells[grid], centres[grid]

    for level in range(1, 5):
        gap = min(level, 2)
        boxes = [Counter(map(tuple, np.floor((points + shift) * 2**level))) for shift in fitted.shifts_]
        for row, point in enumerate(points):
            grid, cell, centre = nearest_cell(point, level)
            own = boxes[grid][tuple(cell)]
            grid, cell, _ = nearest_cell(centre, level - gap)
            counts = [count for box, count in boxes[grid].items() if (np.array(box) // 2**gap == cell).all()]
            seen = np.repeat([*counts, own, own], [*counts, own, own])
            if sum(counts) >= 10 and seen.std():
                expected[row] = max(expected[row], (seen.mean() - own) / seen.std())
    assert_allclose(fitted.scores_, expected, atol=1e-9)


def test_sharing_a_graph_or_a_clustering_changes_no_score():
    index, clusters = NeighbourIndex(X, 20), Clusters(X, 8, np.random.default_rng(0))
    for name in ("knn", "lof", "cof", "loop", "inflo", "ldof"):
        assert_allclose(scorer(name).fit_index(index).scores_, scorer(name).fit(X).scores_)
    for name in ("cblof", "ldcof", "cmgos"):
        assert_allclose(scorer(name).fit_clusters(clusters).scores_, scorer(name).fit(X).scores_)


@pytest.mark.parametrize("name", ["lof", "cof", "inflo", "ldof"])
def test_rows_beside_a_pile_rank_by_their_distance_from_it(name):
    fitted = scorer(name).fit(np.vstack([np.zeros((100, 5)), X + 20]))
    near, far = fitted.score_samples([[1e-6] * 5, [2] * 5])
    assert near <= 1.01 < 2 < far


def test_ga_ldof_is_ldof_on_what_it_does_not_prune():
    rows = blobs()
    fitted = scorer("ga-ldof", clusters=3, importance_kept=1, min_width=1e-9, k=10).fit(rows)
    pruned, ldof = fitted.scores_ < 0.5, scorer("ldof", k=10).fit((rows - rows.min(axis=0)) / np.ptp(rows, axis=0))
    assert 0.4 < pruned.mean() < 0.7
    assert not pruned[-5:].any()
    assert_allclose(fitted.scores_[~pruned], ldof.scores_[~pruned])


def test_ga_ldof_drops_noise_columns_yet_sees_rows_far_out_in_them():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.random((1000, 1)).repeat(4, axis=1) + rng.normal(0, 0.01, (1000, 4)), rng.random(1000)])
    fitted = scorer("ga-ldof", importance_kept=0.8).fit(rows)
    assert 4 not in fitted.columns_
    assert fitted.score_samples([[0.5, 0.5, 0.5, 0.5, 3]])[0] > 5 * fitted.scores_.max()


def test_ga_ldof_starts_from_its_last_population():
    fitted = scorer("ga-ldof", clusters=3, importance_kept=1).fit(blobs())
    evolved = fitted.centres_
    assert_allclose(fitted.set_params(generations=0).fit(blobs()).centres_, evolved)
    assert np.isfinite(fitted.fit(X).scores_).all()
