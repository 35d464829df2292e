"""The demo's page: the exercise told in plots, for a class."""

from fastmlp.arrays import Array
from fastmlp.digits.demo_results import Demo
from fastmlp.digits.exercise import CREDIT
from fastmlp.files import PathLike
from fastmlp.report.charts import plot_confusion, plot_costs, plot_sweep
from fastmlp.report.images import plot_hidden_units, plot_pictures, responsive_mistakes
from fastmlp.report.page import Section, write_page


def write_demo_page(path: PathLike, demo: Demo, X: Array, X_test: Array, y_test: Array) -> None:
    """Write the page for a finished demo."""
    main, trials = demo.main, list(demo.trials.values())
    samples = X.reshape(10, -1, 400)[:, :6].transpose(1, 0, 2).reshape(-1, 400)
    mistakes = main.held_out.rows - main.held_out.confusion.trace()
    headlines = [
        (f"{main.held_out.accuracy:.1%}", "right on digits it never saw"),
        (f"{main.training.accuracy:.1%}", "right on its training digits"),
        (f"{main.history.seconds:.2f} s", "to train"),
        (f"{main.model.networks[0].parameters.size:,}", "parameters"),
    ]
    checks = [
        [f"{lam:g}", f"{check.relative_difference:.1e}", "passed" if check else "FAILED"]
        for lam, check in demo.checks.items()
    ]
    examples = plot_pictures(samples, order="F", columns=10)
    worst = responsive_mistakes(main.model, X_test, y_test)
    training = [trial.training.accuracy for trial in trials]
    held_out = [trial.held_out.accuracy for trial in trials]
    curves = plot_sweep(list(demo.trials), training, held_out)
    hidden_units = [
        (plot_hidden_units(t.model), f"lambda {t.lam:g}: {t.held_out.accuracy:.1%} held out")
        for t in trials
    ]
    sections = [
        Section(
            "The data",
            [
                f"The network learns from {main.training.rows:,} images of 20 by 20 pixels. Its 400 "
                "inputs feed 25 hidden units, which feed 10 outputs, one for each digit; every unit "
                f"is a sigmoid. Another {main.held_out.rows:,} digits, by other writers, are held "
                "out to test it."
            ],
            [(examples, "Six training examples of each digit.")],
        ),
        Section(
            "Is the gradient right?",
            [
                "Backpropagation claims to give the derivative of the cost by every weight. To test "
                "that, nudge each weight of a tiny 3-5-3 network up and down by 0.0001 and see how "
                "the cost changes. A correct gradient differs from this by under one part in a billion."
            ],
            table=[["lambda", "relative difference", "verdict"], *checks],
        ),
        Section(
            "Training",
            [
                "The cost J measures how far the outputs are from the labels, plus a regularisation "
                f"term that grows with the weights. Its strength is lambda, here {main.lam:g}. "
                "From small random weights, L-BFGS follows the gradient down to "
                f"J = {main.training.cost:.3f} in {main.history.epochs} epochs."
            ],
            [(plot_costs(main.history), "The cost after each epoch.")],
        ),
        Section(
            "How well does it read?",
            [
                f"It misreads {mistakes} of the held-out digits. Precision is how often it is right "
                "when it names a digit, recall is how many of that digit it finds, and F1 combines them."
            ],
            [(plot_confusion(main.held_out), "Held-out digits. Mistakes lie off the diagonal.")],
            main.held_out.table(),
        ),
        Section(
            "Its worst mistakes",
            ["These are the held-out digits that it got wrong with the most confidence."],
            [(worst, "True digit → prediction, and its confidence.")],
        ),
        Section(
            "From overfitting to underfitting",
            [
                "With no regularisation the network memorises its training digits, and the gap to "
                "the held-out digits is at its widest: it overfits. A little narrows the gap. Too "
                "much keeps the weights so small that both accuracies fall: it underfits."
            ],
            [(curves, "The same initial weights, trained at each lambda.")],
            demo.sweep_table(),
        ),
        Section(
            "What the hidden units look for",
            [
                "Each square shows one hidden unit's 400 weights. Ink on red excites the unit, and "
                "ink on blue inhibits it. Without regularisation the weights are noisy. As lambda grows "
                "they smooth into strokes, until the units begin to repeat each other."
            ],
            hidden_units,
            gallery=True,
        ),
    ]
    write_page(path, "A neural network learns to read digits", headlines, sections, CREDIT)
