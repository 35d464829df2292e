"""How many threads each call of the training kernel gets, and how many batches.

On a small network a team can lose to one thread: on cores that share no cache, or that another
program is using. The thread count cannot change a result, so it is safe to time both.
"""

import math

from fastmlp.engine import threads
from fastmlp.engine.layout import WORK_PER_CALL

_TRIAL_WORK = 4_000_000  # for timing one thread; an update larger than this gains from a team
_RETRY_EVERY = 8  # calls, while one thread is ahead


class Pacer:
    """For updates of so much work, which repays `worthwhile` threads and can occupy `possible`."""

    def __init__(self, work: int, worthwhile: int, possible: int) -> None:
        self._work, self._worthwhile, self._possible = work, worthwhile, possible
        self._calls = self._losses = 0
        self._alone = math.inf  # seconds a row

    def next_call(self) -> tuple[int, int]:
        """The threads and the most batches."""
        count, work = threads.count_for(self._worthwhile, self._possible), WORK_PER_CALL
        if count > 1 and self._work < _TRIAL_WORK and not threads.is_chosen():
            is_losing = self._losses > 1  # one slow call may be an accident
            if self._calls == 1 or (is_losing and self._calls % _RETRY_EVERY):
                count = 1
            is_trial = self._calls < 3 or (count > 1 and self._losses > 0)
            work = _TRIAL_WORK if is_trial else 16 * _TRIAL_WORK
        return count, max(1, work // self._work)

    def record(self, count: int, seconds_per_row: float) -> None:
        """Note how a call went."""
        self._calls += 1
        if self._calls == 1:
            return  # it woke the threads and filled the caches
        if count == 1:
            self._alone = seconds_per_row
        else:
            self._losses = self._losses + 1 if seconds_per_row > self._alone else 0
