"""What a network's outputs stand for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


def spell(label: Any) -> str:
    """A label as people write it: the class 3.0 is "3"."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def some(items: Any, most: int = 10) -> str:
    """The first few items, for a message."""
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + more


@dataclass
class Classes:
    """One class a row: output k stands for `labels[k]`, shown as `names[k]`.

    Two classes may also share a single output, which is the probability of the second.
    """

    labels: NDArray[Any]
    names: list[str]

    @classmethod
    def of(cls, y: ArrayLike, names: Mapping[str, str] | None = None) -> Self:
        """The classes that occur in y. `names` maps the spelling of some labels to display names."""
        labels, names = np.unique(y), names or {}
        spelled = [spell(label) for label in labels.tolist()]
        if unknown := set(names) - set(spelled):
            raise ValueError(f"cannot name {some(sorted(unknown))}: the labels are {some(spelled)}")
        return cls(labels, [names.get(label, label) for label in spelled])

    def indices(self, y: ArrayLike) -> NDArray[np.int32]:
        """The output that each label belongs to. A label may also be given by its display name."""
        distinct, inverse = np.unique(y, return_inverse=True)
        known = {name: k for k, name in enumerate(self.names)}
        known |= {spell(label): k for k, label in enumerate(self.labels.tolist())}
        spelled = [spell(label) for label in distinct.tolist()]
        if unknown := [label for label in spelled if label not in known]:
            raise ValueError(
                f"the model does not know the labels {some(unknown)}; "
                f"it knows {some(map(spell, self.labels.tolist()))}"
            )
        return np.array([known[label] for label in spelled], np.int32)[inverse.ravel()]

    def for_network(self, y: ArrayLike, outputs: int) -> dict[str, Any]:
        """The targets, as arguments of `Examples`."""
        return {"Y": self.indices(y)} if outputs == 1 else {"classes": self.indices(y)}

    def scores(self, H: NDArray[Any]) -> NDArray[Any]:
        """A column for each class."""
        return np.hstack([1 - H, H]) if H.shape[1] == 1 else H

    def decode(self, H: NDArray[Any]) -> NDArray[Any]:
        """The most likely label of each row."""
        return self.labels[self.scores(H).argmax(axis=1)]
