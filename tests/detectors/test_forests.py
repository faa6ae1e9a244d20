import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from oddflow_detectors import registry
from oddflow_detectors.forests.flat import FlatForest
from oddflow_detectors.forests.grow import grow_forest
from oddflow_detectors.hybrids.fuzzy_lda import fuzziness

NAMES = ["a", "b", "c", "d"]


def rows(count, seed=0, missing=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 4)).astype(np.float32)
    y = np.array(["normal", "scan", "flood"])[(X[:, 0] > 0).astype(int) + (X[:, 2] > 1)]
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


@pytest.fixture(scope="module")
def forest():
    return FlatForest.from_sklearn(RandomForestClassifier(3, random_state=0).fit(*rows(60)), NAMES, {"by": "test"})


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_it_routes_rows_as_scikit_learn_does(kind, missing):
    theirs = kind(8, min_samples_leaf=2, random_state=0).fit(*rows(500, missing=missing))
    ours = FlatForest.from_sklearn(theirs, NAMES)
    cuts = np.concatenate([tree.tree_.threshold for tree in theirs.estimators_]).astype(np.float32)
    X = np.vstack([rows(700, seed=1, missing=0.2)[0], cuts[np.isfinite(cuts), None].repeat(4, axis=1)])
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert ours.classes == ("flood", "normal", "scan")
    for mine, other in zip(ours.leaves(X).T, theirs.apply(X).T, strict=True):
        assert len(set(mine)) == len(set(other)) == len(set(zip(mine, other, strict=True)))


def test_a_saved_forest_loads_the_same_and_saves_the_same_bytes(forest, tmp_path):
    forest.save(tmp_path / "one")
    loaded = FlatForest.load(tmp_path / "one")
    loaded.save(tmp_path / "two")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()
    assert (loaded.classes, loaded.feature_names, loaded.metadata) == (forest.classes, tuple(NAMES), {"by": "test"})
    assert_array_equal(loaded.predict_proba(rows(50)[0]), forest.predict_proba(rows(50)[0]))


def test_a_damaged_file_is_refused_by_name_or_loads_unchanged(forest, tmp_path):
    forest.save(path := tmp_path / "model.npz")
    good, rng = path.read_bytes(), np.random.default_rng(0)
    for attempt in range(300):
        at = rng.integers(len(good))
        path.write_bytes(good[:at] + (rng.bytes(1) + good[at + 1 :] if attempt % 4 else b""))
        try:
            assert_array_equal(FlatForest.load(path).left, forest.left)
        except ValueError as error:
            assert "model.npz" in str(error)


@pytest.mark.parametrize(
    ("array", "value"), [("left", 0), ("left", 10**6), ("feature", 4), ("roots", 10**6), ("shares", 2)]
)
def test_indexes_that_leave_the_arrays_or_loop_are_refused(forest, tmp_path, array, value):
    changed = getattr(forest, array).copy()
    changed[0] = value
    replace(forest, **{array: changed}).save(tmp_path / "model")
    with pytest.raises(ValueError, match="not a usable model"):
        FlatForest.load(tmp_path / "model")


def test_newer_formats_and_pickles_are_refused(tmp_path):
    np.savez(tmp_path / "new.npz", header=np.frombuffer(json.dumps({"version": 2}).encode(), np.uint8))
    with pytest.raises(ValueError, match=r"new\.npz.*newer"):
        FlatForest.load(tmp_path / "new.npz")
    np.savez(tmp_path / "pickle.npz", header=np.array([{}]))
    with pytest.raises(ValueError, match="allow_pickle"):
        FlatForest.load(tmp_path / "pickle.npz")


def test_a_forest_refuses_other_features(forest):
    forest.require_features(NAMES)
    with pytest.raises(ValueError, match="missing: d; unknown: e"):
        forest.require_features(["a", "b", "c", "e"])
    with pytest.raises(ValueError, match="order"):
        forest.require_features(NAMES[::-1])


def test_grown_forests_learn_and_rank_columns(tmp_path):
    (X, y), (new, truth) = rows(1500), rows(500, seed=1)
    classes, codes = np.unique(y, return_inverse=True)
    grown, gains = grow_forest(X, codes, np.random.default_rng(0), trees=20, rows=1000, min_split=2)
    grown.save(tmp_path / "model")
    assert (classes[FlatForest.load(tmp_path / "model").predict(new)] == truth).mean() > 0.95
    assert set(np.argsort(gains)[2:]) == {0, 2}


