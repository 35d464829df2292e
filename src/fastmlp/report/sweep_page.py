"""A sweep's curves."""

from matplotlib.figure import Figure

from fastmlp.files import PathLike
from fastmlp.report.charts import plot_sweep
from fastmlp.report.page import Section, write_page
from fastmlp.sweeps import Sweep, show


def sweep_plots(sweep: Sweep) -> dict[str, Figure]:
    """A curve for each setting that varied, with the others held at the winner's."""
    plots, best = {}, sweep.best.settings
    for name in best:
        line = [
            p
            for p in sweep.points
            if all(p.settings[other] == best[other] for other in best if other != name)
        ]
        values = [show(point.settings[name]) for point in line]
        scores = ([point.mean(rows) for point in line] for rows in ("training", "validation"))
        label = "lambda" if name == "lam" else name.replace("_", " ")
        plots[label] = plot_sweep(
            values, next(scores), next(scores), label, sweep.metric, "validation"
        )
    return plots


def write_sweep_page(sweep: Sweep, path: PathLike) -> None:
    """Write a sweep's table and curves as one HTML page."""
    held_out = sweep.outcome.held_out
    assert held_out is not None
    headlines = [
        (
            f"{held_out.scores[sweep.metric]:.4g}",
            f"the winner's {sweep.metric} on {held_out.rows:,} rows that did not choose it",
        )
    ]
    headlines += [
        (show(value), name)
        for name, value in zip(sweep.table()[0], sweep.best.settings.values(), strict=False)
    ]
    text = (
        "A wide gap between the curves is overfitting. Two poor curves together are underfitting."
    )
    plots = [
        (plot, f"By {name}, with any other settings at the winner's.")
        for name, plot in sweep_plots(sweep).items()
    ]
    write_page(
        path,
        "A sweep of settings",
        headlines,
        [Section("Curves", [text], plots), Section("Trials", table=sweep.table())],
    )
