"""How many threads each call of the training kernel gets, and how many batches.

On a small network a team can lose to one thread: on cores that share no cache, or that another
program is using. The thread count cannot change a result, so it is safe to time both.
"""

import math

from fastmlp.backend import threads
from fastmlp.backend.architecture import WORK_PER_CALL

_TRIAL_WORK = 4_000_000  # for a short timed call; an update larger than this gains from a team
_RETRY_EVERY = 8  # calls, while one thread is ahead
# On updates this small a team gains little, and one late worker can cost milliseconds. So it is
# tried only once a run has lasted long enough to repay that.
_TINY_WORK, _SECONDS_ALONE = 200_000, 0.008


class ThreadTuner:
    """For updates of so much work, which repays `useful` threads."""

    def __init__(self, work: int, useful: int) -> None:
        self._work, self._useful = work, useful
        self._calls = self._slow_calls = 0
        self._alone = math.inf  # seconds a row
        self._wait = _SECONDS_ALONE if work < _TINY_WORK else 0.0

    def next_call(self) -> tuple[int, int]:
        """The threads and the most batches."""
        count, work = threads.count_for(self._useful), WORK_PER_CALL
        if count > 1 and self._work < _TRIAL_WORK and not threads.is_fixed():
            is_losing = self._slow_calls > 1  # one slow call may be an accident
            if self._wait > 0 or self._calls == 1 or (is_losing and self._calls % _RETRY_EVERY):
                count = 1
            is_trial = self._wait <= 0 and (self._calls < 3 or (count > 1 and self._slow_calls > 0))
            work = _TRIAL_WORK if is_trial else 16 * _TRIAL_WORK
        return count, max(1, work // self._work)

    def record(self, count: int, seconds: float, rows: int) -> None:
        """Note how a call went."""
        if self._wait > 0:
            self._wait -= seconds
            return
        self._calls += 1
        if self._calls == 1:
            return  # it woke the threads and filled the caches
        if count == 1:
            self._alone = seconds / rows
        else:
            self._slow_calls = self._slow_calls + 1 if seconds / rows > self._alone else 0
