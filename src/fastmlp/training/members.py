"""Training the networks of a model, each on its own rows, in parallel."""

import contextlib
import copy
import math
import threading
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.data.images import ImageShape
from fastmlp.data.splits import Split
from fastmlp.encoding.targets import Numbers, Target
from fastmlp.engine.data import Examples
from fastmlp.model import Model
from fastmlp.network import Network
from fastmlp.training import parallel
from fastmlp.training.checkpoints import Checkpoints, Interrupted
from fastmlp.training.history import BY_CALLBACK, History, Watcher
from fastmlp.training.recipe import Recipe
from fastmlp.training.solve import Session
from fastmlp.training.store import Store
from fastmlp.training.supply import InMemory
from fastmlp.training.validation import Validator


@dataclass(eq=False)
class Course:
    """What all of a model's networks train on.

    Attributes:
        examples: All the rows, or if there is a `store`, its `sampled_rows`.
        validation: The user's own validation rows and their truth, if any.
        temperatures: Each network's calibration, if an earlier run found it.
    """

    recipe: Recipe
    target: Target
    picture: ImageShape | None
    examples: Examples
    truth: NDArray[Any]
    sampled_rows: NDArray[np.int64]
    validation: tuple[Examples, NDArray[Any]] | None = None
    store: Store | None = None
    temperatures: list[float] | None = None


class _Stopper:
    """Shows the callback each network's epochs, one call at a time, and stops them all alike.

    The networks do not train in step. So once the callback asks to stop at some epoch, each network
    trains up to that epoch, which gives the same ensemble on any number of threads.
    """

    def __init__(self, recipe: Recipe, callback: Watcher | None) -> None:
        self._planned, self._callback = recipe.epochs * recipe.ensemble, callback
        self._lock, self._epochs = threading.Lock(), dict[int, int]()
        self.last_epoch = math.inf

    def __call__(self, history: History) -> bool:
        with self._lock:
            self._epochs[history.member] = history.epochs
            history.progress = min(1, sum(self._epochs.values()) / self._planned)
            if self.last_epoch == math.inf and self._callback and self._callback(history):
                is_behind = history.epochs < max(self._epochs.values()) / 2
                self.last_epoch = 0 if is_behind else history.epochs  # no use in more like this one
        return history.epochs >= self.last_epoch


def train_networks(
    model: Model,
    course: Course,
    splits: list[Split],
    seed: int,
    callback: Watcher | None,
    checkpoints: Checkpoints | None,
) -> None:
    """Train each network on its split, and record the histories in the model."""
    recipe, stopper = course.recipe, _Stopper(course.recipe, callback)
    # Other processes can see neither the callback nor the checkpoints, nor a store's files.
    is_local = course.store is not None or recipe.ensemble == 1 or not parallel.is_remote()
    states = {m: (checkpoints and checkpoints.state_of(m)) or {} for m in range(recipe.ensemble)}
    seeds = np.random.SeedSequence(seed).generate_state(recipe.ensemble).tolist()
    waiting = [m for m, state in states.items() if not state.get("is_done")]
    shared = (stopper, checkpoints) if is_local else (None, None)
    jobs = [(m, model.networks[m], splits[m], seeds[m], states[m], *shared) for m in waiting]
    try:
        with parallel.locally() if is_local else contextlib.nullcontext():
            for job, state in parallel.run_all(_train_one, course, jobs):
                states[waiting[job]] = state
                if state and checkpoints:
                    checkpoints.note(waiting[job], state)
    finally:
        stopper.last_epoch = 0  # after an error or Ctrl-C, the other threads end with their epoch
    if not all(states.values()):
        return
    for net, state in zip(model.networks, states.values(), strict=True):
        net.parameters = state["parameters"]
    histories = [History(**state["history"]) for state in states.values()]
    # A network that the callback cut off far behind the others would only spoil their mean.
    least = max(history.epochs for history in histories) / 2
    kept = [m for m, h in enumerate(histories) if h.epochs >= least or h.stop_reason != BY_CALLBACK]
    model.networks = [model.networks[m] for m in kept]
    model.training["histories"] = [asdict(histories[m]) for m in kept]
    model.training["recipe"]["ensemble"] = len(kept)


def _train_one(
    course: Course,
    member: int,
    net: Network,
    split: Split,
    seed: int,
    state: dict[str, Any],
    watcher: Watcher | None,
    checkpoints: Checkpoints | None,
) -> dict[str, Any]:
    """The finished network's state, or nothing if it was interrupted."""
    target, given, aside = (
        course.target,
        course.validation,
        course.sampled_rows.searchsorted(split.scored),
    )
    supply = (
        course.store.supply(split.excluded)
        if course.store
        else InMemory(course.examples, split.train_rows(course.examples.rows))
    )
    if isinstance(target, Numbers) and net.output in ("absolute", "huber", "quantile"):
        # A lucky guess at one wild target would outweigh all the other rows in choosing an epoch.
        aside = aside[(abs(course.truth[aside] - target.centre) < 10 * target.scale).all(axis=1)]
    if given is None and len(aside):
        given = course.examples.subset(aside), course.truth[aside]
    validator = given and Validator(net, *given, target, course.recipe)
    session = Session(course.recipe, net, supply, seed, course.picture)
    arrays = [*session.arrays, *([validator.best] if validator else [])]
    if state:
        session.history = History(**copy.deepcopy(state["history"]))  # the noted one must not grow
        for mine, saved in zip(arrays, state["arrays"], strict=True):
            mine[:] = saved
    session.history.member = member

    def snapshot() -> dict[str, Any]:
        return {"arrays": [array.copy() for array in arrays], "history": asdict(session.history)}

    def pause() -> None:
        if checkpoints:
            checkpoints.offer(member, snapshot if session.can_resume else None)

    try:
        history = session.run([w for w in (validator, watcher) if w], pause)
    except Interrupted:
        return {}
    if validator:
        validator.finish(history)
    elif course.temperatures:
        net.layers[-1][:] /= course.temperatures[member]
    return {"is_done": True, "parameters": net.parameters, "history": asdict(history)}
