"""The record of a training run."""

from dataclasses import dataclass, field


@dataclass
class History:
    """What happened in training.

    Attributes:
        costs: The cost in each epoch. For a SciPy solver an epoch is an iteration, and this is the
            cost after it. Otherwise it is the mean over the batches, each before its update.
        stop_reason: Why training ended, in words.
        converged: Whether it ended because it had stopped improving.
        evaluations: Passes over the data, which for a SciPy solver can exceed the epochs.
        validation_costs: The loss on the validation rows after each epoch, if there are any.
        validation_scores: The stopping metric on them, whose name is `metric`.
        best_epoch: The epoch (from 1) whose weights were kept, if they were chosen by validation.
        progress: The fraction of an estimator's planned epochs that is done, over all its networks.
        member: Which of an ensemble's networks this is, from 0.
        candidate: Which of the recipe's candidates it is, from 0.
        temperature: What calibration divided the logits by.
    """

    solver: str
    costs: list[float] = field(default_factory=list)
    stop_reason: str = ""
    converged: bool = False
    evaluations: int = 0
    seconds: float = 0.0
    validation_costs: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    metric: str = ""
    best_epoch: int | None = None
    progress: float = 0.0
    member: int = 0
    temperature: float = 1.0
    candidate: int = 0

    @property
    def epochs(self) -> int:
        """The number of epochs completed."""
        return len(self.costs)

    def __repr__(self) -> str:
        cost = f", cost {self.costs[-1]:.6g}" if self.costs else ""
        return f"<History: {self.solver}, {self.epochs} epochs{cost}, {self.stop_reason}>"
