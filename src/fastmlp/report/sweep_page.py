"""A sweep's curves."""

from functools import partial
from numbers import Real

from matplotlib.figure import Figure

from fastmlp.files import PathLike
from fastmlp.model.evaluation import Evaluation
from fastmlp.model.metrics import METRICS, show_score
from fastmlp.report.charts import plot_sweep
from fastmlp.report.page import Section, write_page
from fastmlp.training.sweeps import Sweep, show, title


def sweep_plots(sweep: Sweep) -> dict[str, Figure]:
    """A curve for each setting that varied, with the others held at the winner's."""
    plots, best = {}, sweep.best.settings
    for name in best:
        line = [p for p in sweep.points if p.settings | {name: best[name]} == best]
        if all(isinstance(point.settings[name], Real) for point in line):
            line.sort(key=partial(sweep.value, setting=name))
        plots[title(name)] = plot_sweep(
            [show(point.settings[name]) for point in line],
            [point.mean("training") for point in line],
            [point.mean("validation") for point in line],
            title(name),
            METRICS[sweep.metric].title,
            "validation",
            best=list(map(id, line)).index(id(sweep.best)),
        )
    return plots


def write_sweep_page(sweep: Sweep, path: PathLike) -> None:
    """Write a sweep's table and curves as one HTML page."""
    held_out, metric = sweep.outcome.held_out, sweep.metric
    assert held_out is not None
    name, meaning = METRICS[metric].title, METRICS[metric]
    score, constant = _beside_constant(metric, held_out)
    headlines = [
        (score, f"the winner's {name} on {held_out.rows:,} rows that did not choose it"),
        (constant, f"a constant's {name} on those rows"),
    ]
    for setting, value in sweep.best.settings.items():
        headlines.append((show(value), f"the winner's {title(setting)}"))
    text = [
        f"The winner is {sweep.best.label}. It was chosen by {name}, which {meaning}",
        "A wide gap between the curves is overfitting. Two poor curves together are underfitting.",
    ]
    if latest := sweep.outcome.latest:
        score, constant = _beside_constant(metric, latest)
        text.append(
            f"The splits are random, which can flatter dated rows. Trained on the earlier rows, the "
            f"winner's {name} on the latest is {score}, where a constant's is {constant}."
        )
    others = ", with the other settings at the winner's" * (len(sweep.best.settings) > 1)
    plots = [(plot, f"By {setting}{others}.") for setting, plot in sweep_plots(sweep).items()]
    notes, winner = sweep.notes(), list(map(id, sweep.points)).index(id(sweep.best))
    ties, failures = (notes[:1], notes[1:]) if sweep.ties else ([], notes)
    trials = Section("Trials", table=sweep.table(), notes=failures, marked=winner)
    curves = Section("Curves", text + ties, plots)
    write_page(path, "A sweep of settings", headlines, [curves, trials])


def _beside_constant(metric: str, result: Evaluation) -> tuple[str, str]:
    return show_score(metric, result.scores[metric]), show_score(metric, result.constant[metric])
