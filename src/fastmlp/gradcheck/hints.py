"""Recognising the usual mistakes from the pattern of a gradient's errors."""

import numpy as np

from fastmlp.arrays import Array
from fastmlp.gradcheck.cost_function import CostFunction
from fastmlp.gradcheck.result import Entry, Part


def _ratio(a: Array, b: Array) -> float | None:
    """c, if a = c * b."""
    if len(a) < 2 or not b.any():
        return None
    c = a @ b / (b @ b)
    return float(c) if np.linalg.norm(a - c * b) <= 1e-3 * np.linalg.norm(a) else None


def explain(kind: str, entries: list[Entry], parameters: Array) -> str:
    """The likely cause of the errors in one layer's bias or weights."""
    analytic, numerical = np.array([(entry.analytic, entry.numerical) for entry in entries]).T
    if not analytic.any():
        return "The gradient is zero here: this part is never filled in."
    if factor := _ratio(analytic, numerical):
        return f"The gradient is {factor:.4g} times what it should be. Check its sign and the 1/m."
    excess = _ratio(analytic - numerical, parameters[[entry.position for entry in entries]])
    if excess is None:
        if kind == "weights":
            return (
                "If the bias is right, look at the regularisation: it must use the current weights."
            )
        return "Look at this layer's delta."
    size = f"The error is {excess:.4g} times the {kind}: "
    if kind == "bias":
        where = "gradient but not in the cost" if excess > 0 else "cost but not in the gradient"
        return size + f"the bias is penalised in the {where}. It should be in neither."
    if excess < 0:
        return size + "the penalty's gradient, lambda/m * Theta, is left out or too small."
    return size + "the regularisation is larger in the gradient than in the cost."


def explain_order(objective: CostFunction, analytic: Array, parts: list[Part]) -> list[str]:
    """A message if the gradient's numbers are right, but flattened the other way."""
    if all(part.passed for part in parts):
        return []
    other = "C" if objective.order == "F" else "F"
    arrays = objective.split(analytic, order=other)
    rearranged = np.concatenate([array.ravel(objective.order) for array in arrays])
    entries = [entry for part in parts for entry in part.entries]
    numerical = np.array([entry.numerical for entry in entries])
    error = rearranged[[entry.position for entry in entries]] - numerical
    if np.linalg.norm(error) > 1e-6 * np.linalg.norm(numerical):
        return []
    return [f"The gradient is right but flattened in order {other!r}, not {objective.order!r}."]
