"""Training the networks of a model, each on its own rows, in parallel."""

import contextlib
import copy
import math
import threading
from dataclasses import asdict, dataclass, replace

import numpy as np

from fastmlp.arrays import Array, Indices
from fastmlp.backend import Examples
from fastmlp.data.images import ImageShape
from fastmlp.data.splits import Split
from fastmlp.encoding.targets import Numbers, Target
from fastmlp.model.history import History
from fastmlp.model.model import Model
from fastmlp.model.recipe import Recipe
from fastmlp.nn.losses import OUTPUTS
from fastmlp.nn.network import Network
from fastmlp.training import parallel
from fastmlp.training.callbacks import BY_CALLBACK, Callback
from fastmlp.training.checkpoints import Checkpoints, Interrupted, State
from fastmlp.training.loaders import DataLoader, MemoryLoader
from fastmlp.training.solve import make_trainer
from fastmlp.training.store import Store
from fastmlp.training.validation import Validator


@dataclass(eq=False)
class TrainingData:
    """What all of a model's networks train on.

    Attributes:
        examples: All the rows, or if there is a `store`, its `sampled_rows`.
        validation: The user's own validation rows and their labels, if any.
        temperatures: Each network's calibration, if an earlier run found it.
    """

    recipe: Recipe
    target: Target
    image_shape: ImageShape | None
    examples: Examples
    y_true: Array
    sampled_rows: Indices
    validation: tuple[Examples, Array] | None = None
    store: Store | None = None
    temperatures: list[float] | None = None


class _EnsembleCallback:
    """Shows the callback each network's epochs, one call at a time, and stops them all alike.

    The networks do not train in step. So once the callback asks to stop at some epoch, each network
    trains up to that epoch, which gives the same ensemble on any number of threads.
    """

    def __init__(self, recipe: Recipe, callback: Callback | None) -> None:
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


def train_ensemble(
    model: Model,
    data: TrainingData,
    splits: list[Split],
    seed: int,
    callback: Callback | None,
    checkpoints: Checkpoints | None,
) -> None:
    """Train each network on its split, and record the histories in the model."""
    recipe, on_epoch = data.recipe, _EnsembleCallback(data.recipe, callback)
    # Other processes can see neither the callback nor the checkpoints, nor a store's files.
    is_local = data.store is not None or recipe.ensemble == 1 or not parallel.is_remote()
    states = {m: (checkpoints and checkpoints.state_of(m)) or {} for m in range(recipe.ensemble)}
    seeds = np.random.SeedSequence(seed).generate_state(recipe.ensemble).tolist()
    waiting = [m for m, state in states.items() if not state.get("is_done")]
    shared = (on_epoch, checkpoints) if is_local else (None, None)
    jobs = [(m, model.networks[m], splits[m], seeds[m], states[m], *shared) for m in waiting]
    try:
        with parallel.locally() if is_local else contextlib.nullcontext():
            for job, state in parallel.run_all(_train_member, data, jobs):
                states[waiting[job]] = state
                if state and checkpoints:
                    checkpoints.record(waiting[job], state)
    finally:
        on_epoch.last_epoch = 0  # after an error or Ctrl-C, the other threads end with their epoch
    if not all(states.values()):
        return
    for net, state in zip(model.networks, states.values(), strict=True):
        net.parameters = state["parameters"]
    histories = [History(**state["history"]) for state in states.values()]
    # A network that the callback cut off far behind the others would only spoil their mean.
    least = max(history.epochs for history in histories) / 2
    kept = [m for m, h in enumerate(histories) if h.epochs >= least or h.stop_reason != BY_CALLBACK]
    model.networks = [model.networks[m] for m in kept]
    model.training.histories = [histories[m] for m in kept]
    model.training.recipe = replace(recipe, ensemble=len(kept))


def _train_member(
    data: TrainingData,
    member: int,
    net: Network,
    split: Split,
    seed: int,
    state: State,
    callback: Callback | None,
    checkpoints: Checkpoints | None,
) -> State:
    """The finished network's state, or nothing if it was interrupted."""
    target, validation = data.target, data.validation
    rows = data.sampled_rows.searchsorted(split.scored)
    if isinstance(target, Numbers) and OUTPUTS[net.output].is_robust:
        # A lucky guess at one outlier would outweigh all the other rows in choosing an epoch.
        rows = rows[(abs(data.y_true[rows] - target.centre) < 10 * target.scale).all(axis=1)]
    if validation is None and len(rows):
        validation = data.examples.subset(rows), data.y_true[rows]
    validator = validation and Validator(net, *validation, target, data.recipe)
    loader: DataLoader
    if data.store:
        loader = data.store.loader(split.excluded)
    else:
        loader = MemoryLoader(data.examples, split.train_rows(data.examples.rows))
    trainer = make_trainer(data.recipe, net, loader, seed, data.image_shape)
    arrays = [*trainer.state, *([validator.best_parameters] if validator else [])]
    if state:
        trainer.history = History(**copy.deepcopy(state["history"]))  # the saved one must not grow
        for mine, saved in zip(arrays, state["arrays"], strict=True):
            mine[:] = saved
    trainer.history.member = member

    def snapshot() -> State:
        return {"arrays": [array.copy() for array in arrays], "history": asdict(trainer.history)}

    def poll() -> None:
        if checkpoints:
            checkpoints.poll(member, snapshot if trainer.can_resume else None)

    try:
        history = trainer.run([each for each in (validator, callback) if each], poll)
    except Interrupted:
        return {}
    if validator:
        validator.finish(history)
    elif data.temperatures:
        net.weights[-1][:] /= data.temperatures[member]
    return {"is_done": True, "parameters": net.parameters, "history": asdict(history)}
