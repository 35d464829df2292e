"""What the demo finds."""

from dataclasses import dataclass
from typing import Any

from fastmlp.gradcheck.result import GradientCheck
from fastmlp.model.evaluation import Evaluation
from fastmlp.model.history import History
from fastmlp.model.model import Model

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
