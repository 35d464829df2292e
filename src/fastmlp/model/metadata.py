"""What a model records about its training."""

from dataclasses import dataclass, field

from fastmlp.arrays import Array, Indices
from fastmlp.data.sketch import Sketch
from fastmlp.model.history import History
from fastmlp.model.recipe import Recipe

type Scores = dict[str, float]  # by the names in `metrics.METRICS`


@dataclass
class Quality:
    """Scores on the training, held-out and latest rows, each beside those of the best constant.

    Attributes:
        quantile_loss: For a quantile, the fraction of a constant's loss left in training and held out.
        is_by_time: The latest rows were held out, and the model was then trained again on all.
        is_useless: It is no better than a constant; `fails_on_latest` says so of the latest rows.
        repeated: The fraction of held-out rows that are copies of training rows.
    """

    training: Scores | None = None
    training_constant: Scores | None = None
    held_out: Scores | None = None
    held_out_constant: Scores | None = None
    latest: Scores | None = None
    latest_constant: Scores | None = None
    quantile_loss: list[float] = field(default_factory=list)
    is_by_time: bool = False
    is_useless: bool = False
    fails_on_latest: bool = False
    repeated: float = 0.0


@dataclass
class HeldOut:
    """Where the held-out rows stood in the data, and a digest of them.

    Format version 1 has no `rows`. It has the split's `fraction` and `seed`, and a digest of the file.
    """

    digest: str
    rows: Indices | None = None
    fraction: float | None = None
    seed: int = 0


@dataclass
class Training:
    """How a model came about. A model that was built from a bare network has none of this.

    Attributes:
        histories: One for each network.
        sketch: Of the training rows, by which later data is recognised as theirs.
        background: Made-up rows of `Model.matrix` that resemble them, for explanations.
        tails: What those rows leave out of each column, from `shapley.find_tails`.
        credit: For the training data, where that needs it.
    """

    recipe: Recipe | None = None
    histories: list[History] = field(default_factory=list)
    scores: Quality = field(default_factory=Quality)
    held_out: HeldOut | None = None
    sketch: Sketch | None = None
    credit: str = ""
    background: Array | None = None
    tails: Array | None = None
