"""`Regressor` and `Classifier` among scikit-learn's own tools."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastntk
from fastntk import NTK, Laplace
from fastntk.sklearn import Classifier, Regressor

X = np.random.default_rng(0).standard_normal((60, 3))
Y = np.sin(X[:, :2])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [Regressor(), Classifier(), Regressor(Laplace(3), 0.1), Classifier(fastntk.sklearn.Laplace())],
    ids=repr,
)
def test_check_estimator(estimator):
    assert check_estimator(estimator)


def test_the_default_classifier_on_digits():
    folds = KFold(5, shuffle=True, random_state=0)
    assert cross_val_score(Classifier(), *load_digits(return_X_y=True), cv=folds).mean() > 0.97


@pytest.mark.parametrize("kernel", [None, NTK(1), NTK(1).normalized(), fastntk.sklearn.NTK(1)])
def test_a_search_over_the_kernel_in_a_pipeline_with_text_labels(kernel):
    iris = load_iris()
    pipeline = make_pipeline(StandardScaler(), Classifier(kernel))
    search = GridSearchCV(pipeline, {"classifier__kernel__depth": [2, 5]}, error_score="raise")
    search.fit(iris.data, iris.target_names[iris.target])
    depth = search.best_params_["classifier__kernel__depth"]
    assert f"depth={depth}," in repr(search.best_estimator_[-1].kernel_)
    assert search.predict(iris.data[[0, -1]]).tolist() == ["setosa", "virginica"]


def test_a_default_of_the_kernel_follows_its_other_parameters():
    changed = clone(Regressor(NTK(2))).set_params(kernel__activation="erf", ridge=1)
    assert changed.kernel == NTK(2, activation="erf")
    assert changed.get_params()["kernel__depth"] == 2
    with pytest.raises(ValueError, match="no parameter 'deep'; it has depth"):
        changed.set_params(kernel__deep=3)


@pytest.mark.parametrize("family", [NTK, fastntk.sklearn.NTK])
def test_a_slope_stays_only_while_a_layer_has_one(family):
    def changed(**changes):
        estimator = Regressor(family(2, activation="leaky_relu", slope=0.2), ridge=1)
        return estimator.set_params(**changes).fit(X, Y).kernel_

    assert changed(kernel__activation="relu") == NTK(2)
    assert changed(kernel__activation=["relu", "leaky_relu"]).slope == 0.2
    assert changed(kernel__depth=3).slope == 0.2
    with pytest.raises(ValueError, match="slope needs"):
        changed(kernel__activation="relu", kernel__slope=0.3)


@pytest.mark.parametrize("copy", [lambda x: x, clone, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_given_weight_var_stays_even_if_it_was_the_default(copy):
    def with_abs(estimator):
        return copy(estimator).set_params(kernel__activation="abs").kernel

    expected = NTK(2, activation="abs", weight_var=2)
    assert with_abs(Regressor(NTK(2, weight_var=2))) == expected
    assert with_abs(Regressor(NTK(2, weight_var=2).normalized())) == expected.normalized()
    assert with_abs(Regressor(NTK(2)).set_params(kernel__weight_var=2)) == expected
    assert with_abs(Regressor(NTK(1, weight_var=2)).set_params(kernel__depth=2)) == expected
    assert with_abs(Regressor(NTK(2))).weight_var == 1
    assert copy(Regressor(NTK(2, weight_var=2))).kernel == NTK(2)


def test_sums_products_and_powers_of_scikit_learns_kind():
    network, laplace = fastntk.sklearn.NTK(2), fastntk.sklearn.Laplace()
    kernel = 2 * network + network * laplace**2 + ConstantKernel(3) * 0.5
    theirs = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None).fit(X[:40], Y[:40])
    for model in (
        fastntk.fit(kernel, X[:40], Y[:40], 0.1),
        Regressor(kernel, 0.1).fit(X[:40], Y[:40]),
    ):
        np.testing.assert_allclose(model.predict(X), theirs.predict(X), atol=1e-10)
    classifier = clone(Classifier(2 * network)).set_params(kernel__k2__depth=3)
    assert classifier.fit(X, Y[:, 0] > 0).kernel_ == 2 * NTK(3)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (fastntk.sklearn.NTK(2) + WhiteKernel(), "noise_level as the ridge"),
        (fastntk.sklearn.NTK(2) * RBF(), "but it has RBF"),
        (fastntk.sklearn.NTK(2) ** 0.5, "whole number"),
        (ConstantKernel(2), "kernel must be a kernel"),
    ],
)
def test_scikit_learns_other_kernels_are_refused(kernel, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Regressor(kernel).fit(X, Y)


@pytest.mark.parametrize("labels", [Y, Y[:, 0]])
def test_the_regressor_is_scikit_learns_gaussian_process(labels):
    kernel = fastntk.sklearn.NTK(2, beta=0.5)
    theirs = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None).fit(X[:40], labels[:40])
    stored = pickle.dumps(Regressor(kernel, 0.1).fit(X[:40], labels[:40]))
    assert b"estimators" not in stored
    ours = pickle.loads(stored)
    np.testing.assert_allclose(ours.predict(X, True), theirs.predict(X, True), atol=1e-11)
    np.testing.assert_allclose(ours.dual_coef_, theirs.alpha_, atol=1e-11)
    likelihood = fastntk.fit(kernel, X[:40], labels[:40], 0.1).log_marginal_likelihood
    assert likelihood == pytest.approx(theirs.log_marginal_likelihood_value_, rel=1e-12)
