import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.feature_selection import chi2
from sklearn.metrics import davies_bouldin_score, roc_auc_score
from sklearn.naive_bayes import CategoricalNB

from oddflow_detectors import registry
from oddflow_detectors.numerics import metrics
from oddflow_detectors.numerics.bayes import CrossValidatedBayes
from oddflow_detectors.numerics.clustering import Points, davies_bouldin, evolve_centres
from oddflow_detectors.numerics.genetic import next_generation
from oddflow_detectors.numerics.neighbours import NeighbourIndex
from oddflow_detectors.numerics.rows import in_parallel
from oddflow_detectors.numerics.topics import Topics


@pytest.mark.parametrize("seed", range(25))
def test_the_search_finds_what_brute_force_does(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(2, 900), rng.integers(1, 11))).round(rng.integers(3))
    index, new = NeighbourIndex(X, int(rng.integers(1, 200))), rng.normal(size=(9, X.shape[1]))
    assert_allclose(index.graph.distance[index.inverse], np.sort(cdist(X, X))[:, 1 : index.k + 1])
    found = index.query(new)
    assert_allclose(found.distance, np.sort(cdist(new, X))[:, : index.k])
    assert_allclose(np.linalg.norm(index.points[found.index] - new[:, None], axis=2), found.distance)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (1, 1e-7), (0, 1e25), (0, 1e-25)])
def test_the_search_is_exact_where_single_precision_is_not(offset, scale):
    X = offset + scale * np.random.default_rng(0).normal(size=(700, 3))
    index = NeighbourIndex(X, 5)
    assert_allclose(index.graph.distance[index.inverse], np.sort(cdist(X, X))[:, 1:6])


def test_row_order_does_not_break_ties():
    X = np.random.default_rng(0).integers(6, size=(500, 4))
    assert_allclose(registry.scorer("lof").fit(X[::-1]).scores_[::-1], registry.scorer("lof").fit(X).scores_)


def test_threads_cover_each_row_once():
    visits = np.zeros(1001)
    in_parallel(lambda part: np.add(visits[part], 1, out=visits[part]), len(visits), cost=10**6)
    assert (visits == 1).all()


def test_evolution_lowers_the_davies_bouldin_index_that_scikit_learn_gives():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3)) + 12 * np.eye(4, 3)[np.arange(400) % 4]
    points = Points(X)
    best = points.partition(evolve_centres(points, points.draw((12, 4), rng), 10, rng)[0])
    assert sorted(best.sizes) == [100] * 4
    index = davies_bouldin(best.means[None], points.partition(best.means).radii[None], best.sizes[None])
    assert_allclose(index, davies_bouldin_score(X, best.labels))


def test_the_genetic_algorithm_keeps_its_elite_and_climbs():
    rng = np.random.default_rng(0)
    population, best = rng.random((30, 20)) < 0.5, []
    for _ in range(40):
        population = next_generation(population, population.sum(axis=1), np.logical_not, 0.05, rng)
        best.append(population.sum(axis=1).max())
    assert best == sorted(best)
    assert best[-1] == 20


def test_naive_bayes_agrees_with_scikit_learn_fold_by_fold():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 700, p=[0.5, 0.3, 0.2])
    X = (rng.integers(3, size=(700, 5)) + y[:, None] * (rng.random((700, 5)) < 0.5)).astype(float)
    bayes, subset = CrossValidatedBayes(X, y, (), rng), np.array([True, False, True, True, False])
    right = 0
    for fold in range(10):
        train, test = bayes.rows[bayes.folds != fold], bayes.rows[bayes.folds == fold]
        right += (CategoricalNB().fit(X[train][:, subset], y[train]).predict(X[test][:, subset]) == y[test]).sum()
    assert bayes.accuracies(subset[None])[0] == pytest.approx(right / 700)


def test_ties_at_the_cut_share_the_places_left():
    assert_allclose(metrics.chance_in_top(np.array([5, 1, 1, 1, 1, 0]), 3), [1, 0.5, 0.5, 0.5, 0.5, 0])


def test_auc_agrees_with_scikit_learn_under_ties():
    rng = np.random.default_rng(0)
    attack = rng.random(300) < 0.3
    scores = rng.integers(4, size=300) + attack
    assert metrics.roc_auc(scores, attack) == pytest.approx(roc_auc_score(attack, scores))


def test_topics_part_documents_with_no_word_in_common():
    counts = np.kron(np.eye(2), np.random.default_rng(0).integers(1, 4, size=(20, 6)))
    mixtures = Topics(csr_array(counts), 2, 0).mixtures(csr_array(counts))
    assert_allclose(mixtures.sum(axis=1), 1)
    assert (mixtures[:20, mixtures[0].argmax()] > 0.9).all()
    assert (mixtures[20:, mixtures[0].argmax()] < 0.1).all()


def test_chi_squared_agrees_with_scikit_learn():
    X, y = np.vstack([np.random.default_rng(0).random((88, 4)), np.zeros(4), np.ones(4)]), np.arange(90) % 3
    assert_allclose(registry.selector("chi2").fit(X, y).importances_, chi2(X, y)[0])


def test_correntropy_is_the_mean_kernel_within_classes_less_that_over_all_pairs():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    scaled = np.append([0, 1], (0.6 * rng.random(198) + 0.3 * y[2:]))
    kernel = np.exp(-0.5 * ((scaled[:, None] - scaled) / 0.1) ** 2)
    within = sum((y == label).mean() * kernel[y == label][:, y == label].mean() for label in (0, 1))
    selector = registry.selector("correntropy").fit(np.expm1(scaled)[:, None].repeat(2, axis=1), y)
    assert selector.importances_[0] == pytest.approx(within - kernel.mean(), rel=0.01)
    assert selector.get_support().tolist() == [True, False]


def test_nmf_imputes_drops_empty_columns_and_treats_each_row_alone():
    rng = np.random.default_rng(0)
    X, y = rng.random((200, 8)) - 0.2, np.arange(200) % 2
    X[:, 3], X[5, 0], X[6, 1] = 0, np.nan, np.inf
    extractor = registry.extractor("nmf", components=5, count=3).fit(X, y)
    made = extractor.transform(X)
    assert 3 not in extractor.columns_
    assert made.shape == (200, 3)
    assert (made >= 0).all()
    assert_allclose(extractor.transform(X[5:6]), made[5:6])
