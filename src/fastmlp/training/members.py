"""Training the networks of a model, each on its own rows, in parallel."""

import contextlib
import copy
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
from fastmlp.training.history import History, Watcher
from fastmlp.training.recipe import Recipe
from fastmlp.training.solve import Session
from fastmlp.training.store import Store
from fastmlp.training.supply import InMemory
from fastmlp.training.validation import Validator


@dataclass(eq=False)
class Course:
    """What all of a model's networks train on.

    Attributes:
        examples: All the rows, or if there is a `store`, a sample of them.
        sampled_rows: Where the sample's rows are among the store's.
        validation: The user's own validation rows and their truth, if any.
    """

    recipe: Recipe
    target: Target
    picture: ImageShape | None
    examples: Examples
    truth: NDArray[Any]
    validation: tuple[Examples, NDArray[Any]] | None = None
    store: Store | None = None
    sampled_rows: Any = None


def train_networks(
    model: Model,
    course: Course,
    splits: list[Split],
    seed: int,
    callback: Watcher | None,
    checkpoints: Checkpoints | None,
) -> None:
    """Train each network on its split, and record the histories in the model."""
    stopped, turn, recipe = threading.Event(), threading.Lock(), course.recipe
    epochs: dict[int, int] = {}

    def watch(history: History) -> Any:
        with turn:
            epochs[id(history)] = history.epochs
            history.progress = min(1, sum(epochs.values()) / (recipe.epochs * recipe.ensemble))
            if not stopped.is_set() and callback and callback(history):
                stopped.set()
        return stopped.is_set()

    # Other processes can see neither the callback nor the checkpoints, nor a store's files.
    is_local = course.store is not None or recipe.ensemble == 1 or not parallel.is_remote()
    states = {m: (checkpoints and checkpoints.state_of(m)) or {} for m in range(recipe.ensemble)}
    seeds = np.random.SeedSequence(seed).generate_state(recipe.ensemble).tolist()
    waiting = [m for m, state in states.items() if not state.get("is_done")]
    jobs = [
        (
            m,
            model.networks[m],
            splits[m],
            seeds[m],
            states[m],
            *((watch, checkpoints) if is_local else (None, None)),
        )
        for m in waiting
    ]
    try:
        with parallel.locally() if is_local else contextlib.nullcontext():
            for job, state in parallel.run_all(_train_one, course, jobs):
                states[waiting[job]] = state
                if state and checkpoints:
                    checkpoints.note(waiting[job], state)
    finally:
        stopped.set()  # after an error or Ctrl-C, the other threads end with their epoch
    if all(states.values()):
        for net, state in zip(model.networks, states.values(), strict=True):
            net.parameters = state["parameters"]
        model.training["histories"] = [state["history"] for state in states.values()]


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
    (rows, aside), target, given = split, course.target, course.validation
    supply = (
        course.store.supply(course.sampled_rows[aside])
        if course.store
        else InMemory(course.examples, rows)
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
    return {"is_done": True, "parameters": net.parameters, "history": asdict(history)}
