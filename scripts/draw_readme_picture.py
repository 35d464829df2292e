"""Redraw docs/hidden-units.png from the demo: python scripts/draw_readme_picture.py"""

from pathlib import Path

from matplotlib.figure import Figure

import fastmlp

if __name__ == "__main__":
    trials, figure = fastmlp.run_demo().trials, Figure((9, 3.3), layout="constrained")
    for axes, lam in zip(figure.subplots(1, 3), (0, 3, 30), strict=True):
        (image,) = fastmlp.plot_hidden_units(trials[lam].model).axes[0].images
        axes.imshow(image.get_array(), image.cmap, image.norm, interpolation="nearest")
        axes.set_title(f"lambda {lam}: {trials[lam].held_out.accuracy:.0%} held out", size=11)
        axes.set_axis_off()
    figure.savefig(Path(__file__).parents[1] / "docs/hidden-units.png")
