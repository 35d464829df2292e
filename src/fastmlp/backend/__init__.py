"""The compiled core. It takes and gives plain arrays: no struct, pointer or thread leaves it.

`backprop.py` holds the maths and is the place to start. Packages above import only these names,
and `language` to define layers, activations and losses. Those pass `Ops` on without looking inside.
"""

from fastmlp.backend.aligned import aligned_zeros
from fastmlp.backend.architecture import Activation, Architecture, Layer
from fastmlp.backend.examples import Examples
from fastmlp.backend.images import Distorter
from fastmlp.backend.kernels.lookup import MISSING_KEY, PAIR_FACTOR
from fastmlp.backend.lookups import Lookups, keys_of
from fastmlp.backend.optimizer import RULES, Objective, Optimizer, Regularization
from fastmlp.backend.precision import autocast, is_autocast_enabled
from fastmlp.backend.predictor import PREDICTIONS, Predictor
from fastmlp.backend.threads import ThreadBudget, available_threads, limit_threads, use_threads

__all__ = [
    "MISSING_KEY",
    "PAIR_FACTOR",
    "PREDICTIONS",
    "RULES",
    "Activation",
    "Architecture",
    "Distorter",
    "Examples",
    "Layer",
    "Lookups",
    "Objective",
    "Optimizer",
    "Predictor",
    "Regularization",
    "ThreadBudget",
    "aligned_zeros",
    "autocast",
    "available_threads",
    "is_autocast_enabled",
    "keys_of",
    "limit_threads",
    "use_threads",
]
