"""What every registered method promises."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from oddflow_detectors import registry

every_scorer = pytest.mark.parametrize("name", registry.SCORERS)
live_scorer = pytest.mark.parametrize("name", registry.LIVE_SCORERS)
every_selector = pytest.mark.parametrize("name", registry.SELECTORS)


def traffic(rows, seed=0):
    """Three kinds of host, a third of the rows repeated, and one constant column."""
    rng = np.random.default_rng(seed)
    X = np.array([[0, 0, 1, 4], [3, 3, 0, 1], [0, 4, 3, 2]])[rng.integers(3, size=rows)] + rng.normal(0, 0.3, (rows, 4))
    X[: rows // 3] = X[np.arange(rows // 3) % 3]
    return np.column_stack([X, np.full(rows, 2.0)]).astype(np.float32)


def labelled(rows=600):
    """Only columns 1 and 4 tell the class."""
    rng = np.random.default_rng(0)
    X, y = rng.random((rows, 8)), rng.integers(4, size=rows)
    X[:, 1] += 3 * (y % 2)
    X[:, 4] += 3 * (y // 2)
    X[:, 6] = 1
    return X, np.array(["normal", "scan", "flood", "tunnel"])[y]


@every_scorer
def test_scores_are_seeded_and_leave_the_input_alone(name):
    X = traffic(300).astype(float)
    X.flags.writeable = False
    first = registry.scorer(name, random_state=7)
    assert first.fit(X) is first
    assert first.scores_.shape == (300,)
    np.testing.assert_array_equal(clone(first).fit(X).scores_, first.scores_)


@every_scorer
def test_equal_rows_get_equal_scores(name):
    scores = registry.scorer(name).fit(traffic(300)).scores_
    np.testing.assert_array_equal(scores[3:100], scores[:97])


@every_scorer
def test_a_planted_outlier_is_among_the_strangest(name):
    X = traffic(400)
    X[200, :4] = [9, -5, 8, 9]
    scores = registry.scorer(name).fit(X).scores_
    assert (scores >= scores[200]).sum() <= 4


@every_scorer
@pytest.mark.parametrize(
    "X",
    [
        np.zeros((50, 3)),
        np.full((2, 1), 0.1),
        np.array([[0.0], [1.0]]),
        np.eye(3).repeat(40, axis=0),
        np.vstack([np.zeros((99, 2)), [[1, 1]]]),
        np.array([[1e300, 0], [-np.inf, 1], [np.nan, 2], [0, np.nan]]).repeat(8, axis=0),
        np.random.default_rng(0).random((40, 2)) * 1e-200,
        np.full((30, 2), np.nan),
    ],
    ids=["constant", "two equal", "two", "piles", "pile and one", "extremes", "tiny", "missing"],
)
@pytest.mark.filterwarnings("error")
def test_scores_are_finite_whatever_the_rows(name, X):
    scorer = registry.scorer(name).fit(X)
    new = np.array([0, 0.5, -1e308, np.inf, np.nan])[:, None].repeat(X.shape[1], axis=1)
    assert np.isfinite(scorer.scores_).all()
    assert np.isfinite(scorer.score_samples(new)).all()


@live_scorer
def test_a_new_row_scores_the_same_alone_or_in_a_batch(name):
    scorer, new = registry.scorer(name).fit(traffic(300)), traffic(40, seed=1)
    alone = [scorer.score_samples(row[None])[0] for row in new]
    np.testing.assert_array_equal(scorer.score_samples(new), alone)
    assert scorer.score_samples(new[:0]).shape == (0,)


@live_scorer
def test_a_new_row_far_out_in_a_constant_column_scores_high(name):
    scorer, new = registry.scorer(name).fit(traffic(600)), traffic(300, seed=1)
    far = new[::30].copy()
    far[:, 4] += 10
    assert scorer.score_samples(far).min() > np.quantile(scorer.score_samples(new), 0.99)


@every_scorer
def test_bad_input_is_refused(name):
    with pytest.raises(ValueError, match="not fitted"):
        registry.scorer(name).score_samples(traffic(30))
    with pytest.raises(ValueError, match="at least 2 rows"):
        registry.scorer(name).fit(np.ones((1, 3)))
    with pytest.raises(ValueError, match="expected 5 columns"):
        registry.scorer(name).fit(traffic(30)).score_samples(np.ones((2, 4)))


@every_scorer
def test_negative_parameters_are_refused_by_name(name):
    for parameter, default in registry.scorer(name).get_params().items():
        if type(default) in (int, float) and parameter != "random_state":
            with pytest.raises(ValueError, match=parameter):
                registry.scorer(name, **{parameter: -1}).fit(traffic(30))


@every_selector
def test_a_selector_keeps_what_tells_the_class(name):
    X, y = labelled()
    X[::50, 0], X[1::50, 2] = np.nan, np.inf
    selector = registry.selector(name, random_state=3).fit(X, y)
    assert {1, 4} <= set(selector.get_support(indices=True))
    assert selector.get_support().sum() <= 4
    np.testing.assert_array_equal(selector.transform(X), X[:, selector.get_support()])
    np.testing.assert_array_equal(clone(selector).fit(X, y).get_support(), selector.get_support())


@every_selector
def test_a_selector_keeps_something_of_useless_columns_and_refuses_one_class(name):
    assert registry.selector(name).fit(np.ones((20, 3)), np.arange(20) % 2).get_support().any()
    with pytest.raises(ValueError, match="two classes"):
        registry.selector(name).fit(np.eye(5), np.zeros(5))


@pytest.mark.parametrize("name", [*registry.SELECTORS, *registry.EXTRACTORS])
def test_it_works_in_a_scikit_learn_pipeline(name):
    X, y = labelled()
    step = (registry.selector if name in registry.SELECTORS else registry.extractor)(name)
    assert (
        make_pipeline(step, DecisionTreeClassifier(random_state=0)).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9
    )


@pytest.mark.parametrize("name", registry.CLASSIFIERS)
def test_a_classifier_is_cross_validated_by_its_accuracy(name):
    X, y = labelled(400)
    few = {"trees": 5}
    model = registry.classifier(name, **({"misuse": few} if name == "hybrid" else few))
    if name == "fuzzy-lda":
        y = (y != "normal").astype(int)
    X[:, 1] += np.random.default_rng(1).normal(0, 1, len(X))  # so that some rows are missed
    accuracy = cross_val_score(make_pipeline(model), X, y, cv=2, error_score="raise").mean()
    assert is_classifier(model) and 0.7 < accuracy < 1
    assert accuracy == pytest.approx((cross_val_predict(model, X, y, cv=2) == y).mean())


def test_fuzzy_lda_is_scored_on_labelled_rows_and_any_kind_of_attack():
    X, names = labelled(400)
    y = np.select([names == "normal", names == "scan"], [0, 1], 2)
    y[::2] = -1
    assert registry.classifier("fuzzy-lda", trees=5).fit(X, y).score(X, y) > 0.95


def test_unknown_names_list_the_known_ones():
    with pytest.raises(ValueError, match="choose from ga-ldof"):
        registry.scorer("magic")
    with pytest.raises(ValueError, match="no parameter 'depth'; it has random_state, k"):
        registry.scorer("lof", depth=3)


def test_the_live_scorers_run_without_scikit_learn():
    code = (
        "import sys, numpy; from oddflow_detectors import registry\n"
        "for name in ('ga-ldof', 'proximity'): registry.scorer(name).fit(numpy.eye(30)).score_samples(numpy.eye(30))\n"
        "sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
