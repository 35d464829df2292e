"""Training the networks of a model in parallel, and racing a recipe's candidates against each other."""

import contextlib
import itertools
import math
import threading
from dataclasses import dataclass, replace

import numpy as np

from fastmlp.arrays import Array, Indices
from fastmlp.encoding.targets import Numbers
from fastmlp.model.history import History
from fastmlp.model.intervals import Intervals, expected_sizes
from fastmlp.model.model import Model
from fastmlp.model.recipe import Recipe, Settings
from fastmlp.nn.blend import blend_network
from fastmlp.nn.network import Network
from fastmlp.training import parallel
from fastmlp.training.blending import fit_weights
from fastmlp.training.callbacks import BY_CALLBACK, Callback
from fastmlp.training.checkpoints import Checkpoints, State
from fastmlp.training.continuing import continued_recipe
from fastmlp.training.intervals import fit_intervals
from fastmlp.training.members import Member, TrainingData, train_member
from fastmlp.training.validation import epochs_without_validation

_UNDERFIT = 1.1  # what the second half of a run divides the validation loss by
_PAST_PEAK = 1.5  # a shortened run, over the epochs that the first needed


@dataclass(eq=False)
class _Result:
    member: Member
    history: History
    state: State


class _EnsembleCallback:
    """Shows the callback each network's epochs, one call at a time, and stops them all alike.

    The networks do not train in step. So once the callback asks to stop at some epoch, each network
    trains up to that epoch, which gives the same ensemble on any number of threads.
    """

    def __init__(self, callback: Callback | None) -> None:
        self._callback, self._lock, self._epochs = callback, threading.Lock(), dict[int, int]()
        self._planned, self._span = dict[int, int](), (0.0, 0.0)
        self.last_epoch = math.inf

    @property
    def most_epochs(self) -> int:
        """Those of the network that has come furthest."""
        return max(self._epochs.values(), default=0)

    @property
    def has_stopped(self) -> bool:
        """Whether the callback has asked to."""
        return self.last_epoch < math.inf

    def plan(self, members: list[Member], until: float) -> None:
        """These networks take the progress up to this fraction."""
        self._planned = {m.number: m.recipe.epochs for m in members if not m.recipe.linear}
        self._span = self._span[1], until

    def __call__(self, history: History) -> bool:
        if history.member not in self._planned:
            return False
        with self._lock:
            self._epochs[history.member] = history.epochs
            done = sum(self._epochs.get(number, 0) for number in self._planned)
            history.progress = float(np.interp(done, (0, sum(self._planned.values())), self._span))
            if not self.has_stopped and self._callback and self._callback(history):
                is_behind = history.epochs < self.most_epochs / 2
                self.last_epoch = 0 if is_behind else history.epochs  # no use in more like this one
        return history.epochs >= self.last_epoch


