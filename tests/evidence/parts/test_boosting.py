import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from mvps.evidence.parts.boosting import DEPTH, LEAF_UNIT, compute_margins, fit_boosted_trees


def generate_problem(seed, count):
    rng = np.random.default_rng(seed)
    values = (4 * rng.integers(-31, 32, (10, count))).astype(np.int8)
    x = values / 64
    return values, x[0] * x[1] + x[2] ** 2 - x[3] + rng.normal(0, 0.5, count) > 1.2


@pytest.mark.parametrize("seed", range(3))
def test_tree_matches_scikit_learn_weighted_tree(seed):
    values, is_positive = generate_problem(seed, 3000)
    rng = np.random.default_rng(seed)
    weight = rng.uniform(0.5, 2, 3000)
    fitted = fit_boosted_trees(values, is_positive, weight, np.zeros(3000), 1, rng, shrinkage=0.45)
    estimator = DecisionTreeRegressor(max_depth=DEPTH).fit(values.T, 2.0 * is_positive - 1, weight)
    # Leaves are quantised to bytes, and those with few samples are regularised towards zero.
    np.testing.assert_allclose(
        compute_margins(fitted, values),
        0.45 * estimator.predict(values.T),
        rtol=0.04,
        atol=LEAF_UNIT,
    )


def test_auc_matches_scikit_learn_adaboost():
    (values, is_positive), (test_values, test_labels) = (
        generate_problem(0, 4000),
        generate_problem(1, 4000),
    )
    rng = np.random.default_rng(0)
    fitted = fit_boosted_trees(
        values, is_positive, np.ones(4000), np.zeros(4000), 100, rng,
        # These labels are noisier than the training data, for which the defaults are set.
        shrinkage=0.3, max_log_weight=2.5, features_per_tree=6, samples_per_tree=1500,
    )  # fmt: skip
    estimator = AdaBoostClassifier(DecisionTreeClassifier(max_depth=DEPTH), n_estimators=100)
    reference = roc_auc_score(
        test_labels, estimator.fit(values.T, is_positive).decision_function(test_values.T)
    )
    assert roc_auc_score(test_labels, compute_margins(fitted, test_values)) > max(
        reference - 0.01, 0.95
    )


def test_two_stages_equal_one_stage():
    values, is_positive = generate_problem(0, 1000)
    ones, rng = np.ones(1000), np.random.default_rng(0)
    single_stage = fit_boosted_trees(values, is_positive, ones, 0 * ones, 10, rng)
    start = compute_margins(fit_boosted_trees(values, is_positive, ones, 0 * ones, 5, rng), values)
    rest = compute_margins(fit_boosted_trees(values, is_positive, ones, start, 5, rng), values)
    np.testing.assert_allclose(start + rest, compute_margins(single_stage, values))
