"""The whole exercise on the bundled digits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlp.digits.exercise import load_digits
from fastmlp.evaluation import Evaluation, evaluate
from fastmlp.files import PathLike, check_outputs
from fastmlp.gradcheck.result import GradientCheck
from fastmlp.gradcheck.small import check_small_network
from fastmlp.model import Model
from fastmlp.network import Network
from fastmlp.training.history import History
from fastmlp.training.solve import train

LAMBDAS = (0.0, 0.3, 1.0, 3.0, 30.0, 100.0)
EXERCISE_LAMBDA = 1.0  # the exercise's own choice, not one made on the held-out digits


@dataclass
class Trial:
    """The network trained at one lambda."""

    lam: float
    model: Model
    history: History
    training: Evaluation
    held_out: Evaluation


@dataclass
class Demo:
    """The gradient checks and the trained networks, each by lambda."""

    checks: dict[float, GradientCheck]
    trials: dict[float, Trial]

    @property
    def main(self) -> Trial:
        """The trial at the exercise's lambda."""
        return self.trials[EXERCISE_LAMBDA]

    def sweep_table(self) -> list[list[str]]:
        """Accuracy at each lambda, as text under a row of headings."""
        rows = [
            [f"{lam:g}", f"{t.training.accuracy:.2%}", f"{t.held_out.accuracy:.2%}"]
            for lam, t in self.trials.items()
        ]
        return [["lambda", "training", "held out"], *rows]

    def as_dict(self) -> dict[str, Any]:
        """The results as plain data."""
        return {
            "gradient_checks": [
                {"lambda": lam, "passed": c.passed, "relative_difference": c.relative_difference}
                for lam, c in self.checks.items()
            ],
            "trials": [
                {"lambda": lam, "training": t.training.as_dict(), "held_out": t.held_out.as_dict()}
                for lam, t in self.trials.items()
            ],
        }


def run_demo(
    page: PathLike | None = None, seed: int = 0, progress: Callable[[str], None] = lambda _: None
) -> Demo:
    """Check the gradient, train 400-25-10 at several lambdas, and write the page if one is named."""
    if page:
        check_outputs([page])
    checks = {lam: check_small_network(lam=lam) for lam in (0.0, 3.0)}
    (X, y), held_out = load_digits("train"), load_digits("test")
    trials = {}
    for lam in LAMBDAS:
        progress(f"training at lambda {lam:g}")
        net = Network([400, 25, 10], seed=seed)
        history = train(net, X, np.eye(10)[y - 1], solver="lbfgs", lam=lam)
        model = Model.from_network(net)
        trials[lam] = Trial(
            lam, model, history, evaluate(model, X, y, lam), evaluate(model, *held_out)
        )
    demo = Demo(checks, trials)
    if page:
        from fastmlp.digits.demo_page import write_demo_page

        progress("drawing the page")
        write_demo_page(page, demo, X, *held_out)
    return demo
