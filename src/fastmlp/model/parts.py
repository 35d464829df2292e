"""The parts of a trained model, and what follows from them without predicting."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fastmlp.arrays import Indices
from fastmlp.data.images import ImageShape
from fastmlp.data.schema import Schema
from fastmlp.encoding.encoders import Encoder
from fastmlp.encoding.targets import Numbers, Target
from fastmlp.encoding.words import WordScores
from fastmlp.model.history import History
from fastmlp.model.intervals import Intervals
from fastmlp.model.metadata import Training
from fastmlp.model.recipe import Recipe
from fastmlp.nn.blend import blend_network
from fastmlp.nn.network import Network


@dataclass(eq=False, repr=False)
class ModelParts:
    """What a trained model consists of.

    Attributes:
        schema: What each of the user's columns is.
        encoder: Turns those columns into the networks' inputs.
        networks: One, or an ensemble.
        target: Turns outputs into the user's labels or numbers.
        image_shape: The inputs' shape and pixel order, if they are images.
        training: How it was trained, and its scores.
        blend: Takes the networks' logits side by side, and has a weight for each as its parameters.
            Without it, their outputs are averaged.
        intervals: For a regression that had validation rows, the sizes of their errors.
    """

    schema: Schema
    encoder: Encoder
    networks: list[Network]
    target: Target
    image_shape: ImageShape | None = None
    training: Training = field(default_factory=Training)
    blend: Network | None = None
    intervals: Intervals | None = None

    def __post_init__(self) -> None:
        for net in self.networks:
            if net.sizes[0] != self.encoder.width or not self.target.takes(net.sizes[-1]):
                raise ValueError(f"{net} does not fit the model's inputs and targets")
        if self.image_shape:
            self.image_shape.check(self.encoder.width)
        if self.blend and self.blend.sizes[0] != sum(net.sizes[-1] for net in self.networks):
            raise ValueError("the blend does not fit the model's networks")
        parts, used = getattr(self.encoder, "parts", None), getattr(self.encoder, "used", None)
        positions = [part.position for part in parts] if parts else used or [self.encoder.width - 1]
        width = self.schema.width + sum(scorer.width for scorer in self.words)
        if not 0 <= min(positions) <= max(positions) < width:
            raise ValueError("the encoder does not fit the schema")

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that the model ignores, each with the reason."""
        reasons, scaling = self.schema.dropped, self.encoder.scaling
        if scaling is not None and scaling[0].any():  # pixels that never varied
            constant = np.array(self.schema.features)[scaling[1] == 0]
            reasons |= dict.fromkeys(constant.tolist(), "constant")
        return {str(self.schema.name(at)): reason for at, reason in reasons.items()}

    @property
    def task(self) -> str:
        """Either "classify" or "regress"."""
        return "regress" if isinstance(self.target, Numbers) else "classify"

    @property
    def recipe(self) -> Recipe:
        """Every setting that it was trained with."""
        if self.training.recipe is None:
            raise AttributeError("a model that was built from a bare network has no recipe")
        return self.training.recipe

    @property
    def histories(self) -> list[History]:
        """How each network's training went."""
        return self.training.histories

    @property
    def words(self) -> list[WordScores]:
        """What scores each column of free text."""
        return getattr(self.encoder, "words", [])

    @property
    def owners(self) -> Indices:
        """For each column of `Model.matrix`, the number among the features of the one that it is from.

        A column that is left out has no effect, and counts with the first.
        """
        numbers, features = np.zeros(self.schema.width, np.int64), self.schema.features
        numbers[features] = np.arange(len(features))
        scores = [np.full(scorer.width, numbers[scorer.position]) for scorer in self.words]
        return np.concatenate([numbers, *scores])

    @property
    def folds(self) -> list[Self]:
        """Smaller models whose mean is about this one. Each has one network of every candidate."""
        if not self.blend:
            return [replace(self, networks=[net]) for net in self.networks]
        kinds = [history.candidate for history in self.histories]
        groups = [np.flatnonzero(np.equal(kinds, kind)) for kind in dict.fromkeys(kinds)]
        blend = blend_network(self.blend, [self.blend.parameters[group].sum() for group in groups])
        return [
            replace(self, networks=[self.networks[g[k % len(g)]] for g in groups], blend=blend)
            for k in range(max(map(len, groups)))
        ]
