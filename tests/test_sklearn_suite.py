"""scikit-learn's own checks, and its MLP's test file from the installed wheel, on our classes."""

import subprocess
import sys

import pytest
from sklearn import neural_network
from sklearn.utils.estimator_checks import check_estimator

import fastmlp.sklearn

NEED_PRIVATE_NAMES = {
    "test_gradient",
    "test_learning_rate_warmstart",
    "test_adaptive_learning_rate",
    "test_n_iter_no_change",
    "test_n_iter_no_change_inf",
}
RUNNER = f"""
import sys, pytest, sklearn.neural_network, fastmlp.sklearn

class Swap:
    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if item.originalname not in {NEED_PRIVATE_NAMES}]
        assert len(items) > 50 and items[0].module.MLPClassifier is fastmlp.sklearn.MLPClassifier

sklearn.neural_network.MLPClassifier = fastmlp.sklearn.MLPClassifier
sklearn.neural_network.MLPRegressor = fastmlp.sklearn.MLPRegressor
arguments = ["-q", "-p", "no:cacheprovider", "--pyargs", "sklearn.neural_network.tests.test_mlp"]
sys.exit(pytest.main(arguments, plugins=[Swap()]))
"""


def test_scikit_learns_own_tests(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", RUNNER], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_check_estimator_passes_wherever_theirs_does(name):
    def failures(module):
        results = check_estimator(getattr(module, name)(max_iter=100), on_fail=None)
        return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}

    if ours := failures(fastmlp.sklearn):
        assert set(ours) <= set(failures(neural_network)), ours