class Ensemble:
    """Trains a model's networks, and puts them and their histories into it."""

    def __init__(
        self,
        data: TrainingData,
        seed: int,
        callback: Callback | None = None,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self._data, self._seed, self._checkpoints = data, seed, checkpoints
        self._on_epoch, self._numbers = _EnsembleCallback(callback), itertools.count()

    def train(self, model: Model) -> None:
        """By the model's recipe. Candidates can be compared only if there are validation rows."""
        recipe = model.recipe
        splits = (Member(0, 0, fold, recipe) for fold in range(recipe.ensemble))
        if recipe.candidates and all(len(self._data.validation_rows(each)) for each in splits):
            self._race(model)
            return
        recipe = replace(recipe, candidates=())
        self._keep(model, results := self._run(self._members({0: recipe}, range(recipe.ensemble))))
        self._add_intervals(model, results, [1.0])
        model.training.recipe = replace(recipe, ensemble=len(model.networks))

    def train_like(self, model: Model, like: Model) -> None:
        """The networks of an earlier model again, each for as long as was best then."""
        members: list[Member] = []
        for history in like.histories:
            recipe = model.recipe.candidate(history.candidate)
            if not recipe.linear:
                peers = [h for h in like.histories if h.candidate == history.candidate]
                recipe = replace(recipe, epochs=epochs_without_validation(peers, recipe.epochs))
            elif history.best_epoch:
                recipe = replace(recipe, epochs=history.best_epoch)
            members.append(Member(len(members), history.candidate, 0, recipe, history.temperature))
        self._keep(model, results := self._run(members))
        model.intervals = like.intervals
        kept = [result.member.number for result in results]
        # Its curves are those that say something about overfitting.
        model.training.histories = [like.histories[number] for number in kept]
        if like.blend:
            weights = like.blend.parameters
            scale = weights.sum() / weights[kept].sum()
            model.blend = blend_network(like.blend, scale * weights[kept])

    def train_further(
        self, model: Model, settings: Settings, like: Model | None, is_seen: bool
    ) -> None:
        """The model's own trained networks, all validated on the same rows. Its blend stays.

        So do its intervals if it has seen some of the rows, whose errors would be too small.
        """
        members = []
        for number, net in enumerate(model.networks):
            candidate = model.histories[number].candidate if model.histories else 0
            recipe = continued_recipe(model.recipe.candidate(candidate), settings)
            if like:
                epochs = epochs_without_validation([like.histories[number]], recipe.epochs)
                recipe = replace(recipe, epochs=epochs)
            members.append(Member(number, candidate, 0, recipe, start=net))
        networks = model.networks.copy()
        histories = model.histories.copy() or [History("")] * len(members)
        for result in self._run(members):  # one that the callback cut off stays as it was
            number = result.member.number
            networks[number], histories[number] = self._network(result), result.history
        model.networks, model.training.histories = networks, histories
        source, y_true = self._data.validated
        rows = self._data.scored_rows(members[0])
        if like:
            model.intervals = like.intervals
        elif not len(rows):
            model.intervals = None
        elif model.intervals and not is_seen:
            y_pred = model.target.to_values(model.outputs(source.X[rows]))
            scales = expected_sizes(model.intervals.networks, source.X[rows], source.scaling)
            scores = abs(y_true[rows] - y_pred) / scales
            model.intervals = Intervals.calibrate(model.intervals.networks, y_pred, scores)

    def _race(self, model: Model) -> None:
        """Train every candidate on the first fold, and those that earn the most weight on the rest."""
        recipe = model.recipe
        members = self._members(dict(enumerate(recipe.members)), range(1))
        later = recipe.finalists * (recipe.ensemble - 1)
        results = self._run(members, len(members) / (len(members) + later), gives_logits=True)
        firsts, weights = {r.member.candidate: r for r in results}, self._weigh(model, results)
        trailing = [k for k in weights if not firsts[k].member.recipe.linear][recipe.finalists :]
        results, members = [firsts[k] for k in weights if k not in trailing], []
        outgrown = []
        for first in results if later and not self._on_epoch.has_stopped else ():
            adapted = _adapt(first.member.recipe, first.history, len(self._data.sampled_rows))
            if is_outgrown := adapted.epochs > 2 * first.member.recipe.epochs:
                outgrown.append(first)
            folds = range(0 if is_outgrown else 1, recipe.ensemble)
            members += self._members({first.member.candidate: adapted}, folds)
        results += self._run(members, gives_logits=True)
        if not self._on_epoch.has_stopped:
            results = [result for result in results if result not in outgrown]
        weights = self._weigh(model, results)
        results = [r for k in weights for r in results if r.member.candidate == k]
        self._keep(model, results)
        kinds = [result.member.candidate for result in results]
        shares = np.array([weights[k] / kinds.count(k) for k in kinds])
        model.blend = blend_network(model.networks[0], shares)
        self._add_intervals(model, results, list(weights.values()))

    def _members(self, recipes: dict[int, Recipe], folds: range) -> list[Member]:
        pairs = itertools.product(recipes.items(), folds)
        return [Member(next(self._numbers), k, fold, recipe) for (k, recipe), fold in pairs]

    def _run(
        self, members: list[Member], progress: float = 1.0, gives_logits: bool = False
    ) -> list[_Result]:
        """Train some networks side by side."""
        data, checkpoints, on_epoch = self._data, self._checkpoints, self._on_epoch
        on_epoch.plan(members, progress)
        gives_logits = gives_logits or isinstance(data.target, Numbers)
        # Other processes can see neither the callback nor the checkpoints, nor a store's files.
        is_local = data.store is not None or len(members) == 1 or not parallel.is_remote()
        states = [(checkpoints and checkpoints.state_of(m.number)) or {} for m in members]
        waiting = [at for at, state in enumerate(states) if not state.get("is_done")]
        shared = (on_epoch, checkpoints) if is_local else (None, None)
        jobs = [(members[at], self._seed, gives_logits, states[at], *shared) for at in waiting]
        try:
            with parallel.locally() if is_local else contextlib.nullcontext():
                for job, state in parallel.run_all(train_member, data, jobs):
                    states[waiting[job]] = state
                    if state and checkpoints:
                        checkpoints.record(members[waiting[job]].number, state)
        except BaseException:
            on_epoch.last_epoch = 0  # so that the other threads end with their epoch
            raise
        if not all(states):  # Ctrl-C, which the checkpoints held back until each state was recorded
            raise KeyboardInterrupt
        pairs = zip(members, states, strict=True)
        results = [_Result(member, History(**state["history"]), state) for member, state in pairs]
        # A network that the callback cut off far behind the others would only spoil the ensemble.
        least = on_epoch.most_epochs / 2
        return [
            r for r in results if r.history.epochs >= least or r.history.stop_reason != BY_CALLBACK
        ]

    def _out_of_fold(self, results: list[_Result]) -> tuple[Indices, dict[int, Array]]:
        """The rows that every candidate was scored on, and each one's mean logits for them."""
        data = self._data
        scored = [data.scored_rows(result.member) for result in results]
        rows = np.unique(np.concatenate(scored))
        kinds = list(dict.fromkeys(result.member.candidate for result in results))
        sums = np.zeros((len(kinds), len(rows), data.outputs), results[0].state["logits"].dtype)
        counts = np.zeros((len(kinds), len(rows), 1), sums.dtype)
        for result, own in zip(results, scored, strict=True):
            place = kinds.index(result.member.candidate), rows.searchsorted(own)
            sums[place] += result.state["logits"]
            counts[place] += 1
        is_shared = counts.all(axis=(0, 2))
        logits = sums[:, is_shared] / counts[:, is_shared]
        return rows[is_shared], dict(zip(kinds, logits, strict=True))

    def _weigh(self, model: Model, results: list[_Result]) -> dict[int, float]:
        """The candidates that earn a weight, the heaviest first."""
        (rows, logits), data = self._out_of_fold(results), self._data
        is_usual = data.is_usual(rows, model.recipe)
        targets = data.validated[0].subset(rows[is_usual])
        weights = fit_weights(model.networks[0], [Z[is_usual] for Z in logits.values()], targets)
        order = np.argsort(-weights, kind="stable")[: max(1, np.count_nonzero(weights))]
        return {list(logits)[at]: float(weights[at]) for at in order}

    def _network(self, result: _Result) -> Network:
        net = self._data.form(result.member).empty()
        net.parameters = result.state["parameters"]
        return net

    def _keep(self, model: Model, results: list[_Result]) -> None:
        model.networks = list(map(self._network, results))
        model.training.histories = [result.history for result in results]

    def _add_intervals(self, model: Model, results: list[_Result], weights: list[float]) -> None:
        """For a regression with validation rows, given each candidate's weight."""
        if model.task == "regress" and all("logits" in result.state for result in results):
            rows, logits = self._out_of_fold(results)
            H = blend_network(model.networks[0], weights).forward(np.hstack(list(logits.values())))
            model.intervals = fit_intervals(model, self._data, rows, H, self._seed)


def _adapt(recipe: Recipe, history: History, rows: int) -> Recipe:
    """A candidate for its later folds: shorter if it peaked early, and longer if it underfits.

    It underfits if the second half of its run still cut the validation loss by much. Many rows
    make each epoch dear, so they allow less growth.
    """
    if recipe.linear or not recipe.adapt:
        return recipe
    costs = np.maximum(history.validation_costs, 1e-30)
    gain = costs[: (len(costs) + 1) // 2].min() / costs[-1]
    if gain > _UNDERFIT:
        growth = min(gain**2.5, np.clip(16_000 / rows, 1.5, 8))
        return replace(recipe, epochs=round(recipe.epochs * growth))
    epochs = max(round(_PAST_PEAK * (history.best_epoch or history.epochs)), recipe.epochs // 3)
    return replace(recipe, epochs=min(epochs, recipe.epochs))
