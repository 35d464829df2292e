"""The whole exercise on the bundled digits."""

from collections.abc import Callable

import numpy as np

from fastmlp.digits.demo_results import Demo, Trial
from fastmlp.digits.exercise import load_digits
from fastmlp.files import PathLike, check_outputs
from fastmlp.gradcheck.small import check_small_network
from fastmlp.model.evaluation import evaluate
from fastmlp.model.model import Model
from fastmlp.nn.network import Network
from fastmlp.training.solve import train

LAMBDAS = (0.0, 0.3, 1.0, 3.0, 30.0, 100.0)


def run_demo(
    page: PathLike | None = None, seed: int = 0, progress: Callable[[str], None] = lambda _: None
) -> Demo:
    """Check the gradient, train 400-25-10 at several lambdas, and write the page if one is named."""
    if page:
        check_outputs([page])
    checks = {lam: check_small_network(lam=lam) for lam in (0.0, 3.0)}
    (X, y), held_out = load_digits("train"), load_digits("test")
    trials = {}
    for lam in LAMBDAS:
        progress(f"training at lambda {lam:g}")
        net = Network([400, 25, 10], seed=seed)
        history = train(net, X, np.eye(10)[y - 1], solver="lbfgs", lam=lam)
        model = Model.from_network(net)
        training, test = evaluate(model, X, y, lam), evaluate(model, *held_out)
        trials[lam] = Trial(lam, model, history, training, test)
    demo = Demo(checks, trials)
    if page:
        from fastmlp.digits.demo_page import write_demo_page

        progress("drawing the page")
        write_demo_page(page, demo, X, *held_out)
    return demo
