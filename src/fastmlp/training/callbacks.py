"""What is called after each epoch, and the rule for early stopping."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from fastmlp.model.history import History

type Callback = Callable[[History], object]  # to stop training, it returns True or the reason
BY_CALLBACK = "stopped by the callback"


def should_stop(history: History, callbacks: list[Callback]) -> bool:
    """Show the history to every callback, and record the first reason to stop."""
    for result in [callback(history) for callback in callbacks]:
        if result:
            history.stop_reason = result if isinstance(result, str) else BY_CALLBACK
            return True
    return False


@dataclass
class EarlyStopping:
    """Follows a score of which more is better, and counts the epochs since it gained `tolerance`."""

    tolerance: float = 0.0
    best: tuple[float, ...] = (-math.inf,)
    stale_epochs: int = 0

    def update(self, *score: float) -> bool:
        """Take an epoch's score, then any numbers that break ties, and say if it is the best yet."""
        is_stale = score < (self.best[0] + self.tolerance, *self.best[1:])
        self.stale_epochs = self.stale_epochs + 1 if is_stale else 0
        if is_best := score > self.best:
            self.best = score
        return is_best