def test_the_misuse_forest_selects_tunes_and_takes_all_columns():
    (X, y), (new, truth) = rows(1000), rows(500, seed=1)
    X[:, 1] = 0
    fitted = registry.classifier("misuse-forest", trees=15).fit(X, y, NAMES)
    assert fitted.support_[[0, 1, 2]].tolist() == [True, False, True]
    assert fitted.oob_errors_[fitted.mtry_] == min(fitted.oob_errors_.values())
    assert fitted.forest_.feature_names == tuple(NAMES)
    assert (fitted.predict(new) == truth).mean() > 0.97


def test_a_rare_attack_counts_in_importance_and_out_of_bag_error():
    rng = np.random.default_rng(0)
    X, y = rng.random((3000, 3)), np.array(["rare"] * 12 + ["normal"] * 2988)
    guessing = registry.classifier("misuse-forest", trees=15, balance="weights", mtry=1, select=False).fit(X, y)
    assert guessing.oob_errors_[1] > 0.4
    X[:12, 1] += 2
    assert registry.classifier("misuse-forest", trees=15, balance="weights").importances(X, y)[1] > 0.3


def services(count, seed=0):
    rng = np.random.default_rng(seed)
    ids = rng.choice([22, 53, 443], count)
    return np.log(ids)[:, None] * [1, 2, -1] + rng.normal(0, 0.2, (count, 3)), ids


def test_proximity_scores_follow_the_papers_formula():
    rng = np.random.default_rng(0)
    X, ids = rng.random((90, 3)), np.arange(90) % 2
    fitted = registry.scorer("proximity", min_span=0, pure_depth=0, min_split=2).fit(X, ids)
    leaves = fitted.forest_.leaves((X - X.min(axis=0)) / np.ptp(X, axis=0))[ids == 0]
    raw = len(leaves) / ((leaves[:, None] == leaves).mean(axis=2) ** 2).sum(axis=1)
    deviation = max(np.abs(raw - np.median(raw)).mean(), np.median(raw) / 2)
    assert_allclose(fitted.scores_[ids == 0], (raw - np.median(raw)) / deviation)


def test_a_row_that_looks_like_another_service_is_strange_and_misplaced():
    fitted, (new, ids) = registry.scorer("proximity", max_service=200).fit(*services(900)), services(200, seed=1)
    swapped = np.where(ids == 22, 443, 22)
    assert fitted.score_samples(new, swapped).min() > np.quantile(fitted.score_samples(new, ids), 0.99)
    assert fitted.misplaced(new, swapped).all()
    assert not fitted.misplaced(new, ids).any()


def test_an_unseen_service_is_set_against_all_rows():
    fitted, (new, _) = registry.scorer("proximity").fit(*services(900)), services(200, seed=1)
    unseen = np.full(200, 8080)
    assert_array_equal(fitted.score_samples(new, unseen), fitted.score_samples(new))
    assert fitted.score_samples(new + 9, unseen).min() > fitted.score_samples(new, unseen).max()


def test_the_hybrid_names_known_attacks_and_flags_new_ones_within_its_budget():
    def traffic(seed):
        X, ids = services(3000, seed)
        return np.column_stack([X, np.zeros((3000, 2)), ids])

    X, y, fresh = traffic(0), np.array(["flood"] * 300 + ["normal"] * 2700), traffic(1)
    X[:300, 3] = 50
    hybrid = registry.classifier("hybrid", service=5, misuse={"trees": 10}).fit(X, y)
    assert 0.005 < (hybrid.predict(fresh) != "normal").mean() < 0.04
    assert set(hybrid.predict(fresh + 50 * np.eye(6)[3])) == {"flood"}
    assert set(hybrid.predict(fresh + 50 * np.eye(6)[4])) == {"anomaly"}


def test_fuzziness_runs_from_sure_to_undecided():
    assert_allclose(fuzziness(np.array([[1, 0], [0.5, 0.5], [0.75, 0.25]])), [0, 1, 0.8113], atol=1e-4)


def test_fuzzy_lda_learns_from_a_few_labels_and_a_third_of_the_rest():
    (X, y), (new, truth) = rows(450), rows(300, seed=1)
    labels = np.where(np.arange(450) < 150, y != "normal", -1)
    model = registry.classifier("fuzzy-lda", trees=20, topics=3, decoys=0).fit(X, labels)
    assert model.forest_.estimators_[0].tree_.n_node_samples[0] == 150 + 100
    assert (model.predict(new) == (truth != "normal")).mean() > 0.85
