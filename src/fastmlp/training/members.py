"""Training one network of a model on its own split of the rows."""

import copy
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array, Indices
from fastmlp.backend import Examples
from fastmlp.data.images import ImageShape
from fastmlp.data.splits import Split
from fastmlp.encoding.layout import Layout
from fastmlp.encoding.targets import Numbers, Target
from fastmlp.model.history import History
from fastmlp.model.recipe import Recipe
from fastmlp.nn.losses import OUTPUTS
from fastmlp.nn.network import Network
from fastmlp.training.callbacks import Callback
from fastmlp.training.checkpoints import Checkpoints, Interrupted, State
from fastmlp.training.loaders import DataLoader, MemoryLoader
from fastmlp.training.parametrizations import Continued, Parametrization, parametrize
from fastmlp.training.solve import make_trainer
from fastmlp.training.store import Store
from fastmlp.training.validation import Validator

_LINEAR_ROWS, _ROWS_PER_INPUT = 5000, 50  # more would hardly improve a linear model
_MOST_LOGITS = 2_000_000  # of each network, for blending


class Member(NamedTuple):
    """One network to train: one of the recipe's candidates, on one split."""

    number: int
    candidate: int
    fold: int
    recipe: Recipe
    temperature: float = 1.0  # from an earlier run, for one with no validation rows
    start: Network | None = None  # a trained network to continue


@dataclass(eq=False)
class TrainingData:
    """What all of a model's networks train on.

    Attributes:
        examples: All the rows, or if there is a `store`, its `sampled_rows`.
        layout: Of the embedding table, if the networks have one.
        validation: The user's own validation rows and their labels, if any.
        is_by_time: The latest rows are the validation rows.
    """

    target: Target
    outputs: int
    examples: Examples
    y_true: Array
    sampled_rows: Indices
    splits: list[Split]
    image_shape: ImageShape | None = None
    layout: Layout | None = None
    validation: tuple[Examples, Array] | None = None
    is_by_time: bool = False
    store: Store | None = None
    _forms: dict[int, Parametrization] = field(default_factory=dict)

    def form(self, member: Member) -> Parametrization:
        """That of a network's candidate."""
        if member.start:
            return Continued(member.recipe, member.start)
        if member.candidate not in self._forms:
            sizes = self.examples.X.shape[1], self.outputs
            self._forms[member.candidate] = parametrize(member.recipe, *sizes, self.layout)
        return self._forms[member.candidate]

    @property
    def validated(self) -> tuple[Examples, Array]:
        """The examples and labels that validation rows are numbered in."""
        return self.validation or (self.examples, self.y_true)

    def _held_out(self, member: Member) -> Indices:
        if self.validation:
            return np.arange(self.validation[0].rows)
        return self.sampled_rows.searchsorted(self.splits[member.fold].scored)

    def is_usual(self, rows: Indices, recipe: Recipe) -> NDArray[np.bool_]:
        """Under a robust loss, a lucky guess at one outlier would outweigh all the other rows."""
        target = self.target
        if self.validation or not (
            isinstance(target, Numbers) and OUTPUTS[recipe.output].is_robust
        ):
            return np.ones(len(rows), bool)
        return (abs(self.y_true[rows] - target.centre) < 10 * target.scale).all(axis=1)

    def validation_rows(self, member: Member) -> Indices:
        """Those that choose its epoch, numbered among the examples or the user's validation rows."""
        rows = self._held_out(member)
        return rows[self.is_usual(rows, member.recipe)]

    def scored_rows(self, member: Member) -> Indices:
        """Those whose logits are kept, outliers too."""
        rows = self._held_out(member)
        return rows[:: 1 + len(rows) * self.outputs // _MOST_LOGITS]


def train_member(
    data: TrainingData,
    member: Member,
    seed: int,
    gives_logits: bool,
    state: State,
    callback: Callback | None,
    checkpoints: Checkpoints | None,
) -> State:
    """The finished network's state, or nothing if it was interrupted."""
    recipe, form, examples = member.recipe, data.form(member), data.examples
    net = form.initial(np.random.default_rng([seed, member.number]))
    excluded = data.splits[member.fold].excluded
    is_excluded = np.isin(data.sampled_rows, excluded)
    if data.layout and recipe.statistics and data.layout.statistics.statistics:
        inputs = data.layout.statistics.for_training(examples.X, np.flatnonzero(is_excluded))
        examples = examples.subset(slice(None), inputs)
    validator, (source, y_true) = None, data.validation or (examples, data.y_true)
    if len(rows := data.validation_rows(member)):
        validation = form.examples(net, source if data.validation else source.subset(rows))
        validator = Validator(net, validation, y_true[rows], data.target, recipe)
    loader = _loader(data, member, net, examples, np.flatnonzero(~is_excluded))
    own_seed = int(np.random.SeedSequence(seed).generate_state(member.number + 1)[-1])
    trainer = make_trainer(recipe, net, loader, own_seed, data.image_shape)
    arrays = [*trainer.state, *([validator.best_parameters] if validator else [])]
    if state:
        trainer.history = History(**copy.deepcopy(state["history"]))  # the saved one must not grow
        for mine, saved in zip(arrays, state["arrays"], strict=True):
            mine[:] = saved
    trainer.history.member, trainer.history.candidate = member.number, member.candidate

    def snapshot() -> State:
        return {"arrays": [array.copy() for array in arrays], "history": asdict(trainer.history)}

    def poll() -> None:
        if checkpoints:
            checkpoints.poll(member.number, snapshot if trainer.can_resume else None)

    try:
        history = trainer.run([each for each in (validator, callback) if each], poll)
    except Interrupted:
        return {}
    if validator:
        validator.finish(history)
    else:
        net.weights[-1][:] /= member.temperature
    net = form.final(net)
    state = {"is_done": True, "parameters": net.parameters, "history": vars(history)}
    if gives_logits and validator:
        X, last = source.X[data.scored_rows(member)], len(net.layers) - 1
        state["logits"] = net.predictor.predict(X, last, source.scaling)
    return state


def _loader(
    data: TrainingData, member: Member, net: Network, examples: Examples, train_rows: Indices
) -> DataLoader:
    form = data.form(member)
    if member.recipe.linear:
        most = max(_LINEAR_ROWS, _ROWS_PER_INPUT * examples.X.shape[1])
        rows = np.sort(np.random.default_rng(member.fold).permutation(train_rows)[:most])
        return MemoryLoader(form.examples(net, examples.subset(rows)), np.arange(len(rows)))
    if not data.store:
        return MemoryLoader(form.examples(net, examples), train_rows)

    def adapt(block: Examples, rows: Indices) -> Examples:
        """The sample's labels are in the encoder's statistics, so its rows take those out of fold."""
        places = data.sampled_rows.searchsorted(rows).clip(max=examples.rows - 1)
        is_sampled = data.sampled_rows[places] == rows
        block.X[is_sampled] = examples.X[places[is_sampled]]
        return form.examples(net, block)

    return data.store.loader(data.splits[member.fold].excluded, adapt if data.layout else None)
